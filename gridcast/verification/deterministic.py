"""Scores of forecasts that give one value, or name one category."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from gridcast.conventions import Array
from gridcast.errors import GridcastError, suggest

NEAR_ZERO = 0.1
"""Percentage errors leave out observations within this many standard deviations of zero."""

# A forecast that varies by less than this share of the observed spread varies only by rounding.
_CONSTANT = 1e-5

Rule = float | Literal["likeliest"]


def ratio(top: Array, bottom: Array) -> Array:
    """`top / bottom`, and NaN where there is nothing to divide by."""
    return top / np.where(bottom > 0, bottom, np.nan)


def variance(mean: Array, mean_square: Array) -> Array:
    """The variance, and exactly zero where only rounding separates it from that."""
    spread = mean_square - mean**2
    return np.where(spread > 1e-12 * mean_square, spread, 0.0)


def moment_terms(forecast: Array, observed: Array) -> dict[str, Array]:
    """The terms whose sums `moment_scores` takes. Incomplete pairs add nothing."""
    paired = np.isfinite(forecast) & np.isfinite(observed)
    forecast, observed = (np.where(paired, x, 0).astype(float) for x in (forecast, observed))
    return {
        "pairs": paired.astype(float),
        "forecast": forecast,
        "observed": observed,
        "forecast_squared": forecast**2,
        "observed_squared": observed**2,
        "product": forecast * observed,
    }


def moment_scores(sums: Mapping[str, Array]) -> dict[str, Array]:
    """Correlation, RMSE, RMSE over the observed standard deviation, and forecast minus observed."""
    forecast, observed, forecast_squared, observed_squared, product = (
        ratio(sums[name], sums["pairs"])
        for name in ("forecast", "observed", "forecast_squared", "observed_squared", "product")
    )
    spread = np.sqrt(variance(observed, observed_squared))
    own_spread = np.sqrt(variance(forecast, forecast_squared))
    spreads = spread * np.where(own_spread > _CONSTANT * spread, own_spread, 0)
    rmse = np.sqrt(np.maximum(forecast_squared - 2 * product + observed_squared, 0))
    return {
        "correlation": np.clip(ratio(product - forecast * observed, spreads), -1, 1),
        "rmse": rmse,
        "nrmse": ratio(rmse, spread),
        "bias": forecast - observed,
    }


def deterministic_scores(forecast: ArrayLike, observed: ArrayLike, dim: str | None = None) -> Any:
    """Every score of single values, over the pairs that have both.

    Two DataArrays are paired by their labels and give a Dataset. They are scored along `dim`: by
    default `year`, `time`, or the only dimension that they share. Bare arrays are scored along the
    last axis, and give a dict of arrays.

    - `nse` = 1 - MSE / observed variance (Nash and Sutcliffe 1970); `nnse` = 1 / (2 - nse).
    - `r` is Pearson's correlation and `r2` its square. Both are NaN for a constant forecast.
    - `kge` = 1 - sqrt((r - 1)^2 + (sd ratio - 1)^2 + (mean ratio - 1)^2) (Gupta et al. 2009).
      A ratio of means says nothing of a quantity that takes both signs, such as an index, so there
      the last term is bias over the observed standard deviation.
    - `willmott` is the index of agreement, 1 - SSE / sum((|f - mean o| + |o - mean o|)^2).
    - `mare` is the mean of |error / observed| and `mape` the same in percent. Both leave out
      observations near zero, whose share is `near_zero`.

    Example:
        >>> gridcast.deterministic_scores([1.0, 2.5, 2.0], [1.2, 2.0, 2.4])["nse"]
    """
    if not (isinstance(forecast, xr.DataArray) and isinstance(observed, xr.DataArray)):
        if dim or any(
            isinstance(one, xr.DataArray) and one.ndim > 1 for one in (forecast, observed)
        ):
            raise GridcastError("To score by dimension, give both as DataArrays.")
        return _along_last_axis(forecast, observed)
    shared = [name for name in forecast.dims if name in observed.dims]
    usual = shared if len(shared) == 1 else [name for name in ("year", "time") if name in shared]
    if (along := dim or next(iter(usual), None)) not in shared:
        fix = suggest(str(dim or ""), shared) if shared else "Give them one in common."
        raise GridcastError(
            f"dim must name a dimension of both the forecast and the observed. {fix}"
        )
    try:
        pair = xr.align(forecast, observed, join="inner", copy=False)
    except ValueError as error:
        raise GridcastError(f"The forecast and the observed cannot be paired: {error}") from error
    if not pair[0].size:
        raise GridcastError(
            "The forecast and the observed share no labels. Check their coordinates."
        )
    names = list(_along_last_axis([0], [0]))
    scores = xr.apply_ufunc(
        lambda *values: tuple(_along_last_axis(*values).values()),
        *(one.chunk({along: -1}) if one.chunks else one for one in pair),
        input_core_dims=[[along]] * 2,
        output_core_dims=[[]] * len(names),
        dask="parallelized",
        output_dtypes=[float] * len(names),
        keep_attrs=False,
    )
    return xr.Dataset(dict(zip(names, scores, strict=True)))


def _along_last_axis(forecast: ArrayLike, observed: ArrayLike) -> dict[str, Array]:
    forecast, observed = np.asarray(forecast, float), np.asarray(observed, float)
    try:
        forecast, observed = np.broadcast_arrays(forecast, observed)
    except ValueError:
        raise GridcastError(
            f"The forecast {forecast.shape} and the observed {observed.shape} differ in shape. "
            "Align them, with the cases along the last axis."
        ) from None
    terms = moment_terms(forecast, observed)
    sums = {name: term.sum(axis=-1) for name, term in terms.items()}
    scores = moment_scores(sums)
    paired, forecast, observed = terms["pairs"], terms["forecast"], terms["observed"]

    def mean(values: Array, over: Array = paired) -> Array:
        return ratio((values * over).sum(axis=-1), over.sum(axis=-1))

    centre, error = mean(observed), np.abs(forecast - observed)
    spread = np.sqrt(variance(centre, mean(observed**2)))
    spread_ratio = ratio(np.sqrt(variance(mean(forecast), mean(forecast**2))), spread)
    offset = ratio(scores["bias"], np.where((observed < 0).any(axis=-1), spread, centre))
    r, nse = scores["correlation"], 1 - scores["nrmse"] ** 2
    potential = np.abs(forecast - centre[..., None]) + np.abs(observed - centre[..., None])
    clear = np.abs(observed) > NEAR_ZERO * spread[..., None]
    mare = mean(error / np.where(clear, np.abs(observed), 1), clear)
    return {
        "nse": nse,
        "rmse": scores["rmse"],
        "nrmse": scores["nrmse"],
        "mae": mean(error),
        "mape": 100 * mare,
        "mare": mare,
        "near_zero": mean(~clear),
        "bias": scores["bias"],
        "r": r,
        "r2": r**2,
        "nnse": 1 / (2 - nse),
        "kge": 1 - np.sqrt((r - 1) ** 2 + (spread_ratio - 1) ** 2 + offset**2),
        "willmott": 1 - ratio(mean(error**2), mean(potential**2)),
        "sd_ratio": spread_ratio,
    }


def doubled_odds(probability: float) -> float:
    """The probability whose odds are twice those given."""
    return 2 * probability / (1 + probability)


def table_scores(table: Array) -> dict[str, Array]:
    """Heidke's, Peirce's and Gerrity's scores, and the rates for drought of any category.

    Tables are (..., observed, forecast).
    Gerrity's score is the mean of Peirce's over the splits into "this or worse" and the rest.
    A split with no observation on one side is left out. See Wilks (2019), section 9.2.
    """
    shares = ratio(table, table.sum(axis=(-2, -1), keepdims=True))
    observed, forecast = shares.sum(axis=-1), shares.sum(axis=-2)
    correct = np.trace(shares, axis1=-2, axis2=-1)
    chance = (observed * forecast).sum(axis=-1)

    def called(rows: slice, split: int) -> Array:
        part = shares[..., rows, :]
        return ratio(part[..., split:].sum(axis=(-2, -1)), part.sum(axis=(-2, -1)))

    splits = range(1, table.shape[-1])
    hits = np.array([called(slice(split, None), split) for split in splits])
    false_alarms = np.array([called(slice(split), split) for split in splits])
    gains = hits - false_alarms
    return {
        "heidke": ratio(correct - chance, 1 - chance),
        "peirce": ratio(correct - chance, 1 - (observed**2).sum(axis=-1)),
        "gerrity": ratio(np.nansum(gains, axis=0), np.isfinite(gains).sum(axis=0)),
        "hit_rate": hits[0],
        "false_alarm_rate": false_alarms[0],
        "false_alarm_ratio": ratio(shares[..., 0, 1:].sum(axis=-1), forecast[..., 1:].sum(axis=-1)),
        "proportion_correct": correct,
    }
