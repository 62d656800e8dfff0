"""Pictures of the predictors: where they go with drought, and how likely each is to drive it."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from gridcast.grid.boxes import Box
from gridcast.grid.shapes import NATURAL_EARTH
from gridcast.io.text import file_stem
from gridcast.products import painting, scales, style
from gridcast.products.ground import Ground
from gridcast.products.sheet import INNER, MARGIN, Press, Sheet
from gridcast.products.view import Outlook

_MOST_FIELDS = 6
_MOST_BARS = 16
_FAINTEST_DOT = 0.2
_GAP = 0.12
_BARS = {
    "probability": ("Chance it drives", "#0b4f8a"),
    "selected": ("Share of choices", "#4a86b8"),
    "importance": ("Weight in ANN", "#7fb4d9"),
}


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
    """The summary of all predictors, and those that are fields, the likeliest driver first."""
    with xr.open_datatree(press.results.drivers(outlook), engine="netcdf4") as tree:
        groups = {
            node.attrs.get("predictor", name): node.to_dataset(inherit=False).load()
            for name, node in tree.children.items()
        }
        root = tree.to_dataset().load()
    if "probability" not in root:  # release 0.1.0 sought no drivers
        root["probability"] = root["prior"] = root["selected"] * np.nan
        for data in groups.values():
            data["probability"] = data["correlation"] * np.nan
    chances = root["probability"].to_series().sort_values(ascending=False, kind="stable")
    return root, {
        name: groups[name].assign_attrs(chance=chance, prior=root["prior"].loc[name].item())
        for name, chance in chances.items()
        if name in groups and _is_field(groups[name])
    }


def _is_field(data: xr.Dataset) -> bool:
    return set(data["correlation"].dims) == {"lat", "lon"}


def _draw_selection(press: Press, outlook: Outlook, root: xr.Dataset) -> None:
    names = [name for name in _BARS if root[name].notnull().any()]
    if not names:
        return
    table = root[names].reset_coords(drop=True).to_dataframe().fillna(0)
    table = table.loc[table.sum(axis=1).sort_values(ascending=False).index[:_MOST_BARS]]
    named = enumerate(map(press.results.predictor_label, table.index), 1)
    labels = [style.plain(name, f"Predictor {n}", 28) for n, name in named]
    height = 0.21 * len(table) + 0.1
    title = f"{outlook.drawn_name}: the likely drivers, and the predictors chosen"
    notes = (
        "A driver is one series that acts on the whole region, and predictors that move together "
        "share the chance. The mark is the chance before any evidence. Being chosen is not skill: "
        "only the hindcasts show what it adds."
    )
    sheet = press.sheet(title, "Choices are over all cells and folds", height + 0.25, notes)
    left = max(style.text_width(label, style.SMALL_SIZE) for label in labels) + 0.12
    width = (INNER - left) / len(names)
    for column, name in enumerate(names):
        heading, colour = _BARS[name]
        ax = style.tidy(sheet.axes(left + column * width, 0.2, width - 0.1, height), "")
        rows, ends = range(len(table)), table[name].to_numpy()
        ax.barh(rows, ends, 0.7, color=colour)
        if name == "probability":
            prior = root["prior"].loc[table.index].to_numpy()
            ax.plot(prior, rows, "|", color="#e69f00", ms=11)
            ends = np.maximum(ends, prior)
        for row, end, share in zip(rows, ends, table[name], strict=True):
            ax.text(end + 0.04, row, _percent(share), va="center", size=7, color=style.INK)
        ax.set(xticks=[], xlim=(0, 1.35), ylim=(len(table) - 0.4, -0.6))
        ax.set_yticks([] if column else range(len(table)), [] if column else labels)
        ax.set_title(heading, loc="left", size=style.TEXT_SIZE, color=style.INK, y=1, pad=4)
        ax.spines["bottom"].set_visible(False)
    press.print(f"{outlook.stem}-selection", sheet)


def _percent(share: float) -> str:
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def _draw_fields(
    press: Press,
    outlook: Outlook,
    fields: dict[str, xr.Dataset],
    measure: str,
    headings: tuple[str, str],
    scale: scales.Scale,
) -> Sheet:
    """Write each field's `measure` as a GeoTIFF, and draw the first few."""
    title, subtitle = headings
    shown = list(fields)[:_MOST_FIELDS]
    dotted = any((fields[name]["probability"] >= _FAINTEST_DOT).any() for name in shown)
    panels = _panels({name: fields[name][measure] for name in shown})
    body = max(down + height for _, (_, down, _, height) in panels.values())
    notes = (
        f"A dot's area is the chance (from {_FAINTEST_DOT:.0%}) of a driver there or beside it."
        if dotted
        else "No single place is likely to be a driver."
    )
    notes += " Beside each name is the chance that the field holds a driver, after and before the"
    notes += " evidence."
    if len(fields) > len(shown):
        notes += f" {len(shown)} of {len(fields)} fields are shown."
    notes += f" Coasts: {NATURAL_EARTH}."
    sheet = press.sheet(title, subtitle, body + painting.KEY_HEIGHT, notes)
    for number, (name, (ground, box)) in enumerate(panels.items(), start=1):
        room = 40 if box[2] > INNER / 2 else 20
        label = style.plain(press.results.predictor_label(name), f"Predictor {number}", room)
        if np.isfinite(chance := fields[name].chance):
            label += f": {_percent(chance)} (prior {_percent(fields[name].prior)})"
        at = MARGIN + box[0], sheet.top + box[1] - 0.05
        sheet.write(*at, label, size=8, weight="bold", color=style.INK)
        ax = sheet.axes(*box, projection=painting.projection(ground))
        _draw_field(ax, ground, fields[name], measure, scale)
    key = sheet.axes(0, 0, INNER, body)
    key.set_axis_off()
    extras = {"Could be chance": "hatch", "Likely driver": "dot", "No data": scales.NO_DATA}
    if not dotted:
        del extras["Likely driver"]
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
    ax: Axes, ground: Ground, data: xr.Dataset, measure: str, scale: scales.Scale
) -> None:
    values = ground.flat(data[measure])
    coloured = np.abs(values) > min(np.abs(scale.edges))
    doubtful = coloured & (ground.flat(data[f"{measure}_significant"]) != 1)
    degrees = painting.paint_map(ax, ground, scale.classes(values), scale, doubtful, False)
    chances = ground.flat(data["probability"])
    likely = chances >= _FAINTEST_DOT
    lon, lat = (axis[likely] for axis in ground.points)
    sizes = 30 * chances[likely]
    Axes.scatter(ax, lon, lat, sizes, style.INK, ec="white", lw=0.25, transform=degrees, zorder=4)
