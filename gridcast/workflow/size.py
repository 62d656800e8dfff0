"""How large a job is, and the limits past which it is refused."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from gridcast.errors import GridcastError

MOST_GRID_CELLS = 30_000_000
MOST_FORECAST_CELLS = 2_000_000
MOST_FOLDS = 150
MOST_ZONES = 5_000

# Measured by benchmarks/study.py; docs/figures.md gives the method.
_SECONDS_A_CELL_FIT = 0.0004
_SECONDS_A_FOLD = 0.2
_SECONDS_AN_INDEX_VALUE = 1e-7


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
    def cpu_seconds(self) -> float:
        fits = self.runs * (self.folds + 1)
        index = self.grid_cells * self.months * self.fields * _SECONDS_AN_INDEX_VALUE
        return index + fits * (_SECONDS_A_FOLD + self.cells * _SECONDS_A_CELL_FIT)

    @property
    def disk_bytes(self) -> int:
        # Five numbers for each model and year, in the work folder and again in hindcast.nc.
        a_run = self.years * self.models * 5 * 4 * 2 + 20_000
        return 4 * self.grid_cells * self.months * self.fields + self.runs * self.cells * a_run

    def describe(self) -> str:
        job = f"{self.cells:,} cells and {self.months} months"
        if self.runs:
            job += f", {self.candidates:,} candidate predictors, "
            job += f"{self.runs} season-leads of {self.folds} folds"
        minutes = max(round(self.cpu_seconds / 60), 1)
        return (
            f"{job}: roughly {minutes:,} CPU-min, and up to {self.disk_bytes / 1e9:,.1f} GB of disk"
        )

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
        if self.disk_bytes / 2 > free + sum(
            path.stat().st_size for path in folder.rglob("*.n[cp]*")
        ):
            raise GridcastError(
                f"{folder} has {free / 1e9:,.1f} GB free, too little for {self.describe()}. "
                "Make room, or choose another folder."
            )
