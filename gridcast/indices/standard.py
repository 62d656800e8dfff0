"""The drought indices by name. All take monthly data, keep its time axis and stay lazy."""

import numpy as np
import xarray as xr

from gridcast.conventions import Array
from gridcast.errors import GridcastError
from gridcast.grid.cells import map_cells
from gridcast.indices.definitions import amount_of, checked_scale, index_named, window_weights
from gridcast.indices.evapotranspiration import SUPPLIED, check_heat_years
from gridcast.indices.fitting import distribution_for
from gridcast.indices.inputs import float_type, gather
from gridcast.indices.parameters import check_parameters
from gridcast.indices.record import Record, Years, months_of
from gridcast.indices.standardiser import fewest_windows
from gridcast.indices.table import apply_index, standardise


def _index(
    name: str,
    given: dict[str, xr.DataArray],
    scale: int,
    calibration: Years | None,
    distribution: str | None,
    parameters: xr.Dataset | None,
) -> xr.DataArray:
    if absent := [what for what, data in given.items() if data is None]:
        raise GridcastError(f"{name.upper()} needs {' and '.join(absent)}. Pass a DataArray.")
    values = _standardised(name, given, scale, calibration, distribution, parameters)
    if any(data.attrs.get("synthetic") == "yes" for data in given.values()):
        values.attrs["synthetic"] = "yes"
    return values


def _standardised(
    name: str,
    given: dict[str, xr.DataArray],
    scale: int,
    calibration: Years | None,
    distribution: str | None,
    parameters: xr.Dataset | None,
) -> xr.DataArray:
    inputs, index = gather(given), index_named(name)
    if parameters is not None:
        check_parameters(parameters, name, scale)
        years = [int(year) for year in parameters.attrs["calibration"]]
        method = distribution and distribution_for(index, distribution)
        if list(calibration or years) != years or method not in (None, parameters.distribution):
            raise GridcastError(
                "The parameters already fix the calibration years and the distribution, and fix "
                "them otherwise. Leave those arguments out, or fit again."
            )
        return apply_index(amount_of(inputs, index, calibration)[0], parameters)
    first, *others = given.values()
    for other in others:
        if not other.xindexes["time"].equals(first.xindexes["time"]):
            shared = np.intersect1d(months_of(first), months_of(other))
            calibration = Record(shared).calibration(calibration)
    if "pet" in inputs:
        rain, pet = inputs.values()
        return standardise(rain, name, scale, calibration, distribution, less=pet)
    amount, _ = amount_of(inputs, index, calibration)
    return standardise(amount, name, scale, calibration, distribution)


def spi(
    precipitation: xr.DataArray,
    scale: int = 6,
    calibration: Years | None = None,
    *,
    distribution: str | None = None,
    parameters: xr.Dataset | None = None,
) -> xr.DataArray:
    """The Standardized Precipitation Index (McKee et al. 1993), within +-3.09.

    Totals over `scale` months are fitted for each calendar month over the `calibration` years (by
    default all) with Thom's gamma, or with another `distribution`, such as "pearson3", "empirical"
    or "bic". Rainless windows score the middle of their share. With `parameters` from `fit_index`,
    nothing is fitted.

    Example:
        >>> gridcast.spi(rain, scale=3, calibration=(1991, 2020))
    """
    given = {"precipitation": precipitation}
    return _index("spi", given, scale, calibration, distribution, parameters)


def spei(
    precipitation: xr.DataArray,
    pet: xr.DataArray,
    scale: int = 6,
    calibration: Years | None = None,
    *,
    distribution: str | None = None,
    parameters: xr.Dataset | None = None,
) -> xr.DataArray:
    """The Standardized Precipitation Evapotranspiration Index (Vicente-Serrano et al. 2010).

    As `spi`, for precipitation less PET, with the log-logistic distribution fitted by unbiased
    probability-weighted moments. PET is matched to the rain by year and month. Thornthwaite's PET
    should have the same `calibration`, or later years move earlier values.

    Example:
        >>> demand = gridcast.pet(temperature, calibration=(1991, 2020))
        >>> gridcast.spei(rain, demand, scale=6, calibration=(1991, 2020))
    """
    given = {"precipitation": precipitation, "pet": pet}
    values = _index("spei", given, scale, calibration, distribution, parameters)
    values.attrs["pet_method"] = pet.attrs.get("pet_method", SUPPLIED)
    heat_years, years = pet.attrs.get("pet_calibration"), values.attrs["calibration"]
    if parameters is not None and "heat_index" in parameters and heat_years is not None:
        if list(heat_years) != years:
            raise GridcastError(
                "This PET has another heat index than the one that the parameters were fitted "
                'with. Pass heat_index=parameters["heat_index"] to gridcast.pet.'
            )
    elif calibration is not None or parameters is not None:
        check_heat_years(pet, years)
    return values


def spti(
    precipitation: xr.DataArray,
    temperature: xr.DataArray,
    scale: int = 6,
    calibration: Years | None = None,
    *,
    distribution: str | None = None,
    parameters: xr.Dataset | None = None,
) -> xr.DataArray:
    """The Standardized Precipitation Temperature Index, as in Raza et al. (2022).

    As `spi`, for sums of De Martonne's monthly ratio P / (10 + T), under each cell's distribution
    of lowest BIC. A window that holds a month at -10 degC or below is blank. Negative is dry.

    Example:
        >>> gridcast.spti(rain, temperature, scale=6)
    """
    given = {"precipitation": precipitation, "temperature": temperature}
    return _index("spti", given, scale, calibration, distribution, parameters)


def edi(
    precipitation: xr.DataArray,
    scale: int = 12,
    calibration: Years | None = None,
    *,
    parameters: xr.Dataset | None = None,
) -> xr.DataArray:
    """The monthly Effective Drought Index (Byun and Wilhite 1999), within +-10.

    Effective precipitation weights the rain m - 1 months back by 1/m + ... + 1/scale. The index is
    its distance from the calendar month's mean, in that month's standard deviations.
    `effective_precipitation` gives the steps in between, DEP and PRN.

    Example:
        >>> gridcast.edi(rain, calibration=(1991, 2020))
    """
    return _index("edi", {"precipitation": precipitation}, scale, calibration, None, parameters)


def _totals_and_normals(
    precipitation: xr.DataArray, weights: Array, calibration: Years | None
) -> tuple[xr.DataArray, xr.DataArray, Years]:
    """Each window's total and its calendar month's mean, both (time, <space>)."""
    rain = gather({"precipitation": precipitation})["precipitation"]
    record = Record.of(rain)
    years = record.calibration(calibration)
    fewest, dtype = fewest_windows(record, years, len(weights)), float_type(rain)

    def both(amounts: Array) -> Array:
        out = np.empty((2, *amounts.shape), dtype)
        for cells, totals in record.totals(amounts, weights):
            out[0, :, cells] = record.on_time_axis(totals)
        out[1] = record.normals(amounts, years, weights, fewest)[record.months % 12]
        return out

    pair = map_cells(
        both, [(rain, ["time"])], {"part": 2, "time": rain.sizes["time"]}, dtype, ["time"]
    )
    total, normal = pair
    return total, normal, years


def effective_precipitation(
    precipitation: xr.DataArray, scale: int = 12, calibration: Years | None = None
) -> xr.Dataset:
    """The steps of the Effective Drought Index, in mm, with the index itself as `edi`.

    `ep` is effective precipitation and `mep` its calendar mean; `dep` = ep - mep; and
    `prn` = dep / (1 + 1/2 + ... + 1/scale). In a drought PRN is negative, and its size is the extra
    rain that would have returned this month to normal.
    """
    weights = window_weights("edi", scale)
    ep, mep, years = _totals_and_normals(precipitation, weights, calibration)
    steps = {
        "ep": (ep, "effective precipitation"),
        "mep": (mep, "mean effective precipitation"),
        "dep": (ep - mep, "deviation of effective precipitation"),
        "prn": ((ep - mep) / float(weights[-1]), "precipitation needed for a return to normal"),
    }
    named = {name: v.assign_attrs(long_name=text, units="mm") for name, (v, text) in steps.items()}
    index = edi(precipitation, scale, years).variable
    return xr.Dataset({**named, "edi": index}, attrs={"scale": scale, "calibration": list(years)})


def departure(
    precipitation: xr.DataArray, scale: int = 1, calibration: Years | None = None
) -> xr.DataArray:
    """Percent departure of `scale` months' rain from its normal: -100 is no rain, 0 is normal.

    The normal is the calendar month's mean over the calibration years. Where it is zero, the
    departure is blank.

    Example:
        >>> gridcast.departure(rain, scale=3).isel(time=-1)
    """
    scale = checked_scale(scale)
    total, normal, years = _totals_and_normals(precipitation, np.ones(scale), calibration)
    percent = 100 * (total / normal.where(normal > 0) - 1)
    return percent.rename(f"departure_{scale}").assign_attrs(
        long_name=f"{scale}-month precipitation departure from normal",
        units="percent",
        scale=scale,
        calibration=list(years),
    )
