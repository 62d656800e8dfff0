"""The flags that a fit cannot see: frozen and rainless climates, and gaps outside its years."""

import functools
import operator
from collections.abc import Mapping

import numpy as np
import xarray as xr

from gridcast.conventions import Array
from gridcast.grid.cells import map_cells
from gridcast.indices.definitions import Index, inputs_used
from gridcast.indices.evapotranspiration import Inputs, mean_temperature
from gridcast.indices.flags import FLAG_DTYPE, Flag, flag_attrs
from gridcast.indices.inputs import on_cells_of
from gridcast.indices.parameters import MONTHS
from gridcast.indices.standardiser import Standardiser
from gridcast.kernels.distributions import Sample

_TRACE_MM = 1.0
_RAINLESS_SHARE = 0.75


def flagged_series(
    inputs: Inputs, index: Index, pet_method: str | None, *, whole_record: bool
) -> dict[str, xr.DataArray]:
    """The monthly series that `doubts` looks at. Gaps count only over the `whole_record`."""
    series = {"rain": inputs["precipitation"]} if "precipitation" in index.inputs else {}
    # Without temperatures, a PET that never leaves zero shows a frozen cell just as well.
    temperature = mean_temperature(inputs)
    if (warmth := inputs.get("pet") if temperature is None else temperature) is not None:
        series["warmth"] = warmth
    if whole_record:
        used = inputs_used(inputs, index, pet_method)
        series["everything"] = functools.reduce(operator.add, (inputs[name] for name in used))
    return series


@np.errstate(all="ignore")
def doubts(fitted: Array, series: Mapping[str, Array], plan: Standardiser) -> Array:
    """The `fitted` flags (month, cell), with those that `flagged_series` (time, cell) show."""
    record, ones = plan.record, np.ones(plan.scale)
    calibration, flags = record.year_rows(plan.calibration), np.zeros(fitted.shape, FLAG_DTYPE)

    def mark(flag: Flag, cells: slice, holds: Array) -> None:
        flags[:, cells] |= holds.reshape(12, -1) * FLAG_DTYPE(flag)

    if "rain" in series:
        for cells, totals in record.totals(series["rain"], ones):
            rain = Sample(totals[calibration])
            mark(Flag.RAINLESS, cells, rain.average(rain.values < _TRACE_MM) >= _RAINLESS_SHARE)
    if "everything" in series:
        expected = record.spanned(plan.scale).sum(axis=0)[:, None]
        for cells, totals in record.totals(series["everything"], ones):
            mark(Flag.GAPS, cells, Sample(totals).size.reshape(12, -1) < expected)
    if "warmth" in series:
        frozen = (record.normals(series["warmth"], plan.calibration) <= 0).all(axis=0)
        flags[:, frozen] |= int(Flag.FROZEN)
        if plan.index.coldest is not None:
            years = slice(None) if "everything" in series else calibration
            for cells, totals in record.totals(series["warmth"] <= plan.index.coldest, ones):
                mark(Flag.TOO_COLD, cells, np.nansum(totals[years], axis=0) > 0)
    # Over the sea, nothing but the absence of data is worth reporting.
    kept = np.where(fitted & Flag.NO_DATA, flags & Flag.TOO_COLD, flags)
    return (fitted | kept).astype(FLAG_DTYPE)


def complete_flags(
    inputs: Inputs, parameters: xr.Dataset, plan: Standardiser, *, whole_record: bool
) -> xr.DataArray:
    """The fit's flags with those of the inputs, from the calibration years or from all."""
    method = parameters.attrs.get("pet_method")
    series = flagged_series(inputs, plan.index, method, whole_record=whole_record)

    def flags(fitted: Array, *arrays: Array) -> Array:
        return doubts(fitted, dict(zip(series, arrays, strict=True)), plan)

    cores = [
        (on_cells_of(parameters["flag"], inputs[plan.index.inputs[0]], "parameters"), ["month"])
    ]
    cores += [(data, ["time"]) for data in series.values()]
    result = map_cells(flags, cores, {"month": 12}, FLAG_DTYPE).assign_coords(MONTHS)
    return result.rename("flag").assign_attrs(flag_attrs())
