"""Reading what a caller of the Python interface asks for."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import xarray as xr

from gridcast.conventions import month_numbers
from gridcast.errors import GridcastError, suggest
from gridcast.forecast.predictors import Predictor, reduced_predictors
from gridcast.forecast.settings import Settings
from gridcast.forecast.target import READY_MADE, Target
from gridcast.indices.definitions import index_named
from gridcast.indices.inputs import QUANTITIES, gather_dataset
from gridcast.indices.record import months_of
from gridcast.io.screening import convert_units
from gridcast.plausibility.screen import Months, Screen, month_set, quantity_of
from gridcast.seasons import DEFAULT_SEASONS, LONGEST_LEAD, Season

Observations = xr.Dataset | xr.DataArray
Predictors = Mapping[str, Predictor | xr.DataArray] | xr.Dataset | None

_EVERY_MONTH = Screen("")


def as_season(season: Season | str) -> Season:
    if isinstance(season, Season):
        return season
    known = {one.name: one for one in DEFAULT_SEASONS}
    if season.lower() not in known:
        raise GridcastError(
            f"'{season}' is not a default season. {suggest(season, known)} "
            "For another, pass gridcast.Season.between('monsoon', 'jun', 'sep')."
        )
    return known[season.lower()]


def as_lead(lead: int) -> int:
    if lead not in range(1, LONGEST_LEAD + 1):
        raise GridcastError(f"The lead is {lead}. Give whole months from 1 to {LONGEST_LEAD}.")
    return int(lead)


def as_settings(options: Mapping[str, Any]) -> Settings:
    known = Settings.__dataclass_fields__
    if unknown := sorted(options.keys() - known.keys()):
        raise GridcastError(f"'{unknown[0]}' is not a setting. {suggest(unknown[0], known)}")
    fields = dict(options)
    for name in ("models", "thresholds"):
        if name in fields:
            several = not isinstance(fields[name], str | int | float)
            fields[name] = tuple(fields[name]) if several else (fields[name],)
    return Settings(**fields)


def as_observations(observations: Observations, screen: Screen = _EVERY_MONTH) -> xr.Dataset:
    """The observations in the package's units, screened. A lone DataArray is precipitation."""
    if isinstance(observations, xr.DataArray):
        observations = observations.to_dataset(name="precipitation")
    if READY_MADE in observations.data_vars:
        return screened(observations[[READY_MADE]], screen)
    if "precipitation" not in observations:
        raise GridcastError(
            f"The observations hold {list(observations.data_vars)}. Rename them to "
            f"{', '.join(QUANTITIES)}; or to 'index', for a ready-made index."
        )
    attrs = observations.attrs | observations["precipitation"].attrs
    if "season_months" in attrs:
        totals = screened(observations[["precipitation"]], screen)
        return totals.resample(time="MS").asfreq().assign_attrs(attrs)
    return xr.Dataset(gather_dataset(screened(observations, screen)), attrs=attrs)


def screened(observations: xr.Dataset, screen: Screen) -> xr.Dataset:
    """The observations without their lone impossible values, unless a whole month is refused."""
    found = {}
    for name in (*QUANTITIES, READY_MADE):
        if name in observations and name != "elevation" and observations[name].dtype.kind in "fiu":
            values, quantity = observations[name], quantity_of(name)
            months_of(values)
            values = values if name == READY_MADE else convert_units(values, quantity)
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


def as_target(
    observations: xr.Dataset, index: str | None, calibration: tuple[int, int] | None
) -> Target:
    """By default SPEI where the observations allow it, calibrated on the whole record."""
    if READY_MADE in observations.data_vars:
        index = READY_MADE
    elif index is None:
        index = "spei" if {"pet", "temperature", "tmin"} & set(observations) else "spi"
    else:
        index = index_named(index).name
    years = month_numbers(observations["time"]) // 12
    first, last = calibration or (years.min(), years.max())
    totals = "season_months" in observations.attrs
    return Target(index, (int(first), int(last)), seasonal_totals=totals)
