"""Any index by its name: fit it once, apply it later, invert it, and say where it is doubtful."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from gridcast.conventions import Array
from gridcast.errors import GridcastError
from gridcast.grid.cells import map_cells
from gridcast.indices import fitting
from gridcast.indices.definitions import (
    Index,
    amount_of,
    index_named,
)
from gridcast.indices.doubts import complete_flags
from gridcast.indices.evapotranspiration import Inputs, check_heat_years
from gridcast.indices.flags import judged
from gridcast.indices.inputs import float_type, gather, gather_dataset, on_cells_of
from gridcast.indices.parameters import as_fit, as_parameters, check_parameters
from gridcast.indices.record import Record, Years
from gridcast.indices.standardiser import Standardiser, pet_attrs


def monthly_amount(
    observations: xr.Dataset, name: str, calibration: Years | None, pet_method: str | None = None
) -> xr.DataArray:
    """What the index accumulates: rain, rain less PET, or De Martonne's ratio."""
    inputs = gather_dataset(observations, index_named(name).inputs)
    return amount_of(inputs, index_named(name), calibration, pet_method)[0]


def _given_amount(amount: xr.DataArray, index: Index) -> xr.DataArray:
    kind = index.inputs[0] if len(index.inputs) == 1 else "amount"
    return gather({kind: amount})[kind]


def _named(values: xr.DataArray, amount: xr.DataArray, plan: Standardiser) -> xr.DataArray:
    values.name = f"{plan.index.name}_{plan.scale}"
    values.attrs = plan.described(amount.attrs)
    return values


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
    plan = Standardiser.of(Record.of(amount), index_named(name), scale, calibration, distribution)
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

    Example:
        >>> parameters = gridcast.fit_index(rain, "spi", scale=6, calibration=(1991, 2020))
        >>> gridcast.save_parameters(parameters, "spi6.nc")
        >>> gridcast.apply_index(rain, gridcast.load_parameters("spi6.nc"))
    """
    index, inputs, heat_index = index_named(name), None, None
    if isinstance(data, xr.Dataset):
        inputs = gather_dataset(data, index.inputs)
        calibration = Record.of(data).calibration(calibration)
        if "pet" in data and index.name == "spei":
            check_heat_years(data["pet"], calibration)
        amount, heat_index = amount_of(inputs, index, calibration, pet_method)
    else:
        amount = _given_amount(data, index)
    plan = Standardiser.of(Record.of(amount), index, scale, calibration, distribution)
    sizes = {"coefficient": plan.fit_rows, "month": 12}
    fit = map_cells(plan.fit, [(amount, ["time"])], sizes, float)
    parameters = as_parameters(fit, plan.attrs | pet_attrs(amount.attrs))
    if heat_index is not None:
        parameters["heat_index"] = heat_index.variable
    if inputs is not None:
        parameters["flag"] = complete_flags(inputs, parameters, plan, whole_record=False).variable
    return parameters


def _stored_plan(parameters: xr.Dataset, amount: xr.DataArray) -> Standardiser:
    attrs = parameters.attrs
    first, last = map(int, attrs["calibration"])
    index, scale = index_named(attrs["index"]), int(attrs["scale"])
    return Standardiser(index, scale, attrs["distribution"], (first, last), Record.of(amount))


def _as_fitted(inputs: Inputs, parameters: xr.Dataset) -> Inputs:
    """The inputs from which PET comes out as it did when the parameters were fitted."""
    attrs = parameters.attrs
    if "pet" not in index_named(attrs["index"]).inputs:
        return inputs
    needed = attrs.get("pet_inputs", "pet").split()
    if missing := [name for name in needed if name not in inputs]:
        raise GridcastError(
            f"These parameters were fitted with {', '.join(needed)}. Supply {', '.join(missing)}, "
            "or fit again from the observations that you have."
        )
    if attrs.get("pet_method") == "thornthwaite" and "heat_index" not in parameters:
        raise GridcastError(
            "These parameters lack Thornthwaite's heat index. Fit again from a Dataset of "
            "observations, which keeps it."
        )
    return {name: data for name, data in inputs.items() if name in ("precipitation", *needed)}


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
        observed = _as_fitted(gather_dataset(data, index.inputs), parameters)
        amount, _ = amount_of(observed, index, None, pet_method, parameters.get("heat_index"))
    plan = _stored_plan(parameters, amount)
    fit = on_cells_of(as_fit(parameters), amount, "parameters")
    if others := set(fit.dims) - {"coefficient", "month", *amount.dims}:
        raise GridcastError(
            f"The parameters vary along {', '.join(sorted(map(str, others)))}, and the data does "
            "not. Apply them to the cells that they were fitted on."
        )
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
    check_parameters(parameters)
    inputs = gather_dataset(observations)
    if "precipitation" not in inputs:
        return parameters["flag"]
    plan = _stored_plan(parameters, inputs["precipitation"])
    return complete_flags(inputs, parameters, plan, whole_record=True)


def mask_doubtful(index: xr.DataArray, flags: xr.DataArray) -> xr.DataArray:
    """The index, blank wherever its flags (month, <space>) keep a cell out of affected area."""
    if flags.sizes.get("month") != 12:
        raise GridcastError("The flags need all twelve months. Pass what index_flags returns.")
    months = xr.Variable("time", Record.of(index).months % 12)
    kept = judged(on_cells_of(flags, index, "flags")).drop_vars("month").isel(month=months)
    return index.where(kept.variable)
