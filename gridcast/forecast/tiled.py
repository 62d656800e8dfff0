"""Labelled observations as lazy tiles of cases, and tiles of results as labelled arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import dask
import dask.array
import numpy as np
import xarray as xr

from gridcast.conventions import Array, space_dims
from gridcast.forecast.cases import Cases
from gridcast.forecast.frame import Arrays
from gridcast.forecast.layout import CELLS_PER_TILE, described
from gridcast.forecast.predictors import Predictor, coordinate_by_point
from gridcast.forecast.problem import Problem, sample_cases, sample_of
from gridcast.forecast.target import Run, Target
from gridcast.grid.tasks import task
from gridcast.grid.tiles import Tile, Tiling, space_coordinates
from gridcast.indices.flags import judged


@dataclass(frozen=True)
class Tiled:
    """One season and lead of some observations."""

    observations: xr.Dataset
    predictors: Mapping[str, Predictor]
    target: Target
    run: Run
    years: Array
    levels: Array

    @cached_property
    def _spaced(self) -> xr.Dataset:
        data = self.observations
        return data if space_dims(data) else data.expand_dims("place")

    @cached_property
    def tiling(self) -> Tiling:
        return Tiling.of(self._spaced, CELLS_PER_TILE)

    @cached_property
    def weight(self) -> Array:
        """Each cell's relative area."""
        cells = xr.DataArray(
            np.empty(tuple(self.tiling.sizes.values())), dims=list(self.tiling.sizes)
        )
        lat = coordinate_by_point(
            cells.assign_coords(space_coordinates(self._spaced).coords), "lat"
        )
        return np.cos(np.radians(np.nan_to_num(lat) * ("lat" in cells.dims))).clip(min=1e-6)

    @cached_property
    def cases(self) -> list[Any]:
        """Each tile's delayed `Cases`."""
        question = (self.target, self.run, self.years, self.levels)
        return [
            task(_tile_cases, self._spaced.isel(tile.window), tile, *question)
            for tile in self.tiling.tiles
        ]

    def problem(self, sample: Array | None = None) -> Any:
        """The delayed `Problem`, by default on a sample of the cells that can be judged."""
        values = [one.values for one in self.predictors.values()]
        options = {name: (p.delay, p.windows, p.patterns) for name, p in self.predictors.items()}
        question = (self.run, self.target.calibration, self.weight, sample)
        return task(_posed, self.cases, values, options, *question)

    def gathered(
        self, parts: list[Any], name: str, sizes: Mapping[str, int], fill: float = np.nan
    ) -> xr.DataArray:
        """One variable (*sizes, <space>) from each tile's delayed arrays (*sizes, cell)."""
        dtype = np.float32 if np.isnan(fill) else np.int16
        blocks = np.empty(len(parts), object)
        for number, (tile, part) in enumerate(zip(self.tiling.tiles, parts, strict=True)):
            shape = (*sizes.values(), *tile.shape)
            block = task(_laid_out, part, name, tile, shape, fill, dtype)
            blocks[number] = dask.array.from_delayed(block, shape, dtype)
        values = dask.array.block(blocks.reshape(self.tiling.layout).tolist())
        result = xr.DataArray(values, dims=[*sizes, *self.tiling.sizes], attrs=described(name))
        if not space_dims(self.observations):
            return result.squeeze("place")
        return result.assign_coords(space_coordinates(self.observations).coords)

    def finished(self, result: xr.Dataset) -> xr.Dataset:
        """The result, lazy only if an input is."""
        inputs = (self.observations, *(one.values for one in self.predictors.values()))
        return result if any(map(dask.is_dask_collection, inputs)) else result.compute()


def _tile_cases(
    observations: xr.Dataset, tile: Tile, target: Target, run: Run, years: Array, levels: Array
) -> Cases:
    return target.cases(observations, tile.cells, {run: years}, levels)[run]


def _posed(
    parts: list[Cases],
    values: list[xr.DataArray],
    options: dict[str, tuple[int, tuple[int, ...], int | None]],
    run: Run,
    calibration: tuple[int, int],
    weight: Array,
    sample: Array | None,
) -> Problem:
    if sample is None:
        sample = sample_of(np.sort(np.concatenate([p.cell[judged(p.flag)] for p in parts])))
    predictors = {
        name: Predictor(data, *own)
        for (name, own), data in zip(options.items(), values, strict=True)
    }
    cases = sample_cases(parts, sample)
    return Problem.posed(*run, calibration, predictors, cases, weight[cases.cell])


def _laid_out(
    part: Arrays, name: str, tile: Tile, shape: tuple[int, ...], fill: float, dtype: type
) -> Array:
    if name not in part:
        return np.full(shape, fill, dtype)
    return tile.spread(part[name].astype(dtype), part["cell"], fill)
