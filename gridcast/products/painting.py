"""Painting classed cells on axes."""

from functools import lru_cache
from typing import Any

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D, ScaledTranslation, Transform

from gridcast.conventions import Array
from gridcast.products.ground import Ground, rings
from gridcast.products.key import Key
from gridcast.products.lettering import Words, plain, text_width, wrapped
from gridcast.products.scales import NO_DATA, NOT_JUDGED, Scale
from gridcast.products.style import HATCH, INK, MUTED, SMALL_SIZE, thin_hatch

SEA, LAND, BORDER = "#e6eff6", "#efeeea", "#a9adb0"
MISSING, UNJUDGED = -1, -2
KEY_HEIGHT = 0.82
_MOST_ROWS = 600  # more cells than this across are finer than print
_MOST_LABELS = 16


def projection(ground: Ground, cartopy: bool = False) -> Any:
    """Longitude and latitude: on plain axes, which are quicker, or on Cartopy's, which a caller
    can draw on. Those are turned if the date line would cut the map."""
    if not cartopy:
        return "rectilinear"
    from cartopy.crs import PlateCarree

    west, east = ground.extent[:2]
    return PlateCarree(0 if west >= -180 and east <= 180 else (west + east) / 2)


def palette(scale: Scale, aside: str = NOT_JUDGED) -> Array:
    """Colours by class, including the two negative classes."""
    return np.array([*scale.colours, aside, NO_DATA])


def paint_map(
    ax: Axes,
    ground: Ground,
    classes: Array,
    scale: Scale,
    hatched: Array,
    labels: bool = True,
    aside: str = NOT_JUDGED,
) -> Transform:
    """Draw the cells over the land. Returns the transform from degrees, for drawing more."""
    degrees = _frame(ax, ground)

    def add(path: Path, order: float, clip: bool = False, **style: Any) -> None:
        if len(path):
            patch = PathPatch(path, transform=degrees, zorder=order, joinstyle="bevel", **style)
            patch.set_in_layout(False)
            thin_hatch(ax.add_artist(patch))
            if clip:
                patch.set_clip_path(region, degrees)

    land, region, zones, outline = _shared_paths(ground)
    filled, trimmed = ground.kind == "grid", bool(ground.boundary)
    borders = 0.4 * (trimmed and not ground.own_borders)
    add(land, 0, facecolor=NO_DATA if filled and not trimmed else LAND, ec=BORDER, lw=borders)
    add(region, 0.5, facecolor=NO_DATA if filled else "#e0dfda", linewidth=0)
    known = palette(scale, aside)
    if ground.kind == "grid":
        step = -(-max(ground.lat.order.size, ground.lon.order.size) // _MOST_ROWS)
        x, y = (np.r_[axis.edges[:-1:step], axis.edges[-1]] for axis in (ground.lon, ground.lat))
        cells, marks = (ground.on_grid(flat)[::step, ::step] for flat in (classes, hatched))
        for number in np.unique(cells[cells != MISSING]):
            # Without smoothing, no seam shows between classes.
            look = {"facecolor": known[number], "linewidth": 0, "antialiased": False, "snap": False}
            add(_runs(cells == number, x, y), 1, trimmed, **look)
        add(_runs(marks, x, y), 1.5, trimmed, facecolor="none", **HATCH)
    elif ground.kind == "zones":
        shapes = ground.zone_shapes[np.array(ground.zone_of_place)]
        add(zones, 0.7, facecolor=NO_DATA, linewidth=0)
        for number in np.unique(classes):
            add(_path(shapes[classes == number]), 1, facecolor=known[number], linewidth=0)
        add(_path(shapes[hatched]), 1.5, facecolor="none", **HATCH)
    else:
        size = float(np.clip(2000 / classes.size, 6, 80))
        lon, lat = ground.points
        dots: dict[str, Any] = {"transform": degrees, "zorder": 4, "edgecolors": INK}
        Axes.scatter(ax, lon, lat, size, known[classes], linewidths=0.5, **dots)
        # A stroke through the point stands for hatching, which is too coarse for it.
        slash = Path([(-0.7, -0.7), (0.7, 0.7)])
        Axes.scatter(ax, lon[hatched], lat[hatched], size / 2, "none", marker=slash, lw=1, **dots)

    if not (trimmed or ground.own_borders):
        add(land, 2, fill=False, edgecolor=MUTED, linewidth=0.4)
    thin = len(ground.zone_shapes) > 40
    add(zones, 2, fill=False, edgecolor="#3c444c", lw=0.2 if thin else 0.35)
    add(outline, 3, fill=False, edgecolor=INK, linewidth=0.6)
    if labels:
        _label_names(ax, ground, degrees)
        _label_degrees(ax, ground, degrees)
    return degrees


def paint_key(ax: Axes, scale: Scale, extras: dict[str, str]) -> None:
    """A key as wide as the axes, which takes about KEY_HEIGHT inches."""
    Key(scale, extras, inches_across(ax)).paint(ax)


def inches_across(ax: Axes) -> float:
    return ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi


def _frame(ax: Any, ground: Ground) -> Transform:
    west, east, south, north = ground.extent
    ax.set_facecolor(SEA)
    for spine in ax.spines.values():
        spine.set(edgecolor=MUTED, linewidth=0.6)
    middle = 0.0
    if system := getattr(ax, "projection", None):
        from cartopy.crs import PlateCarree

        if not isinstance(system, PlateCarree):
            ax.set_extent(ground.extent, PlateCarree())
            return PlateCarree()._as_mpl_transform(ax)
        middle = system.proj4_params.get("pm", 0) + system.proj4_params.get("lon_0", 0)
        middle += 360 * round(((west + east) / 2 - middle) / 360)
    ax.xaxis.set_visible(False)
    ax.yaxis.set_visible(False)
    ax.set(xlim=(west - middle, east - middle), ylim=(south, north), aspect=1 / ground.squeeze)
    return Affine2D().translate(-middle, 0) + ax.transData


def _label(ax: Axes, x: float, y: float, text: str, at: Transform, **look: Any) -> None:
    shared: dict[str, Any] = {"size": SMALL_SIZE, "zorder": 3.5, "in_layout": False}
    ax.add_artist(Words(x, y, text, halo=True, transform=at, **shared, **look))


def _label_degrees(ax: Axes, ground: Ground, degrees: Transform) -> None:
    """Figures just inside the frame, which cost no room and far less time than ticks."""
    if not degrees.is_affine:
        return
    west, east, south, north = ground.extent
    locator = MaxNLocator(4, steps=[1, 2, 3, 6, 10] if east - west > 100 else [1, 2, 3, 5, 10])
    at = degrees + ScaledTranslation(0, 0.04, ax.figure.dpi_scale_trans)
    for lon in locator.tick_values(west + (east - west) / 10, east - (east - west) / 10)[1:-1]:
        turned = 180 - (180 - lon) % 360
        label = f"{abs(turned):g}°{'' if turned % 180 == 0 else 'E' if turned > 0 else 'W'}"
        _label(ax, lon, south, label, at, ha="center", color=MUTED)
    at = degrees + ScaledTranslation(0.03, -0.04, ax.figure.dpi_scale_trans)
    for lat in locator.tick_values(south + (north - south) / 8, north - (north - south) / 16)[1:-1]:
        label = f"{abs(lat):g}°{'' if lat == 0 else 'N' if lat > 0 else 'S'}"
        _label(ax, west, lat, label, at, color=MUTED)


def _label_names(ax: Axes, ground: Ground, degrees: Transform) -> None:
    at = degrees + ScaledTranslation(0, -0.04, ax.figure.dpi_scale_trans)
    for x, y, line in _names(ground, inches_across(ax)):
        _label(ax, x, y, line, at, ha="center", color=INK)


@lru_cache(maxsize=1)
def _names(ground: Ground, inches: float) -> list[tuple[float, float, str]]:
    """A few places, or the zones that have room, skipping any that would collide."""
    west, east, south, north = ground.extent
    x_per_inch = (east - west) / inches
    y_per_inch = x_per_inch * ground.squeeze
    taken, wanted, placed = [], [], []
    if ground.kind == "points" and len(ground.names) <= 2 * _MOST_LABELS:
        dx, dy = 0.06 * x_per_inch, 0.06 * y_per_inch
        for name, x, y in zip(ground.names, *ground.points, strict=True):
            taken.append(shapely.box(x - dx, y - dy, x + dx, y + dy))
            wanted += [(name, x, y + side * 0.135 * y_per_inch, np.inf) for side in (1, -1)]
    elif ground.kind != "points" and ground.zones and len(ground.zones.names) <= _MOST_LABELS:
        for name, shape in zip(ground.zones.names, ground.zone_shapes, strict=True):
            if not shape.is_empty:
                radius = shapely.maximum_inscribed_circle(shape, x_per_inch / 20)
                x, y = radius.coords[0]
                wanted.append((name, x, y, 4.5 * radius.length / x_per_inch))
    view, done = shapely.box(west, south, east, north), set()
    for name, x, y, room in wanted:
        text = plain(name, longest=30).replace("-", "- ")
        lines = wrapped(text, 0.75 if np.isfinite(room) else np.inf, SMALL_SIZE)
        width = max((text_width(line, SMALL_SIZE) for line in lines), default=np.inf)
        if name in done or not lines or width > room:
            continue
        dx, dy = width * x_per_inch / 2, 0.06 * y_per_inch
        box = shapely.box(x - dx, y - dy * len(lines), x + dx, y + dy * len(lines))
        if view.contains(box) and not shapely.intersects(box, taken).any():
            taken.append(box)
            done.add(name)
            for row, line in enumerate(lines):
                placed.append((x, y + dy * (len(lines) - 1 - 2 * row), line.replace("- ", "-")))
    return placed


@lru_cache(maxsize=1)
def _shared_paths(ground: Ground) -> list[Path]:
    return list(map(_path, (ground.land, ground.region, ground.zone_shapes, ground.outline)))


def _path(shapes: Array) -> Path:
    points, starts = rings(shapes)
    return Path(points, np.where(starts, Path.MOVETO, Path.LINETO))


def _runs(marked: Array, x: Array, y: Array) -> Path:
    """One rectangle for each run of marked cells along a row."""
    row, column = np.nonzero(np.diff(marked, axis=1, prepend=False, append=False))
    left, right, low, high = x[column[::2]], x[column[1::2]], y[row[::2]], y[row[::2] + 1]
    corners = np.array([(left, low), (right, low), (right, high), (left, high)])
    return Path.make_compound_path_from_polys(corners.transpose(2, 0, 1))
