"""Maps of a field over cells, whether these are a grid or places."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from gridcast.conventions import (
    Array,
    Categories,
    month_in_words,
    month_numbers,
    normal_shares,
    parse_month,
    space_dims,
    variable_name,
)
from gridcast.errors import GridcastError, suggest
from gridcast.grid.shapes import Boundary, Zones, default_zones, load_boundary, load_zones
from gridcast.products import painting, scales, style
from gridcast.products.ground import Ground, same_cells
from gridcast.products.key import Key
from gridcast.products.scales import Scale

MOST_BARS = 45
OWN_BOUNDARIES = "Boundaries: the study's own file."
NO_SKILL = "No skill shown"
TERCILES = ("rain_below", "rain_near", "rain_above")
BAR_AXIS = 0.18
"""The inches between a list's bars and its key."""
_LEAST_LABELLED = 2.6  # inches
_INDICES = ("spei", "spi", "edi", "spti", "index", "expected", "quantile", "observed")
_SCORES = ("skill", "rpss", "bss")
_KINDS = ("index", "probability", "skill", "correlation", "category", "other")


@dataclass(frozen=True)
class Layer:
    """Values to draw. Cells where `shown` is 0 are hatched; where `judged` is 0, set aside."""

    values: xr.DataArray
    scale: Scale
    shown: xr.DataArray | None = None
    judged: xr.DataArray | None = None
    ranked: bool = True  # whether a list of places is sorted
    aside: tuple[str, str] = ("Not judged", scales.NOT_JUDGED)

    def classed(self, ground: Ground) -> tuple[Array, Array]:
        """Each cell's class, and whether it is hatched."""
        classes = self.scale.classes(ground.flat(self.values))
        if self.judged is not None:
            classes[(classes >= 0) & (ground.flat(self.judged) == 0)] = painting.UNJUDGED
        unskilled = False if self.shown is None else ground.flat(self.shown) != 1
        return classes, (classes >= 0) & unskilled

    def key(self, ground: Ground, width: float) -> Key:
        """It lists only what is on the map."""
        (classes, hatched), extras = self.classed(ground), {}
        if hatched.any():
            extras[NO_SKILL] = "slash" if ground.kind == "points" else "hatch"
        if (classes == painting.UNJUDGED).any():
            extras[self.aside[0]] = self.aside[1]
        if ground.kind != "list" and (classes[ground.inside] == painting.MISSING).any():
            extras["No data"] = scales.NO_DATA
        return Key(self.scale, extras, width)

    def paint(self, ax: Axes, ground: Ground, labels: bool = True) -> None:
        classes, hatched = self.classed(ground)
        if ground.kind == "list":
            _draw_bars(ax, ground.names, ground.flat(self.values), classes, hatched, self)
        else:
            painting.paint_map(ax, ground, classes, self.scale, hatched, labels, self.aside[1])


def tercile_layer(forecast: xr.Dataset) -> Layer:
    """The likeliest third of the season's rain, with dry seasons set aside."""
    chances = forecast[list(TERCILES)].to_dataarray().load()
    classes = chances[0].copy(data=scales.tercile_classes(chances.to_numpy()))
    wet = forecast.get("rain_dry", xr.zeros_like(classes)) != 1
    shown, aside = forecast.get("rain_skill_shown"), ("Dry season", scales.DRY_SEASON)
    return Layer(classes.where(wet, 0), scales.tercile_scale(), shown, wet, aside=aside)


def plot_map(
    data: xr.DataArray | xr.Dataset,
    variable: str | None = None,
    *,
    ax: Axes | None = None,
    kind: str | None = None,
    boundary: Boundary | str | Path | None = None,
    zones: Zones | str | Path | None = None,
    name_field: str | None = None,
    skill_shown: xr.DataArray | None = None,
    normal: float | None = None,
    title: str | None = None,
    key: bool = True,
) -> Axes:
    """Map one field, offline, and return the axes: Cartopy's, unless you pass others.

    Given a forecast file, it draws `variable` (by default the chance of the mildest drought or
    worse; "terciles" is the likeliest third of the rain) and hatches the cells without skill.
    `kind` picks the colours: 'index', 'probability', 'skill', 'correlation', 'category' or 'other';
    by default the variable's name decides. `normal` is the usual value of a probability.
    `boundary` is a country or a polygon file, and `zones` a polygon file whose field `name_field`
    names them. Places are drawn as the zones of their names, else as points, else as bars.
    `key=False` leaves out the key and the credit, for panels that share them.

    Example:
        >>> gridcast.plot_map(outcome.forecast("rabi"), "terciles", boundary="pakistan")
    """
    attrs, layer = dict(data.attrs), _layer(data, variable, kind, normal)
    if skill_shown is not None:
        layer = replace(layer, shown=_one_field(skill_shown))
    if layer.shown is not None and not same_cells(layer.values, layer.shown):
        raise GridcastError("skill_shown is not on the map's cells. Give it the same coordinates.")
    if isinstance(boundary, str | Path):
        boundary = load_boundary(boundary)
    if isinstance(zones, str | Path):
        zones = load_zones(zones, name_field)
    ground = Ground(layer.values, boundary, zones or default_zones(boundary))
    is_list = ground.kind == "list"
    if ax is None and is_list:
        ax = style.given_or_new(ax, list_height(ground) + 2)
    elif ax is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(6, 5.7 * ground.aspect + 1.6), layout="none")
        system = painting.projection(ground, cartopy=True)
        ax = figure.add_axes((0.02, 0.01, 0.96, 0.97), projection=system)
    attrs |= layer.values.attrs
    title = style.plain(_title(layer.values, attrs)) if title is None else title
    width = _furnish(ax, ground, layer, title, style.cautions(attrs), key)
    layer.paint(ax, ground, labels=width > _LEAST_LABELLED)
    return ax


def _layer(
    data: xr.DataArray | xr.Dataset, variable: str | None, kind: str | None, normal: float | None
) -> Layer:
    if normal is not None and not 0 < normal < 1:
        raise GridcastError(f"normal is {normal}. Give a probability between 0 and 1.")
    if isinstance(data, xr.DataArray):
        return Layer(field := _one_field(data), _scale_for(field, kind, data.attrs, normal))
    if variable == "terciles" and variable not in data:
        if not set(TERCILES) <= set(data):
            raise GridcastError("This forecast has no terciles. They need a study with rain.")
        layer = tercile_layer(data)
        return replace(layer, values=_one_field(layer.values))
    field = _one_field(_pick(data, variable))
    name, shown = str(field.name), None
    # The file's skill is the headline model's, and says nothing of another model's fields.
    if name.startswith(("probability", "expected", "quantile", "category", "skill")):
        shown = data.get("skill_shown")
    elif name.startswith((*TERCILES, "rain_quantile")):
        shown = data.get("rain_skill_shown")
    scale = _scale_for(field, kind, data.attrs | field.attrs, normal)
    return Layer(field, scale, None if shown is None else _one_field(shown), data.get("judged"))


def _furnish(ax: Axes, ground: Ground, layer: Layer, title: str, alert: str, keyed: bool) -> float:
    """Fit a title and a key into the axes' own part of the figure. Returns the map's inches."""
    box, figure = ax.get_position(original=True), ax.figure
    width, height = np.multiply(box.size, figure.bbox.size) / figure.dpi
    key = layer.key(ground, min(width, 4.5)) if keyed else Key(None, {}, width)
    key.note(alert, style.ALERT, bold=True)
    key.note(style.plain(ground.credit, OWN_BOUNDARIES, 200) * keyed, style.MUTED)
    key.paint(ax, drop := BAR_AXIS * (ground.kind == "list"))
    lines = style.wrapped(title, width, size := 1.2 * key.size, bold=True)
    ax.set_title("\n".join(lines), size=size, weight="bold", color=style.INK)
    above = 1.3 * size / 72 * len(lines)
    share = max(1 - (key.height + drop + above) / height, 0.25)
    if figure.figure.get_layout_engine() is None:  # nothing else will make room
        foot = box.y1 - box.height * (share + above / height)
        ax.set_position((box.x0, foot, box.width, box.height * share))
        ax.set_in_layout(True)
    return width if ground.kind == "list" else min(width, share * height / ground.aspect)


def list_height(ground: Ground) -> float:
    """The inches that a list of places needs."""
    count = min(len(ground.names), MOST_BARS)
    return 0.15 * count + 0.14 * min(count, 5)


def place_labels(names: list[str]) -> list[str]:
    return [style.plain(name, f"Place {n}", 20) for n, name in enumerate(names, start=1)]


def _draw_bars(
    ax: Axes, names: list[str], values: Array, classes: Array, hatched: Array, layer: Layer
) -> None:
    """Places as bars, with the driest or most skilful first. A long list shows its two ends."""
    scale, chance = layer.scale, layer.scale.normal is not None
    order = np.argsort(-values if scale.largest_first else values, kind="stable")
    order = order if layer.ranked else np.arange(len(values))
    labels, left_out = np.array(place_labels(names), dtype=object)[order], len(order) - MOST_BARS
    values, classes, hatched = values[order], classes[order], hatched[order]
    lengths = np.where(classes >= 0, 1 if scale.is_named else values, 0)
    notes = np.where(classes == painting.UNJUDGED, layer.aside[0].lower(), "no data").astype(object)
    notes[classes >= 0] = [scale.written(value) for value in values[classes >= 0]]
    rows = np.arange(len(order))
    if left_out > 0:
        gap = 2 * MOST_BARS // 3
        rows = np.delete(rows, slice(gap + 1, gap + 1 + left_out))
        labels[gap], lengths[gap], notes[gap] = f"… {left_out + 1} more", 0, ""
    positions = np.arange(len(rows))
    colours = painting.palette(scale, layer.aside[1])[classes[rows]]
    bars = ax.barh(positions, lengths[rows], 0.74, color=colours, ec=style.MUTED, lw=0.4)
    for bar in np.array(bars, object)[hatched[rows]]:
        bar.set(hatch=style.HATCH["hatch"])
        style.thin_hatch(bar)
    low, high = min(lengths.min(), 0), max(lengths.max(), 1.3 * (scale.normal or 0))
    span, room = (high - low) or 1, 5 if scale.is_named else 0.45
    ax.set(xlim=(low - 0.03 * span * (low < 0), high + room * span), ylim=(len(rows) - 0.4, -0.6))
    ax.set_yticks([])
    shared: dict[str, Any] = {"size": style.SMALL_SIZE, "va": "center"}
    shared["transform"] = ax.get_yaxis_transform()
    for y, row in enumerate(rows):
        ax.text(-0.015, y, labels[row], ha="right", color=style.INK, **shared)
        ax.text(1, y, notes[row], ha="right", color=style.MUTED, **shared)
    ax.axvline(scale.normal or 0, color=style.INK, lw=0.7, linestyle="--" if chance else "-")
    ax.locator_params(axis="x", nbins=3)
    if chance:
        ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=None if high < 0.1 else 0))
    style.tidy(ax, "").spines["left"].set_visible(False)
    ax.xaxis.set_visible(not scale.is_named)


def _pick(data: xr.Dataset, variable: str | None) -> xr.DataArray:
    mildest = variable_name(Categories.from_attrs(data.attrs).names[1])
    only = next(iter(data)) if len(data) == 1 else f"probability_{mildest}_or_worse"
    name = str(variable or only)
    if name not in data:
        cause = f"There is no variable '{variable}'" if variable else "Name the variable to map"
        raise GridcastError(f"{cause}. {suggest(variable or '', data.data_vars)}")
    return data[name]


def _one_field(data: xr.DataArray) -> xr.DataArray:
    space = space_dims(data)
    data = data.squeeze([dim for dim in data.dims if dim not in space and data.sizes[dim] == 1])
    if others := [dim for dim in data.dims if dim not in space]:
        raise GridcastError(
            f"A map shows one field, but this has {data.sizes[others[0]]} along '{others[0]}'. "
            f"Choose one first, as in .isel({others[0]}=-1)."
        )
    if space not in (("lat", "lon"), ("place",)) or not data.size:
        raise GridcastError("A map needs values along lat and lon, or along place.")
    return data.assign_coords({dim: data[dim] for dim in space if dim == "place"}).compute()


def _scale_for(
    data: xr.DataArray, kind: str | None, attrs: dict[Any, Any], normal: float | None
) -> Scale:
    name, categories = str(data.name or ""), Categories.from_attrs(attrs)
    if kind is None:
        words = set(name.lower().split("_"))
        if name.startswith("rain_"):  # millimetres, or a chance
            words = {"probability"} if name in TERCILES else {"rain"}
        kinds = (_INDICES, ["probability"], _SCORES, ["correlation"], ["category"], words)
        kind = next((k for k, known in zip(_KINDS, kinds, strict=True) if words & set(known)))
        kind = "other" if words & {"shown", "significant", "flag"} else kind
    if kind not in _KINDS:
        raise GridcastError(f"'{kind}' is not a kind of map. {suggest(kind, _KINDS)}")
    label = str(
        data.attrs.get("long_name", name.upper().replace("_", "-") if kind == "index" else name)
    )
    label = label[:1].upper() + label[1:]
    if kind == "probability":
        if (data.to_numpy() > 1.001).any():
            raise GridcastError("Probabilities run from 0 to 1. Divide percentages by 100.")
        normal = normal or _normal(data, attrs)
        if normal is not None:
            scale = scales.probability_scale(normal, label or "Chance")
            return replace(scale, colours=scales.WETTER) if name in TERCILES[1:] else scale
    if kind == "index":
        return scales.index_scale(categories, label or "Index", fine="expected" in name)
    if kind == "category":
        return scales.category_scale(categories)
    if kind in ("skill", "correlation"):
        return (scales.skill_scale if kind == "skill" else scales.correlation_scale)(label)
    units = data.attrs.get("units", "1")
    return scales.any_scale(data, label if units == "1" else f"{label} ({units})")


def _normal(data: xr.DataArray, attrs: dict[Any, Any]) -> float | None:
    """A probability's usual value, where its name or its category says what it is of."""
    name, names = str(data.name), Categories.from_attrs(attrs).names
    if name in TERCILES:
        return 1 / 3
    for category, share in zip(names[1:], normal_shares(attrs)[1:], strict=True):
        if name.endswith(f"probability_{variable_name(category)}_or_worse"):
            return scales.normal_chance(attrs, category)
        chosen = "category" in data.coords and data["category"].item() == category
        if chosen or name.endswith(f"probability_{variable_name(category)}"):
            return float(share)
    return None


def _title(data: xr.DataArray, attrs: dict[Any, Any]) -> str:
    if "season" in attrs and "year" in attrs:
        issue = attrs.get("issue")
        since = f", from data to {month_in_words(parse_month(issue))}" if issue else ""
        return f"{style.season_title(str(attrs['season']))} {attrs['year']}{since}"
    if "time" in data.coords and data["time"].dtype.kind in "MO":
        return month_in_words(int(month_numbers(data["time"])))
    return ""
