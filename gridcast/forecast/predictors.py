"""Predictors, and the table of candidates that they give for one season and lead."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from gridcast.arguments import explained
from gridcast.conventions import MONTH_NAMES, Array, month_in_words, month_numbers
from gridcast.errors import GridcastError, check_positive
from gridcast.models.candidates import FEWEST_VALUES, Block, Candidates, Kind
from gridcast.seasons import Season

log = logging.getLogger(__name__)

MOST_POINTS = 1200
"""A field is averaged into boxes until one level or model has no more points than this."""
MOST_CANDIDATES = 200_000
MONTHS_LATE = 2
"""How far a predictor may run behind its stated delay before it counts as having ended."""

_TIME_DIMS = ("time", "issue", "lead")


@explained
@dataclass(frozen=True)
class Predictor:
    """A monthly series or field, or a dynamical forecast with `issue` and `lead` axes.

    Its means over each of `windows` months, ending `delay` months before the issue month, are the
    candidates. With `patterns`, that many leading patterns stand in for a field's points.

    A dynamical run's age is 0 if it starts as the issue month ends, and `delay` is the least age
    allowed. Each entry of a `model` axis gives candidates of its own, so that every fold learns
    each model's climate from the training years that it has.

    Example:
        >>> gridcast.Predictor(nino34, delay=1, windows=(3,))
    """

    values: xr.DataArray
    delay: int = 0
    windows: tuple[int, ...] = (1, 3, 6)
    patterns: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.values, xr.DataArray):
            raise GridcastError(
                f"A predictor must be an xarray DataArray, not {type(self.values).__name__}. "
                "Open it with gridcast.open_data."
            )
        if "time" not in self.values.dims and not self.is_dynamical:
            raise GridcastError(
                f"A predictor needs a time axis, or issue and lead axes; '{self.values.name}' has "
                f"{list(self.values.dims)}. Open it with gridcast.open_data."
            )
        if self.delay < 0 or not self.windows or min(self.windows) < 1:
            raise GridcastError(
                "A predictor needs a delay of 0 or more and windows of 1 month or more; "
                "anything else would reach past the issue month."
            )
        if self.patterns is not None:
            check_positive("patterns", self.patterns, whole=True)

    @property
    def is_dynamical(self) -> bool:
        return {"issue", "lead"} <= set(self.values.dims)

    @property
    def points(self) -> xr.DataArray:
        """One time step, whose axes are those of the candidates."""
        steps = {dim: 0 for dim in (*_TIME_DIMS, "member") if dim in self.values.dims}
        return self.values.isel(steps, drop=True)

    @property
    def starts(self) -> Array:
        """The months in which runs start, in the calendar months that have enough to learn from."""
        starts = month_numbers(self.values["issue"])
        return starts[np.bincount(starts % 12)[starts % 12] >= FEWEST_VALUES]

    def means(self, name: str, issues: Array) -> Iterator[tuple[int, Array]]:
        """Each window's length and its means (point, issue), as known in the months `issues`."""
        months = month_numbers(self.values["time"])
        if len(np.unique(months)) < len(months):
            raise GridcastError(
                f"The predictor '{name}' has several values a month. "
                "Open it with gridcast.open_data, which makes it monthly."
            )
        values = self.values.transpose(..., "time").to_numpy().reshape(-1, len(months))
        ends, windows = issues - self.delay, self.windows
        if "season_months" in self.values.attrs:  # one value a year: take the newest
            ends, windows = ends - (ends - months[0]) % 12, (1,)
        for window in sorted(set(windows)):
            yield window, window_sums(values, months, ends, np.full(window, 1 / window))

    def reach(self, season: Season, lead: int) -> tuple[int, Array] | None:
        """The age of the newest run that covers unobserved months, and which of its leads do."""
        leads, usual = self.values["lead"].to_numpy(), self.starts % 12
        span = int(self.values.attrs.get("season_months", 1))
        unobserved = season.length - season.observed_months(lead)
        for age in range(self.delay, self.delay + 13):
            ends = leads + 1 - age - lead  # in months after the season's last
            overlap = np.minimum(ends, 0) - np.maximum(ends - span, -unobserved)
            # By calendar month, not by year, so that every year gets a run of the same age.
            if overlap.max() > 0 and (season.issue(0, lead) + 1 - age) % 12 in usual:
                return age, overlap == overlap.max()
        return None

    def published(self, issue: int) -> "Predictor | None":
        """With the delay that passes over runs not yet out for this issue; None if it has ended."""
        starts = self.starts
        for delay in range(self.delay, self.delay + MONTHS_LATE + 1):
            due = issue + 1 - delay
            if due - ((due - starts) % 12).min(initial=12) in starts:
                return replace(self, delay=delay)
        return None

    def reduced(self) -> "Predictor":
        """The ensemble mean, in boxes, with time last. Still lazy, and learned from no year."""
        values = self.values.mean("member") if "member" in self.values.dims else self.values
        attrs = dict(self.values.attrs)
        if {"lat", "lon"} <= set(values.dims) and "box_cells" not in attrs:  # only ever once
            factor = math.ceil(math.sqrt(values.sizes["lat"] * values.sizes["lon"] / MOST_POINTS))
            if factor > 1:
                boxes = {dim: min(factor, values.sizes[dim]) for dim in ("lat", "lon")}
                blocks: Any = values.coarsen(boxes, boundary="pad")
                values, attrs["box_cells"] = blocks.mean(), factor
        order = [dim for dim in ("lat", "lon", *_TIME_DIMS) if dim in values.dims]
        values = values.transpose(*{"model"} & {*values.dims}, ..., *order).astype(np.float32)
        return replace(self, values=values.assign_attrs(attrs))


def window_sums(values: Array, months: Array, ends: Array, weights: Array) -> Array:
    """Weighted sums (..., end) of monthly `values` (..., month), over windows that end at `ends`.

    `weights` runs oldest month first. A window that lacks a month is NaN.
    """
    total = np.zeros((*values.shape[:-1], len(ends)))
    for back, weight in enumerate(weights[::-1]):
        total += weight * _at(values, months, ends - back)
    return total


def _at(values: Array, months: Array, wanted: Array) -> Array:
    order = np.argsort(months)
    columns = order[np.searchsorted(months, wanted, sorter=order).clip(max=len(months) - 1)]
    return np.where(months[columns] == wanted, values[..., columns], np.nan)


def _dynamical(predictor: Predictor, season: Season, lead: int, years: Array) -> Array:
    """The mean of the newest run over the season's unobserved months."""
    data = predictor.values
    values = data.to_numpy().reshape(-1, *data.shape[-2:])
    if not (reach := predictor.reach(season, lead)):
        return np.full((len(values), len(years)), np.nan)
    age, leads = reach
    starts = season.issue(years, lead) + 1 - age
    runs = _at(values.swapaxes(1, 2)[:, leads], month_numbers(data["issue"]), starts)
    held = np.isfinite(runs).any(axis=-1, keepdims=True)  # some models run shorter than others
    with np.errstate(invalid="ignore"):
        return np.where(held, runs, 0).sum(axis=1) / held.sum(axis=1, dtype=np.float32)


def _check_varies(name: str, predictor: Predictor) -> None:
    values = predictor.values.to_numpy()
    axis = predictor.values.get_axis_num("issue" if predictor.is_dynamical else "time")
    if not (np.fmax.reduce(values, axis) > np.fmin.reduce(values, axis)).any():
        raise GridcastError(
            f"The predictor '{name}' is blank or never changes, so it can contribute nothing. "
            "Check its variable and box, or remove it."
        )


def out_of_reach(
    name: str, predictor: Predictor, runs: Iterable[tuple[Season, int]]
) -> list[tuple[Season, int]]:
    """The seasons and leads that a predictor cannot serve. Refuses one that serves none."""
    runs = list(dict.fromkeys(runs))
    missed = [run for run in runs if predictor.is_dynamical and not predictor.reach(*run)]
    if missed and missed == runs:
        months = ", ".join(MONTH_NAMES[month] for month in np.unique(predictor.starts % 12))
        leads = predictor.values["lead"].to_numpy()
        raise GridcastError(
            f"The predictor '{name}' contributes nothing: no run that has started by the end of "
            f"the issue month reaches {runs_in_words(runs)}. It has leads {leads.min()} to "
            f"{leads.max()}, and {FEWEST_VALUES} or more years of runs for {months or 'no month'}. "
            "Change the issue month or the leads, give other runs, or remove it."
        )
    return missed


def runs_in_words(runs: Iterable[tuple[Season, int]]) -> str:
    return ", ".join(f"{season.name} at lead {lead}" for season, lead in runs)


def check_reach(predictors: Mapping[str, Predictor], runs: list[tuple[Season, int]]) -> None:
    for name, predictor in predictors.items():
        if missed := out_of_reach(name, predictor, runs):
            log.warning("The predictor '%s' cannot reach %s.", name, runs_in_words(missed))


def as_published(predictors: Mapping[str, Predictor], issue: int) -> dict[str, Predictor]:
    """The predictors, with the previous run where that of the issue is not out yet."""
    found = dict(predictors)
    for name, one in predictors.items():
        if one.is_dynamical and (late := one.published(issue)) and late.delay > one.delay:
            log.warning(
                "The predictor '%s' has no run of %s, so earlier runs are used in every year.",
                name, month_in_words(issue + 2 - late.delay),
            )  # fmt: skip
            found[name] = late
    return found


def candidate_table(
    predictors: Mapping[str, Predictor], season: Season, lead: int, years: Array
) -> Candidates:
    """Every candidate for the seasons of `years`, from predictors that are already `reduced`."""
    table = Candidates(years, np.zeros((0, len(years)), np.float32), np.zeros(0), np.zeros(0))
    for name, predictor in predictors.items():
        _check_varies(name, predictor)
        points = predictor.points
        lat, lon = (coordinate_by_point(points, axis) for axis in ("lat", "lon"))
        if predictor.is_dynamical:
            models = points.sizes.get("model", 1)
            block = Block(name, "dynamical", 0, predictor.patterns, models)
            table = table.extended(block, _dynamical(predictor, season, lead, years), lat, lon)
            continue
        kind: Kind = "series" if points.size == 1 else "field"
        for window, means in predictor.means(name, season.issue(years, lead)):
            block = Block(name, kind, window, predictor.patterns)
            table = table.extended(block, means, lat, lon)
    return table


def coordinate_by_point(points: xr.DataArray, name: str) -> Array:
    """A coordinate's value at each point in C order, or NaN where the data has none."""
    if name not in points.coords:
        return np.full(points.size, np.nan)
    return points[name].variable.set_dims(points.sizes).to_numpy().astype(float).ravel()


def reduced_predictors(given: Mapping[str, Predictor | xr.DataArray]) -> dict[str, Predictor]:
    """The predictors in boxes and in order of name, so that the order given changes nothing."""
    with xr.set_options(use_numbagg=False):  # it would compile for longer than the means take
        found = {
            name: (one if isinstance(one, Predictor) else Predictor(one)).reduced()
            for name, one in sorted(given.items())
        }
    count_candidates(found.values())
    return found


def how_read(predictors: Mapping[str, Predictor]) -> dict[str, dict[str, Any]]:
    """How each predictor is read, as JSON. A fitted model holds only for the same reading."""
    return {
        name: {
            "delay": int(p.delay),
            "windows": sorted(map(int, set(p.windows))),
            "patterns": p.patterns,
        }
        for name, p in predictors.items()
    }


def run_ages(predictors: Mapping[str, Predictor], season: Season, lead: int) -> dict[str, int]:
    """The age of the run that each dynamical predictor gives."""
    reaches = {n: p.reach(season, lead) for n, p in predictors.items() if p.is_dynamical}
    return {name: reach[0] for name, reach in reaches.items() if reach}


def as_fitted(
    predictors: Mapping[str, Predictor], ages: dict[str, int] | None, season: Season, lead: int
) -> dict[str, Predictor]:
    """The predictors, held to the runs that a model learned from, whatever newer ones they have."""
    found = dict(predictors)
    for name, one in predictors.items():
        if one.is_dynamical and ages is None:  # 0.1.0 stored none, and began a month earlier
            found[name] = replace(one, delay=one.delay + 1)
        elif ages and name in ages:
            found[name] = replace(one, delay=ages[name])
            if run_ages(found, season, lead).get(name) != ages[name]:
                month = MONTH_NAMES[(season.issue(0, lead) + 1 - ages[name]) % 12]
                raise GridcastError(
                    f"The model was fitted to the {month} runs of '{name}'. "
                    "Pass those, or fit again."
                )
    return found


def count_candidates(predictors: Iterable[Predictor]) -> int:
    """How many candidates the `reduced` predictors give. Refuses more than the limit."""
    count = sum(p.points.size * (1 if p.is_dynamical else len(p.windows)) for p in predictors)
    if count > MOST_CANDIDATES:
        raise GridcastError(
            f"The predictors give {count:,} candidates, and the limit is {MOST_CANDIDATES:,}. "
            "Choose fewer levels or windows, or smaller boxes."
        )
    return count
