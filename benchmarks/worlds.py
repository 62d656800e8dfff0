"""Made-up rain that follows real predictor fields by a known rule. No rain here is an observation.

A season's normal score is a signal plus spatially correlated weather, so the best possible forecast
is known: a normal distribution about the signal, with the weather's spread. The seed draws the
weather, the season and the planted boxes.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.ndimage import gaussian_filter
from scipy.special import gammaincinv, ndtr

import gridcast

DATA = Path(os.environ.get("GRIDCAST_TEST_DATA", Path(__file__).parents[2] / "shared/data"))
FILES = {
    "slp": "ncep_slp_indopacific_1963-2024.nc",
    "uwnd": "ncep_uwnd_indopacific_1963-2024.nc",
    "vwnd": "ncep_vwnd_indopacific_1963-2024.nc",
    "sst": "era5_sst_tropics_1940-2023.nc",
    "nino34": "indices/nino34.long.anom.csv",
    "dmi": "indices/dmi.had.long.csv",
}
ATMOSPHERE = ("slp", "uwnd", "vwnd")
OCEAN = ("sst", "nino34", "dmi")
STRONG, WEAK = 0.65, 0.35
"""The highest correlation of a cell's season with its signal."""
LAST_YEAR = 2023
LEAD = 3


@cache
def predictor(name: str) -> xr.DataArray:
    return gridcast.open_data(DATA / "predictors" / FILES[name]).load()


def standardised(values: np.ndarray) -> np.ndarray:
    """Series (year, ...) without their mean and trend, with unit variance."""
    time = np.vander(np.linspace(-1, 1, len(values)), 2)
    flat = np.nan_to_num(values.reshape(len(values), -1))
    flat = flat - time @ np.linalg.lstsq(time, flat, rcond=None)[0]
    return (flat / flat.std(axis=0).clip(min=1e-9)).reshape(values.shape)


@dataclass
class Draw:
    """What a rule builds its signal (year, lat, lon) from."""

    random: np.random.Generator
    years: np.ndarray
    issue_month: int
    side: int
    boxes: list[tuple[str, float, float]] = field(default_factory=list)
    """The field, latitude and longitude of each planted box."""

    def before(self, name: str) -> xr.DataArray:
        """A predictor's mean over the three months up to each issue month."""
        stamps = pd.to_datetime([f"{year}-{self.issue_month:02}-01" for year in self.years])
        months = [predictor(name).sel(time=stamps - pd.DateOffset(months=n)) for n in range(3)]
        return months[0].copy(data=np.mean([month.to_numpy() for month in months], axis=0))

    def mode(self, name: str = "slp") -> np.ndarray:
        """A field's leading principal component."""
        values = self.before(name)
        area = np.sqrt(np.cos(np.radians(values["lat"].to_numpy())))[:, None]
        flat = (standardised(values.to_numpy()) * area).reshape(len(self.years), -1)
        return standardised(np.linalg.eigh(flat @ flat.T)[1][:, -1])[:, None, None]

    def box(self, names: tuple[str, ...] = ATMOSPHERE) -> np.ndarray:
        """The mean of one field over 10 by 20 degrees, somewhere."""
        name = str(self.random.choice(names))
        values = self.before(name)
        while True:
            lat, lon = (self.random.uniform(*values[axis][[4, -5]].values) for axis in _AXES)
            inside = values.sel(lat=slice(lat - 5, lat + 5), lon=slice(lon - 10, lon + 10))
            if inside.notnull().all():
                self.boxes.append((name, lat, lon))
                return standardised(inside.mean(_AXES).to_numpy())[:, None, None]

    def index(self, name: str) -> np.ndarray:
        return standardised(self.before(name).to_numpy())[:, None, None]

    def weather(self, count: int | None = None, reach: float = 2.0) -> np.ndarray:
        """Noise of unit variance: four fifths smooth over `reach` cells, the rest a cell's own."""
        margin, count = int(4 * reach), count or len(self.years)
        white = self.random.standard_normal((count, *[self.side + 2 * margin] * 2))
        smooth = gaussian_filter(white, (0, reach, reach))[:, margin:-margin, margin:-margin]
        own = self.random.standard_normal(smooth.shape)
        return np.sqrt(0.8) * smooth * 2 * reach * np.sqrt(np.pi) + np.sqrt(0.2) * own

    @property
    def east(self) -> np.ndarray:
        """From -1 in the west to 1 in the east."""
        return np.linspace(-1, 1, self.side)[None, :] if self.side > 1 else np.ones((1, 1))

    @property
    def bump(self) -> np.ndarray:
        """1 in the middle of the region, and about a half at its edges."""
        squares = self.east**2 + self.east.T**2
        return np.exp(-0.6 * (squares - squares.min()))


_AXES = ["lat", "lon"]
Terms = list[tuple[np.ndarray | float, np.ndarray]]
"""Each driver's correlation with every cell, and its series of unit variance."""


def _thirds(draw: Draw) -> Terms:
    third = np.arange(draw.side)[None, :] * 3 // draw.side
    return [(STRONG * (third == number), draw.box()) for number in range(3)]


def _one_phase(draw: Draw) -> Terms:
    mode = draw.mode()
    phase = np.maximum(mode * np.sign((mode**3).sum()), 0)
    return [(-STRONG, (phase - phase.mean()) / phase.std())]


def _trend(draw: Draw) -> Terms:
    time = (draw.years - draw.years.mean()) / draw.years.std()
    return [(-WEAK, time[:, None, None]), (WEAK * draw.bump, draw.index("nino34"))]


def _unseen(draw: Draw) -> Terms:
    """A signal that no observed predictor holds."""
    return [(0.5, standardised(draw.weather(reach=3.0)))]


def _decades(draw: Draw) -> Terms:
    """Slow swings that no predictor holds, though many will seem to."""
    return [(0.5, standardised(gaussian_filter(draw.weather(), (2, 2, 2))))]


@dataclass(frozen=True)
class Rule:
    group: str
    terms: Callable[[Draw], Terms]
    years: int = 60
    side: int = 10
    predictors: tuple[str, ...] = ATMOSPHERE
    model_errors: tuple[float, ...] = ()
    """Each dynamical model's error, in spreads of the signal. An infinite one is useless."""
    gauge: bool = False
    """Whether rain is known in only one cell."""


_ALL = (*ATMOSPHERE, *OCEAN)
RULES = {
    "mode": Rule("planted", lambda d: [(STRONG * d.east, d.mode())]),
    "phase": Rule("planted", _one_phase),
    "box": Rule("planted", lambda d: [(STRONG * d.bump, d.box())]),
    "thirds": Rule("planted", _thirds),
    "mode and box": Rule(
        "planted",
        lambda d: [(STRONG / 2**0.5 * d.east, d.mode()), (STRONG / 2**0.5 * d.bump, d.box())],
    ),
    "four models": Rule("dynamical", _unseen, 33, model_errors=(0.7, 0.7, 0.7, 0.7)),
    "one useless": Rule("dynamical", _unseen, 33, model_errors=(0.5, 0.7, 1.0, np.inf)),
    "weak index": Rule("varied", lambda d: [(WEAK, d.index("nino34"))], predictors=_ALL),
    "two indices": Rule(
        "varied",
        lambda d: [(0.4 * d.bump, d.index("nino34")), (0.4 * d.east, d.index("dmi"))],
        predictors=_ALL,
    ),
    "trend": Rule("varied", _trend, predictors=_ALL),
    "30 years": Rule("varied", lambda d: [(STRONG * d.bump, d.mode("sst"))], 30, predictors=_ALL),
    "70 years": Rule("varied", lambda d: [(0.5, d.box(("sst",)))], 70, predictors=OCEAN),
    "one series": Rule("varied", lambda d: [(STRONG, d.index("nino34"))], side=1, predictors=_ALL),
    "one series, box": Rule("varied", lambda d: [(STRONG, d.box())], side=1),
    "one gauge, models": Rule(
        "varied", _unseen, 33, model_errors=(0.5, 0.7, 1.0, np.inf), gauge=True
    ),
    "noise": Rule("noise", lambda d: [], predictors=_ALL),
    "noise, 30 years": Rule("noise", lambda d: [], 30, predictors=_ALL),
    "noise, one series": Rule("noise", lambda d: [], side=1, predictors=_ALL),
    "noise, decades": Rule("noise", _decades, predictors=_ALL),
    "noise, models": Rule("noise", lambda d: [], 33, model_errors=(np.inf,) * 4),
}


@dataclass(frozen=True)
class World:
    rain: xr.DataArray
    predictors: dict[str, xr.DataArray]
    season: gridcast.Season
    signal: xr.DataArray
    """The mean (year, lat, lon) of the best possible forecast of the season's normal score."""
    spread: xr.DataArray
    boxes: list[tuple[str, float, float]]


def world(name: str, seed: int) -> World:
    """A three-month season, to be forecast on its eve."""
    rule = RULES[name]
    random = np.random.default_rng([seed, *name.encode()])
    years = np.arange(LAST_YEAR - rule.years + 1, LAST_YEAR + 1)
    draw = Draw(random, years, int(random.integers(3, 10)), rule.side)
    blank = np.zeros((len(years), rule.side, rule.side))
    signal = sum((size * series for size, series in rule.terms(draw)), blank)
    spread = np.sqrt(1 - signal.var(axis=0))
    scores = draw.weather(12 * len(years)).reshape(len(years), 12, rule.side, rule.side)
    season = slice(draw.issue_month, draw.issue_month + LEAD)
    scores[:, season] = (signal + spread * draw.weather())[:, None]

    space = {"lat": 20.0 + np.arange(rule.side), "lon": 60.0 + np.arange(rule.side)}
    time = pd.date_range(f"{years[0]}-01-01", periods=12 * len(years), freq="MS")
    rain = 15 * gammaincinv(4, ndtr(scores))
    # The season's total falls unevenly on its months.
    shares = np.random.default_rng(seed).dirichlet([20] * LEAD, (len(years), *spread.shape))
    rain[:, season] *= LEAD * np.moveaxis(shares, -1, 1)
    rain = rain.reshape(len(time), *spread.shape)
    predictors = {one: predictor(one) for one in rule.predictors}
    for number, error in enumerate(rule.model_errors):
        seen = draw.weather() if np.isinf(error) else signal / signal.std() + error * draw.weather()
        # Each model has its own bias and spread.
        amount = random.uniform(120, 240) + random.uniform(10, 30) * seen / seen.std()
        starts = {"issue": time[draw.issue_month - 1 :: 12], "lead": [LEAD]} | space
        attrs = {"units": "mm", "season_months": LEAD}
        predictors[f"model{number}"] = xr.DataArray(amount[:, None], starts, attrs=attrs)
    known = {axis: [rule.side // 2] for axis in _AXES if rule.gauge}
    return World(
        xr.DataArray(rain, {"time": time} | space, attrs={"units": "mm", "synthetic": "yes"})[
            known
        ],
        predictors,
        gridcast.Season.between("rains", draw.issue_month + 1, draw.issue_month + LEAD),
        xr.DataArray(signal, {"year": years} | space)[known],
        xr.DataArray(spread, space)[known],
        draw.boxes,
    )
