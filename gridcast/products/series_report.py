"""The self-contained report of a series run, and its charts.

Each `plot_` function draws on `ax`, or on new axes, and returns them. `forecasts` is a table, or a
mapping, from each model's name to values that pair with `observed`.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Arc
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from scipy.special import ndtri

from gridcast.conventions import Array, Categories, variable_name
from gridcast.errors import GridcastError
from gridcast.kernels.arma import partial_autocorrelation
from gridcast.products import style
from gridcast.products.page import Caption, Picture, render_page
from gridcast.products.scales import months
from gridcast.products.series_words import Contest, out_of_date
from gridcast.products.style import INK, MUTED, RULE, SMALL_SIZE, rendered
from gridcast.verification.deterministic import deterministic_scores

Forecasts: TypeAlias = pd.DataFrame | Mapping[str, ArrayLike]
Size: TypeAlias = tuple[float, float]

_COLOURS = ("#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_MARKERS = {"blend": "o", "esp": "D", "persistence": "X", "climatology": "P"}
"""The blend and the baselines, which every run has."""
_CORRELATIONS = (-0.99, -0.9, -0.7, -0.4, 0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)

MOST_DETAILED = 10
"""Comparisons beyond this many appear only in the overview, to keep the page small."""

_DOTS_PER_INCH = 200
_SHOWN_HORIZONS = (1, 3, 6, 12, 24, 36)
_HALF, _WIDE, _WHOLE = (style.NARROW, 2.8), (5.4, 3.2), (5.4, 2.1)


def plot_series(
    observed: pd.Series, forecast: pd.DataFrame, *, label: str = "", ax: Axes | None = None
) -> Axes:
    """Observations, and one model's `forecast`, `low` and `high`; both are indexed by date."""
    if absent := {"forecast", "low", "high"} - set(forecast.columns):
        raise GridcastError(f"The forecast lacks '{min(absent)}'. Pass rows of `result.forecasts`.")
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


def write_report(
    tables: dict[str, pd.DataFrame],
    keys: list[str],
    categories: Categories,
    attrs: dict[str, Any],
    path: Path,
) -> Path:
    """Write the page, from the tables of `forecast_series`. `keys` name a comparison."""
    grouped = {name: dict(iter(table.groupby(keys, sort=False))) for name, table in tables.items()}
    parts = [
        dict(zip(keys, key, strict=True))
        | _part(
            {name: groups[key] for name, groups in grouped.items() if key in groups}, categories
        )
        for key in grouped["scores"]
    ]
    for part in parts[:MOST_DETAILED]:
        part["charts"] = [_drawn(*chart, attrs["synthetic"]) for chart in _charts(part)]
    names = tables["scores"]["series"].unique()
    return render_page(
        "series.html",
        path,
        title=f"Forecasts for {names[0] if len(names) == 1 else f'{len(names)} series'}",
        parts=parts,
        several_setups=len({(part["series"], part["target"]) for part in parts}) < len(parts),
        problems=tables["problems"].to_dict("records") if "problems" in tables else [],
        chances={name: f"probability_{variable_name(name)}" for name in categories.names[1:]},
        most_detailed=MOST_DETAILED,
        **attrs,
    )


def _part(tables: dict[str, pd.DataFrame], categories: Categories) -> dict[str, Any]:
    """What the page says of one comparison."""
    scores, forecasts, differences = (tables[n] for n in ("scores", "forecasts", "differences"))
    horizon = scores["horizon"].min()
    first = scores[scores["horizon"] == horizon].sort_values("rmse").set_index("model", drop=False)
    papers = [name for name in first.index if name not in _MARKERS]
    headline = "blend" if "blend" in first.index else "esp"
    shown = scores[scores["horizon"].isin(_SHOWN_HORIZONS) & scores["nse"].notna()]
    contest = Contest(scores, differences)
    latest = forecasts[forecasts["origin"] == forecasts["origin"].max()]
    outlook = latest[latest["model"] == headline]
    return {
        "tables": tables,
        "horizon": horizon,
        "first": first.to_dict("index"),
        "headline": headline,
        "rival": papers[0] if papers else None,
        "contest": contest,
        "verdict": contest.in_words(latest, categories),
        "stale": out_of_date(latest),
        "by_horizon": shown.pivot_table("nse", "model", "horizon").to_dict(),
        "outlook": outlook.to_dict("records"),
    }


def _charts(part: dict[str, Any]) -> Iterator[tuple[Callable[..., Any], Size, Caption]]:
    tables, headline, label = part["tables"], part["headline"], part["target"]
    forecasts, record = tables["forecasts"], tables["observed"].set_index("time")
    nearest = forecasts[forecasts["horizon"] == part["horizon"]].set_index("time")
    by_model = nearest.pivot(columns="model", values="forecast")[list(part["first"])]
    observed = record["observed"].reindex(by_model.index)
    leaders = [name for name in dict.fromkeys((headline, "esp", part["rival"])) if name]
    few = by_model[[name for name in (headline, part["rival"]) if name]]
    training = record.loc[record["training"], "observed"]

    own = nearest[nearest["model"] == headline]
    yield (
        partial(plot_series, observed, own, label=label),
        _WHOLE,
        Caption(f"The {headline} forecast {months(part['horizon'])} ahead, and what happened"),
    )
    if "path_scores" in tables:
        own = forecasts[
            (forecasts["model"] == headline) & (forecasts["origin"] == training.index[-1])
        ]
        own = own.set_index("time")
        seen = record["observed"].loc[training.index[-24] : own.index[-1]]
        caption = Caption(f"One {headline} forecast, made at the end of the training years")
        yield partial(plot_series, seen, own, label=label), _WHOLE, caption
    caption = Caption("Taylor diagram", "The nearer a model is to the star, the better.")
    yield partial(plot_taylor, observed, by_model), _WIDE, caption
    caption = Caption("Distributions", "An honest forecast varies less than what it forecasts.")
    yield partial(plot_violin, observed, by_model, label=label), _WIDE, caption
    yield partial(plot_scatter, observed, few), _HALF, Caption("Forecasts against observations")
    yield partial(plot_qq, observed, few), _HALF, Caption("Their quantiles against each other")
    caption = Caption(
        "Partial autocorrelation in training", "Noise stays in the band 95% of the time."
    )
    yield partial(plot_pacf, training, min(24, len(training) // 3)), _HALF, caption
    if len(part["by_horizon"]) > 1:
        scores = tables["scores"]
        scores = scores[scores["model"].isin([*leaders, *_MARKERS]) & (scores["cases"] >= 12)]
        if scores["nse"].notna().any():
            caption = Caption(
                "Skill by horizon", "It fades as the observed months leave the window."
            )
            yield partial(plot_horizons, scores), _HALF, caption


def _drawn(draw: Callable[..., Any], size: Size, caption: Caption, synthetic: bool) -> Picture:
    figure = style.new_figure(*size)
    figure.set_dpi(_DOTS_PER_INCH)
    draw(ax=figure.add_subplot())
    if synthetic:
        figure.suptitle(style.SYNTHETIC, color=style.ALERT, size=SMALL_SIZE, weight="bold")
    return Picture.of(rendered(figure), _DOTS_PER_INCH, caption, size != _HALF)
