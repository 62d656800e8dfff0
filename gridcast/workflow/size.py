"""How large a job is, and the limits past which it is refused."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from gridcast.errors import GridcastError

MOST_GRID_CELLS = 30_000_000
MOST_FORECAST_CELLS = 2_000_000
MOST_FOLDS = 150
MOST_ZONES = 5_000

# Measured by benchmarks/release.py; docs/figures.md gives the method.
_SECONDS_TO_START = 7
_SECONDS_A_CELL_FIT = 1e-4
_SECONDS_A_FOLD = 0.06
_SECONDS_AN_INDEX_VALUE = 1e-7
_SECONDS_A_ZONE_SEASON = 4.5e-5
_BYTES_OF_PAGES = 15e6
_BYTES_AN_INDEX_VALUE = 3
_BYTES_A_HINDCAST = 7.5
_BYTES_A_CELL_FIT = 4_200
_BYTES_A_ZONE_SEASON = 850


@dataclass(frozen=True)
class Size:
    grid_cells: int
    cells: int
    """Those inside the region; an upper bound, since some may have no data."""
    zones: int
    months: int
    fields: int
    """Monthly fields read and written for the index."""
    runs: int
    """Pairs of a season and a lead; none when only the index is wanted."""
    folds: int
    years: int
    models: int
    candidates: int

    @property
    def _zone_seasons(self) -> float:
        """Those that are hindcast, and about two a year that are observed."""
        return self.zones * (self.runs * self.years + self.months / 6)

    @property
    def cpu_seconds(self) -> float:
        fits = self.runs * (self.folds + 1) * (_SECONDS_A_FOLD + self.cells * _SECONDS_A_CELL_FIT)
        index = self.grid_cells * self.months * self.fields * _SECONDS_AN_INDEX_VALUE
        return _SECONDS_TO_START + index + fits + self._zone_seasons * _SECONDS_A_ZONE_SEASON

    @property
    def disk_bytes(self) -> float:
        """Of the finished folder."""
        index = self.months * self.fields * _BYTES_AN_INDEX_VALUE
        runs = self.runs * (self.years * self.models * _BYTES_A_HINDCAST + _BYTES_A_CELL_FIT)
        zones = self._zone_seasons * _BYTES_A_ZONE_SEASON
        return _BYTES_OF_PAGES * bool(self.runs) + self.cells * (index + runs) + zones

    def describe(self) -> str:
        job = f"{self.cells:,} cells and {self.months} months"
        if self.zones > 1:
            job += f", {self.zones - 1:,} zones"
        if self.runs:
            job += f", {self.candidates:,} candidate predictors, "
            job += f"{self.runs} season-leads of {self.folds} folds"
        time = f"{self.cpu_seconds / 60:,.1f} CPU-min"
        size = self.disk_bytes / 1e6
        disk = f"{size / 1000:,.1f} GB" if size >= 1000 else f"{max(size, 1):.0f} MB"
        return f"{job}: roughly {time} and {disk} of disk"

    def check(self) -> None:
        limits = [
            (self.grid_cells, MOST_GRID_CELLS, "grid cells", "Set a [region] or a coarser grid"),
            (self.zones - 1, MOST_ZONES, "zones", "Give fewer, larger zones in [region]"),
            (
                self.cells * bool(self.runs),
                MOST_FORECAST_CELLS,
                "cells to forecast",
                "Split the region",
            ),
            (self.folds, MOST_FOLDS, "folds", "Lengthen [hindcast] block or score fewer years"),
        ]
        for count, most, what, fix in limits:
            if count > most:
                raise GridcastError(
                    f"The study has {count:,} {what}, and the limit is {most:,} "
                    f"({self.describe()}). {fix}."
                )

    def check_disk(self, folder: Path) -> None:
        """Refuse a job that cannot fit, counting what earlier runs have already written."""
        free = shutil.disk_usage(folder).free
        if self.disk_bytes > free + sum(path.stat().st_size for path in folder.rglob("*.n[cp]*")):
            raise GridcastError(
                f"{folder} has {free / 1e9:,.1f} GB free, too little for {self.describe()}. "
                "Make room, or choose another folder."
            )
