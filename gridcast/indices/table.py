"""Any index by its name: fit it once, apply it later, invert it, and say where it is doubtful."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from gridcast.conventions import Array
from gridcast.errors import GridcastError
from gridcast.grid.cells import map_cells
from gridcast.indices import fitting
from gridcast.indices.definitions import (
    COLDEST,
    Index,
    amount_of,
    checked_scale,
    index_named,
    window_weights,
)
from gridcast.indices.evapotranspiration import Inputs, mean_temperature
from gridcast.indices.flags import FLAG_DTYPE, Flag, flag_attrs
from gridcast.indices.inputs import float_type, gather, gather_dataset, on_cells_of
from gridcast.indices.parameters import MONTHS, as_fit, as_parameters, check_parameters
from gridcast.indices.record import Record, Years
from gridcast.indices.standardiser import Standardiser
from gridcast.kernels.distributions import Sample

__all__ = [
    "amount_at",
    "apply_index",
    "fit_index",
    "index_flags",
    "monthly_amount",
    "standardise",
    "window_weights",
]

_TRACE_MM = 1.0
_RAINLESS_SHARE = 0.75


def monthly_amount(
    observations: xr.Dataset, name: str, calibration: Years | None, pet_method: str | None = None
) -> xr.DataArray:
    """What the index accumulates: rain, rain less PET, or De Martonne's ratio."""
    inputs = gather_dataset(observations)
    return amount_of(inputs, index_named(name).name, calibration, pet_method)[0]


def _given_amount(amount: xr.DataArray, index: Index) -> xr.DataArray:
    kind = {"spei": "balance", "spti": "ratio"}.get(index.name, "precipitation")
    return gather({kind: amount})[kind]


def _plan(
    amount: xr.DataArray,
    index: Index,
    scale: int,
    calibration: Years | None,
    distribution: str | None,
) -> Standardiser:
    record = Record.of(amount)
    method = fitting.distribution_for(index, distribution)
    plan = Standardiser(
        index, checked_scale(scale), method, record.calibration(calibration), record
    )
    _ = plan.fewest  # too short a record is refused now, not when lazy results are computed
    return plan


def _named(values: xr.DataArray, amount: xr.DataArray, plan: Standardiser) -> xr.DataArray:
    values.name = f"{plan.index.name}_{plan.scale}"
    values.attrs = {
        "long_name": f"{plan.scale}-month {plan.index.long_name}",
        "units": "1",
        **plan.attrs,
        **_pet_attrs(amount),
    }
    return values


def _pet_attrs(amount: xr.DataArray) -> dict[str, str]:
    return {"pet_method": amount.attrs["pet_method"]} if "pet_method" in amount.attrs else {}


def standardise(
    amount: xr.DataArray,
    name: str,
    scale: int,
    calibration: Years | None = None,
    distribution: str | None = None,
    less: xr.DataArray | None = None,
) -> xr.DataArray:
    """Fit and apply in one pass, over amounts that are already in the package's units.

    An aligned `less` is subtracted on the way, which spares SPEI a copy of the grid.
    """
    plan = _plan(amount, index_named(name), scale, calibration, distribution)
    parts = [amount] if less is None else [amount, less]
    inputs, sizes = [(part, ["time"]) for part in parts], {"time": amount.sizes["time"]}
    return _named(map_cells(plan.score, inputs, sizes, float_type(*parts), ["time"]), amount, plan)


def fit_index(
    data: xr.DataArray | xr.Dataset,
    name: str,
    scale: int = 6,
    calibration: Years | None = None,
    distribution: str | None = None,
    pet_method: str | None = None,
) -> xr.Dataset:
    """Fit "spi", "spei", "edi" or "spti" for each cell and calendar month.

    `data` is a Dataset of observations (precipitation, temperature, tmin, tmax, pet, humidity,
    wind, radiation, sunshine, elevation), or just the monthly amount that the index accumulates.
    From a Dataset, the parameters also keep Thornthwaite's heat index and every flag.

    `family` reports the distribution that was chosen, and `flag` why a fit is blank or doubtful.
    """
    index, inputs, heat_index = index_named(name), None, None
    if isinstance(data, xr.Dataset):
        inputs = gather_dataset(data)
        calibration = Record.of(data).calibration(calibration)
        amount, heat_index = amount_of(inputs, index.name, calibration, pet_method)
    else:
        amount = _given_amount(data, index)
    plan = _plan(amount, index, scale, calibration, distribution)
    sizes = {"coefficient": plan.fit_rows, "month": 12}
    fit = map_cells(plan.fit, [(amount, ["time"])], sizes, float)
    parameters = as_parameters(fit, plan.attrs | _pet_attrs(amount))
    if heat_index is not None:
        parameters["heat_index"] = heat_index.variable
    if inputs is not None:
        parameters["flag"] = _with_climate(inputs, parameters, whole_record=False).variable
    return parameters


def _stored_plan(parameters: xr.Dataset, amount: xr.DataArray) -> Standardiser:
    attrs = parameters.attrs
    first, last = map(int, attrs["calibration"])
    index, scale = index_named(attrs["index"]), int(attrs["scale"])
    return Standardiser(index, scale, attrs["distribution"], (first, last), Record.of(amount))


def apply_index(
    data: xr.DataArray | xr.Dataset, parameters: xr.Dataset, scale: int | None = None
) -> xr.DataArray:
    """Index values (time, <space>) from the parameters of `fit_index`, for a record of any length.

    `data` is as for `fit_index`. If `scale` is given, the parameters must have that scale.
    """
    check_parameters(parameters, scale=scale)
    index, pet_method = index_named(parameters.attrs["index"]), parameters.attrs.get("pet_method")
    if not isinstance(data, xr.Dataset):
        amount = _given_amount(data, index)
    else:
        heat_index = parameters.get("heat_index")
        if index.name == "spei" and heat_index is None and pet_method in (None, "thornthwaite"):
            if "pet" not in data:
                raise GridcastError(
                    "These parameters do not hold what is needed to estimate PET as it was when "
                    "they were fitted. Supply 'pet', or fit again from a Dataset of observations."
                )
            pet_method = None
        amount, _ = amount_of(gather_dataset(data), index.name, None, pet_method, heat_index)
    plan, fit = _stored_plan(parameters, amount), as_fit(parameters)
    fit = on_cells_of(fit, amount, "parameters")
    inputs = [(amount, ["time"]), (fit, ["coefficient", "month"])]
    values = map_cells(
        lambda amounts, fits: plan.score(amounts, fit=fits),
        inputs,
        {"time": amount.sizes["time"]},
        float_type(amount),
        ["time"],
    )
    return _named(values, amount, plan)


def amount_at(parameters: xr.Dataset, levels: ArrayLike, month: int) -> xr.DataArray:
    """The largest window total, ending in calendar `month`, that scores at or below each level.

    It is -inf where no total is that dry, and NaN where there is no fit.
    """
    never_negative = index_named(parameters.attrs["index"]).never_negative
    limits = np.atleast_1d(np.asarray(levels, float))

    def totals(fit: Array) -> Array:
        with np.errstate(all="ignore"):
            return fitting.totals_at(limits, fit, never_negative=never_negative)

    fit = as_fit(parameters.sel(month=month, drop=True))
    result = map_cells(totals, [(fit, ["coefficient"])], {"level": len(limits)}, float)
    return result.assign_coords(level=limits)


def index_flags(observations: xr.Dataset, parameters: xr.Dataset) -> xr.DataArray:
    """Every flag (month, <space>): those of the fit, of the climate, and of gaps in any year."""
    return _with_climate(gather_dataset(observations), parameters, whole_record=True)


def _with_climate(inputs: Inputs, parameters: xr.Dataset, whole_record: bool) -> xr.DataArray:
    series = {name: inputs[name] for name in ("precipitation", "pet") if name in inputs}
    if (temperature := mean_temperature(inputs)) is not None:
        series["temperature"] = temperature
    if not series:
        return parameters["flag"]
    like = next(iter(series.values()))
    plan = _stored_plan(parameters, like)

    def flags(flag: Array, *arrays: Array) -> Array:
        with np.errstate(all="ignore"):
            found = _climate_flags(dict(zip(series, arrays, strict=True)), plan, whole_record)
        # Over the sea, nothing but the absence of data is worth reporting.
        return np.where(flag & Flag.NO_DATA, flag | (found & Flag.TOO_COLD), flag | found)

    fitted = on_cells_of(parameters["flag"], like, "parameters")
    cores = [(fitted, ["month"]), *((data, ["time"]) for data in series.values())]
    result = map_cells(flags, cores, {"month": 12}, FLAG_DTYPE).assign_coords(MONTHS)
    return result.rename("flag").assign_attrs(flag_attrs())


def _climate_flags(series: dict[str, Array], plan: Standardiser, whole_record: bool) -> Array:
    record, ones, name = plan.record, np.ones(plan.scale), plan.index.name
    calibration = record.year_rows(plan.calibration)
    years = slice(None) if whole_record else calibration
    flags = np.zeros((12, next(iter(series.values())).shape[1]), FLAG_DTYPE)

    def mark(flag: Flag, cells: slice, holds: Array) -> None:
        flags[:, cells] |= holds.reshape(12, -1) * FLAG_DTYPE(flag)

    expected = record.spanned(plan.scale)[years].sum(axis=0)[:, None]
    second = "pet" if name == "spei" and "pet" in series else "temperature"
    for variable, values in series.items():
        if variable != "precipitation" and (variable != second or name in ("spi", "edi")):
            continue
        for cells, totals in record.totals(values, ones):
            mark(Flag.GAPS, cells, Sample(totals[years]).size.reshape(12, -1) < expected)
            if variable == "precipitation":
                rain = Sample(totals[calibration])
                mark(Flag.RAINLESS, cells, rain.average(rain.values < _TRACE_MM) >= _RAINLESS_SHARE)
    if name == "spti" and "temperature" in series:
        for cells, totals in record.totals(series["temperature"] <= COLDEST, ones):
            mark(Flag.TOO_COLD, cells, (totals[years] > 0).any(axis=0))
    # Without temperatures, a PET that never leaves zero shows the same thing.
    if (warmth := series.get("temperature", series.get("pet"))) is not None:
        flags[:, (record.normals(warmth, plan.calibration) <= 0).all(axis=0)] |= int(Flag.FROZEN)
    return flags
