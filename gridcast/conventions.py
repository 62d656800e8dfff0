"""Shared words: months, space and drought categories."""

import datetime
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from gridcast.arguments import explained
from gridcast.errors import GridcastError

Array = NDArray[Any]
Arrays = dict[str, Array]

MONTH_NAMES = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip

WHOLE_REGION = "all"
"""The name of the zone that holds every cell."""

NORMAL = "normal_shares"
"""The attribute that holds each category's share in the calibration years."""

FEWEST_YEARS = 20
"""The shortest record from which an index or a model is fitted."""


def calendar_month(name: str | int) -> int:
    """1 to 12, from a number or an English name of three letters or more, in any case."""
    text = str(name).strip().rstrip(".").lower()
    for number, full in enumerate(MONTH_NAMES, start=1):
        if text.lstrip("0") == str(number) or (len(text) >= 3 and full.lower().startswith(text)):
            return number
    raise GridcastError(f"'{name}' is not a month. Write a name such as 'nov', or 1 to 12.")


def month_number(year: Any, month: Any) -> Any:
    """Months since January of year 0, the form in which all month arithmetic is done."""
    return year * 12 + month - 1


def month_numbers(time: xr.DataArray) -> Array:
    """The month number of each stamp of a time coordinate, in any calendar."""
    if time.dtype.kind == "M":
        return time.to_numpy().astype("datetime64[M]").astype(np.int64) + 1970 * 12
    return month_number(time.dt.year.to_numpy(), time.dt.month.to_numpy()).astype(np.int64)


def month_stamps(numbers: ArrayLike) -> Array:
    """The first day of each numbered month."""
    return (np.asarray(numbers) - 1970 * 12).astype("datetime64[M]").astype("datetime64[ns]")


def this_month() -> int:
    today = datetime.datetime.now(datetime.UTC)
    return int(month_number(today.year, today.month))


def month_label(number: int) -> str:
    """A month number as '2026-10'."""
    return f"{number // 12:04d}-{number % 12 + 1:02d}"


def month_in_words(number: int) -> str:
    """A month number as 'October 2026'."""
    return f"{MONTH_NAMES[number % 12]} {number // 12}"


def parse_month(text: str) -> int:
    """The month number of '2026-10', '2026/10/01', '10/2026' or 'October 2026'."""
    words = re.split(r"[-/., ]+", text.strip())
    if len(words) in (2, 3) and re.fullmatch(r"\d{4}", words[0]):
        return month_number(int(words[0]), calendar_month(words[1]))
    if len(words) == 2 and re.fullmatch(r"\d{4}", words[1]):
        return month_number(int(words[1]), calendar_month(words[0]))
    raise GridcastError(f"'{text}' is not a year and month. Write it as '2026-10'.")


def space_dims(data: xr.DataArray | xr.Dataset) -> tuple[str, ...]:
    """('lat', 'lon'), ('place',), or () for a single series."""
    return tuple(name for name in ("lat", "lon", "place") if name in data.dims)


def by_cell(data: xr.DataArray) -> Array:
    """The values with the flattened cells first."""
    dims = space_dims(data)
    values = data.transpose(*dims, ...).to_numpy()
    return values.reshape(-1, *values.shape[len(dims) :])


def yes_or_no(switch: bool) -> str:
    return "yes" if switch else "no"


def variable_name(text: str) -> str:
    """A category's or model's name as part of a NetCDF variable's name."""
    return re.sub(r"\W", "_", text)


@explained
@dataclass(frozen=True)
class Categories:
    """Ordered drought categories. A value at or below `limits[i]` is `names[i + 1]` or worse.

    Example:
        >>> gridcast.Categories.from_limits({"dry": -0.8, "very dry": -1.3})
    """

    names: tuple[str, ...] = ("none", "moderate", "severe", "extreme")
    limits: tuple[float, ...] = (-1.0, -1.5, -2.0)

    def __post_init__(self) -> None:
        if not self.limits or len(set(map(variable_name, self.names))) != len(self.limits) + 1:
            raise GridcastError(
                "Categories need one name for no drought, then a different name for each limit."
            )
        if any(worse >= milder for milder, worse in pairwise(self.limits)):
            raise GridcastError(f"Category limits {self.limits} must differ, and fall in order.")

    @classmethod
    def from_limits(cls, limits: Mapping[str, float]) -> Self:
        """Categories from each drought's name and upper limit, such as {'dry': -0.8}."""
        names = sorted(limits, key=lambda name: -limits[name])
        return cls(("none", *names), tuple(float(limits[name]) for name in names))

    @classmethod
    def from_attrs(cls, attrs: Mapping[Any, Any]) -> Self:
        """The categories that a stored result was made with; the default if it names none."""
        if "category_limits" not in attrs:
            return cls()
        limits = np.atleast_1d(attrs["category_limits"]).tolist()
        return cls(tuple(attrs["category_names"].split("\n")), tuple(limits))

    @property
    def attrs(self) -> dict[str, Any]:
        """NetCDF attributes that `from_attrs` reads back."""
        return {"category_names": "\n".join(self.names), "category_limits": list(self.limits)}

    @property
    def shares(self) -> Array:
        """How often a standard normal index falls in each category."""
        from scipy.special import ndtr  # kept out of start-up

        return exact_shares(ndtr(np.array(self.limits)))

    def classify(self, index: Any) -> Any:
        """The number of each value's category (0 is no drought), and NaN where it is missing."""
        return sum(index <= limit for limit in self.limits) + 0 * index


TERCILES = Categories(("above", "near", "below"), (0.43072729929545744, -0.43072729929545744))
"""The thirds of a standard normal index of rain, wettest first like any categories."""


def normal_attrs(shares: Array, weight: Array) -> dict[str, Array]:
    """The attribute that states a region's normal shares, from those (category, cell) of cells."""
    weight = weight * np.isfinite(shares[0])
    return {NORMAL: np.nan_to_num(shares) @ weight / (weight.sum() or np.nan)}


def normal_shares(attrs: Mapping[Any, Any]) -> Array:
    """How often each category normally comes, by a result's attributes or else by its limits."""
    stated = np.asarray(attrs.get(NORMAL, np.nan))
    return stated if np.isfinite(stated).all() else Categories.from_attrs(attrs).shares


def or_worse(shares: Array, axis: int = -1) -> Array:
    """The probability of reaching each limit, from that of each category."""
    reached = np.moveaxis(shares, axis, 0)[1:].astype(float)
    for limit in reversed(range(len(reached) - 1)):
        reached[limit] += reached[limit + 1]
    return np.moveaxis(reached, 0, axis)


def exact_shares(or_worse: Array, axis: int = -1, whole: int = 1) -> Array:
    """The probability of each category, from that of reaching each limit."""
    one = or_worse.dtype.type(whole)
    return 0 - np.diff(or_worse, axis=axis, prepend=one, append=0 * one)
