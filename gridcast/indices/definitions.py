"""What each index accumulates, how it weights a window, and its usual distribution."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import numpy as np
import xarray as xr

from gridcast.conventions import Array
from gridcast.errors import GridcastError, suggest
from gridcast.indices.evapotranspiration import (
    Inputs,
    choose_pet_method,
    estimate_pet,
    fit_heat_index,
    mean_temperature,
    pet_inputs,
)
from gridcast.indices.record import Years

LONGEST_SCALE = 72
_SCALES = range(1, LONGEST_SCALE + 1)
COLDEST = -10.0
"""De Martonne's ratio is undefined at this temperature and below."""


def _effective_weights(scale: int) -> Array:
    return np.cumsum(1 / np.arange(scale, 0, -1))


@dataclass(frozen=True)
class Index:
    """An index is a weighted window total of a monthly amount, followed by a rising map."""

    name: str
    long_name: str
    distribution: str
    never_negative: bool = True
    weights: Callable[[int], Array] = np.ones


INDICES = {
    index.name: index
    for index in (
        Index("spi", "Standardized Precipitation Index", "gamma"),
        Index("spei", "Standardized Precipitation Evapotranspiration Index", "log-logistic", False),
        Index("edi", "Effective Drought Index", "z-score", weights=_effective_weights),
        Index("spti", "Standardized Precipitation Temperature Index", "bic"),
    )
}


def index_named(name: str) -> Index:
    if (key := str(name).strip().lower()) not in INDICES:
        raise GridcastError(f"'{name}' is not a drought index. {suggest(key, INDICES)}")
    return INDICES[key]


def checked_scale(scale: object) -> int:
    if not isinstance(scale, Real) or isinstance(scale, bool) or scale not in _SCALES:
        raise GridcastError(
            f"The scale must be a whole number of months from 1 to {LONGEST_SCALE}, not {scale!r}."
        )
    return int(float(scale))


def window_weights(name: str, scale: int) -> Array:
    """The weight of each month of a window, oldest first."""
    return index_named(name).weights(checked_scale(scale))


def inputs_used(inputs: Inputs, name: str, pet_method: str | None) -> list[str]:
    """Which of the inputs an index reads."""
    others = []
    if name == "spei":
        others = pet_inputs(inputs, choose_pet_method(inputs, pet_method))
    elif name == "spti":
        others = pet_inputs(inputs, "thornthwaite")  # the mean temperature, however it is given
    return [one for one in dict.fromkeys(["precipitation", *others]) if one in inputs]


def amount_of(
    inputs: Inputs,
    name: str,
    calibration: Years | None,
    pet_method: str | None = None,
    heat_index: xr.DataArray | None = None,
) -> tuple[xr.DataArray, xr.DataArray | None]:
    """What an index accumulates, from gathered inputs, and Thornthwaite's heat index if used."""
    if "precipitation" not in inputs:
        raise GridcastError(f"{name.upper()} needs a variable named 'precipitation'. Supply it.")
    rain, temperature = inputs["precipitation"], mean_temperature(inputs)
    if name == "spei":
        method = choose_pet_method(inputs, pet_method)
        if method != "thornthwaite" or temperature is None:
            heat_index = None
        elif heat_index is None:
            heat_index = fit_heat_index(temperature, calibration)
        pet = estimate_pet(inputs, method, heat_index)
        amount = rain - pet
        amount.attrs = {"long_name": "precipitation less PET", "units": "mm", "pet_method": method}
        amount.attrs["pet_inputs"] = " ".join(pet_inputs(inputs, method))
    elif name == "spti":
        if temperature is None:
            raise GridcastError("SPTI needs temperature, or tmin and tmax. Supply them.")
        amount = rain / (temperature.where(temperature > COLDEST) - COLDEST)
        amount.attrs = {"long_name": "De Martonne's ratio", "units": "mm K-1"}
    else:
        amount = rain
    return amount, heat_index
