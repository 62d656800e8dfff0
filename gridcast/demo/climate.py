"""An invented climate that resembles Pakistan's. No value here is an observation.

Four slow ocean modes shape the predictor fields and shift the odds of rain: winters are dry after
La Nina with a warm west Pacific, and monsoons are dry with El Nino and a cool Arabian Sea.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gridcast.conventions import Array

WINTER_SIGNAL = 0.52
MONSOON_SIGNAL = 0.42
"""The highest correlation of one month's rain anomaly with its ocean driver."""

WARMING = 0.02
"""Degrees Celsius a year."""

LAND = (56.0, 82.0, 19.0, 42.0)


def _bump(lat: Array, lon: Array, centre: tuple[float, float], size: tuple[float, float]) -> Array:
    north = np.exp(-0.5 * ((lat - centre[0]) / size[0]) ** 2)
    return np.outer(north, np.exp(-0.5 * ((lon - centre[1]) / size[1]) ** 2))


def _peak(months: Array, centre: float, width: float) -> Array:
    """A bell over the calendar around `centre` (1 is January), shaped (time, 1, 1)."""
    distance = (months + 1 - centre + 6) % 12 - 6
    return np.exp(-0.5 * (distance / width) ** 2)[:, None, None]


def _years_since_1990(months: Array) -> Array:
    return (months / 12 - 1990)[:, None, None]


def _red_noise(random: np.random.Generator, memory: Array, shape: tuple[int, ...] = ()) -> Array:
    """Noise of unit variance, correlated with the month before by each month's `memory`."""
    values = random.standard_normal((len(memory), *shape))
    for step, kept in enumerate(memory[1:], start=1):
        values[step] = kept * values[step - 1] + np.sqrt(1 - kept**2) * values[step]
    return values


def _sensitivity(lat: Array, lon: Array, months: Array) -> tuple[Array, Array]:
    """How strongly rain follows the winter's ocean driver, and the monsoon's."""
    winter = WINTER_SIGNAL * np.minimum(1.5 * _peak(months, 1.5, 2), 1)
    monsoon = MONSOON_SIGNAL * np.minimum(1.5 * _peak(months, 7.5, 1.5), 1)
    return (
        winter * (0.55 + 0.45 * _bump(lat, lon, (32, 66), (6, 6))),
        monsoon * (0.5 + 0.5 * _bump(lat, lon, (28, 72), (5, 5))),
    )


def _normal_rain(lat: Array, lon: Array, months: Array) -> Array:
    monsoon = (
        5
        + 200 * _bump(lat, lon, (33.2, 74), (1.5, 2.2))
        + 42 * _bump(lat, lon, (30.5, 72), (3, 2.8))
        + 70 * _bump(lat, lon, (24, 71), (1.9, 3.2))
    )
    westerly = (
        4
        + 105 * _bump(lat, lon, (34.8, 72.6), (1.4, 2))
        + 30 * _bump(lat, lon, (31, 67.3), (2.2, 1.8))
        + 11 * _bump(lat, lon, (27, 63), (2.5, 3))
    )
    return 1.5 + monsoon * _peak(months, 7.55, 0.95) + westerly * _peak(months, 2.5, 1.7)


def settlement(lat: Array, lon: Array) -> tuple[Array, Array]:
    """People in each 0.1 degree pixel and its percentage of cropland, along an invented river."""
    course = ((32, 73.3), (30.3, 71.7), (28, 69), (25.8, 68.4))
    plain = np.max([_bump(lat, lon, centre, (1.3, 1.1)) for centre in course], axis=0)
    port = _bump(lat, lon, (25, 67.3), (0.2, 0.2))
    return np.rint(1_500 + 45_000 * plain**2 + 400_000 * port), 1 + 74 * plain


@dataclass(frozen=True)
class Weather:
    """Smooth noise of unit variance. It is held at knots, so every grid sees the same weather."""

    knots: Array
    lat: Array
    lon: Array

    @classmethod
    def draw(
        cls,
        random: np.random.Generator,
        months: int,
        box: tuple[float, float, float, float],
        spacing: float,
        memory: float,
    ) -> Self:
        lon = np.arange(box[0] - spacing, box[1] + 2 * spacing, spacing)
        lat = np.arange(box[2] - spacing, box[3] + 2 * spacing, spacing)
        return cls(_red_noise(random, np.full(months, memory), (lat.size, lon.size)), lat, lon)

    def at(self, lat: Array, lon: Array, steps: slice = slice(None)) -> Array:
        def spread(points: Array, knots: Array) -> Array:
            weights = np.exp(-(((points[:, None] - knots) / (knots[1] - knots[0])) ** 2))
            return weights / np.linalg.norm(weights, axis=1, keepdims=True)

        return spread(lat, self.lat) @ self.knots[steps] @ spread(lon, self.lon).T


class SyntheticClimate:
    """One seeded history, which can be sampled on any grid."""

    def __init__(self, months: Array, seed: int) -> None:
        self.months, self.seed = months, seed
        random = np.random.default_rng(seed)
        count = len(months)

        def mode(memory: float | Array) -> Array:
            return _red_noise(random, np.broadcast_to(memory, count))[:, None, None]

        # El Nino forgets its past in spring and holds through autumn and winter.
        self.enso = mode(0.98 - 0.17 * _peak(months, 5, 1.3).ravel())
        self.west_pacific = -0.5 * self.enso + 0.87 * mode(0.92)
        self.dipole = 0.45 * self.enso + 0.89 * mode(0.8)
        self.arabian_sea = mode(0.92)
        self._winter_driver = 0.72 * self.enso - 0.42 * self.west_pacific
        self._monsoon_driver = 0.8 * self.arabian_sea - 0.6 * self.enso
        self._systems = Weather.draw(random, count, LAND, 4.5, 0.1)
        self._storms = Weather.draw(random, count, LAND, 1.0, 0.0)
        self._heat = Weather.draw(random, count, LAND, 5.0, 0.35)

    def _wetness(self, lat: Array, lon: Array, steps: slice) -> Array:
        """The month's rain as a standard normal anomaly."""
        months = self.months[steps]
        winter, monsoon = _sensitivity(lat, lon, months)
        signal = winter * self._winter_driver[steps] + monsoon * self._monsoon_driver[steps]
        noise = 0.88 * self._systems.at(lat, lon, steps) + 0.475 * self._storms.at(lat, lon, steps)
        return signal + np.sqrt(1 - winter**2 - monsoon**2) * noise

    def rain(self, lat: Array, lon: Array, steps: slice = slice(None)) -> Array:
        """Millimetres a month: the monsoon in the east, western disturbances in the north-west."""
        mean = _normal_rain(lat, lon, self.months[steps])
        # Wilson and Hilferty's cube turns a normal value into a gamma one; dry places vary more.
        ninth = 1 / (9 * (0.45 + mean**0.75 / 9))
        root = 1 - ninth + self._wetness(lat, lon, steps) * np.sqrt(ninth)
        return np.round(mean * np.maximum(root, 0) ** 3, 1)

    def model_rain(self, lat: Array, lon: Array, starts: Array, leads: int, model: int) -> Array:
        """A dynamical model's ensemble mean (start, lead, lat, lon), in millimetres a month.

        It knows only the ocean of the month before its start, and that with an error. It lets the
        ocean fade, and adds its own bias and what is left of its members' weather.
        """
        random = np.random.default_rng([self.seed, 10 + model])
        bias, before = random.uniform(0.7, 1.4), starts - 1 - self.months[0]
        errors = 0.4 * random.standard_normal((2, len(starts), 1, 1))
        winter_state, monsoon_state = errors + np.array(
            [self._winter_driver[before], self._monsoon_driver[before]]
        )
        runs = []
        for lead in range(leads):
            winter, monsoon = _sensitivity(lat, lon, starts + lead)
            signal = 0.92 ** (lead + 1) * (winter * winter_state + monsoon * monsoon_state)
            noise = 0.25 * Weather.draw(random, len(starts), LAND, 4.5, 0).at(lat, lon)
            normal = _normal_rain(lat, lon, starts + lead)
            runs.append(bias * normal * np.exp(0.6 * (signal + noise)))
        return np.round(np.stack(runs, axis=1), 1)

    def temperature(self, lat: Array, lon: Array, steps: slice = slice(None)) -> Array:
        """Degrees Celsius: hot plains, a cool plateau, a frozen north, and warming."""
        months = self.months[steps]
        kilometres = 4.1 * _bump(lat, lon, (36.5, 75), (1.5, 3.6))
        kilometres += 1.5 * _bump(lat, lon, (30.3, 66.8), (2.2, 1.9))
        north = (lat - 24)[:, None]
        cycle = np.cos((months - 5.7) * np.pi / 6)[:, None, None]
        normal = 27 - 0.35 * north - 5.8 * kilometres + (6.5 + 4.5 * np.tanh(north / 4)) * cycle
        anomaly = 0.9 * self._heat.at(lat, lon, steps) - 0.4 * self._wetness(lat, lon, steps)
        return np.round(normal + anomaly + WARMING * _years_since_1990(months), 2)

    def _noise(self, stream: int, lat: Array, lon: Array, memory: float) -> Array:
        random = np.random.default_rng([self.seed, stream])
        return Weather.draw(random, len(self.months), (0, 300, -40, 60), 12, memory).at(lat, lon)

    def sea_surface(self, lat: Array, lon: Array) -> Array:
        """Degrees Celsius over the Indian and Pacific Oceans."""
        cold_tongue = _bump(lat, lon, (0, 232), (7, 36))
        summer = np.cos((self.months - 7) * np.pi / 6)[:, None, None] * lat[:, None] / 10
        normal = 29 - 0.0075 * lat[:, None] ** 2 - 2.5 * cold_tongue + summer
        dipole = _bump(lat, lon, (0, 58), (10, 13)) - _bump(lat, lon, (-6, 101), (7, 10))
        return (
            normal
            + (0.8 + 0.45 * _peak(self.months, 12, 2)) * self.enso * cold_tongue
            + 0.5 * self.west_pacific * _bump(lat, lon, (6, 138), (13, 17))
            + (0.2 + 0.3 * _peak(self.months, 10, 1.7)) * self.dipole * dipole
            + 0.5 * self.arabian_sea * _bump(lat, lon, (15, 63), (8, 11))
            + 0.28 * self._noise(1, lat, lon, 0.75)
            + WARMING / 2 * _years_since_1990(self.months)
        )

    def atmosphere(self, lat: Array, lon: Array) -> dict[str, Array]:
        """Humidity (%), temperature (degC) and wind (m/s) at 850 hPa, and pressure (hPa)."""
        summer = np.cos((self.months - 6) * np.pi / 6)[:, None, None]
        monsoon = _peak(self.months, 7.3, 1.5)
        north = lat[:, None] / 60
        sea = _bump(lat, lon, (14, 62), (9, 14))
        islands = _bump(lat, lon, (0, 115), (14, 22))
        levant = _bump(lat, lon, (33, 45), (9, 22))
        india = _bump(lat, lon, (24, 76), (10, 16))
        westerlies = _bump(lat, lon, (48, 60), (13, 200))
        humidity, heat, east, south, weight = (
            self._noise(stream, lat, lon, memory)
            for stream, memory in enumerate((0.35, 0.35, 0.2, 0.15, 0.25), start=2)
        )
        return {
            "humidity": np.clip(
                68 - 34 * _bump(lat, lon, (24, 35), (10, 38)) + 22 * monsoon * india
                + 4 * self.arabian_sea * sea + self.enso * (2 * levant - 3.5 * islands)
                + 4.5 * humidity,
                2, 100,
            ),
            "temperature": 19 - 22 * north**2 + 12 * np.abs(north) * summer
            + 0.35 * self.enso * (1 - north) + 0.5 * self.west_pacific * levant
            + (0.5 + 1.3 * north**2) * heat + WARMING * _years_since_1990(self.months),
            "eastward_wind": -2.5 + 8 * westerlies + 14 * monsoon * sea + self.arabian_sea * sea
            - self.dipole * _bump(lat, lon, (0, 82), (7, 16)) + 1.4 * east,
            "northward_wind": (8 * monsoon - 2.5) * sea + 0.6 * self.enso * levant
            + 0.6 * self.arabian_sea * sea + 1.2 * south,
            "pressure": 1010 + 8 * westerlies * (1 - 0.8 * summer) - 9 * monsoon * india
            + 0.8 * self.enso * islands - 0.5 * self.arabian_sea * sea
            + (0.7 + 2.5 * north**2) * weight,
        }  # fmt: skip
