"""Several models' hindcasts of one season in every category, beside what happened."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from gridcast.conventions import Categories, or_worse, space_dims
from gridcast.errors import GridcastError
from gridcast.grid.shapes import Boundary, Zones, read_region, read_shapes
from gridcast.products import maps, scales, style
from gridcast.products.ground import Ground
from gridcast.products.key import Key
from gridcast.products.lettering import Words
from gridcast.products.plots import _chosen, category_label
from gridcast.results import File, Results, pick
from gridcast.verification.verify import skill_table, verify

_PANEL, _GAP, _LINE = 2.0, 0.1, 0.16  # inches
_WIDEST_KEY, _KEY_OF_FULL_SIZE = 4.4, 3.0
_OUTCOMES = {"No": scales.NEUTRAL, "Yes": style.drought_colours(3)[-1]}


def plot_side_by_side(
    results: str | PathLike[str] | xr.Dataset,
    season: str | None = None,
    year: int | None = None,
    *,
    lead: int | None = None,
    models: str | Sequence[str] = ("svm", "ann", "knn"),
    boundary: Boundary | str | Path | None = None,
    zones: Zones | str | Path | None = None,
    name_field: str | None = None,
) -> Figure:
    """Map what happened in one season beside each model's hindcast, with a row for each category.

    `results` is a study's folder or what `hindcast` returns. The defaults are the first season
    and lead, and the last year that was hindcast. Each column is headed by its
    model's skill over all years, since one year shows none. A folder brings its own `boundary`
    and `zones`; otherwise they are as in `plot_map`.

    Example:
        >>> past = gridcast.hindcast(rain, {"sst": sst}, seasons="rabi", leads=6, raw=True)
        >>> gridcast.plot_side_by_side(past, "rabi", 2018, boundary="pakistan").savefig("2018.png")
    """
    shapes = read_region(boundary, zones, name_field)
    if isinstance(results, xr.Dataset):
        run = _one_run(results, season, lead)
        skill = skill_table(verify(run))
    else:
        folder = Results(results)
        with folder.open(File.HINDCAST) as stored:
            run = _one_run(stored, season, lead)
            run = run.sel(year=[_year(run, year)]).load()
        skill = pick(folder.skill, season=run["season"].item(), lead=run["lead"].item())
        shapes = shapes if any(shapes) else read_shapes(folder.folder / File.REGION)
    names = [_chosen("model", name, run["model"]) for name in np.atleast_1d(models).tolist()]
    if not names:
        raise GridcastError("There are no models to draw. Name at least one.")
    shown = run.sel(year=_year(run, year)).compute()
    if not space_dims(shown):
        shown = shown.expand_dims(place=[""])
    return _drawn(shown, names, skill.set_index("model"), shapes)


def _one_run(hindcast: xr.Dataset, season: str | None, lead: int | None) -> xr.Dataset:
    """One season and lead that was run, with all its models and years."""
    wanted = ["probability", "observed", "scored", "weight"]
    if not {*wanted, "model", "season", "lead", "year"} <= set(hindcast.variables):
        raise GridcastError("Give a study's folder, or what gridcast.hindcast returns.")
    run = hindcast[wanted]
    run = run.expand_dims(
        [dim for dim in ("model", "season", "lead", "year") if dim not in run.dims]
    )
    run = run.sel(season=_chosen("season", season, run["season"]))
    leads = [one for one in run["lead"].values if _years(run.sel(lead=one))]
    return run.sel(lead=_chosen("lead", lead, leads))


def _years(run: xr.Dataset) -> list[int]:
    made = run["probability"].isel(model=0, category=0).notnull()
    return run["year"][made.any(space_dims(made)).to_numpy()].to_numpy().tolist()


def _year(run: xr.Dataset, year: int | None) -> int:
    years = _years(run)
    if year is not None and year not in years:
        raise GridcastError(
            f"{year!r} was not hindcast. Choose a year from {years[0]} to {years[-1]}; "
            "plot_map draws a coming season."
        )
    return years[-1] if year is None else year


def _layers(shown: xr.Dataset, models: list[str], number: int) -> list[maps.Layer]:
    """The observed map of one category or worse, and each model's chance of it."""
    categories, observed = Categories.from_attrs(shown.attrs), shown["observed"]
    name = categories.names[number + 1]
    happened = (observed <= categories.limits[number]).where(observed.notnull())
    chances = shown["probability"].sel(model=models).transpose("model", "category", *observed.dims)
    scale = scales.probability_scale(scales.normal_chance(shown.attrs, name))
    fields = [(happened, scales.named_scale("", _OUTCOMES))]
    fields += [(observed.copy(data=or_worse(one, 0)[number]), scale) for one in chances.to_numpy()]
    return [maps.Layer(*field, judged=shown["scored"], ranked=False) for field in fields]


def _share(layer: maps.Layer, weight: xr.DataArray) -> str:
    mean = layer.values.weighted(weight).mean()
    return f"{scales.number(100 * float(mean))}%"


def _record(skill: pd.DataFrame, model: str) -> str:
    verdict = "skill shown" if skill["skill_shown"][model] else "no skill shown"
    return f"RPSS {scales.number(skill['rpss'][model], 2)}: {verdict}"


def _drawn(
    shown: xr.Dataset,
    models: list[str],
    skill: pd.DataFrame,
    shapes: tuple[Boundary | None, Zones | None],
) -> Figure:
    from matplotlib import pyplot

    droughts = list(Categories.from_attrs(shown.attrs).names[1:])
    rows = [_layers(shown, models, number) for number in range(len(droughts))]
    weight = (shown["weight"] * shown["scored"]).fillna(0)
    ground = Ground(shown["observed"], *shapes)
    is_list = ground.kind == "list"
    whole = "area" if ground.kind == "grid" or "area" in shown.coords else "places"
    height = maps.list_height(ground) if is_list else _PANEL * ground.aspect
    names = maps.place_labels(ground.names) if is_list else [""]
    indent = max(style.text_width(name, style.SMALL_SIZE) for name in names) + 0.08 * is_list
    step, drop = indent + _PANEL + _GAP, maps.BAR_AXIS * is_list
    width = _GAP + step * len(rows[0])
    lines: list[tuple[float, float, str, dict]] = []
    panels: list[tuple[maps.Layer, float, float]] = []
    keys: list[tuple[Key, int]] = []

    def write(text: str, down: float, size: float, colour: str, weight: str = "normal") -> float:
        for line in style.wrapped(text, width - 2 * _GAP, size, weight == "bold"):
            down += 1.4 * size / 72
            lines.append((_GAP, down, line, {"size": size, "color": colour, "weight": weight}))
        return down

    def across(texts: list[str], down: float, **look: object) -> float:
        look = {"size": style.SMALL_SIZE, "color": style.INK} | look
        lines.extend((_GAP + indent + step * n, down, text, look) for n, text in enumerate(texts))
        return down

    season = style.plain(style.season_title(str(shown["season"].item())), "Season")
    title = f"{season} {shown['year'].item()}: hindcasts at a lead of "
    down = write(title + scales.months(shown["lead"].item()), 0.05, 11, style.INK, "bold")
    down = write(style.cautions(shown.attrs), down, style.TEXT_SIZE, style.ALERT, "bold")
    labels = [style.plain(style.model_label(name), "Model", 22) for name in models]
    down = across(["Observed", *labels], down + 1.6 * _LINE, size=10, weight="bold")
    down = across(["", *(_record(skill, name) for name in models)], down + _LINE)
    for name, layers in zip(droughts, rows, strict=True):
        label = category_label(name, droughts) + " drought" + " or worse" * (name != droughts[-1])
        down = write(label, down + 0.06, style.TEXT_SIZE + 0.5, style.INK, "bold")
        seen, *expected = (_share(layer, weight) for layer in layers)
        if ground.like.size > 1:
            shares = [f"{seen} of the {whole}", *(f"{one} expected" for one in expected)]
            down = across(shares, down + _LINE, color=style.MUTED)
        panels += [(one, _GAP + indent + step * n, down + 0.06) for n, one in enumerate(layers)]
        room = min(step * len(models) - indent - _GAP, _WIDEST_KEY)
        seen_key = Key(None, _OUTCOMES, _KEY_OF_FULL_SIZE)
        key, first = layers[1].key(ground, room), len(panels) - len(layers)
        keys += [(seen_key, first), (key, first + 1)]
        down += 0.06 + height + drop + key.height
    baselines = (
        f"{style.model_label(name)} scores {scales.number(skill['rpss'][name], 2)}"
        for name in ("esp", "trend")
        if name in skill.index
    )
    small_print = (
        f"The models did not learn from this year. RPSS is over all {skill['years'].max():.0f} "
        f"hindcast years; {', '.join(['climatology scores 0', *baselines])}. "
        + style.plain(ground.credit, maps.OWN_BOUNDARIES, 200)
    )
    down = write(small_print, down, style.SMALL_SIZE, style.MUTED) + _GAP

    figure = pyplot.figure(figsize=(width, down), layout="none", facecolor="white")
    for x, y, text, look in lines:
        if text:
            figure.add_artist(Words(x / width, 1 - y / down, text, **look))
    for layer, x, y in panels:
        box = x / width, 1 - (y + height) / down, _PANEL / width, height / down
        layer.paint(figure.add_axes(box), ground, labels=False)
    for key, panel in keys:
        key.paint(figure.axes[panel], drop, (_PANEL - key.width) / 2)
    for row in np.array(figure.axes, object).reshape(len(rows), -1)[:, 1:] if is_list else ():
        widest = max(ax.get_xlim() for ax in row)  # so that the models' bars can be compared
        for ax in row:
            ax.set_xlim(widest)
    return figure
