"""Potential evapotranspiration (PET) by the best method that the inputs allow."""

import logging
import re
from calendar import isleap
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import xarray as xr

from gridcast.conventions import Array, month_number, month_stamps
from gridcast.errors import GridcastError, suggest
from gridcast.grid.cells import map_cells
from gridcast.indices.inputs import float_type, gather, on_cells_of
from gridcast.indices.record import Record, Years, months_of
from gridcast.kernels import evaporation

Inputs = Mapping[str, xr.DataArray]
Block = Mapping[str, Array]

_TILE_CELLS = 128  # keeps the formulas' many temporary arrays small


@dataclass(frozen=True)
class _Calendar:
    """What the formulas need to know of a time axis."""

    middle_days: Array
    """The distinct days of the year on which a month has its middle, as a column."""
    middle: Array
    """Which of them belongs to each time step."""
    previous: Array
    """The time step of the month before; the step itself where that month is absent."""
    lengths: Array
    """The days in each time step, as a column."""

    @classmethod
    def of(cls, like: xr.DataArray) -> Self:
        def day(numbers: Array) -> Array:
            return month_stamps(numbers).astype("datetime64[D]").astype(int)

        # Each month is dated in a year with its kind of February, so that any calendar will do.
        months, time = months_of(like), like["time"]
        years, gregorian = months // 12, time.dtype.kind == "M"
        leap = np.vectorize(isleap)(years) if gregorian else time.dt.days_in_year == 366
        near = month_number(np.where(leap, 2000, 2001), 1) + months % 12
        length = day(near + 1) - day(near)
        days, middle = np.unique(
            day(near) - day(near - near % 12) + 1 + np.round(length / 2 - 1), return_inverse=True
        )
        step = {month: number for number, month in enumerate(months.tolist())}
        previous = np.array([step.get(month - 1, number) for month, number in step.items()])
        lengths = length if gregorian else time.dt.days_in_month.to_numpy()
        return cls(days[:, None], middle, previous, lengths[:, None])


_Formula = Callable[[Block, _Calendar, Array], None]
"""Fills an array (time, cell) with mm a month."""


def _sun(block: Block, calendar: _Calendar) -> tuple[Array, Array]:
    top, daylight = evaporation.sun(block["lat"], calendar.middle_days)
    return top[calendar.middle], daylight[calendar.middle]


def _thornthwaite(block: Block, calendar: _Calendar, out: Array) -> None:
    latitudes, place = np.unique(block["lat"].astype(float), return_inverse=True)
    # Months with the same middle day and length have the same hours of daylight.
    _, steps, kinds = np.unique(
        32 * calendar.middle + calendar.lengths[:, 0], return_index=True, return_inverse=True
    )
    days = calendar.middle_days[calendar.middle[steps]]
    hours = evaporation.thornthwaite_daylight(latitudes, days) * calendar.lengths[steps]
    hours = hours.take(place, axis=1)
    evaporation.thornthwaite(block["temperature"], block["heat_index"], hours, kinds, out)


def _hargreaves(block: Block, calendar: _Calendar) -> Array:
    return evaporation.hargreaves(block["tmin"], block["tmax"], _sun(block, calendar)[0])


def _hargreaves_with_rain(block: Block, calendar: _Calendar) -> Array:
    return evaporation.hargreaves_with_rain(
        block["tmin"], block["tmax"], _sun(block, calendar)[0], block["precipitation"]
    )


def _penman_monteith(block: Block, calendar: _Calendar) -> Array:
    tmin, tmax = block["tmin"], block["tmax"]
    top, daylight = _sun(block, calendar)
    if "radiation" in block:
        radiation = block["radiation"]
    elif "sunshine" in block:
        radiation = evaporation.radiation_from_sunshine(block["sunshine"], daylight, top)
    else:
        radiation = evaporation.radiation_from_range(tmin, tmax, top)
    mean = (tmin + tmax) / 2
    return evaporation.penman_monteith(
        tmin,
        tmax,
        warming=np.nan_to_num(mean - mean[calendar.previous]),
        radiation=radiation,
        top=top,
        wind=block.get("wind", 2.0),
        humidity=block.get("humidity"),
        elevation=block.get("elevation", 0.0),
    )


def _tiled(daily_rate: Callable[[Block, _Calendar], Array]) -> _Formula:
    """A formula in tmin and tmax, applied to a few cells at a time in double precision."""

    def fill(whole: Block, calendar: _Calendar, out: Array) -> None:
        balance = 0
        for start in range(0, out.shape[1], _TILE_CELLS):
            cells = slice(start, start + _TILE_CELLS)
            block = {name: values[..., cells].astype(float) for name, values in whole.items()}
            balance += int(np.nansum(np.sign(block["tmax"] - block["tmin"])))
            out[:, cells] = daily_rate(block, calendar) * calendar.lengths
        if balance < -12:
            raise GridcastError(
                "tmin is above tmax in most months. Check that they are not the wrong way round."
            )

    return fill


@dataclass(frozen=True)
class _Method:
    fill: _Formula
    needs: tuple[str, ...]
    uses: tuple[str, ...] = ()


_METHODS = {
    "thornthwaite": _Method(_thornthwaite, ("temperature",)),
    "hargreaves": _Method(_tiled(_hargreaves), ("tmin", "tmax")),
    "hargreaves-rain": _Method(_tiled(_hargreaves_with_rain), ("tmin", "tmax", "precipitation")),
    "penman-monteith": _Method(
        _tiled(_penman_monteith),
        ("tmin", "tmax"),
        ("radiation", "sunshine", "wind", "humidity", "elevation"),
    ),
}
SUPPLIED = "supplied"
PET_METHODS = (*_METHODS, SUPPLIED)


def _height_of(wind: xr.DataArray) -> float:
    """The metres that the data states, as ERA5's "10 metre wind speed" does, or else two."""
    named = re.search(r"\b(\d+)[ -]?m(?:etres?|eters?)?(?![\w/])", wind.attrs.get("long_name", ""))
    return float(wind.attrs.get("height", wind.coords.get("height", named[1] if named else 2)))


def choose_pet_method(given: Collection[object], method: str | None = None) -> str:
    """`method`, checked against the names of the inputs; by default the best that they allow."""
    have = set(given) | ({"temperature"} if {"tmin", "tmax"} <= set(given) else set())
    if method is None:
        if "pet" in have:
            return SUPPLIED
        if not {"tmin", "tmax"} <= have:
            method = "thornthwaite"
        elif have & {"radiation", "sunshine"} or {"wind", "humidity"} <= have:
            method = "penman-monteith"
        else:
            method = "hargreaves"
    chosen = str(method).strip().lower().replace("_", "-").replace(" ", "-")
    if chosen not in PET_METHODS:
        raise GridcastError(f"'{method}' is not a PET method. {suggest(chosen, PET_METHODS)}")
    needs = ("pet",) if chosen == SUPPLIED else _METHODS[chosen].needs
    if missing := [name for name in needs if name not in have]:
        raise GridcastError(
            f"PET by the method '{chosen}' needs {' and '.join(missing)}. "
            "Supply what is missing, or choose another method."
        )
    return chosen


def pet_inputs(given: Collection[object], method: str) -> list[str]:
    """Which of the given inputs a method reads."""
    if method == SUPPLIED:
        return ["pet"]
    if method == "thornthwaite" and "temperature" not in given:
        return ["tmin", "tmax"]
    names = [name for name in (*_METHODS[method].needs, *_METHODS[method].uses) if name in given]
    return [name for name in names if name != "sunshine" or "radiation" not in names]


def mean_temperature(inputs: Inputs) -> xr.DataArray | None:
    """The mean temperature as given, or else half-way between tmin and tmax."""
    if "temperature" in inputs or not {"tmin", "tmax"} <= inputs.keys():
        return inputs.get("temperature")
    return (inputs["tmin"] + inputs["tmax"]) / 2


def fit_heat_index(temperature: xr.DataArray, calibration: Years | None) -> xr.DataArray:
    """Thornthwaite's heat index, from the calendar months' means over the calibration years."""
    record = Record.of(temperature)
    years = record.calibration(calibration, fewest=1)
    inside = (record.months // 12 >= years[0]) & (record.months // 12 <= years[1])
    months = np.where(inside, record.months % 12, -1)
    if np.unique(months[inside]).size < 12:
        raise GridcastError(
            "Thornthwaite's PET needs temperatures for all twelve calendar months. "
            "Supply a whole year, or tmin and tmax for Hargreaves."
        )
    heat = partial(evaporation.heat_index, months=months)
    index = map_cells(heat, [(temperature, ["time"])], {}, np.float64)
    index.attrs = {"long_name": "Thornthwaite's heat index", "units": "1"}
    return index


def check_heat_years(pet: xr.DataArray, calibration: Years) -> None:
    """Say if later years are in a PET's heat index. R's SPEI works so, so it is allowed."""
    fitted = pet.attrs.get("pet_calibration")
    if fitted is not None and fitted[1] > calibration[1]:
        logging.getLogger(__name__).warning(
            "Thornthwaite's heat index was fitted on %d-%d, so later years move this SPEI. "
            "Pass calibration=(%d, %d) to gridcast.pet as well.",
            *fitted,
            *calibration,
        )


def _latitude(like: xr.DataArray, lat: float | xr.DataArray | None) -> xr.DataArray:
    if lat is None:
        lat = next((like[name] for name in ("lat", "latitude") if name in like.coords), None)
    if lat is None:
        raise GridcastError("PET needs the latitude. Add a coordinate 'lat', or pass lat=.")
    latitude = on_cells_of(
        lat if isinstance(lat, xr.DataArray) else xr.DataArray(lat), like, "latitude"
    )
    if latitude.chunks is None and (abs(latitude.to_numpy()) > 90).any():
        raise GridcastError("Latitudes must lie between -90 and 90. Give them in degrees north.")
    return latitude


def estimate_pet(
    inputs: Inputs,
    method: str,
    heat_index: xr.DataArray | None = None,
    lat: float | xr.DataArray | None = None,
    wind_height: float | None = None,
) -> xr.DataArray:
    """PET in mm a month from gathered inputs, by a method that they allow."""
    if method == SUPPLIED:
        return inputs["pet"]
    formula = _METHODS[method]
    used = {name: inputs[name] for name in pet_inputs(inputs, method)}
    if heat_index is not None and (temperature := mean_temperature(used)) is not None:
        used = {"temperature": temperature}
        used["heat_index"] = on_cells_of(heat_index, temperature, "heat index")
    like = next(iter(used.values()))
    if "wind" in used:
        wind_height = _height_of(used["wind"]) if wind_height is None else float(wind_height)
        if not 0.5 <= wind_height <= 100:
            raise GridcastError(
                f"A wind height of {wind_height:g} is not usable. Give it in metres."
            )
    used["lat"] = _latitude(like, lat)
    calendar, dtype = _Calendar.of(like), float_type(like)

    def monthly(*arrays: Array) -> Array:
        block, out = dict(zip(used, arrays, strict=True)), np.empty(arrays[0].shape, dtype)
        if wind_height is not None and "wind" in block:
            block["wind"] = evaporation.wind_at_two_metres(block["wind"], wind_height)
        with np.errstate(all="ignore"):
            formula.fill(block, calendar, out)
        return out

    cores = [(data, ["time"] if "time" in data.dims else []) for data in used.values()]
    result = map_cells(monthly, cores, {"time": like.sizes["time"]}, dtype, ["time"])
    result.name = "pet"
    result.attrs = {
        "long_name": "potential evapotranspiration",
        "units": "mm",
        "pet_method": method,
        "pet_inputs": " ".join(pet_inputs(inputs, method)),
    }
    return result


def pet(
    temperature: xr.DataArray | None = None,
    *,
    tmin: xr.DataArray | None = None,
    tmax: xr.DataArray | None = None,
    precipitation: xr.DataArray | None = None,
    humidity: xr.DataArray | None = None,
    wind: xr.DataArray | None = None,
    radiation: xr.DataArray | None = None,
    sunshine: xr.DataArray | None = None,
    elevation: xr.DataArray | float | None = None,
    lat: xr.DataArray | float | None = None,
    wind_height: float | None = None,
    method: str | None = None,
    calibration: Years | None = None,
    heat_index: xr.DataArray | None = None,
) -> xr.DataArray:
    """Potential evapotranspiration in mm a month; `attrs["pet_method"]` names the method.

    Inputs are monthly, and are converted from their `units` attribute. Without one they are degC,
    mm, % relative humidity, m/s, MJ m-2 a day, hours of sunshine a day and metres above the sea.

    The default `method` is the best that the inputs allow:

    - "penman-monteith" (FAO-56; Allen et al. 1998), given tmin and tmax with radiation, sunshine,
      or both wind and humidity. Wind is taken at `wind_height`: by default its `height`, else 2 m.
    - "hargreaves" (Hargreaves and Samani 1985), given tmin and tmax. "hargreaves-rain" (Droogers
      and Allen 2002) also uses precipitation, and is never the default.
    - "thornthwaite" (1948), given the mean temperature. Its heat index is fitted on the
      `calibration` years (by default all), unless a saved `heat_index` is passed.

    Example:
        >>> gridcast.pet(temperature, calibration=(1991, 2020))
        >>> gridcast.pet(tmin=temperature - 6, tmax=temperature + 6, method="hargreaves")
    """
    inputs = gather(
        {
            "temperature": temperature,
            "tmin": tmin,
            "tmax": tmax,
            "precipitation": precipitation,
            "humidity": humidity,
            "wind": wind,
            "radiation": radiation,
            "sunshine": sunshine,
            "elevation": None if elevation is None else xr.DataArray(elevation),
        }
    )
    method = choose_pet_method(inputs, method)
    mean = mean_temperature(inputs) if method == "thornthwaite" else None
    if mean is None:
        return estimate_pet(inputs, method, None, lat, wind_height)
    if heat_index is not None:
        return estimate_pet(inputs, method, heat_index, lat)
    result = estimate_pet(inputs, method, fit_heat_index(mean, calibration), lat)
    result.attrs["pet_calibration"] = list(Record.of(mean).calibration(calibration, 1))
    return result
