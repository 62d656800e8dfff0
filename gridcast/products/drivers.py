"""Pictures of the predictors: where they go with drought, and which were chosen."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from gridcast.grid.boxes import Box
from gridcast.grid.shapes import NATURAL_EARTH
from gridcast.io.text import file_stem
from gridcast.products import painting, scales, style
from gridcast.products.ground import Ground
from gridcast.products.sheet import INNER, MARGIN, Press, Sheet
from gridcast.products.view import Outlook

_MOST_FIELDS = 6
_MOST_BARS = 16
_MOST_DOTS = 30
_GAP = 0.12


def draw_drivers(press: Press, outlook: Outlook) -> None:
    if not press.results.has_predictors(outlook):
        return
    root, fields = _read(press, outlook)
    _draw_selection(press, outlook, root)
    title = f"{outlook.drawn_name}: where the predictors matter"
    about = (
        f"Each field up to the issue month, against the region's {press.results.index}, detrended"
    )
    scale = scales.correlation_scale("Correlation: what follows high values")
    if fields:
        sheet = _draw_fields(press, outlook, fields, "correlation", (title, about), scale)
        press.print(f"{outlook.stem}-predictors", sheet)


def draw_composites(press: Press, outlook: Outlook) -> None:
    if not press.results.has_predictors(outlook):
        return
    title = f"{outlook.drawn_name}: what came before droughts"
    about = "Each field up to the issue month, before the region's driest fifth of seasons"
    if fields := _read(press, outlook)[1]:
        scale = scales.anomaly_scale("Anomaly, in standard deviations")
        sheet = _draw_fields(press, outlook, fields, "composite", (title, about), scale)
        press.print(f"{outlook.stem}-composites", sheet)


def _read(press: Press, outlook: Outlook) -> tuple[xr.Dataset, dict[str, xr.Dataset]]:
    """The summary of all predictors, and those that are fields."""
    with xr.open_datatree(press.results.drivers(outlook), engine="netcdf4") as tree:
        groups = {
            node.attrs.get("predictor", name): node.to_dataset(inherit=False).load()
            for name, node in tree.children.items()
        }
        return tree.to_dataset().load(), {n: data for n, data in groups.items() if _is_field(data)}


def _is_field(data: xr.Dataset) -> bool:
    return set(data["correlation"].dims) == {"lat", "lon"}


def _draw_selection(press: Press, outlook: Outlook, root: xr.Dataset) -> None:
    names = [
        name
        for name in ("selected", "importance")
        if name in root and (root[name].values > 0).any()
    ]
    if not names:
        return
    table = root[names].reset_coords(drop=True).to_dataframe().fillna(0)
    table = table.sort_values(names[0], ascending=False).head(_MOST_BARS)
    labels = [style.plain(name, f"Predictor {n}", 28) for n, name in enumerate(table.index, 1)]
    height = 0.21 * len(table) + 0.1
    title = f"{outlook.drawn_name}: the predictors chosen"
    notes = "Being chosen is not skill: noise is chosen too. Only the hindcasts show what it adds."
    sheet = press.sheet(title, "Over all cells and folds", height + 0.25, notes)
    left = max(style.text_width(label, style.SMALL_SIZE) for label in labels) + 0.12
    width = (INNER - left) / len(names)
    headings = {"selected": "Share of all choices", "importance": "Weight in the ANN (Garson)"}
    for column, name in enumerate(names):
        ax = style.tidy(sheet.axes(left + column * width, 0.2, width - 0.1, height), "")
        bars = ax.barh(range(len(table)), table[name], 0.7, color=("#0b4f8a", "#7fb4d9")[column])
        written = [PercentFormatter(1, 0).format_pct(value, 1) for value in table[name]]
        ax.bar_label(bars, written, padding=3, size=7, color=style.INK)
        ax.set(xticks=[], xlim=(0, 1.25 * table[name].max()), ylim=(len(table) - 0.4, -0.6))
        ax.set_yticks([] if column else range(len(table)), [] if column else labels)
        ax.set_title(headings[name], loc="left", size=style.TEXT_SIZE, color=style.INK, y=1, pad=4)
        ax.spines["bottom"].set_visible(False)
    press.print(f"{outlook.stem}-selection", sheet)


def _draw_fields(
    press: Press,
    outlook: Outlook,
    fields: dict[str, xr.Dataset],
    measure: str,
    headings: tuple[str, str],
    scale: scales.Scale,
) -> Sheet:
    """Write each field's `measure` as a GeoTIFF, and draw those of the most chosen."""
    title, subtitle = headings
    chosen = {name: np.nan_to_num(data["selected"].to_numpy()) for name, data in fields.items()}
    largest = max(shares.max() for shares in chosen.values())
    shown = sorted(fields, key=lambda name: -chosen[name].sum())[:_MOST_FIELDS]
    panels = _panels({name: fields[name][measure] for name in shown})
    body = max(down + height for _, (_, down, _, height) in panels.values())
    notes = "Larger dots were chosen more often." if largest else ""
    if len(fields) > len(shown):
        notes += f" {len(shown)} of {len(fields)} fields are shown."
    notes += f" Coasts: {NATURAL_EARTH}."
    sheet = press.sheet(title, subtitle, body + painting.KEY_HEIGHT, notes)
    for number, (name, (ground, box)) in enumerate(panels.items(), start=1):
        label = style.plain(name, f"Predictor {number}", 36)
        at = MARGIN + box[0], sheet.top + box[1] - 0.05
        sheet.write(*at, label, size=8, weight="bold", color=style.INK)
        ax = sheet.axes(*box, projection=painting.projection(ground))
        _draw_field(ax, ground, fields[name], measure, scale, largest)
    key = sheet.axes(0, 0, INNER, body)
    key.set_axis_off()
    extras = {"Could be chance": "hatch", "Most chosen": "dot", "No data": scales.NO_DATA}
    if not largest:  # no model of this run selects
        del extras["Most chosen"]
    painting.paint_key(key, scale, extras)
    for name, data in fields.items():
        stem = f"{outlook.stem}-{measure}-{file_stem(name)}"
        press.raster(stem, data[measure], f"{title}. {measure.title()} of {name}", subtitle)
    return sheet


def _panels(fields: dict[str, xr.DataArray]) -> dict[str, tuple[Ground, Box]]:
    """Each field's ground and its left, top, width and height: two to a row unless it is wide."""
    aspects = {name: Ground(field, shape=(0.2, 0.8)).aspect for name, field in fields.items()}
    narrow = [name for name in fields if aspects[name] > 0.42]
    rows = [[name] for name in fields if name not in narrow]
    rows += [narrow[first : first + 2] for first in range(0, len(narrow), 2)]
    panels: dict[str, tuple[Ground, Box]] = {}
    down = 0.14
    for row in rows:
        aspect = max(aspects[name] for name in row)
        halved = len(row) == 2 or (len(rows) > 1 and row[0] in narrow)
        width = (INNER - _GAP) / 2 if halved else INNER
        for column, name in enumerate(row):
            ground = Ground(fields[name], shape=(aspect, aspect), borders=False)
            left = column * (width + _GAP) if len(row) == 2 else (INNER - width) / 2
            panels[name] = ground, (left, down, width, width * ground.aspect)
        down += width * aspect + 0.24
    return panels


def _draw_field(
    ax: Axes, ground: Ground, data: xr.Dataset, measure: str, scale: scales.Scale, largest: float
) -> None:
    values = ground.flat(data[measure])
    coloured = np.abs(values) > min(np.abs(scale.edges))
    doubtful = coloured & (ground.flat(data[f"{measure}_significant"]) != 1)
    degrees = painting.paint_map(ax, ground, scale.classes(values), scale, doubtful, False)
    shares = np.nan_to_num(ground.flat(data["selected"])) / (largest or 1)
    top = np.argsort(-shares)[: min(_MOST_DOTS, np.count_nonzero(shares > 0.05))]
    lon, lat = (axis[top] for axis in ground.points)
    sizes = 2 + 34 * shares[top]
    Axes.scatter(ax, lon, lat, sizes, style.INK, ec="white", lw=0.25, transform=degrees, zorder=4)
