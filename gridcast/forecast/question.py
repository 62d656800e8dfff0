"""Reading what a caller of the Python interface asks for."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import xarray as xr

from gridcast.arguments import check_type, is_lone_pair
from gridcast.conventions import FEWEST_YEARS, Categories
from gridcast.errors import GridcastError, suggest
from gridcast.forecast.predictors import Predictor, reduced_predictors
from gridcast.forecast.target import Target
from gridcast.grid.region import Region
from gridcast.grid.shapes import Boundary, load_boundary
from gridcast.grid.tiles import blank_map
from gridcast.indices.definitions import READY_MADE, Index, default_index, index_named
from gridcast.indices.inputs import QUANTITIES, convert_units, gather_dataset
from gridcast.indices.record import Record, months_of
from gridcast.models.settings import KNOWN_MODELS, Settings
from gridcast.plausibility.screen import Months, Screen, month_set, quantity_of
from gridcast.seasons import DEFAULT_SEASONS, LONGEST_LEAD, Season

T = TypeVar("T")
Observations = xr.Dataset | xr.DataArray
Predictors = Mapping[str, Predictor | xr.DataArray] | xr.Dataset | None

_EVERY_MONTH = Screen("")


def as_season(season: Season | str) -> Season:
    if isinstance(season, Season):
        return season
    known = {one.name: one for one in DEFAULT_SEASONS}
    if str(season).lower() not in known:
        raise GridcastError(
            f"'{season}' is not a default season. {suggest(str(season), known)} "
            "For another, pass gridcast.Season.between('monsoon', 'jun', 'sep')."
        )
    return known[season.lower()]


def as_lead(lead: int) -> int:
    if lead not in range(1, LONGEST_LEAD + 1):
        raise GridcastError(f"The lead is {lead}. Give whole months from 1 to {LONGEST_LEAD}.")
    return int(lead)


def each(values: Any, read: Callable[[Any], T]) -> list[T]:
    """One value or several, each read once."""
    several = isinstance(values, Iterable) and not isinstance(values, str)
    if not (found := list(dict.fromkeys(map(read, values if several else [values])))):
        raise GridcastError("A list of seasons or leads is empty. Give at least one.")
    return found


_TAKEN_AS_GIVEN: dict[str, Any] = {
    "categories": Categories | Mapping[str, float],
    "boundary": Boundary | str | Path,
    "weights": xr.DataArray,
    "kernel": str,
    "rain": bool,
}
"""The types of the options that no reader of their own would refuse."""


@dataclass(frozen=True)
class Options:
    """The keyword arguments that `hindcast` and `Forecaster` share."""

    settings: Settings
    index: Index | None = None
    calibration: tuple[int, int] | None = None
    distribution: str | None = None
    pet: str | None = None
    categories: Categories = field(default_factory=Categories)
    thresholds: tuple[float, ...] = ()
    rain: bool = True
    amounts: tuple[float, ...] = ()
    boundary: Boundary | None = None
    weights: xr.DataArray | None = None
    keep_doubtful_cells: bool = False

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        own, models = ([one.name for one in fields(kind)] for kind in (cls, Settings))
        known = [*own[1:], *models]
        if unknown := sorted(given.keys() - known):
            raise GridcastError(f"'{unknown[0]}' is not a setting. {suggest(unknown[0], known)}")
        for name, hint in _TAKEN_AS_GIVEN.items():
            check_type(name, given.get(name), hint | None)
        readers: dict[str, Callable[[Any], Any]] = {
            "index": lambda one: one if isinstance(one, Index) else index_named(one),
            "boundary": lambda one: one if isinstance(one, Boundary) else load_boundary(one),
            "thresholds": _numbers,
            "amounts": _numbers,
            "categories": lambda one: (
                Categories.from_limits(one) if isinstance(one, Mapping) else one
            ),
            "models": as_models,
        }
        read = {
            name: readers[name](value) if name in readers else value
            for name, value in given.items()
            if value is not None
        }
        settings = Settings(**{name: read.pop(name) for name in models if name in read})
        return cls(settings, **read)

    @classmethod
    def like(cls, target: Target, settings: Settings) -> Self:
        shared = (one.name for one in fields(Target) if one.name != "seasonal_totals")
        return cls(settings, **{name: getattr(target, name) for name in shared})

    def target(self, observations: xr.Dataset) -> Target:
        """By default SPEI where the observations allow it, calibrated on the whole record."""
        index = default_index(observations)
        index = index if index.is_ready_made else self.index or index
        record, totals = Record.of(observations), "season_months" in observations.attrs
        years = record.calibration(self.calibration, 0 if index.is_ready_made else FEWEST_YEARS)
        choices = self.distribution, self.pet, totals, self.categories, self.thresholds
        return Target(index, years, *choices, self.rain and index.has_rain, self.amounts)

    def region(self, observations: xr.Dataset) -> Region:
        like, keep = blank_map(observations), self.keep_doubtful_cells
        return Region.of(like, self.boundary, density=self.weights, keep_doubtful=keep)


def as_models(models: Any) -> tuple[Any, ...]:
    """One entry or several. A tuple of a name and something else is one."""
    several = isinstance(models, list | tuple | set) and not is_lone_pair(models, KNOWN_MODELS)
    return tuple(models) if several else (models,)


def _numbers(values: Any) -> tuple[float, ...]:
    try:
        return tuple(np.asarray(values, float).ravel().tolist())
    except (TypeError, ValueError) as error:
        raise GridcastError(f"thresholds and amounts must be numbers, not {values!r}.") from error


def as_observations(
    observations: Observations, screen: Screen = _EVERY_MONTH, index: Index | None = None
) -> xr.Dataset:
    """The observations in the package's units, screened. A lone DataArray is precipitation."""
    needed = index.inputs if index and not index.is_ready_made else ("precipitation",)
    if isinstance(observations, xr.DataArray):
        observations = observations.to_dataset(name=needed[0])
    if not isinstance(observations, xr.Dataset):
        raise GridcastError(
            f"The observations must be an xarray DataArray or Dataset, not "
            f"{type(observations).__name__}. Read the file with gridcast.open_data."
        )
    if READY_MADE.name in observations.data_vars:
        marks = observations.attrs | observations[READY_MADE.name].attrs
        index_alone = screened(observations[[READY_MADE.name]], screen)
        return index_alone.assign_attrs(synthetic=marks.get("synthetic", "no"))
    if needed[0] not in observations:
        raise GridcastError(
            f"The observations hold {list(observations.data_vars)}. Rename them to "
            f"{', '.join(dict.fromkeys([*needed, *QUANTITIES]))}; or to 'index', for a "
            "ready-made index."
        )
    attrs = observations.attrs | observations[needed[0]].attrs
    if "season_months" in attrs:
        totals = screened(observations[[needed[0]]], screen)
        return totals.resample(time="MS").asfreq().assign_attrs(attrs)
    return xr.Dataset(gather_dataset(screened(observations, screen), needed), attrs=attrs)


def screened(observations: xr.Dataset, screen: Screen) -> xr.Dataset:
    """The observations without their lone impossible values, unless a whole month is refused."""
    found = {}
    for name in (*QUANTITIES, READY_MADE.name):
        if name in observations and name != "elevation" and observations[name].dtype.kind in "fiu":
            values, quantity = observations[name], quantity_of(name)
            months_of(values)
            values = values if name == READY_MADE.name else convert_units(values, quantity)
            found[name] = replace(screen, name=f"The {name}", quantity=quantity)(values)
    return observations.assign(found)


def screen_for(confirmed: Months, until: int | None = None, stored: str = "") -> Screen:
    """`stored` lists more confirmed months, as a fitted model keeps them."""
    return Screen("", None, month_set(confirmed) | month_set(stored.split()), until)


def newest_issue(observations: Observations, season: Season, lead: int, year: int | None) -> int:
    """The issue month of the season of `year`, by default the latest that has passed."""
    last = int(months_of(observations).max())
    return season.issue(year, lead) if year else last - (last - season.issue(0, lead)) % 12


def as_predictors(predictors: Predictors, screen: Screen = _EVERY_MONTH) -> dict[str, Predictor]:
    if not isinstance(predictors, Mapping | None):
        raise GridcastError(
            f"The predictors are a {type(predictors).__name__}. Give each a name, as in "
            "{'sst': sst, 'nino34': nino34}."
        )
    reduced = reduced_predictors({str(name): one for name, one in (predictors or {}).items()})
    return {
        name: replace(one, values=screen_of(one, f"The predictor '{name}'", screen)(one.values))
        for name, one in reduced.items()
    }


def screen_of(predictor: Predictor, name: str, screen: Screen) -> Screen:
    """The screen of the months that a predictor's delay lets a forecast see."""
    back = predictor.delay - predictor.is_dynamical
    until, issue = (month and month - back for month in (screen.until, screen.issue))
    return replace(screen, name=name, until=until, issue=issue)
