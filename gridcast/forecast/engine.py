"""The one driver of hindcasts and forecasts: tiles and folds, as dask tasks.

Tiles have a fixed size, so neither the input's chunks nor the workers change a number. Every step
hands its result to a `Store`, which in a study lets a later run take up where this one stopped.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import dask.array
import numpy as np
import xarray as xr

from gridcast.conventions import Array, Arrays
from gridcast.folds import Scheme
from gridcast.forecast import steps
from gridcast.forecast.predict import (
    described,
    dims_of,
    forecast_variables,
    hindcast_variables,
    labels,
)
from gridcast.forecast.predictors import Predictor
from gridcast.forecast.steps import CELLS_PER_TILE, FILLS, Job
from gridcast.forecast.storage import Fit
from gridcast.forecast.store import Store
from gridcast.forecast.target import Target, season_years
from gridcast.grid.region import Region
from gridcast.grid.tiles import Tile, Tiling, is_lazy, space_coordinates, task
from gridcast.models.settings import Settings
from gridcast.seasons import SeasonLead

ByTile = dict[SeasonLead, list[Any]]
"""For each season and lead, a task or its result for each of `Engine.tiles`."""
Lessons = dict[SeasonLead, list[tuple["Engine", Any, list[Any]]]]
"""For each run and definition of its index: an engine, a design, and its folds' shared fits."""


@dataclass(frozen=True)
class Engine:
    """`observations` have an axis of space, and `predictors` are already reduced."""

    observations: xr.Dataset
    predictors: Mapping[str, Predictor]
    target: Target
    settings: Settings
    region: Region
    runs: Mapping[SeasonLead, Array]
    """Each season and lead, with the years that its cases span."""
    store: Store = field(default_factory=Store)

    @cached_property
    def tiling(self) -> Tiling:
        return Tiling.of(self.observations, CELLS_PER_TILE)

    @cached_property
    def tiles(self) -> list[Tile]:
        """Those that touch the region."""
        return [tile for tile in self.tiling.tiles if self.region.inside[tile.cells].any()]

    def job(self, run: SeasonLead) -> Job:
        return Job(run, self.target, self.settings, self.store)

    @cached_property
    def cases(self) -> ByTile:
        """Each tile's `Laid` cases."""
        tasks = [
            task(
                steps.lay_out,
                self.observations.isel(tile.window),
                self.region.within(tile.cells),
                tile.cells,
                {self.job(run): years for run, years in self.runs.items()},
            )
            for tile in self.tiles
        ]
        laid = self.store.settle(tasks, "Laying out the seasons")
        return {run: [one[number] for one in laid] for number, run in enumerate(self.runs)}

    def designs(
        self, ends: Mapping[SeasonLead, int], sample: Array | None = None
    ) -> dict[SeasonLead, Any]:
        """What the cells of each run share, on its record up to the year `ends` gives."""
        values = [one.values for one in self.predictors.values()]
        # Without their values, which dask must be handed itself if it is to compute them.
        reading = {name: (p.delay, p.windows, p.patterns) for name, p in self.predictors.items()}
        keys = {run: (run, end, sample is None or sample.tobytes()) for run, end in ends.items()}
        tasks = {
            key: task(
                steps.design, self.job(run), self.cases[run], (reading, key[1], sample), values
            )
            for run, key in keys.items()
            if key not in self._designs
        }
        if tasks:
            found = self.store.settle(list(tasks.values()), "Laying out the predictors", here=True)
            self._designs.update(zip(tasks, found, strict=True))
        return {run: self._designs[key] for run, key in keys.items()}

    @cached_property
    def _designs(self) -> dict[Any, Any]:
        return {}

    def lessons(self, scheme: Scheme, ends: Mapping[SeasonLead, int]) -> Lessons:
        """What each fold's cells share, from the record up to the year `ends` gives."""
        plan = self._replays if scheme.name == "forward" else self._folds
        return self._settled(plan(scheme, ends))

    def training_lessons(self, scheme: Scheme, ends: Mapping[SeasonLead, int]) -> Lessons:
        """The same for forecasts of the very years that are learned from, which flatter."""
        return self._settled(
            {
                run: [(self, design, [task(steps.fit_on_all, self.job(run), design, scheme)])]
                for run, design in self.designs(ends).items()
            }
        )

    def _settled(self, lessons: Lessons) -> Lessons:
        tasks = [fit for own in lessons.values() for _, _, fits in own for fit in fits]
        found = iter(self.store.settle(tasks, "Learning what the cells share"))
        return {
            run: [(engine, design, [next(found) for _ in fits]) for engine, design, fits in own]
            for run, own in lessons.items()
        }

    def _folds(self, scheme: Scheme, ends: Mapping[SeasonLead, int]) -> Lessons:
        lessons = {}
        for run, design in self.designs(ends).items():
            # How many folds there are depends on the data. Tasks past the last do nothing.
            numbers = range(scheme.most_folds(self.runs[run][self.runs[run] <= ends[run]]))
            fits = [task(steps.fit_fold, self.job(run), design, scheme, n) for n in numbers]
            lessons[run] = [(self, design, fits)]
        return lessons

    def _replays(self, scheme: Scheme, ends: Mapping[SeasonLead, int]) -> Lessons:
        """Forward folds, each with the index as it could have been defined at the time."""
        blocks: dict[tuple[int, int], dict[SeasonLead, list[Array]]] = {}
        for run, end in ends.items():
            years = season_years(self.observations, run.season)
            for block, calibration in scheme.replays(years[years <= end], self.target.calibration):
                blocks.setdefault(calibration, {}).setdefault(run, []).append(block)
        lessons: dict[SeasonLead, list[Any]] = {run: [] for run in ends}
        for calibration, by_run in blocks.items():
            then = self
            if calibration != self.target.calibration:
                target = replace(self.target, calibration=calibration)
                then = replace(self, target=target, runs={run: self.runs[run] for run in by_run})
            for run, design in then.designs({run: ends[run] for run in by_run}).items():
                job = then.job(run)
                fits = [task(steps.fit_replay, job, design, scheme, block) for block in by_run[run]]
                lessons[run].append((then, design, fits))
        return lessons

    def hindcast(
        self, lessons: Lessons, ends: Mapping[SeasonLead, int], finish: Any = None, label: str = ""
    ) -> ByTile:
        """Each tile's `Hindcast`; or what `finish` makes of it, its `Laid` cases and the tile."""
        tasks = []
        for run, own in lessons.items():
            for number, tile in enumerate(self.tiles):
                taught = [(engine.cases[run][number], design, fits) for engine, design, fits in own]
                parts = [
                    task(steps.Lesson, *one) if is_lazy(one[0]) else steps.Lesson(*one)
                    for one in taught
                ]
                tasks.append(
                    task(
                        steps.hindcast,
                        self.job(run),
                        parts,
                        ends[run],
                        self.cases[run][number],
                        (finish, tile),
                    )
                )
        return self._by_tile(lessons, self.store.settle(tasks, label))

    def _by_tile(self, runs: Mapping[SeasonLead, Any], found: list[Any]) -> ByTile:
        count = len(self.tiles)
        return {run: found[n * count : (n + 1) * count] for n, run in enumerate(runs)}

    def fit(self, issue: int, runs: Iterable[SeasonLead]) -> tuple[dict[SeasonLead, Any], ByTile]:
        """The `Pooled` part and each tile's `CellFit`, from the seasons ended by `issue`."""
        ends = {run: run.season.upcoming(issue)[0] - 1 for run in runs}
        designs, label = self.designs(ends), "Fitting the final models"
        shared = [task(steps.fit_final, self.job(run), designs[run], issue) for run in ends]
        tasks = [
            task(steps.fit_tile, self.job(run), cases, designs[run], fit)
            for run, fit in zip(ends, shared, strict=True)
            for cases in self.cases[run]
        ]
        found = self.store.settle([*shared, *tasks], label)
        return dict(zip(ends, found, strict=False)), self._by_tile(ends, found[len(ends) :])

    def design_of(self, fit: Fit, year: int) -> Any:
        return self.designs({fit.run: year}, fit.pooled.sample)[fit.run]

    def forecast(self, fit: Fit, year: int) -> list[Any]:
        """A task for each tile's `Forecast` of one year by a stored fit."""
        design, job = self.design_of(fit, year), self.job(fit.run)
        return [
            task(steps.forecast, job, cases, design, fit.within(tile.cells), year)
            for tile, cases in zip(self.tiles, self.cases[fit.run], strict=True)
        ]

    def hindcast_array(self, run: SeasonLead, parts: list[Any], years: Array) -> xr.Dataset:
        """One run's tiles as lazy arrays over `years`, NaN in those that were not scored."""
        tiles = zip(parts, self.tiles, strict=True)
        maps = [task(steps.hindcast_maps, part, tile, years) for part, tile in tiles]
        names = [*hindcast_variables(self.target), "scenario_rank"]
        found = {name: self._joined(maps, name, dims_of(name), years) for name in names}
        found["scored"] = self._joined(self._cell_maps(run), "scored", ())
        weight = self.region.whole(run.season.name).reshape(self.tiling.shape).astype(np.float32)
        found["weight"] = found["scored"].copy(data=weight).assign_attrs(described("weight"))
        return xr.Dataset(found)

    def forecast_array(self, run: SeasonLead, parts: list[Any]) -> xr.Dataset:
        """The tiles of `forecast` as lazy arrays."""
        maps = [task(steps.forecast_maps, *pair) for pair in zip(parts, self.tiles, strict=True)]
        found = {
            name: self._joined(maps, name, [dim for dim in dims_of(name) if dim != "year"])
            for name in [*forecast_variables(self.target), "scenario_rank"]
        }
        return xr.Dataset(found | {"flags": self._joined(self._cell_maps(run), "flags", ())})

    def _cell_maps(self, run: SeasonLead) -> list[Any]:
        return [
            task(steps.cell_maps, *pair) for pair in zip(self.cases[run], self.tiles, strict=True)
        ]

    def _joined(
        self, maps: list[Any], name: str, dims: Sequence[str], years: Array | None = None
    ) -> xr.DataArray:
        """One variable (*dims, <space>) from each tile's delayed maps."""
        names: dict[Any, Any] = labels(self.target, self.settings) | {"year": years}
        coords, fill = {dim: names[dim] for dim in dims}, FILLS.get(name, np.float32("nan"))
        held, blocks = iter(maps), []
        for tile in self.tiling.tiles:
            shape = (*map(len, coords.values()), *tile.shape)
            own = next(held) if self.region.inside[tile.cells].any() else {}
            block = task(_filled, own, name, shape, fill)
            blocks.append(dask.array.from_delayed(block, shape, fill.dtype))
        rows = self.tiling.layout[-1]
        nested = [blocks[start : start + rows] for start in range(0, len(blocks), rows)]
        values = dask.array.block(nested if len(self.tiling.sizes) > 1 else blocks)
        coords |= {str(n): one for n, one in space_coordinates(self.observations).coords.items()}
        return xr.DataArray(
            values, coords, [*dims, *self.tiling.sizes], attrs=described(name, self.target)
        )


def scored_years(lessons: list[tuple[Engine, Any, list[Any]]]) -> Array:
    """The years that one run's settled lessons forecast."""
    years = [fit.field("test") for _, _, fits in lessons for fit in fits if fit]
    return np.concatenate([np.zeros(0, int), *years])


def _filled(maps: Arrays, name: str, shape: tuple[int, ...], fill: np.generic) -> Array:
    return maps[name] if name in maps else np.full(shape, fill)
