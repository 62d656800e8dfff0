"""The flags that a fit cannot see: frozen and rainless climates, and gaps outside its years."""

import functools
import operator
from collections.abc import Mapping

import numpy as np
import xarray as xr

from gridcast.conventions import Array
from gridcast.grid.cells import map_cells
from gridcast.indices.definitions import COLDEST, inputs_used
from gridcast.indices.evapotranspiration import Inputs, mean_temperature
from gridcast.indices.flags import FLAG_DTYPE, Flag, flag_attrs
from gridcast.indices.inputs import on_cells_of
from gridcast.indices.parameters import MONTHS
from gridcast.indices.standardiser import Standardiser
from gridcast.kernels.distributions import Sample

_TRACE_MM = 1.0
_RAINLESS_SHARE = 0.75


def _found_in(series: Mapping[str, Array], plan: Standardiser, years: slice) -> Array:
    record, ones = plan.record, np.ones(plan.scale)
    flags = np.zeros((12, series["rain"].shape[1]), FLAG_DTYPE)

    def mark(flag: Flag, cells: slice, holds: Array) -> None:
        flags[:, cells] |= holds.reshape(12, -1) * FLAG_DTYPE(flag)

    for cells, totals in record.totals(series["rain"], ones):
        rain = Sample(totals[record.year_rows(plan.calibration)])
        mark(Flag.RAINLESS, cells, rain.average(rain.values < _TRACE_MM) >= _RAINLESS_SHARE)
    if "everything" in series:
        expected = record.spanned(plan.scale).sum(axis=0)[:, None]
        for cells, totals in record.totals(series["everything"], ones):
            mark(Flag.GAPS, cells, Sample(totals).size.reshape(12, -1) < expected)
    if "warmth" in series:
        flags[:, (record.normals(series["warmth"], plan.calibration) <= 0).all(axis=0)] |= int(
            Flag.FROZEN
        )
        if plan.index.name == "spti":
            for cells, totals in record.totals(series["warmth"] <= COLDEST, ones):
                mark(Flag.TOO_COLD, cells, np.nansum(totals[years], axis=0) > 0)
    return flags


def complete_flags(
    inputs: Inputs, parameters: xr.Dataset, plan: Standardiser, *, whole_record: bool
) -> xr.DataArray:
    """The fit's flags with those of the inputs, from the calibration years or from all."""
    series = {"rain": inputs["precipitation"]}
    # Without temperatures, a PET that never leaves zero shows a frozen cell just as well.
    temperature = mean_temperature(inputs)
    if (warmth := inputs.get("pet") if temperature is None else temperature) is not None:
        series["warmth"] = warmth
    if whole_record:
        used = inputs_used(inputs, plan.index.name, parameters.attrs.get("pet_method"))
        series["everything"] = functools.reduce(operator.add, (inputs[name] for name in used))
    years = slice(None) if whole_record else plan.record.year_rows(plan.calibration)

    def flags(fitted: Array, *arrays: Array) -> Array:
        with np.errstate(all="ignore"):
            found = _found_in(dict(zip(series, arrays, strict=True)), plan, years)
        # Over the sea, nothing but the absence of data is worth reporting.
        return fitted | np.where(fitted & Flag.NO_DATA, found & Flag.TOO_COLD, found)

    cores = [(on_cells_of(parameters["flag"], series["rain"], "parameters"), ["month"])]
    cores += [(data, ["time"]) for data in series.values()]
    result = map_cells(flags, cores, {"month": 12}, FLAG_DTYPE).assign_coords(MONTHS)
    return result.rename("flag").assign_attrs(flag_attrs())
