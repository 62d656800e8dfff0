"""The season's rain, from the forecast of the index.

Under SPI the two are one. Otherwise rain has its own trend, and takes the share of the blend's
signal that its past link with the index gives it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from gridcast.conventions import TERCILES, Array, Arrays, exact_shares, variable_name
from gridcast.forecast.cases import Cases
from gridcast.forecast.target import Target
from gridcast.forecast.transform import CERTAIN, Reference, about_mean, chance
from gridcast.models.chain import HEADLINE, States
from gridcast.models.protocol import Cells, Normal, State
from gridcast.models.regression import REGRESSION, TREND, Regression

RAIN_MODELS = ("climatology", "esp", HEADLINE)
QUANTILES = (10, 50, 90)
DRY_MM = (10, 30)
"""A season has no terciles if its normal rain is under the first a month, and under the second."""

_LEAST_VARIANCE = 0.15

_MEANINGS = {
    "rain_below": "probability of rain in the lowest third of the calibration years",
    "rain_near": "probability of rain in the middle third of the calibration years",
    "rain_above": "probability of rain in the highest third of the calibration years",
    "rain_dry": "whether the season is too dry to have terciles",
    "rain_needed_chance": "probability that the rain needed falls",
    "rain_normal": "mean rain of the season in the calibration years",
    "rain_observed": "rain of the season's months that have been observed",
    "rain_needed": "rain that must still fall to stay out of drought, in otherwise normal weather",
    **{f"rain_quantile_{q}": f"{q}% quantile of the whole season's rain" for q in QUANTILES},
}


def rain_attrs(target: Target) -> dict[str, dict[str, str]]:
    """The maps of rain that a forecast has, with their attributes."""
    named = {
        _amount_name(amount): f"probability of {amount:g} mm or less in the season"
        for amount in target.amounts
    }
    return {
        name: {"long_name": text, "units": "1" if text.startswith(("prob", "whether")) else "mm"}
        for name, text in (_MEANINGS | named).items()
        if target.rain
    }


def _amount_name(amount: float) -> str:
    return f"rain_below_{variable_name(f'{amount:g}')}_mm"


@dataclass(frozen=True)
class RainShared:
    trend: State
    slope: float = 1.0


@dataclass(frozen=True)
class RainFit:
    reference: Reference
    trend: State
    link: Array
    """Each cell's regression of its rain's score on that of the index, both detrended."""
    normal: Array
    """(cell, period, tercile): the forecast that knows no month of the season."""


def _as_rain(cells: Cells, rain: Cases, reference: Reference) -> Cells:
    scores = reference.scores(rain, cells.features.train)
    anomalies = about_mean(cells.features, scores)
    return replace(cells, scores=anomalies, present=np.isfinite(scores), anchored=rain.standard)


def _residuals(
    cells: Cells, trend: Array, rain: Cells, rain_trend: Array
) -> tuple[Array, Array, Array]:
    """The index and the rain (cell, training year) about their trends, and each cell's link."""
    both, train = cells.present & rain.present, cells.features.train
    x, y = (cells.scores - trend[:, train]) * both, (rain.scores - rain_trend[:, train]) * both
    return x, y, (x * y).sum(axis=1) / (x * x).sum(axis=1).clip(1e-9)


def pool_rain(sample: Cells, states: States, rain: Cases, target: Target) -> RainShared:
    """The slope compares how rain and the index followed the regression's signal.

    Luck inflates both alike. It is below 1 where what can be foreseen of the index is the heat.
    """
    if target.is_rain:
        return RainShared({})

    def fitted(model: Regression, cells: Cells, shared: State) -> Array:
        return model.anomalies(cells, shared, model.fit_cells(cells, shared))

    own = _as_rain(sample, rain, Reference.of(sample.features, rain))
    shared, trend = TREND.fit_shared(own), fitted(TREND, sample, states[TREND.name])
    x, y, link = _residuals(sample, trend, own, fitted(TREND, own, shared))
    signal = (fitted(REGRESSION, sample, states[REGRESSION.name]) - trend)[:, sample.features.train]
    followed, implied = (
        sample.weight @ (link * (signal * one).sum(axis=1)) for one in (y, link[:, None] * x)
    )
    return RainShared(shared, float(np.clip(followed / max(implied, 1e-12), 0, 1)))


def fit_rain(
    cells: Cells, rain: Cases, shared: RainShared, index_trend: Array, target: Target
) -> RainFit:
    """`index_trend` (cell, year) is the trend of the index's scores."""
    features, levels = cells.features, target.of_rain.levels
    reference = Reference.of(features, rain)
    normal = reference.normal_shares(features, rain, levels, TERCILES.limits)[0][..., ::-1]
    if target.is_rain:
        return RainFit(reference, {}, np.ones(len(normal)), normal)
    own = _as_rain(cells, rain, reference)
    trend = TREND.fit_cells(own, shared.trend)
    link = _residuals(cells, index_trend, own, TREND.anomalies(own, shared.trend, trend))[2]
    return RainFit(reference, trend, link, normal)


def rain_forecast(
    cells: Cells, shared: RainShared, fit: RainFit, columns: Array, index: dict[str, Normal]
) -> Normal:
    """The rain's score, given each model's forecast of the index's."""
    blend, index_trend = index[HEADLINE], index[TREND.name]
    if not fit.trend:
        return blend
    trend, slope = TREND.predict(cells, shared.trend, fit.trend, columns), shared.slope * fit.link
    explained = (index_trend.variance - blend.variance).clip(min=0)
    return Normal(
        trend["mean"] + slope[:, None] * (blend.mean - index_trend.mean),
        (trend["variance"] - slope[:, None] ** 2 * explained).clip(min=_LEAST_VARIANCE),
    )


def predict_rain(
    cases: Cases, fit: RainFit, columns: Array, periods: Array, forecast: Normal, target: Target
) -> Arrays:
    """The maps (cell, column) of `rain_attrs`, and what is verified of them."""
    rain, levels, reference = cases.rain, target.of_rain.levels, fit.reference
    assert rain is not None
    cuts = reference.cuts(rain, levels, columns, periods)
    limits = rain.ladder[:, np.searchsorted(levels, TERCILES.limits)]
    dry = (rain.usual < min(DRY_MM[0] * rain.months, DRY_MM[1])) | (limits[:, 1] <= 0)
    blank = np.where(dry[:, None, None], np.nan, 0 * cuts[..., :1])
    climate = Normal(np.zeros(cuts.shape[:2]), np.ones(cuts.shape[:2]))
    shares = [
        exact_shares(chance(cuts, levels, TERCILES.limits, one)) for one in (climate, forecast)
    ]
    by_model = np.stack([fit.normal[:, periods], *(one[..., ::-1] for one in shares)], axis=1)
    by_model, (mean, variance) = by_model + blank[:, None], forecast

    def at_most(totals: Array) -> Array:
        cut = reference.cut_at(rain, levels, totals, columns, periods)
        return np.where(cut == -CERTAIN, 0, ndtr((cut - mean) / np.sqrt(variance)))

    known, needed = rain.known[:, columns], cases.needed[:, columns]
    total = known + rain.remainder[:, columns]
    found = {f"rain_{name}": by_model[:, -1, :, n] for n, name in enumerate(TERCILES.names[::-1])}
    for percent in QUANTILES:
        score = mean + np.sqrt(variance) * ndtri(percent / 100)
        found[f"rain_quantile_{percent}"] = reference.total_at(
            rain, levels, score, columns, periods
        )
    found |= {_amount_name(amount): at_most(amount + 0 * known) for amount in target.amounts}
    return found | {
        "rain_dry": dry[:, None] + 0 * rain.usual[:, None] + np.zeros(known.shape),
        "rain_normal": rain.usual[:, None] + np.zeros(known.shape),
        "rain_observed": known + 0 * rain.usual[:, None],
        "rain_needed": needed,
        "rain_needed_chance": np.where(needed == 0, 1, 1 - at_most(known + needed)),
        "rain_probability": by_model,
        "rain_total": total,
        "rain_tercile": (total[..., None] > limits[:, None]).sum(axis=-1)
        + 0 * total
        + blank[..., 0],
    }
