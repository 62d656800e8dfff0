"""What the engine's tasks do, each to one tile or one fold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from gridcast.conventions import Array, Arrays, month_label
from gridcast.errors import GridcastError
from gridcast.folds import Fold, Scheme
from gridcast.forecast.cases import Cases
from gridcast.forecast.design import Design, sample_of
from gridcast.forecast.fitting import CellFit, SharedFit, fit_cells, fit_shared
from gridcast.forecast.predict import dims_of, forecast_variables, hindcast_variables, predict
from gridcast.forecast.predictors import Predictor
from gridcast.forecast.storage import Fit, Pooled
from gridcast.forecast.store import Held, Store
from gridcast.forecast.target import Indexed, Target
from gridcast.grid.region import Region
from gridcast.grid.tiles import Tile
from gridcast.indices.flags import Flag, judged
from gridcast.models.classifiers import selected_rows
from gridcast.models.features import NEAR_YEARS, Features
from gridcast.models.settings import Settings
from gridcast.seasons import SeasonLead

CELLS_PER_TILE = 1024
FILLS: dict[str, np.generic] = {
    "scored": np.int16(0),
    "flags": np.int16(Flag.NO_DATA),
    "scenario_rank": np.uint8(NEAR_YEARS),
}
"""What stands where there is no value, in the variables that are not floats."""


@dataclass(frozen=True, eq=False)
class Job:
    """What every task of one season and lead needs to know."""

    run: SeasonLead
    target: Target
    settings: Settings
    store: Store


@dataclass(frozen=True)
class Laid:
    """A tile's cases, and for each of their cells what the region makes of it."""

    cases: Held[Cases]
    cell: Array
    flag: Array
    scored: Array
    weight: Array


@dataclass(frozen=True)
class Lesson:
    """Cases, with the folds that were fitted on the same definition of the index."""

    laid: Laid
    design: Held[Design]
    folds: list[Held[SharedFit] | None]


@dataclass(frozen=True)
class Hindcast:
    """A tile's forecasts of past years. The cell is the last axis."""

    cell: Array
    years: Array
    fold: Array
    """The number of each year's fold."""
    maps: Arrays
    """The `hindcast_variables`."""
    ranks: Array
    """(fold, scenario, cell)"""
    selected: Array
    """(fold, kept, cell): the rows of the pool that selection kept."""


@dataclass(frozen=True)
class Forecast:
    """A tile's forecast of one year, and the cases and the fit that gave it."""

    maps: Arrays
    cases: Cases
    fit: CellFit


def lay_out(
    observations: xr.Dataset, region: Region, cells: Array, jobs: Mapping[Job, Array]
) -> list[Laid]:
    """The cases of each job for its years. `region` is that of just these cells."""
    indexed, found = Indexed(observations, next(iter(jobs)).target), []
    for job, years in jobs.items():
        cases = indexed.cases(job.run, years, cells)
        cases = cases.take(region.inside[np.searchsorted(cells, cases.cell)])
        weight = region.whole(job.run.season.name)[np.searchsorted(cells, cases.cell)]
        scored = (judged(cases.flag) | region.keeps_doubtful) & np.isfinite(cases.index).any(axis=1)
        # A gap in some later month changes the flags, and nothing that is learned.
        held = job.store.hold(replace(cases, flag=cases.flag & ~int(Flag.GAPS)))
        found.append(Laid(held, cases.cell, cases.flag, scored, weight))
    return found


def design(
    job: Job,
    tiles: Sequence[Laid],
    how: tuple[dict[str, tuple[int, tuple[int, ...], int | None]], int, Array | None],
    values: Sequence[xr.DataArray],
) -> Held[Design]:
    """`how` gives each predictor's reading, the last year, and the sample if it is settled."""
    reading, end, cells = how
    if cells is None:
        usable = np.concatenate([one.cell[one.scored & (one.weight > 0)] for one in tiles])
        cells = sample_of(np.sort(usable), job.run.season)
    chosen = [(one, rows) for one in tiles if (rows := np.isin(one.cell, cells)).any()]
    if sum(rows.sum() for _, rows in chosen) < len(cells):
        raise _other_observations()
    sample = Cases.joined([one.cases.get().take(rows) for one, rows in chosen])
    order = np.argsort(sample.cell)
    weight = np.concatenate([one.weight[rows] for one, rows in chosen])[order]
    predictors = {
        name: Predictor(data, *own)
        for (name, own), data in zip(reading.items(), values, strict=True)
    }
    sample = sample.take(order).until(end)
    return job.store.hold(Design.of(job.run, job.target.calibration, predictors, sample, weight))


def _fitted(job: Job, design: Held[Design], fold: Fold) -> Held[SharedFit]:
    def make() -> SharedFit:
        return fit_shared(design.get(), fold, job.target, job.settings)

    return job.store.keep(SharedFit, make, design, fold, job.target, job.settings)


def fit_fold(job: Job, design: Held[Design], scheme: Scheme, number: int) -> Held[SharedFit] | None:
    folds = design.get().folds(scheme)
    return _fitted(job, design, folds[number]) if number < len(folds) else None


def fit_replay(
    job: Job, design: Held[Design], scheme: Scheme, block: Array
) -> Held[SharedFit] | None:
    fold = design.get().replayed(scheme, block)
    return _fitted(job, design, fold) if fold else None


def fit_on_all(job: Job, design: Held[Design], scheme: Scheme) -> Held[SharedFit]:
    """A fit that is to forecast its own training years."""
    whole = design.get()
    train = np.array(whole.folds(scheme)[0].train) if scheme.name == "split" else whole.observed
    test = whole.table.covered(train, 1)[-NEAR_YEARS:]
    return _fitted(job, design, Fold(tuple(train.tolist()), tuple(test.tolist())))


def fit_final(job: Job, design: Held[Design], issue: int) -> Held[Pooled]:
    whole = design.get()
    fold = whole.final_fold(issue)

    def make() -> Pooled:
        shared = fit_shared(whole, fold, job.target, job.settings)
        return Pooled(shared, whole.sample.cell, whole.table.lat, whole.table.lon, whole.layout)

    return job.store.keep(Pooled, make, design, fold, job.target, job.settings)


def fit_tile(
    job: Job, laid: Laid, design: Held[Design], pooled: Held[Pooled]
) -> Held[CellFit] | None:
    if not len(laid.cell):
        return None
    table, shared = design.get().table, pooled.get().shared

    def make() -> CellFit:
        cases = laid.cases.get().until(table.years[-1])
        return fit_cells(
            Features(table, shared.features, shared.memo), cases, shared, job.target, job.settings
        )

    return job.store.keep(CellFit, make, laid.cases, design, pooled, job.target, job.settings)


def hindcast(
    job: Job, lessons: Sequence[Lesson], end: int, laid: Laid, ending: tuple[Any, Tile]
) -> Held[Any] | None:
    """Fit and forecast a tile in every fold. `ending` has any function that digests the result."""
    folds, (finish, tile) = [(one, fold) for one in lessons for fold in one.folds if fold], ending
    if not folds:
        raise GridcastError(
            f"Too few years: no {job.run.season.name} season has enough years with observations "
            "and predictors before it for the 'forward' scheme. Use a longer record, or 'blocks'."
        )
    if not len(laid.cell):
        return None

    def make() -> Any:
        cases = {id(one): one.laid.cases.get().until(end) for one in lessons}
        each = [_one_fold(job, one.design.get(), cases[id(one)], fold.get()) for one, fold in folds]
        years, found, ranks, selected = zip(*each, strict=True)
        maps = {
            name: np.concatenate([one[name] for one in found], dims_of(name).index("year"))
            for name in hindcast_variables(job.target)
        }
        numbers = np.repeat(np.arange(len(folds)), list(map(len, years)))
        whole = Hindcast(
            laid.cell, np.concatenate(years), numbers, maps, np.array(ranks), np.array(selected)
        )
        return finish(whole, laid, tile) if finish else whole

    sources = tuple((one.laid.cases, fold) for one, fold in folds)
    kind, counted = finish.kind if finish else Hindcast, (laid.scored, laid.weight)
    return job.store.keep(kind, make, sources, end, counted, finish, job.target)


def _one_fold(
    job: Job, design: Design, cases: Cases, shared: SharedFit
) -> tuple[Array, Arrays, Array, Array]:
    features = Features(design.table, shared.features, shared.memo)
    own = fit_cells(features, cases, shared, job.target, job.settings)
    found = predict(features, cases, (shared, own), shared.test, job.target, job.settings)
    return shared.test, found, own.ranks.T, selected_rows(own.states, len(cases.cell)).T


def forecast(job: Job, laid: Laid, design: Held[Design], fit: Fit, year: int) -> Forecast | None:
    """One year's forecast of a tile, by its part of a stored fit."""
    if (own := fit.cell_fit()) is None:
        return None
    table, pooled = design.get().table, fit.pooled
    cases = laid.cases.get().take(np.isin(laid.cell, own.cell)).until(year)
    same_cells = np.array_equal(own.cell, cases.cell)
    if not same_cells or not np.allclose(own.ladder, cases.ladder, 1e-4, 1e-3, equal_nan=True):
        raise _other_observations()
    if not np.array_equal([table.lat, table.lon], [pooled.lat, pooled.lon], equal_nan=True):
        raise GridcastError(
            "These are not the predictors that the model was fitted to. "
            "Pass the same ones, on the same grids and with the same windows, or fit again."
        )
    for name, present in table.presence().items():
        if present.any() and not present[-1]:
            raise GridcastError(
                f"The predictor '{name}' lacks values for the months up to the issue month "
                f"{month_label(job.run.season.issue(year, job.run.lead))}. "
                "Update it, give it a delay, choose an earlier issue month or leave it out."
            )
    features, years = Features(table, pooled.shared.features), np.array([year])
    found = predict(features, cases, (pooled.shared, own), years, job.target, job.settings)
    return Forecast({name: found[name] for name in forecast_variables(job.target)}, cases, own)


def _other_observations() -> GridcastError:
    return GridcastError(
        "These observations do not give the index that the model was fitted to. Pass the whole "
        "record on the same grid, calibration years included, or fit again."
    )


def on_years(found: Hindcast, years: Array, **more: Array) -> Arrays:
    """A hindcast's variables, and any `more`, on a longer axis of years."""
    maps = found.maps | more
    if np.array_equal(found.years, years):
        return maps
    for name, values in maps.items():
        axis = dims_of(name).index("year")
        shape = (*values.shape[:axis], len(years), *values.shape[axis + 1 :])
        maps[name] = np.full(shape, FILLS.get(name, np.nan), values.dtype)
        maps[name][(slice(None),) * axis + (np.searchsorted(years, found.years),)] = values
    return maps


def hindcast_maps(held: Held[Hindcast] | None, tile: Tile, years: Array) -> Arrays:
    """A tile's hindcast on its cells and on `years`; nothing for a tile without data."""
    if held is None:
        return {}
    found = held.get()
    maps = on_years(found, years, scenario_rank=found.ranks[found.fold])
    return {
        name: tile.spread(one, found.cell, FILLS.get(name, np.nan)) for name, one in maps.items()
    }


def forecast_maps(found: Forecast | None, tile: Tile) -> Arrays:
    if found is None:
        return {}
    maps = {
        name: tile.spread(values.take(0, dims_of(name).index("year")), found.cases.cell)
        for name, values in found.maps.items()
    }
    return maps | {"scenario_rank": tile.spread(found.fit.ranks.T, found.cases.cell, NEAR_YEARS)}


def cell_maps(laid: Laid, tile: Tile) -> Arrays:
    return {
        "scored": tile.spread(laid.scored.astype(np.int16), laid.cell, 0),
        "flags": tile.spread(laid.flag, laid.cell, int(Flag.NO_DATA)),
    }
