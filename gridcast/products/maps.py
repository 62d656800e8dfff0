"""Maps of a field over cells, whether these are a grid or places."""

from dataclasses import dataclass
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
from gridcast.products.scales import Scale

MOST_BARS = 45
OWN_BOUNDARIES = "Boundaries: the study's own file."
NO_SKILL = "No skill shown"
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
) -> Axes:
    """Map one field, offline, and return the axes: Cartopy's, unless you pass others.

    Given a forecast file, it draws `variable` (by default the chance of the mildest drought or
    worse) and hatches the cells without skill. `kind` picks the colours: 'index', 'probability',
    'skill', 'correlation', 'category' or 'other'; by default the variable's name decides.
    `normal` is the usual value of a probability. `boundary` is a country or a polygon file, and
    `zones` a polygon file whose field `name_field` names them. Places are drawn as the zones of
    their names, else as points, else as bars.
    """
    attrs, judged = dict(data.attrs), None
    if isinstance(data, xr.Dataset):
        whole, data = data, _pick(data, variable)
        attrs |= data.attrs
        # The file's skill is the headline model's, and says nothing of another model's fields.
        if str(data.name).startswith(("probability", "expected", "quantile", "category", "skill")):
            skill_shown = whole.get("skill_shown") if skill_shown is None else skill_shown
        judged = whole.get("judged")
    data = _one_field(data)
    if skill_shown is not None:
        skill_shown = _one_field(skill_shown)
        if not same_cells(data, skill_shown):
            raise GridcastError(
                "skill_shown is not on the map's cells. Give it the same coordinates."
            )
    if normal is not None and not 0 < normal < 1:
        raise GridcastError(f"normal is {normal}. Give a probability between 0 and 1.")
    if isinstance(boundary, str | Path):
        boundary = load_boundary(boundary)
    if isinstance(zones, str | Path):
        zones = load_zones(zones, name_field)
    ground = Ground(data, boundary, zones or default_zones(boundary))
    scale = _scale_for(data, kind, attrs, normal)
    if ground.kind == "list":
        ax = style.given_or_new(ax, list_height(ground) + 2)
    elif ax is None:
        ax = style.given_or_new(
            ax, 5.7 * ground.aspect + 1.6, projection=painting.projection(ground)
        )
    _make_room(ax, painting.KEY_HEIGHT + 0.4)
    drop = draw_layer(ax, ground, Layer(data, scale, skill_shown, judged))
    ax.annotate(
        style.plain(ground.credit, OWN_BOUNDARIES, 200),
        (0, 0), (0, -72 * (drop + 0.08)), xycoords="axes fraction", textcoords="offset points",
        size=6.5, color=style.MUTED, va="top",
    )  # fmt: skip
    style.entitle(ax, style.plain(_title(data, attrs)) if title is None else title, attrs)
    return ax


def draw_layer(ax: Axes, ground: Ground, layer: Layer, key_on: Axes | None = None) -> float:
    """Draw a layer and its key, and return how many inches below the axes the key ends."""
    values = ground.flat(layer.values).astype(float)
    classes = layer.scale.classes(values)
    if layer.judged is not None:
        classes[(classes >= 0) & (ground.flat(layer.judged) == 0)] = painting.UNJUDGED
    hatched = np.zeros(classes.size, bool)
    extras = {}
    if layer.shown is not None:
        hatched = (classes >= 0) & (ground.flat(layer.shown) != 1)
        extras[NO_SKILL] = "slash" if ground.kind == "points" else "hatch"
    if (classes == painting.UNJUDGED).any():
        extras["Not judged"] = scales.NOT_JUDGED
    if ground.kind == "list":
        _draw_bars(ax, ground.names, values, classes, hatched, layer)
    else:
        painting.paint_map(ax, ground, classes, layer.scale, hatched)
        extras["No data"] = scales.NO_DATA
    drop = 0.18 if ground.kind == "list" else 0
    painting.paint_key(key_on or ax, layer.scale, extras, drop)
    return drop + painting.KEY_HEIGHT - (0 if extras else 0.16)


def list_height(ground: Ground) -> float:
    """The inches that a list of places needs."""
    count = min(len(ground.names), MOST_BARS)
    return 0.145 * count + 0.16 * min(count, 5)


def place_labels(names: list[str]) -> list[str]:
    return [style.plain(name, f"Place {n}", 34) for n, name in enumerate(names, start=1)]


def _draw_bars(
    ax: Axes, names: list[str], values: Array, classes: Array, hatched: Array, layer: Layer
) -> None:
    """Places as bars, with the driest or most skilful first. A long list shows its two ends."""
    scale, chance = layer.scale, layer.scale.normal is not None
    order = np.argsort(-values if scale.largest_first else values, kind="stable")
    order = order if layer.ranked else np.arange(len(values))
    labels, left_out = np.array(place_labels(names), dtype=object)[order], len(order) - MOST_BARS
    values, classes, hatched = values[order], classes[order], hatched[order]
    lengths = np.where(classes >= 0, values, 0)
    notes = np.where(classes == painting.UNJUDGED, "not judged", "no data").astype(object)
    notes[classes >= 0] = [scale.written(value) for value in values[classes >= 0]]
    rows = np.arange(len(order))
    if left_out > 0:
        gap = 2 * MOST_BARS // 3
        rows = np.delete(rows, slice(gap + 1, gap + 1 + left_out))
        labels[gap], lengths[gap], notes[gap] = f"… {left_out + 1} more", 0, ""
    positions = np.arange(len(rows))
    colours = painting.palette(scale)[classes[rows]]
    bars = ax.barh(positions, lengths[rows], 0.74, color=colours, ec=style.MUTED, lw=0.4)
    painting.hatch_bars(bars, hatched[rows])
    low, high = min(lengths.min(), 0), max(lengths.max(), 1.3 * (scale.normal or 0))
    span = (high - low) or 1
    ax.set(xlim=(low - 0.03 * span * (low < 0), high + 0.25 * span), ylim=(len(rows) - 0.4, -0.6))
    ax.set_yticks([])
    for y, row in enumerate(rows):
        shared: dict[str, Any] = {"size": 7, "va": "center", "transform": ax.get_yaxis_transform()}
        ax.text(-0.015, y, labels[row], ha="right", color=style.INK, **shared)
        ax.text(1, y, notes[row], ha="right", color=style.MUTED, **shared)
    ax.axvline(scale.normal or 0, color=style.INK, lw=0.7, linestyle="--" if chance else "-")
    ax.locator_params(axis="x", nbins=5)
    if chance:
        ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=None if high < 0.1 else 0))
    style.tidy(ax, "").spines["left"].set_visible(False)


def _make_room(ax: Axes, inches: float) -> None:
    """Raise the foot of axes that no layout engine will move, so that the key fits."""
    figure: Any = ax.figure.figure
    if figure.get_layout_engine() is None:
        box = ax.get_position(original=True)
        rise = min(inches / figure.get_figheight() - 0.08, box.height / 2)
        ax.set_position((box.x0, box.y0 + rise, box.width, box.height - rise))
        ax.set_in_layout(True)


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
        words = set(name.split("_"))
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
            return scales.probability_scale(normal, label or "Chance")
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
