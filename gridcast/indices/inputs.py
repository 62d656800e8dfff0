"""Bringing an index's inputs to one grid, one time axis and the package's units."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

import numpy as np
import xarray as xr

from gridcast.conventions import Array
from gridcast.errors import GridcastError
from gridcast.indices.record import months_of
from gridcast.io.providers import find_convention
from gridcast.io.screening import FILLS, HUGE, Reading, among, map_blocks
from gridcast.io.units import MEAN_MONTH_DAYS, apply_conversion, find_quantity

_log = logging.getLogger(__name__)

QUANTITIES = {
    "precipitation": "precipitation",
    "pet": "pet",
    "temperature": "temperature",
    "tmin": "temperature",
    "tmax": "temperature",
    "humidity": "humidity",
    "wind": "wind",
    "radiation": "radiation",
    "sunshine": "sunshine",
    "elevation": None,
}
"""The names under which observations are recognised, and the quantity that sets their units."""

_SAME_PLACE = 1e-4  # degrees; float32 coordinates differ from float64 ones by less


def convert_units(data: xr.DataArray, kind: str, screen: bool = False) -> xr.DataArray:
    """A monthly array in standard units, by its labels; with `screen`, without impossible values.

    Without `units` it is in standard units already. Lazy data is checked as it is computed.
    """
    quantity = find_quantity(kind)
    data = data if data.dtype in (np.float32, np.float64) else data.astype(float)
    days = MEAN_MONTH_DAYS * int(data.attrs.get("season_months", 1))
    with _for_arrays():
        units = find_convention(data, days).units or quantity.units
        reading = Reading(str(data.name or kind), quantity, units, days)
        reading.check_labels(data.attrs)
    months = data.sizes.get("time", 1)
    data = map_blocks(partial(_checked, reading=reading, months=months, screen=screen), data)
    return apply_conversion(data.assign_attrs(units=units), reading.conversion, quantity)


def _checked(values: Array, reading: Reading, months: int, screen: bool) -> Array:
    """No number of mm is too large for an array, since an index scores it at its bound."""
    (low, high), as_given = reading.limits, reading.units == "mm"
    sample = values.flat[:: values.size // 20_000 * 2 + 1]
    sample = sample[(sample < (high if as_given else HUGE)) & ~among(sample, FILLS)]
    if (wrong := (sample < low) | (sample > high)).any() and not wrong.all():
        sample = sample if np.ptp(sample[wrong]) else sample[~wrong]  # one number is a fill
    with _for_arrays():
        reading.check(sample, months=months)
    screened = reading.screened(values, (low, HUGE if as_given else high)) if screen else values
    if screened is not values and (count := np.isnan(screened).sum() - np.isnan(values).sum()):
        _log.warning("%d impossible values of %s are treated as missing.", count, reading.name)
    return screened


@contextmanager
def _for_arrays() -> Iterator[None]:
    try:
        yield
    except GridcastError as error:
        advice = "For an array, convert it to amounts a month and set its `units` attribute."
        raise GridcastError(f"{error} {advice}") from None


def in_package_units(data: xr.DataArray, name: str) -> xr.DataArray:
    """Converted from its `units` attribute, if it has one, and with impossible values missing."""
    if data.dtype.kind not in "fiu":
        raise GridcastError(f"The {name} holds {data.dtype} values. Convert it to numbers.")
    if data.dtype not in (np.float32, np.float64):
        data = data.astype(float)
    if (quantity := QUANTITIES.get(name)) is None:
        return data
    return convert_units(data, quantity, screen=True)


def _positions(wanted: Array, held: Array) -> Array:
    """Where each wanted label is among those held, or -1."""
    if (wanted.dtype.kind in "fiu") != (held.dtype.kind in "fiu"):
        return np.full(wanted.shape, -1)
    order = np.argsort(held)
    slack = _SAME_PLACE if "f" in (wanted.dtype.kind, held.dtype.kind) else None
    found = np.searchsorted(held[order], wanted - slack if slack else wanted)
    nearest = order[np.minimum(found, len(held) - 1)]
    same = abs(held[nearest] - wanted) <= slack if slack else held[nearest] == wanted
    return np.where(same, nearest, -1)


def on_cells_of(data: xr.DataArray, like: xr.DataArray, name: str) -> xr.DataArray:
    """`data` at the cells of `like`, which it must hold, in any order."""
    for dim in (set(data.dims) & {*like.dims, *like.coords}) - {"time", "month"}:
        if dim not in like.dims:
            # One point was picked from a grid, or places carry their coordinates.
            if dim not in data.xindexes:
                continue
            point = like[dim].variable
            positions = _positions(point.to_numpy(), data[dim].to_numpy())
            if (positions >= 0).all():
                data = data.drop_vars([dim]).isel({dim: xr.Variable(point.dims, positions)})
                continue
        elif dim in data.xindexes and dim in like.xindexes:
            if data.xindexes[dim].equals(like.xindexes[dim]):
                continue
            positions = _positions(like[dim].to_numpy(), data[dim].to_numpy())
            if (positions >= 0).all():
                data = data.isel({dim: positions}).assign_coords({dim: like[dim].variable})
                continue
        elif data.sizes[dim] == like.sizes[dim]:
            continue
        raise GridcastError(
            f"The {name} and the other data differ along '{dim}'. "
            "Put them on the same grid or places."
        )
    return data


def _on_months_of(data: xr.DataArray, like: xr.DataArray, name: str) -> xr.DataArray:
    if "time" in data.xindexes and data.xindexes["time"].equals(like.xindexes["time"]):
        return data
    positions = _positions(months_of(like), months_of(data))
    if (positions < 0).all():
        raise GridcastError(
            f"The {name} has no month in common with the other data. Supply records that overlap."
        )
    data = data.isel(time=positions).assign_coords(time=like["time"].variable)
    return data if (positions >= 0).all() else data.where(xr.Variable("time", positions >= 0))


def gather(given: Mapping[str, xr.DataArray | None]) -> dict[str, xr.DataArray]:
    """The inputs that were given, in the package's units, on the cells and months of the first."""
    inputs: dict[str, xr.DataArray] = {}
    for name, data in given.items():
        if data is None:
            continue
        if not isinstance(data, xr.DataArray):
            raise GridcastError(
                f"The {name} must be an xarray DataArray, not {type(data).__name__}. "
                "Pick one variable, or read the file with gridcast.open_data."
            )
        if name != "elevation":
            months_of(data)
            data = in_package_units(data, name)
        if inputs:
            like = next(iter(inputs.values()))
            data = on_cells_of(data, like, name)
            if set(data.dims) - set(like.dims) and set(like.dims) - {"time", *data.dims}:
                raise GridcastError(
                    f"The {name} has the dimensions {data.dims}, but the other data {like.dims}. "
                    "Give them the same names."
                )
            if name != "elevation":
                data = _on_months_of(data, like, name)
        inputs[name] = data
    return inputs


def gather_dataset(observations: xr.Dataset, also: Iterable[str] = ()) -> dict[str, xr.DataArray]:
    """The recognised variables of a Dataset, and those named in `also`."""
    names = dict.fromkeys([*QUANTITIES, *also])
    return gather({name: observations[name] for name in names if name in observations})


def float_type(*arrays: xr.DataArray) -> type[np.floating]:
    """Results are float32 where every input is."""
    return np.float32 if all(data.dtype == np.float32 for data in arrays) else np.float64
