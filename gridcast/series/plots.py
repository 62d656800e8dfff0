"""Charts of one series and its forecasts. Each draws on `ax`, or on new axes, and returns them.

`forecasts` is a table, or a mapping, from each model's name to values that pair with `observed`.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Arc
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from scipy.special import ndtri

from gridcast.conventions import Array
from gridcast.errors import GridcastError
from gridcast.products import style
from gridcast.products.style import INK, MUTED, RULE, SMALL_SIZE
from gridcast.series.lags import partial_autocorrelation
from gridcast.verification.deterministic import deterministic_scores

Forecasts: TypeAlias = pd.DataFrame | Mapping[str, ArrayLike]

_COLOURS = ("#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_MARKERS = {"blend": "o", "esp": "D", "persistence": "X", "climatology": "P"}
_CORRELATIONS = (-0.99, -0.9, -0.7, -0.4, 0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


def plot_series(
    observed: pd.Series, forecast: pd.DataFrame, *, label: str = "", ax: Axes | None = None
) -> Axes:
    """Observations, and one model's `forecast`, `low` and `high`; both are indexed by date."""
    ax, colour = style.given_or_new(ax), style.model_colour("blend")
    dots: dict[str, Any] = {"marker": "o", "ms": 3} if len(forecast) < 40 else {}
    band: dict[str, Any] = {"color": colour, "alpha": 0.2, "label": "80% interval"}
    if len(forecast) > 1:
        ax.fill_between(forecast.index, forecast["low"], forecast["high"], lw=0, **band)
    else:
        ax.vlines(forecast.index, forecast["low"], forecast["high"], lw=6, **band)
    ax.plot(forecast.index, forecast["forecast"], color=colour, lw=1.3, label="Forecast", **dots)
    ax.plot(observed.index, observed, color=INK, lw=0.8, label="Observed", **dots)
    ax.set_ylabel(style.plain(label))
    return _finished(ax, loc="lower left", bbox_to_anchor=(0, 1), ncols=3)


def plot_taylor(observed: ArrayLike, forecasts: Forecasts, *, ax: Axes | None = None) -> Axes:
    """Taylor's (2001) diagram, in observed standard deviations.

    Distance from the origin is a model's spread, and the angle its correlation. Distance from the
    observations' star is its RMSE once bias is removed.
    """
    ax, points = style.given_or_new(ax), {}
    for name, (forecast, truth) in _pairs(observed, forecasts).items():
        scores = deterministic_scores(forecast, truth)
        r = float(np.nan_to_num(scores["r"]))
        points[name] = np.nan_to_num(scores["sd_ratio"]) * np.array([r, np.sqrt(1 - r * r)])
    reach = max(1.2, *(1.08 * np.hypot(*point) for point in points.values()))
    wide = min(point[0] for point in points.values()) < -0.03 * reach
    span = 180 if wide else 90
    for radius, dashes in ((1.0, "--"), (reach, "-")):
        ax.add_patch(
            Arc((0, 0), 2 * radius, 2 * radius, theta2=span, color=MUTED, lw=0.6, ls=dashes)
        )
    small: dict[str, Any] = {"size": SMALL_SIZE, "color": MUTED, "ha": "center", "va": "center"}
    for r in (r for r in _CORRELATIONS if wide or r > 0):
        x, y = reach * r, reach * np.sqrt(1 - r * r)
        ax.plot([0, x], [0, y], color=RULE, lw=0.5, zorder=0)
        ax.annotate(
            f"{r:g}", (x, y), (11 * x / reach, 7 * y / reach), textcoords="offset points", **small
        )
    angles = np.linspace(0, np.pi, 200)
    for error in np.arange(0.25, 2, 0.25):
        x, y = 1 + error * np.cos(angles), error * np.sin(angles)
        ax.plot(x, np.where(np.hypot(x, y) <= reach, y, np.nan), color=MUTED, lw=0.4, ls=":")
    ax.plot(1, 0, "*", color=INK, ms=10, clip_on=False, label="observed")
    for (name, point), look in zip(points.items(), _looks(points), strict=True):
        ax.plot(*point, ls="", ms=5, clip_on=False, label=style.plain(name), **look)
    ax.set(xlim=(-1.12 * reach * wide, 1.12 * reach), ylim=(0, 1.1 * reach), aspect="equal")
    ax.set_xlabel("Spread over the observed; r on the arc")
    ax.xaxis.set_major_formatter(lambda value, _: f"{abs(value):.3g}")
    ax.yaxis.set_visible(not wide)
    _finished(ax, "", loc="center left", bbox_to_anchor=(1, 0.5), labelspacing=0.3)
    ax.spines["left"].set_visible(not wide)
    return ax


def plot_violin(
    observed: ArrayLike, forecasts: Forecasts, *, label: str = "", ax: Axes | None = None
) -> Axes:
    """The distribution of the observations and of each model, with quartiles and the median."""
    ax, pairs = style.given_or_new(ax), _pairs(observed, forecasts)
    samples = [next(iter(pairs.values()))[1], *(forecast for forecast, _ in pairs.values())]
    for place, (sample, look) in enumerate(
        zip(samples, [{"color": INK}, *_looks(pairs)], strict=True)
    ):
        if np.ptp(sample) > 1e-9:
            bodies: Any = ax.violinplot(sample, [place], widths=0.85, showextrema=False)["bodies"]
            bodies[0].set(facecolor=look["color"], alpha=0.45)
        low, middle, high = np.quantile(sample, [0.25, 0.5, 0.75])
        ax.plot(
            [place] * 3, [low, middle, high], "-o", color=INK, markevery=[1], mfc="white", ms=3.5
        )
    names = [style.plain(name) for name in ("observed", *pairs)]
    ax.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_ylabel(style.plain(label))
    return style.tidy(ax)


def plot_scatter(observed: ArrayLike, forecasts: Forecasts, *, ax: Axes | None = None) -> Axes:
    """Each forecast against its observation."""
    return _against(_pairs(observed, forecasts), "Observed", "Forecast", ax)


def plot_qq(
    observed: ArrayLike, forecasts: Forecasts | None = None, *, ax: Axes | None = None
) -> Axes:
    """Each model's quantiles against the observed; alone, the observed against the normal's."""
    if forecasts is not None:
        pairs = {name: np.sort(pair) for name, pair in _pairs(observed, forecasts).items()}
        return _against(pairs, "Observed quantile", "Forecast quantile", ax)
    values = np.sort(_pairs(observed, {"": observed})[""][0])
    normal = ndtri((np.arange(len(values)) + 0.5) / len(values))
    return _against({"observed": np.array([values, normal])}, "Normal quantile", "Observed", ax)


def plot_pacf(values: ArrayLike, lags: int = 24, *, ax: Axes | None = None) -> Axes:
    """Partial autocorrelation by lag. Noise stays inside the band 95% of the time."""
    ax, found = style.given_or_new(ax), partial_autocorrelation(values, lags)
    bound = 1.96 / np.sqrt(np.isfinite(np.asarray(values, float)).sum())
    ax.axhspan(-bound, bound, color=RULE, lw=0)
    colours = np.where(found.abs() > bound, style.model_colour("blend"), MUTED)
    ax.bar(found.index, found, 0.6, color=colours)
    ax.set(xlabel="Lag", ylabel="Partial autocorrelation")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 3, 6, 10]))
    return style.tidy(ax)


def plot_horizons(scores: pd.DataFrame, score: str = "nse", *, ax: Axes | None = None) -> Axes:
    """One comparison's score against the horizon, for each model in `scores`."""
    ax, table = style.given_or_new(ax), scores.pivot_table(score, "horizon", "model", sort=False)
    for name, look in zip(table, _looks(table), strict=True):
        ax.plot(table.index, table[name], lw=1.1, ms=3, label=style.plain(name), **look)
    if score == "nse" and ax.get_ylim()[0] < -1 < table.max(axis=None):
        ax.set_ylim(-1, 1)
    ax.set(xlabel="Months ahead", ylabel=score.upper())
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 3, 6, 10]))
    return _finished(ax)


def _pairs(observed: ArrayLike, forecasts: Forecasts) -> dict[str, Array]:
    """Each model's (forecast|observed, case), without the cases that lack either."""
    pairs = {}
    for name, forecast in forecasts.items():
        if np.shape(forecast) != np.shape(observed):
            raise GridcastError(
                f"'{name}' and the observations differ in length. Align them first."
            )
        pair = np.array([forecast, observed], float)
        if (complete := np.isfinite(pair).all(axis=0)).any():
            pairs[str(name)] = pair[:, complete]
    if not pairs:
        raise GridcastError("No forecast has an observation to go with it, so there is no chart.")
    return pairs


def _looks(names: Any) -> list[dict[str, Any]]:
    """The blend and the baselines keep their colours; no two other models look alike."""
    others = [name for name in names if name not in _MARKERS]
    return [
        {
            "color": style.model_colour(name),
            "marker": _MARKERS[name],
            "zorder": 3 + (name == "blend"),
        }
        if name in _MARKERS
        else {
            "color": _COLOURS[others.index(name) % 5],
            "marker": "s^v<"[others.index(name) // 5 % 4],
        }
        for name in names
    ]


def _against(pairs: dict[str, Array], x: str, y: str, ax: Axes | None) -> Axes:
    ax = style.given_or_new(ax)
    for (name, (up, across)), look in zip(pairs.items(), _looks(pairs), strict=True):
        ax.plot(across, up, ls="", ms=3.5, mew=0, alpha=0.7, label=style.plain(name), **look)
    ends = min(ax.get_xlim() + ax.get_ylim()), max(ax.get_xlim() + ax.get_ylim())
    ax.plot(ends, ends, color=MUTED, lw=0.6)
    ax.set(xlim=ends, ylim=ends, xlabel=x, ylabel=y, aspect="equal")
    return _finished(ax, "both", loc="upper left")


def _finished(ax: Axes, grid: str = "y", **legend: Any) -> Axes:
    ax.legend(fontsize=SMALL_SIZE, frameon=False, **legend)
    return style.tidy(ax, grid)
