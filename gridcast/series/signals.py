"""Outside predictors as monthly series, and the Aharchay study's seas and pressure differences."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import xarray as xr

from gridcast.conventions import Array, month_label, month_numbers
from gridcast.errors import GridcastError
from gridcast.forecast.predictors import Predictor, window_sums
from gridcast.grid.boxes import box_mean

log = logging.getLogger(__name__)

MOST_PREDICTORS = 100

Means = dict[str, dict[int, Array]]
"""By predictor and by number of months, the mean that is known at each step."""

# West, east, south, north. The study's text names the places; their limits are ours.
SEAS = {
    "Caspian Sea": (47, 54, 37, 46),
    "Gulf of Aden": (43, 52, 10, 15),
    "Black Sea": (28, 41, 41, 46),
    "eastern Mediterranean": (25, 36, 31, 37),
    "Indian Ocean": (55, 90, -10, 5),
    "Arabian Sea": (55, 70, 10, 22),
    "western Persian Gulf": (48, 52, 25, 30),
}
_PLACES = SEAS | {
    "south Greenland": (-50, -40, 58, 65),
    "Azores": (-32, -22, 35, 42),
    "western Mediterranean": (0, 12, 36, 43),
    "Siberia": (80, 110, 45, 60),
    "Sudan": (25, 37, 10, 20),
    "eastern Persian Gulf": (52, 58, 23, 28),
}
PRESSURE_PAIRS = (
    ("south Greenland", "Azores"),
    ("south Greenland", "western Mediterranean"),
    ("south Greenland", "eastern Mediterranean"),
    ("south Greenland", "Black Sea"),
    ("Siberia", "Sudan"),
    ("Siberia", "eastern Persian Gulf"),
)


def aharchay_signals(
    sst: xr.DataArray | None = None, slp: xr.DataArray | None = None
) -> dict[str, xr.DataArray]:
    """Those of the study's sea temperatures and pressure differences that the fields cover."""
    wanted: list[tuple[xr.DataArray | None, str, dict[str, tuple[str, ...]]]] = [
        (sst, "sea temperature", {f"SST, {sea}": (sea,) for sea in SEAS}),
        (slp, "pressure", {"Pressure, {} less {}".format(*pair): pair for pair in PRESSURE_PAIRS}),
    ]
    found = {}
    for field, kind, named in wanted:
        if field is None:
            continue
        means = {place: _mean_over(field, place) for place in set().union(*named.values())}
        absent = []
        for name, places in named.items():
            parts = [mean for place in places if (mean := means[place]) is not None]
            if len(parts) < len(places):
                absent.append(name)
            else:
                found[name] = parts[0] - sum(parts[1:])
        if len(absent) == len(named):
            raise GridcastError(
                f"The {kind} field covers none of: {'; '.join(absent)}. Give a wider field."
            )
        if absent:
            log.warning("The %s field does not cover: %s.", kind, "; ".join(absent))
    return found


def _mean_over(field: xr.DataArray, place: str) -> xr.DataArray | None:
    if not {"lat", "lon"} <= set(field.dims):
        raise GridcastError(f"'{field.name}' is not a grid. Give it as a plain predictor.")
    try:
        mean = box_mean(field, _PLACES[place]).compute()
    except GridcastError:  # the box lies outside the field
        return None
    return mean if mean.notnull().any() else None


def as_series(
    predictors: Mapping[str, xr.DataArray | Predictor], delay: int, windows: tuple[int, ...]
) -> dict[str, Predictor]:
    """One loaded series to a name: each place of a table, and the mean of a grid."""
    found = {}
    for name, given in predictors.items():
        one = given if isinstance(given, Predictor) else Predictor(given, delay, windows)
        values = one.values
        if {"lat", "lon"} <= set(values.dims):
            log.info("The predictor '%s' is a grid, so its area mean is used.", name)
            values = box_mean(values)
        if set(values.dims) - {"place"} != {"time"}:
            raise GridcastError(
                f"The predictor '{name}' has the axes {list(values.dims)}. Give a monthly series."
            )
        values = values.compute(scheduler="synchronous")
        if values.sizes.get("place", 1) == 1:
            found[name] = replace(one, values=values.squeeze())
            continue
        for series in values.transpose("place", ...):
            found[f"{name}, {series['place'].item()}"] = replace(one, values=series)
    if len(found) > MOST_PREDICTORS:
        raise GridcastError(
            f"{len(found)} predictors are too many. Keep {MOST_PREDICTORS} at most."
        )
    return found


def aligned(predictors: Mapping[str, Predictor], months: Array, split: int) -> Means:
    """Each predictor's means, as they were known in each of `months`.

    One that is absent from the last two training years is left out: it could not be used in tests.
    """
    found = {}
    for name, one in predictors.items():
        own, values = month_numbers(one.values["time"]), one.values.to_numpy()
        ends, windows = months - one.delay, one.windows
        if "season_months" in one.values.attrs:  # one value a year: take the newest
            ends, windows = ends - (ends - own[0]) % 12, (1,)
        means = {n: window_sums(values, own, ends, np.full(n, 1 / n)) for n in windows}
        if np.isfinite(means[min(windows)][split - 24 : split]).any():
            found[name] = means
            if np.isnan(means[min(windows)][-1]):
                log.warning(
                    "The predictor '%s' ends early; later forecasts take it as normal.", name
                )
        else:
            log.warning(
                "The predictor '%s' (%s to %s) misses the last training years and is left out.",
                name, month_label(own.min()), month_label(own.max()),
            )  # fmt: skip
    return found
