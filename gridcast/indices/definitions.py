"""What each index accumulates, how it weights a window, and its usual distribution."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from numbers import Real
from operator import itemgetter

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


def _rain(inputs: Inputs) -> xr.DataArray:
    return inputs["precipitation"]


def _balance(inputs: Inputs) -> xr.DataArray:
    balance = inputs["precipitation"] - inputs["pet"]
    return balance.drop_attrs(deep=False).assign_attrs(
        long_name="precipitation less PET", units="mm"
    )


def _de_martonne(inputs: Inputs) -> xr.DataArray:
    temperature = inputs["temperature"]
    ratio = inputs["precipitation"] / (temperature.where(temperature > COLDEST) - COLDEST)
    return ratio.drop_attrs(deep=False).assign_attrs(
        long_name="De Martonne's ratio", units="mm K-1"
    )


@dataclass(frozen=True)
class Index:
    """A weighted window total of a monthly amount, followed by a rising map.

    Args:
        name: Its name in results, such as "spi".
        long_name: Its name in words.
        distribution: What is fitted to the totals, or None if the amount is an index already.
        inputs: The observed variables that it needs. "pet" is estimated where it is not given,
            and "temperature" may come from `tmin` and `tmax`.
        amount: The monthly amount, from those inputs by name. Less must be drier.
        never_negative: Whether totals, like rain, cannot fall below zero.
        weights: The weight of each month of a window of so many months, oldest first.
        coldest: The temperature at and below which it is undefined, if there is one.

    Example:
        >>> soil = Index("ssi", "Soil index", "gamma", ("soil",), lambda inputs: inputs["soil"])
    """

    name: str
    long_name: str
    distribution: str | None
    inputs: tuple[str, ...]
    amount: Callable[[Inputs], xr.DataArray] = field(repr=False)
    never_negative: bool = True
    weights: Callable[[int], Array] = field(default=np.ones, repr=False)
    coldest: float | None = None

    def __post_init__(self) -> None:
        names = self.name, self.long_name, "" if self.distribution is None else self.distribution
        if not all(isinstance(name, str) for name in names):
            raise GridcastError("An index's name, long name and distribution must be text.")
        if not (isinstance(self.inputs, tuple | list) and self.inputs and callable(self.amount)):
            raise GridcastError(
                "An index needs a tuple of the inputs' names, and a function of those inputs that "
                "gives its monthly amount."
            )

    @property
    def has_rain(self) -> bool:
        return "precipitation" in self.inputs

    @property
    def is_ready_made(self) -> bool:
        return self.distribution is None


_RAIN = ("precipitation",)

INDICES = {
    index.name: index
    for index in (
        Index("spi", "Standardized Precipitation Index", "gamma", _RAIN, _rain),
        Index(
            "spei",
            "Standardized Precipitation Evapotranspiration Index",
            "log-logistic",
            (*_RAIN, "pet"),
            _balance,
            never_negative=False,
        ),
        Index("edi", "Effective Drought Index", "z-score", _RAIN, _rain, True, _effective_weights),
        Index(
            "spti",
            "Standardized Precipitation Temperature Index",
            "bic",
            (*_RAIN, "temperature"),
            _de_martonne,
            coldest=COLDEST,
        ),
    )
}

READY_MADE = Index("index", "ready-made index", None, ("index",), itemgetter("index"), False)
"""An index that the user supplies already standardised."""


def index_named(name: str) -> Index:
    if (key := str(name).strip().lower()) not in INDICES:
        raise GridcastError(f"'{name}' is not a drought index. {suggest(key, INDICES)}")
    return INDICES[key]


def default_index(variables: Collection[object]) -> Index:
    """A ready-made index if there is one, or else SPEI where the variables allow it."""
    if READY_MADE.name in variables:
        return READY_MADE
    return INDICES["spei" if {"pet", "temperature", "tmin"} & set(variables) else "spi"]


def checked_scale(scale: object) -> int:
    if not isinstance(scale, Real) or isinstance(scale, bool) or scale not in _SCALES:
        raise GridcastError(
            f"The scale must be a whole number of months from 1 to {LONGEST_SCALE}, not {scale!r}."
        )
    return int(float(scale))


def window_weights(name: str, scale: int) -> Array:
    """The weight of each month of a window, oldest first."""
    return index_named(name).weights(checked_scale(scale))


def inputs_used(inputs: Inputs, index: Index, pet_method: str | None) -> list[str]:
    """Which of the observed variables an index reads."""
    used = []
    for name in index.inputs:
        if name == "pet":
            used += pet_inputs(inputs, choose_pet_method(inputs, pet_method))
        else:  # Thornthwaite's one input is the mean temperature, however it is given
            used += pet_inputs(inputs, "thornthwaite") if name == "temperature" else [name]
    return [one for one in dict.fromkeys(used) if one in inputs]


def amount_of(
    inputs: Inputs,
    index: Index,
    calibration: Years | None,
    pet_method: str | None = None,
    heat_index: xr.DataArray | None = None,
) -> tuple[xr.DataArray, xr.DataArray | None]:
    """What an index accumulates, from gathered inputs, and Thornthwaite's heat index if used."""
    found, attrs = dict(inputs), {}
    if (temperature := mean_temperature(inputs)) is not None:
        found["temperature"] = temperature
    if absent := [name for name in index.inputs if name not in (*found, "pet")]:
        either = {"temperature": "temperature, or tmin and tmax"}
        wanted = either.get(absent[0], f"a variable named '{absent[0]}'")
        raise GridcastError(f"{index.name.upper()} needs {wanted}. Supply it.")
    if "pet" in index.inputs:
        method = choose_pet_method(inputs, pet_method)
        if method != "thornthwaite" or temperature is None:
            heat_index = None
        elif heat_index is None:
            heat_index = fit_heat_index(temperature, calibration)
        found["pet"] = estimate_pet(inputs, method, heat_index)
        attrs = {"pet_method": method, "pet_inputs": " ".join(pet_inputs(inputs, method))}
    amount = index.amount({name: found[name] for name in index.inputs})
    return amount.assign_attrs(attrs), heat_index
