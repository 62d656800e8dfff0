"""Painting classed cells on axes, and the key beneath them."""

from itertools import pairwise
from typing import Any, cast

import cartopy.crs as ccrs
import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import PathPatch, Rectangle
from matplotlib.path import Path
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D, ScaledTranslation, Transform, blended_transform_factory

from gridcast.conventions import Array
from gridcast.products.ground import Ground, rings
from gridcast.products.scales import NO_DATA, NOT_JUDGED, Scale
from gridcast.products.style import INK, MUTED, SMALL_SIZE, TEXT_SIZE, plain, text_width, wrapped

SEA, LAND, BORDER = "#e6eff6", "#efeeea", "#a9adb0"
MISSING, UNJUDGED = -1, -2
KEY_HEIGHT = 0.82
_MOST_ROWS = 600  # more cells than this across are finer than print
_MOST_LABELS = 16
_DEGREES = ccrs.PlateCarree()
_HATCH: dict[str, Any] = {"hatch": "////", "edgecolor": "#59616999", "linewidth": 0}


def projection(ground: Ground) -> ccrs.PlateCarree:
    """Plain longitude and latitude, turned if the date line would cut the map."""
    west, east = ground.extent[:2]
    return _DEGREES if west >= -180 and east <= 180 else ccrs.PlateCarree((west + east) / 2)


def palette(scale: Scale) -> Array:
    """Colours by class, including the two negative classes."""
    return np.array([*scale.colours, NOT_JUDGED, NO_DATA])


def paint_map(
    ax: Axes, ground: Ground, classes: Array, scale: Scale, hatched: Array, labels: bool = True
) -> Transform:
    """Draw the cells over the land. Returns the transform from degrees, for drawing more."""
    degrees = _frame(ax, ground)

    def add(path: Path, order: float, **style: Any) -> PathPatch:
        patch = PathPatch(path, transform=degrees, zorder=order, joinstyle="round", **style)
        patch.set_in_layout(False)
        ax.add_artist(patch)
        if "hatch" in style:
            _thin_hatch(patch)
        return patch

    land, region = _path(ground.land), _path(ground.region)
    filled = ground.kind == "grid"
    add(land, 0, facecolor=NO_DATA if filled and not ground.boundary else LAND, linewidth=0)
    if ground.boundary:
        add(region, 0.5, facecolor=NO_DATA if filled else "#e0dfda", linewidth=0)
    colours = palette(scale)[classes]
    if ground.kind == "grid":
        step = -(-max(ground.lat.order.size, ground.lon.order.size) // _MOST_ROWS)
        x, y = (np.r_[axis.edges[:-1:step], axis.edges[-1]] for axis in (ground.lon, ground.lat))
        cells, marks = (ground.on_grid(flat)[::step, ::step] for flat in (classes, hatched))
        count = len(scale.colours) + 2
        mesh = Axes.pcolormesh(
            ax, x, y, np.ma.masked_where(cells == MISSING, cells % count),
            cmap=ListedColormap(palette(scale)), vmin=-0.5, vmax=count - 0.5,
            transform=degrees, zorder=1, rasterized=True,  # PDF viewers show seams between cells
        )  # fmt: skip
        hatch = add(_runs(marks, x, y), 1.5, facecolor="none", **_HATCH)
        if ground.boundary:
            mesh.set_clip_path(region, degrees)
            hatch.set_clip_path(region, degrees)
    elif ground.kind == "zones":
        shapes = ground.zone_shapes[np.array(ground.zone_of_place)]
        add(_path(ground.zone_shapes), 0.7, facecolor=NO_DATA, linewidth=0)
        for colour in np.unique(colours):
            add(_path(shapes[colours == colour]), 1, facecolor=colour, linewidth=0)
        add(_path(shapes[hatched]), 1.5, facecolor="none", **_HATCH)
    else:
        size = float(np.clip(4000 / classes.size, 10, 150))
        lon, lat = ground.points
        dots: dict[str, Any] = {"transform": degrees, "zorder": 4, "edgecolors": INK}
        Axes.scatter(ax, lon, lat, size, colours, linewidths=0.5, **dots)
        # A stroke through the point stands for hatching, which is too coarse for it.
        slash = Path([(-0.7, -0.7), (0.7, 0.7)])
        Axes.scatter(ax, lon[hatched], lat[hatched], size / 2, "none", marker=slash, lw=1, **dots)

    if not ground.own_borders:
        over = 0.2 if ground.boundary else 2
        add(land, over, fill=False, edgecolor=BORDER if ground.boundary else MUTED, linewidth=0.4)
    thin = len(ground.zone_shapes) > 40
    add(_path(ground.zone_shapes), 2, fill=False, edgecolor="#3c444c", lw=0.25 if thin else 0.45)
    add(_path(ground.outline), 3, fill=False, edgecolor=INK, linewidth=0.8)
    if labels:
        _label_names(ax, ground, degrees)
    _label_degrees(ax, ground, degrees)
    return degrees


def paint_key(ax: Axes, scale: Scale, extras: dict[str, str], drop: float = 0.0) -> None:
    """The colour bar, starting `drop` inches below the axes, and a row of further swatches.

    Each extra is a colour, or 'hatch', 'slash' or 'dot'.
    """
    below = ax.figure.dpi_scale_trans + ScaledTranslation(0, 0, cast(Affine2D, ax.transAxes))
    across = blended_transform_factory(ax.transAxes, below)

    def write(x: float, y: float, text: str, size: float = SMALL_SIZE, **style: Any) -> None:
        style = {"ha": "center", "transform": across, "color": INK} | style
        Axes.text(ax, x, -drop - y, text, size=size, va="baseline", **style)

    def box(x: float, y: float, width: float, **style: Any) -> Rectangle:
        patch = Rectangle((x, -drop - y), width, 0.12, ec=MUTED, lw=0.4, clip_on=False)
        patch.set(**{"transform": across} | style)
        ax.add_artist(patch)
        return patch

    write(0, 0.19, plain(scale.label, "Value"), TEXT_SIZE, ha="left")
    stops = np.linspace(0, 1, len(scale.colours) + 1)
    room = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi / len(scale.colours)
    for (left, right), colour in zip(pairwise(stops), scale.colours, strict=True):
        box(left, 0.51, right - left, facecolor=colour)
    for (left, right), caption in zip(pairwise(stops), scale.captions, strict=False):
        if caption := plain(caption, longest=max(int(room * 19), 4)):
            write((left + right) / 2, 0.35, caption, 6.5 if scale.tick_labels else 7.5, color=MUTED)
    for stop, tick in zip(stops[1:], scale.tick_labels, strict=False):
        write(stop, 0.64, tick)
    x = 0.0
    for label, look in extras.items():
        box(x, KEY_HEIGHT, 0.2, facecolor=look if look[0] == "#" else "white", transform=below)
        if look == "hatch":
            _thin_hatch(box(x, KEY_HEIGHT, 0.2, facecolor="none", transform=below, **_HATCH))
        elif look[0] != "#":
            mark = "/" if look == "slash" else "\N{BULLET}"
            write(x + 0.1, KEY_HEIGHT - 0.025, mark, transform=below)
        write(x + 0.26, KEY_HEIGHT - 0.02, label, ha="left", transform=below)
        x += 0.46 + text_width(label, SMALL_SIZE)


def hatch_bars(bars: Any, hatched: Array) -> None:
    for bar, marked in zip(bars, hatched, strict=True):
        if marked:
            bar.set(hatch=_HATCH["hatch"])
            _thin_hatch(bar)


def _thin_hatch(patch: Any) -> None:
    if hasattr(patch, "set_hatch_linewidth"):  # from matplotlib 3.10
        patch.set_hatch_linewidth(0.4)


def _frame(ax: Any, ground: Ground) -> Transform:
    west, east, south, north = ground.extent
    system = getattr(ax, "projection", None)
    ax.set_facecolor(SEA)
    for spine in ax.spines.values():
        spine.set(edgecolor=MUTED, linewidth=0.6)
    if system is not None and not isinstance(system, ccrs.PlateCarree):
        ax.set_extent(ground.extent, _DEGREES)
        return _DEGREES._as_mpl_transform(ax)
    middle = 0.0
    if system is None:
        ax.set(xticks=[], yticks=[])
    else:
        centre = (west + east) / 2
        middle = round(centre - system.transform_point(centre, 0, _DEGREES)[0], 6)
    ax.set(xlim=(west - middle, east - middle), ylim=(south, north), aspect=1 / ground.squeeze)
    return Affine2D().translate(-middle, 0) + ax.transData


def _label_degrees(ax: Axes, ground: Ground, degrees: Transform) -> None:
    """Small figures just inside the frame, which cost no room and far less time than ticks."""
    if not degrees.is_affine:
        return
    west, east, south, north = ground.extent
    locator = MaxNLocator(5, steps=[1, 2, 3, 6, 10] if east - west > 100 else [1, 2, 3, 5, 10])
    style: dict[str, Any] = {"size": 6, "color": MUTED, "zorder": 5, "in_layout": False}
    style["bbox"] = {"facecolor": "#ffffffb0", "linewidth": 0, "pad": 0.8}
    for lon in locator.tick_values(west + (east - west) / 14, east - (east - west) / 14)[1:-1]:
        turned = 180 - (180 - lon) % 360
        label = f"{abs(turned):g}°{'' if turned % 180 == 0 else 'E' if turned > 0 else 'W'}"
        at = degrees + ScaledTranslation(0, 0.03, ax.figure.dpi_scale_trans)
        Axes.text(ax, lon, south, label, ha="center", va="bottom", transform=at, **style)
    for lat in locator.tick_values(south + (north - south) / 9, north - (north - south) / 20)[1:-1]:
        label = f"{abs(lat):g}°{'' if lat == 0 else 'N' if lat > 0 else 'S'}"
        at = degrees + ScaledTranslation(0.03, 0, ax.figure.dpi_scale_trans)
        Axes.text(ax, west, lat, label, ha="left", va="center", transform=at, **style)


def _label_names(ax: Axes, ground: Ground, degrees: Transform) -> None:
    """Name a few places, or the zones that have room, skipping any that would collide."""
    west, east, south, north = ground.extent
    inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
    x_per_inch = (east - west) / inches
    y_per_inch = x_per_inch * ground.squeeze
    taken, wanted = [], []
    if ground.kind == "points" and len(ground.names) <= 2 * _MOST_LABELS:
        dx, dy = 0.09 * x_per_inch, 0.09 * y_per_inch
        for name, x, y in zip(ground.names, *ground.points, strict=True):
            taken.append(shapely.box(x - dx, y - dy, x + dx, y + dy))
            wanted += [(name, x, y + side * 0.16 * y_per_inch, np.inf) for side in (1, -1)]
    elif ground.kind != "points" and ground.zones and len(ground.zones.names) <= _MOST_LABELS:
        for name, shape in zip(ground.zones.names, ground.zone_shapes, strict=True):
            if not shape.is_empty:
                radius = shapely.maximum_inscribed_circle(shape, x_per_inch / 20)
                x, y = radius.coords[0]
                wanted.append((name, x, y, 4.5 * radius.length / x_per_inch))
    view, done = shapely.box(west, south, east, north), set()
    for name, x, y, room in wanted:
        text = plain(name, longest=30).replace("-", "- ")
        lines = wrapped(text, 0.75 if np.isfinite(room) else np.inf, 6.5)
        width = max((text_width(line, 6.5) for line in lines), default=np.inf)
        if name in done or not lines or width > room:
            continue
        dx, dy = width * x_per_inch / 2, 0.05 * len(lines) * y_per_inch
        box = shapely.box(x - dx, y - dy, x + dx, y + dy)
        if view.contains(box) and not shapely.intersects(box, taken).any():
            taken.append(box)
            done.add(name)
            Axes.text(
                ax, x, y, "\n".join(lines).replace("- ", "-"), size=6.5, color=INK, ha="center",
                va="center", transform=degrees, zorder=6, in_layout=False,
                path_effects=[withStroke(linewidth=1.8, foreground="#ffffffd8")],
            )  # fmt: skip


def _path(shapes: Array) -> Path:
    points, starts = rings(shapes)
    return Path(points, np.where(starts, Path.MOVETO, Path.LINETO))


def _runs(marked: Array, x: Array, y: Array) -> Path:
    """One rectangle for each run of marked cells along a row."""
    row, column = np.nonzero(np.diff(marked, axis=1, prepend=False, append=False))
    left, right, low, high = x[column[::2]], x[column[1::2]], y[row[::2]], y[row[::2] + 1]
    corners = np.array([(left, low), (right, low), (right, high), (left, high)])
    return Path.make_compound_path_from_polys(corners.transpose(2, 0, 1))
