"""Charts of affected area and of skill.

Each takes a run's folder, or the table or dataset that it draws, and returns the axes. Season and
lead default to the first that has results. With `titled=False` the title, and the warning on
synthetic or raw results, are left to the caller.
"""

from collections.abc import Iterable, Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gridcast.conventions import WHOLE_REGION
from gridcast.errors import GridcastError, suggest
from gridcast.products import style
from gridcast.products.scales import OUTCOMES, number
from gridcast.products.style import INK, MUTED, SMALL_SIZE, model_colour, model_label
from gridcast.results import File, Results, pick

Folder = str | PathLike[str]
_FEWEST_CASES, _LEAST_SHARE = 5, 0.005  # in a bin of the reliability diagram
_SCORE_LABELS = {
    "rpss": "Skill against normal chances (RPSS)",
    "rpss_esp": "Skill against ESP (RPSS)",
    "rpss_trend": "Skill against ESP with trend (RPSS)",
}


def plot_area(
    results: Folder | pd.DataFrame,
    season: str | None = None,
    *,
    zone: str = WHOLE_REGION,
    ax: Axes | None = None,
    titled: bool = True,
) -> Axes:
    """The observed share of a zone in each drought category, year by year, and the forecast."""
    rows, attrs, title = _area_rows(results, season, zone)
    seen = pick(rows, kind="observed")
    names = list(seen["category"].unique())[1:]
    shares = seen.pivot(index="year", columns="category", values="or_worse").dropna(how="all")
    ax = style.given_or_new(ax)
    for name, colour in zip(names, style.drought_colours(len(names)), strict=True):
        columns(ax, shares[name], color=colour, label=category_label(name, names))
    coming = pick(rows, kind="forecast", category=names[0]).dropna(subset="low")
    if len(coming):
        colour = model_colour("blend")
        ax.vlines(coming["year"], coming["low"], coming["high"], color=colour, lw=1.3)
        ax.plot(coming["year"], coming["or_worse"], "o", color=colour, ms=4, label="Forecast")
    _finish_area(ax, "In drought")
    return _titled(ax, titled, f"Drought by category: {title}", attrs)


def plot_hindcast_area(
    results: Folder | pd.DataFrame,
    season: str | None = None,
    lead: int | None = None,
    *,
    zone: str = WHOLE_REGION,
    category: str | None = None,
    model: str | None = None,
    ax: Axes | None = None,
    titled: bool = True,
) -> Axes:
    """The share in a category or worse that each hindcast expected, beside what happened."""
    rows, attrs, title = _area_rows(results, season, zone)
    names = list(rows["category"].unique())[1:]
    category = _chosen("category", category, names)
    rows = pick(rows, category=category)
    past = pick(rows, kind="hindcast")
    past = pick(past, lead=(lead := _chosen("lead", lead, past["lead"].astype(int).unique())))
    models = past.sort_values("low", kind="stable")["model"].unique()  # the headline has intervals
    past = pick(past, model=(model := _chosen("model", model, models))).set_index("year")
    past = past.reindex(range(past.index.min(), past.index.max() + 1))
    seen = pick(rows, kind="observed").set_index("year")["or_worse"].reindex(past.index)
    ax, colour = style.given_or_new(ax), model_colour(model)
    columns(ax, seen, color=style.drought_colours(len(names))[0], label="Observed")
    ax.plot(past["or_worse"], "o-", color=colour, lw=0.9, ms=2.2, zorder=3, label="Hindcast")
    if past["low"].notna().any():
        band: dict[str, Any] = {
            "color": colour,
            "alpha": 0.14,
            "lw": 0,
            "step": "mid",
            "zorder": 0.8,
        }
        ax.fill_between(past.index, past["low"], past["high"], label="80% range", **band)
    _finish_area(ax, f"{category_label(category, names)} or worse")
    return _titled(ax, titled, f"{model_label(model)} at lead {lead}: {title}", attrs)


def plot_trigger(
    results: Folder,
    zone: str = WHOLE_REGION,
    season: str | None = None,
    lead: int | None = None,
    *,
    ax: Axes | None = None,
    titled: bool = True,
) -> Axes:
    """A zone's chance in each past year beside the trigger's threshold, and what came of it.

    Example:
        >>> gridcast.plot_trigger(outcome, "Sindh", "rabi", 3)
    """
    stored = Results(results)
    rows, own = _rows_of_zone(stored, File.TRIGGER_YEARS, zone), {}
    for name, wanted in {"zone": zone, "season": season, "lead": lead}.items():
        own[name] = _chosen(name, wanted, rows[name].unique())
        rows = rows[rows[name] == own[name]]
    ax, rows = style.given_or_new(ax), rows.set_index("year")
    outcome = 2 * rows["happened"].astype(float) + rows["fired"].astype(float)
    for step, (label, colour) in reversed(list(enumerate(OUTCOMES.values()))):
        # A year that was given no chance at all must still show.
        heights = rows["chance"].clip(lower=1).where(outcome == step)
        columns(ax, heights, color=colour, label=f"{label.capitalize()} ({heights.count()})")
    ax.step(rows.index, rows["threshold"], where="mid", color=INK, lw=0.9, label="Threshold")
    _finish_area(ax, "Chance given")
    if not stored.rows(File.ZONE_SKILL, **own)["skill_shown"].any():
        ax.set_xlabel("No skill is shown: this trigger is no better than chance")
    where = (
        "the whole region" if own["zone"] == WHOLE_REGION else style.plain(own["zone"], "a zone")
    )
    title = f"Trigger for {where}: {_season_label(own['season'])}, lead {own['lead']}"
    return _titled(ax, titled, title, stored.facts)


def plot_models(
    results: Folder | xr.Dataset,
    season: str | None = None,
    lead: int | None = None,
    *,
    score: str = "rpss",
    ax: Axes | None = None,
    titled: bool = True,
) -> Axes:
    """Each model's pooled score and its interval, best first, above the baselines."""
    skill, title = _scored(results, season, lead)
    table = pd.DataFrame(_pooled(skill, score).to_pandas()).dropna(subset="value")
    table["baseline"] = table.index.isin(style.BASELINES)
    table = table.sort_values(["baseline", "value"], ascending=[True, False])
    y = np.arange(len(table)) + 0.7 * table["baseline"]
    ax, colours = style.given_or_new(ax), [model_colour(model) for model in table.index]
    ax.axvline(0, color=INK, lw=0.7)
    ax.hlines(y, table["low"], table["high"], colors=colours, lw=1.6)
    ax.scatter(table["value"], y, c=colours, s=26, zorder=3)
    beside: dict[str, Any] = {
        "transform": ax.get_yaxis_transform(),
        "va": "center",
        "size": SMALL_SIZE,
    }
    for model, value, row in zip(table.index, table["value"], y, strict=True):
        ax.text(-0.02, row, model_label(model), ha="right", color=INK, **beside)
        ax.text(1.02, row, number(value, 2, "+"), color=INK, **beside)
    if table["baseline"].any():
        row = y[table["baseline"]].min() - 0.8
        ax.text(-0.02, row, "Baselines", ha="right", color=MUTED, style="italic", **beside)
    ax.set(yticks=[], ylim=(y.max() + 0.6, -0.6), xlabel=_SCORE_LABELS.get(score, score))
    ax.locator_params(axis="x", nbins=6)
    style.tidy(ax, "x").spines["left"].set_visible(False)
    return _titled(ax, titled, f"The models: {title}", skill.attrs)


def _observed_share(skill: xr.Dataset) -> float:
    """How often the event came, in the cases of the first model."""
    first = skill.isel(model=0)
    return float(first["reliability_frequency"].weighted(first["reliability_count"]).mean())


def plot_reliability(
    results: Folder | xr.Dataset,
    season: str | None = None,
    lead: int | None = None,
    *,
    category: str | None = None,
    models: Sequence[str] | None = None,
    ax: Axes | None = None,
    titled: bool = True,
) -> Axes:
    """How often a category or worse came, against the chance it was given.

    A dot's area is its share of the forecasts. Bins of under five cases or 0.5% are left out.
    """
    skill, title = _scored(results, season, lead)
    skill = skill.sel(event=(category := _chosen("category", category, skill["event"].values)))
    ax = _square(ax, "Forecast chance", "How often it happened")
    ax.axhline(_observed_share(skill), color=MUTED, lw=0.6, ls=":")
    highest = 0.0
    for model in _models(skill, models):
        said, seen, count = (
            skill[f"reliability_{part}"].sel(model=model).to_numpy()
            for part in ("probability", "frequency", "count")
        )
        kept, colour = count >= max(_FEWEST_CASES, _LEAST_SHARE * count.sum()), model_colour(model)
        highest = np.max([said[kept], seen[kept]], initial=highest)
        ax.plot(said[kept], seen[kept], color=colour, lw=1.1, label=model_label(model))
        ax.scatter(said[kept], seen[kept], 6 + 110 * count[kept] / count.sum(), colour, zorder=3)
    if highest < 0.48:
        _reach(ax, 0.5)
    ax.legend(loc="upper left", **style.LEGEND)
    return _titled(ax, titled, f"Reliability: {title}", skill.attrs)


def plot_roc(
    results: Folder | xr.Dataset,
    season: str | None = None,
    lead: int | None = None,
    *,
    category: str | None = None,
    models: Sequence[str] | None = None,
    ax: Axes | None = None,
    titled: bool = True,
) -> Axes:
    """Hits against false alarms, as the chance at which one warns is lowered."""
    skill, title = _scored(results, season, lead)
    skill = skill.sel(event=_chosen("category", category, skill["event"].values))
    ax = _square(ax, "False alarm rate", "Hit rate")
    for model in _models(skill, models):
        false, hit = (
            np.sort(np.r_[0, skill[f"roc_{part}_rate"].sel(model=model).to_numpy(), 1])
            for part in ("false_alarm", "hit")
        )
        label = f"{model_label(model)}, {number(np.trapezoid(hit, false), 2)}"
        ax.plot(
            false,
            hit,
            color=model_colour(model),
            lw=1.2,
            label=label,
            zorder=3 - len(ax.lines) / 10,
        )
    ax.legend(
        loc="lower right", title="Area under curve", title_fontsize=SMALL_SIZE, **style.LEGEND
    )
    return _titled(ax, titled, f"ROC: {title}", skill.attrs)


def plot_skill_by_lead(
    results: Folder | xr.Dataset,
    season: str | None = None,
    *,
    score: str = "rpss",
    models: Sequence[str] | None = None,
    ax: Axes | None = None,
    titled: bool = True,
) -> Axes:
    """A pooled score and its interval at each lead, as the season's end draws near."""
    skill = pooled_part(results)
    skill = skill.sel(season=(season := _chosen("season", season, skill["season"].values)))
    pooled = _pooled(skill, score).dropna("lead", how="all").sortby("lead")
    ax, chosen = style.given_or_new(ax), _models(skill, models, ("trend", "esp", "persistence"))
    leads = pooled["lead"].to_numpy()
    ax.axhline(0, color=INK, lw=0.7)
    for place, model in enumerate(chosen):
        value, low, high = pooled.sel(model=model).transpose("estimate", "lead").to_numpy()
        x = leads - (place - (len(chosen) - 1) / 2) * 0.025 * (np.ptp(leads) + 1)
        colour, marker = model_colour(model), "osD^v"[place % 5]
        ax.vlines(x, low, high, color=colour, lw=0.9, alpha=0.7)
        ax.plot(x, value, marker=marker, color=colour, ms=4, lw=1.1, label=model_label(model))
    ax.set(xticks=leads, xlabel="Lead: months from the last data to the season's end")
    ax.set(xlim=(leads.max(initial=1) + 0.6, leads.min(initial=12) - 0.6))
    ax.set_ylabel("RPSS" if score == "rpss" else _SCORE_LABELS.get(score, score))
    ax.locator_params(axis="y", nbins=6)
    style.legend_above(style.tidy(ax))
    return _titled(ax, titled, f"Skill by lead: {_season_label(season)}", skill.attrs)


def _chosen(what: str, wanted: Any, available: Iterable[Any]) -> Any:
    """The wanted value, in any letter case, or the first."""
    choices = np.asarray(available).tolist()
    if not choices:
        raise GridcastError(f"These results hold no {what} to draw. Run the hindcast first.")
    if wanted is None or wanted in choices:
        return choices[0] if wanted is None else wanted
    for choice in choices:
        if str(choice).casefold() == str(wanted).casefold():
            return choice
    raise GridcastError(f"There is no {what} '{wanted}'. {suggest(str(wanted), choices)}")


def _area_rows(
    results: Folder | pd.DataFrame, season: str | None, zone: str
) -> tuple[pd.DataFrame, dict[Any, Any], str]:
    if isinstance(results, pd.DataFrame):
        table, attrs = results, dict(results.attrs)
        if absent := {"zone", "season", "year", "kind", "category", "or_worse", "low"} - set(table):
            raise GridcastError(
                f"The table lacks '{min(absent)}'. Pass a run's folder, or its area."
            )
    else:
        stored = Results(results)
        table, attrs = _rows_of_zone(stored, File.AREA, zone), stored.facts
    table = pick(table, zone=(zone := _chosen("zone", zone, table["zone"].unique())))
    chosen = _chosen("season", season, table["season"].unique())
    where = "" if zone == WHOLE_REGION else style.plain(zone)
    return (
        pick(table, season=chosen),
        attrs,
        ", ".join(filter(None, (_season_label(chosen), where))),
    )


def _rows_of_zone(results: Results, name: str, zone: str) -> pd.DataFrame:
    """A zone's rows of a table that may be huge, and a row of each other zone to suggest it by."""
    return pd.concat(
        piece[(piece["zone"].str.casefold() == str(zone).casefold()) | ~piece["zone"].duplicated()]
        for piece in results.pieces(name)
    )


def pooled_part(results: Folder | xr.Dataset) -> xr.Dataset:
    """The pooled arrays alone, in memory."""
    if not isinstance(results, xr.Dataset):
        with Results(results).open(File.SKILL) as skill:
            return pooled_part(skill)
    if "pooled" not in results:
        raise GridcastError("This is not a skill dataset. Pass what gridcast.verify returns.")
    return results.drop_dims(["lat", "lon", "place"], errors="ignore").compute()


def _scored(
    results: Folder | xr.Dataset, season: str | None, lead: int | None
) -> tuple[xr.Dataset, str]:
    skill = pooled_part(results)
    skill = skill.sel(season=(name := _chosen("season", season, skill["season"].values)))
    lead = _chosen("lead", lead, skill["pooled"].dropna("lead", how="all")["lead"].values)
    return skill.sel(lead=lead), f"{_season_label(name)}, lead {lead}"


def _pooled(skill: xr.Dataset, score: str) -> xr.DataArray:
    scores = skill["pooled"].sel(score=_chosen("score", score, skill["score"].values))
    return scores.transpose("model", ...)


def _models(
    skill: xr.Dataset, wanted: Sequence[str] | None, baselines: Sequence[str] = ("esp",)
) -> list[str]:
    """The wanted models, or else the headline and some baselines."""
    known = skill["model"].values.tolist()
    if wanted is None:
        own = [model for model in known if model not in style.BASELINES]
        wanted = ["blend"] if "blend" in own else own
        wanted = [*wanted, *(model for model in baselines if model in known)] or known
    return [_chosen("model", model, known) for model in np.atleast_1d(wanted).tolist()]


def _season_label(name: str) -> str:
    return style.plain(style.season_title(name), "the season")


def category_label(name: str, names: list[str]) -> str:
    return style.plain(name[:1].upper() + name[1:], f"Category {names.index(name) + 1}", 18)


def columns(ax: Axes, heights: pd.Series, **look: Any) -> None:
    """Bars as one shape, which draws many times faster than one shape a year."""
    edges = (heights.index.to_numpy(float)[:, None] + [-0.4, 0.4]).ravel()
    steps = np.column_stack([heights.fillna(0), np.zeros(len(heights))]).ravel()
    if edges.size:
        ax.fill_between(edges, steps, step="post", linewidth=0, **look)


def _finish_area(ax: Axes, label: str) -> None:
    ax.margins(x=0.015)
    ax.set(ylim=(0, min(max(ax.get_ylim()[1], 20), 102)), ylabel=label)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(PercentFormatter(decimals=0))
    style.legend_above(style.tidy(ax))


def _square(ax: Axes | None, x: str, y: str) -> Axes:
    ax = style.given_or_new(ax, 5)
    ax.plot([0, 1], [0, 1], color=MUTED, lw=0.7, ls="--")
    ax.set(xlabel=x, ylabel=y, aspect=1)
    _reach(ax, 1)
    return style.tidy(ax, "both")


def _reach(ax: Axes, top: float) -> None:
    ax.set(xlim=(-0.02 * top, 1.02 * top), ylim=(-0.02 * top, 1.02 * top))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks([0, top / 2, top], ["0", f"{top / 2:.0%}", f"{top:.0%}"])


def _titled(ax: Axes, titled: bool, title: str, attrs: dict[Any, Any]) -> Axes:
    if titled:
        legend = ax.get_legend()
        above = legend is not None and legend.get_bbox_to_anchor().width == 0
        style.entitle(ax, title, attrs, lift=14 * above)
    return ax
