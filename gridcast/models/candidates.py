"""The table of candidate predictors of one season and lead."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import numpy as np

from gridcast.conventions import Array

FEWEST_VALUES = 12
"""A predictor with fewer values in the training years is ignored."""

Kind = Literal["series", "field", "dynamical", "regional", "consensus"]


@dataclass(frozen=True)
class Block:
    """The rows of a table that come from one predictor and window."""

    name: str
    kind: Kind
    window: int
    patterns: int | None = None
    models: int = 1
    """The rows are those of this many models, one model after another."""
    start: int = 0
    stop: int = 0

    @property
    def rows(self) -> slice:
        return slice(self.start, self.stop)


@dataclass(frozen=True)
class Candidates:
    """What is known, by each year's issue month, of every candidate: `values` (candidate, year)."""

    years: Array
    values: Array
    lat: Array
    lon: Array
    blocks: tuple[Block, ...] = ()

    def extended(self, block: Block, values: Array, lat: Array, lon: Array) -> "Candidates":
        """The table with one more block."""
        start = len(self.values)
        return Candidates(
            self.years,
            np.concatenate([self.values, values], dtype=np.float32),
            np.concatenate([self.lat, lat]),
            np.concatenate([self.lon, lon]),
            (*self.blocks, replace(block, start=start, stop=start + len(values))),
        )

    def main_blocks(self) -> list[Block]:
        """Each predictor's block whose window is nearest to three months."""
        main: dict[tuple[str, Kind], Block] = {}
        for block in self.blocks:
            other = main.setdefault((block.name, block.kind), block)
            if abs(block.window - 3) < abs(other.window - 3):
                main[block.name, block.kind] = block
        return list(main.values())

    def presence(self) -> dict[str, Array]:
        """For each outside predictor, whether each year has any value."""
        return {
            block.name: np.isfinite(self.values[block.rows]).sum(axis=0) > 0
            for block in self.main_blocks()
            if block.kind != "regional"
        }

    def covered(self, years: Array, fewest: int) -> Array:
        """Those of `years` in which most predictors have values; all, if too few of them do."""
        columns = np.searchsorted(self.years, years)
        present = [row[columns] for row in self.presence().values() if row[columns].sum() >= fewest]
        most = 2 * np.sum(present, axis=0) > len(present) if present else np.ones(len(years), bool)
        return years[most] if most.sum() >= fewest else years

    def maps(self, block: Block) -> tuple[int, int]:
        """The height and width of a block's maps; or 1 and 1, if its points lie on no grid."""
        lat, lon = self.lat[block.rows], self.lon[block.rows]
        height, width = len(np.unique(lat)), len(np.unique(lon))
        on_grid = not len(lat) % (height * width) and (lon.reshape(-1, width) == lon[:width]).all()
        return (height, width) if on_grid else (1, 1)

    @property
    def overhead_blocks(self) -> list[Block]:
        """The dynamical forecasts that are maps, and so may have a point over a cell."""
        dynamical = (block for block in self.blocks if block.kind == "dynamical")
        return [block for block in dynamical if len(np.unique(self.lat[block.rows])) > 1]

    def overhead(self, lat: Array, lon: Array) -> Array:
        """Each dynamical model (cell, model, year) at the point over each cell, if any."""
        found = [np.zeros((len(lat), 0, len(self.years)), np.float32)]
        for block in self.overhead_blocks:
            there_lat, there_lon = (
                axis[block.rows].reshape(block.models, -1)[0] for axis in (self.lat, self.lon)
            )
            axes = (one.astype(float).tobytes() for one in (lat, lon, there_lat, there_lon))
            point, distance = _nearest(*axes)
            inside = distance <= 2 * np.diff(np.unique(there_lat)).max()
            models = self.values[block.rows].reshape(block.models, len(there_lat), -1)
            nearest = models[:, point].swapaxes(0, 1)
            found.append(np.where(inside[:, None, None], nearest, np.nan))
        return np.concatenate(found, axis=1)


@lru_cache(64)
def _nearest(*axes: bytes) -> tuple[Array, Array]:
    """Each cell's nearest point and its distance. Every fold asks the same again."""
    lat, lon, there_lat, there_lon = map(np.frombuffer, axes)
    east = (lon[:, None] - there_lon + 180) % 360 - 180
    distance = np.nan_to_num(np.hypot(lat[:, None] - there_lat, east), nan=np.inf)
    return distance.argmin(axis=1), distance.min(axis=1)
