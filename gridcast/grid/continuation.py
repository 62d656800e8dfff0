"""Carrying on a record that has stopped, from another that has not, in the first one's climate."""

import numpy as np
import xarray as xr

from gridcast.conventions import Array, month_numbers

FEWEST_PAIRS = 15
"""A cell and calendar month with fewer years in both records is not carried on."""


def continue_record(
    record: xr.DataArray, sequel: xr.DataArray, last: int, years: tuple[int, int], is_amount: bool
) -> xr.DataArray:
    """`record` to month `last`, then `sequel` mapped quantile by quantile into its climate.

    Both have the same cells and months. The mapping is made for each cell and calendar month from
    `years` alone, so a month that ranks third driest in the sequel becomes the record's third
    driest. Beyond the extremes of those years a value keeps its distance from the extreme, except
    that an amount below the least keeps its ratio, and so stays at or above zero.
    """
    months = month_numbers(record["time"])
    shared = (months // 12 >= years[0]) & (months // 12 <= years[1]) & (months <= last)

    def carry_on(own: Array, other: Array) -> Array:
        result = own.copy()
        for month in range(12):
            known, later = ((months % 12 == month) & rows for rows in (shared, months > last))
            result[..., later] = _map_quantiles(
                other[..., later], other[..., known], own[..., known], is_amount
            )
        return result

    if record.chunks or sequel.chunks:
        record = record.chunk({dim: -1 if dim == "time" else "auto" for dim in record.dims})
        sequel = sequel.chunk(record.chunksizes)
    continued: xr.DataArray = xr.apply_ufunc(
        carry_on,
        record,
        sequel,
        input_core_dims=[["time"], ["time"]],
        output_core_dims=[["time"]],
        dask="parallelized",
        output_dtypes=[record.dtype],
        keep_attrs=True,
    )
    return continued.transpose(*record.dims)


def _map_quantiles(values: Array, source: Array, target: Array, is_amount: bool) -> Array:
    """Move `values` from the distribution of `source` to that of `target`, along the last axis."""
    if source.shape[-1] < FEWEST_PAIRS:
        return np.full_like(values, np.nan)
    paired = np.isfinite(source + target)
    count = paired.sum(axis=-1, keepdims=True)
    source, target = (np.sort(np.where(paired, one, np.nan)) for one in (source, target))

    def ranked(ordered: Array, rank: Array) -> Array:
        return np.take_along_axis(ordered, rank.clip(0, np.maximum(count - 1, 0)), axis=-1)

    below = (source[..., None, :] < values[..., None]).sum(axis=-1)
    equal = (source[..., None, :] == values[..., None]).sum(axis=-1)
    # Ties, such as rainless months, take their middle rank.
    low = np.where(equal, below + (equal - 1) // 2, below - 1)
    high = np.where(equal, below + equal // 2, below)
    source_low, source_high = ranked(source, low), ranked(source, high)
    target_low, target_high = ranked(target, low), ranked(target, high)
    with np.errstate(all="ignore"):
        share = np.where(equal, 0.5, (values - source_low) / (source_high - source_low))
        beyond = target_low + values - source_low
        if is_amount:
            beyond = np.where(below, beyond, target_low * values / source_low)
        within = (equal > 0) | ((below > 0) & (below < count))
        mapped = np.where(within, target_low + share * (target_high - target_low), beyond)
    return np.where((count >= FEWEST_PAIRS) & np.isfinite(values), mapped, np.nan)
