"""Formulas for potential evapotranspiration, in mm a day, on arrays that broadcast together.

Equation numbers are those of Allen et al. (1998), FAO Irrigation and Drainage Paper 56.
"""

import numpy as np

from gridcast.conventions import Array
from gridcast.kernels.compile import kernel

_MM_PER_MJ = 0.408
_CACHED_VALUES = 2**15

LEAST_HEAT_INDEX = 1.0
"""Thornthwaite divides by the heat index: without a floor, a glacier's thaw evaporates metres."""


def _sunset_angle(latitude: Array, declination: Array) -> Array:
    """Eq. 25, held to the polar day and night."""
    return np.arccos(np.clip(-np.tan(np.radians(latitude)) * np.tan(declination), -1, 1))


def sun(latitude: Array, day: Array) -> tuple[Array, Array]:
    """Radiation above the atmosphere (MJ m-2 d-1, eq. 21) and hours of daylight (eq. 34)."""
    angle, phi = 2 * np.pi * day / 365, np.radians(latitude)
    declination = 0.409 * np.sin(angle - 1.39)
    sunset = _sunset_angle(latitude, declination)
    height = sunset * np.sin(phi) * np.sin(declination)
    height += np.cos(phi) * np.cos(declination) * np.sin(sunset)
    return 24 * 60 / np.pi * 0.0820 * (1 + 0.033 * np.cos(angle)) * height, 24 / np.pi * sunset


def thornthwaite_daylight(latitude: Array, day: Array) -> Array:
    """Hours of daylight, with the declination of Vicente-Serrano et al. (2010)."""
    return 24 / np.pi * _sunset_angle(latitude, 0.4093 * np.sin(2 * np.pi * day / 365 - 1.405))


@kernel
def _add_by_month(temperature: Array, months: Array, sums: Array, counts: Array) -> None:
    for step in range(len(months)):
        month = months[step]
        for cell in range(temperature.shape[1] if month >= 0 else 0):
            value = temperature[step, cell]
            sums[month, cell] += value if value == value else 0
            counts[month, cell] += value == value


def heat_index(temperature: Array, months: Array) -> Array:
    """Thornthwaite's heat index from (time, cell), given each step's month: 0-11, or -1 to skip."""
    shape = 12, temperature.shape[1]
    sums, counts = np.zeros(shape), np.zeros(shape, np.int32)
    _add_by_month(temperature, months, sums, counts)
    with np.errstate(invalid="ignore"):
        return ((np.maximum(sums / counts, 0) / 5) ** 1.514).sum(axis=0)


@kernel
def _scale(powers: Array, temperature: Array, factors: Array, kinds: Array, out: Array) -> None:
    for step in range(len(kinds)):
        kind = kinds[step]
        for cell in range(out.shape[1]):
            amount = powers[step, cell] * factors[kind, cell]
            out[step, cell] = amount * (temperature[step, cell] > 0)


def thornthwaite(
    temperature: Array, heat: Array, daylight: Array, kinds: Array, out: Array
) -> None:
    """Thornthwaite (1948) for (time, cell), in mm a month; zero at or below freezing.

    `daylight` (kind, cell) is the hours in each kind of month, and `kinds` each time step's kind.
    """
    heat = np.maximum(heat, LEAST_HEAT_INDEX, dtype=float)
    exponent = ((6.75e-7 * heat - 7.71e-5) * heat + 0.01792) * heat + 0.49239
    factors = daylight * ((10 / heat) ** exponent * (16 / 30 / 12))
    rows = max(_CACHED_VALUES // max(len(heat), 1), 1)
    for start in range(0, len(out), rows):
        steps = slice(start, start + rows)
        # A power of zero leaves the processor's fast path, so frost is zeroed afterwards.
        powers = np.maximum(temperature[steps], 1e-30, dtype=float)
        np.power(powers, exponent, out=powers)
        _scale(powers, temperature[steps], factors, kinds[steps], out[steps])


def hargreaves(tmin: Array, tmax: Array, top: Array) -> Array:
    """Hargreaves and Samani (1985), eq. 52."""
    warmth = np.maximum((tmin + tmax) / 2 + 17.8, 0)
    return 0.0023 * _MM_PER_MJ * top * warmth * np.sqrt(np.maximum(tmax - tmin, 0))


def hargreaves_with_rain(tmin: Array, tmax: Array, top: Array, rain: Array) -> Array:
    """Droogers and Allen (2002), where the month's rain in mm stands for cloud and humidity."""
    warmth = np.maximum((tmin + tmax) / 2 + 17, 0)
    return 0.0013 * _MM_PER_MJ * top * warmth * np.maximum(tmax - tmin - 0.0123 * rain, 0) ** 0.76


def saturation_pressure(temperature: Array) -> Array:
    """kPa, eq. 11."""
    return 0.6108 * np.exp(17.27 * temperature / (temperature + 237.3))


def _share(part: Array, whole: Array, in_the_dark: float) -> Array:
    """part / whole, between 0 and 1, with a set value in the polar night."""
    return np.where(
        whole > 0, np.clip(part / np.maximum(whole, 1e-9), 0, 1), in_the_dark + 0 * part
    )


def radiation_from_sunshine(sunshine: Array, daylight: Array, top: Array) -> Array:
    """Angstrom's formula, eq. 35."""
    return (0.25 + 0.5 * _share(sunshine, daylight, 0)) * top


def radiation_from_range(tmin: Array, tmax: Array, top: Array) -> Array:
    """Eq. 50, for inland places."""
    return 0.16 * np.sqrt(np.maximum(tmax - tmin, 0)) * top


def wind_at_two_metres(wind: Array, height: float) -> Array:
    """Eq. 47."""
    return wind if height == 2 else wind * (4.87 / float(np.log(67.8 * height - 5.42)))


def penman_monteith(
    tmin: Array,
    tmax: Array,
    *,
    warming: Array,
    radiation: Array,
    top: Array,
    wind: Array | float,
    humidity: Array | None,
    elevation: Array | float,
) -> Array:
    """Eq. 6. `warming` is the rise in mean temperature since the month before (eq. 44)."""
    mean, at_night = (tmin + tmax) / 2, saturation_pressure(tmin)
    saturated = (at_night + saturation_pressure(tmax)) / 2
    actual = at_night if humidity is None else np.clip(humidity, 0, 100) / 100 * saturated
    slope = 4098 * saturation_pressure(mean) / (mean + 237.3) ** 2
    psychrometric = 0.665e-3 * 101.3 * ((293 - 0.0065 * elevation) / 293) ** 5.26

    clearness = np.maximum(_share(radiation, (0.75 + 2e-5 * elevation) * top, 0.5), 0.3)
    emitted = 4.903e-9 * ((tmin + 273.16) ** 4 + (tmax + 273.16) ** 4) / 2
    net = 0.77 * radiation - emitted * (0.34 - 0.14 * np.sqrt(actual)) * (1.35 * clearness - 0.35)

    energy = _MM_PER_MJ * slope * (net - 0.14 * warming)
    drying = psychrometric * 900 / (mean + 273) * wind * np.maximum(saturated - actual, 0)
    return np.maximum((energy + drying) / (slope + psychrometric * (1 + 0.34 * wind)), 0)
