"""Putting a map of people, hectares or any other count on the cells of each zone, losing none."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely
import xarray as xr
from scipy import sparse
from shapely import Geometry

from gridcast.conventions import WHOLE_REGION, Array, space_dims
from gridcast.errors import GridcastError
from gridcast.grid.shapes import Boundary, Zones
from gridcast.grid.zones import Axis, cell_areas, cover, grid_axes, zone_weights

log = logging.getLogger(__name__)

MOST_PIXELS = 4_000_000_000
_PIXELS_AT_ONCE = 1_000_000
_HECTARES_A_KM2 = 100
_SHARES = {"%": 100, "percent": 100, "percentage": 100, "fraction": 1}
_RATE = re.compile(r"(.*?)\s*(?:(?:/|\bper\b)\s*(.+)|\b(km|m|ha)\^?-[12])", re.IGNORECASE)
_KM2_IN = {
    r"km\^?[2²]?|sq(uare|\.)? ?(km|kilomet(er|re)s?)": 1.0,
    r"ha|hectare": 1 / _HECTARES_A_KM2,
    r"m\^?[2²]?": 1e-6,
    r"pixel|(grid[ -]?)?cell": None,
}
_LEAST_COVERED = 0.9
_LEAST_OF_A_ZONE = 0.5
_GLOBE = (
    Axis(np.array([-90.0, 90]), np.zeros(1, int)),
    Axis(np.array([-180.0, 180]), np.zeros(1, int)),
)


@dataclass(frozen=True)
class Counts:
    zones: list[str]
    weights: sparse.csr_array
    """(zone, cell): how much of the layer lies in each."""
    total: Array
    """Each zone's whole count, on the grid or off it. It is NaN if the layer misses the zone."""
    units: str


@dataclass(frozen=True)
class _Units:
    counted: str
    per_km2: float | None = None
    """What a value of 1 puts on a km2; None if values are counts in each pixel."""
    most: float = np.inf

    @classmethod
    def of(cls, text: str) -> Self:
        if whole := _SHARES.get(text.lower()):
            return cls("ha", _HECTARES_A_KM2 / whole, whole)
        if not (rate := _RATE.fullmatch(text)):
            return cls(text)
        for area, km2 in _KM2_IN.items():
            if re.fullmatch(area, rate[2] or rate[3], re.IGNORECASE):
                return cls(rate[1], km2 and 1 / km2)
        raise GridcastError(
            f"'{text}' is no density that is known. Give `units` such as \"people\" for a count in "
            'each pixel, "people/km2", "people/ha" or "%".'
        )


def zone_counts(
    layer: xr.DataArray,
    like: xr.DataArray,
    boundary: Boundary | None = None,
    zones: Zones | None = None,
    units: str | None = None,
) -> Counts:
    """Share out a layer: a map on any grid, or a count for each place.

    `units`, by default the layer's own, may be "%" or "fraction" of the land, which gives hectares,
    or a density such as "people/km2". Anything else is the name of a count in each pixel.
    """
    read = _Units.of((units or str(layer.attrs.get("units", ""))).strip())
    if "place" in layer.dims:
        plain = zone_weights(like, boundary, zones)
        if read.per_km2:
            raise GridcastError("A table of places holds counts, and no shares or densities.")
        weights = (plain.matrix > 0) @ sparse.diags_array(_by_place(layer, like))
        found = Counts(plain.names, sparse.csr_array(weights), weights.sum(axis=1), read.counted)
    elif set(layer.dims) != {"lat", "lon"}:
        raise GridcastError(f"A layer is one map on lat and lon, and this has {list(layer.dims)}.")
    else:
        found = _from_map(layer, like, boundary, zones, read)
    if not found.weights.sum() > 0:
        raise GridcastError(
            "The layer holds nothing inside the region. Check its extent and values."
        )
    return found


def _by_place(layer: xr.DataArray, like: xr.DataArray) -> Array:
    if "place" not in like.dims:
        raise GridcastError("The layer is a table of places, and the data a grid. Give a map.")
    given = layer.to_series().rename(lambda name: str(name).strip().casefold())
    names = [str(name).strip().casefold() for name in like["place"].values]
    counts = given.groupby(level=0).sum(min_count=1).reindex(names).to_numpy(float)
    if (absent := like["place"].values[np.isnan(counts)]).size:
        raise GridcastError(f"The layer has no count for '{absent[0]}'. Add it, if only as 0.")
    return _checked(counts)


def _checked(values: Array, most: float = np.inf) -> Array:
    if (lowest := np.nanmin(values, initial=0)) < 0:
        raise GridcastError(
            f"The layer holds negative values, such as {lowest:g}, and a count cannot be negative. "
            "If that marks missing data, set it as the file's no-data value."
        )
    if (highest := np.nanmax(values, initial=0)) > most * 1.001 or np.isinf(highest):
        raise GridcastError(
            f"The layer reaches {highest:g}, too much for its units. Check `units`."
        )
    return np.nan_to_num(values)


def _from_map(
    layer: xr.DataArray,
    like: xr.DataArray,
    boundary: Boundary | None,
    zones: Zones | None,
    units: _Units,
) -> Counts:
    names = [WHOLE_REGION, *(zones.names if zones else [])]
    parts, is_grid = list(zones.geometries if zones else []), space_dims(like) == ("lat", "lon")
    if is_grid:
        cells = grid_axes(like)
        frame = shapely.box(
            cells[1].edges[0], cells[0].edges[0], cells[1].edges[-1], cells[0].edges[-1]
        )
    elif not (boundary or zones):
        raise GridcastError(
            "Places have no outline in which to count a map. Give a boundary or zones, or a table "
            "of each place's count."
        )
    else:
        cells, frame = (Axis(np.zeros(1), np.zeros(0, int)),) * 2, shapely.union_all(parts)
        parts = parts if {"lat", "lon"} <= set(like.coords) else []
    parts.insert(0, boundary.geometry if boundary else frame)
    covered = _covered(layer, parts, is_outlined=bool(boundary))

    total, weights = np.zeros(len(parts)), sparse.csr_array((len(parts), like.size))
    for zone, cell, amount in _pieces(layer, parts, cells, units):
        total += np.bincount(zone, amount, len(parts))
        weights += sparse.csr_array(
            (amount[cell >= 0], (zone[cell >= 0], cell[cell >= 0])), weights.shape
        )
    if not is_grid:
        weights = _among_places(total, zone_weights(like, boundary, zones).matrix[: len(parts)])
    known = sparse.diags_array(covered * 1.0)
    total = np.where(covered, total, np.nan)
    return Counts(names[: len(parts)], sparse.csr_array(known @ weights), total, units.counted)


def _among_places(total: Array, areas: sparse.csr_array) -> sparse.csr_array:
    """Each zone's count is shared among its places, and what is in no zone among the others."""
    shares = sparse.diags_array(total / areas.sum(axis=1).clip(1e-300)) @ areas
    inside, zoned = areas[[0]].toarray()[0], shares[1:].sum(axis=0)
    others, in_zones = inside * (zoned == 0), total[1:].sum()
    whole = zoned * (inside > 0) * min(total[0] / max(in_zones, 1e-300), 1)
    whole += others * max(total[0] - in_zones, 0) / max(others.sum(), 1e-300)
    return sparse.csr_array(sparse.vstack([sparse.csr_array(whole[None]), shares[1:]]))


def _covered(layer: xr.DataArray, shapes: list[Geometry], is_outlined: bool) -> Array:
    """Whether the layer reaches over each shape. The first is the region, or else the grid."""
    if layer.size > MOST_PIXELS:
        raise GridcastError(
            f"The layer has {layer.size:,} pixels, and the limit is {MOST_PIXELS:,}. "
            "Cut it to the region."
        )
    extent = [Axis(axis.edges[[0, -1]], np.zeros(1, int)) for axis in grid_axes(layer)]
    inside, whole = np.array(
        [[cover(shape, *axes)[1].sum() for shape in shapes] for axes in (extent, _GLOBE)]
    )
    region = slice(1, None) if len(shapes) > 1 and not is_outlined else slice(1)
    if (share := inside[region].sum() / whole[region].sum()) < _LEAST_COVERED:
        if is_outlined or len(shapes) > 1 or not share:
            raise GridcastError(
                f"The layer misses {1 - share:.0%} of the region, where nothing would be counted. "
                "Use a map that covers it."
            )
        # The rest of a grid may well be sea.
        log.warning(
            "A layer misses %.0f%% of the grid, where it counts nothing.", 100 - 100 * share
        )
    return np.append(True, inside[1:] >= _LEAST_OF_A_ZONE * whole[1:])


def _pieces(
    layer: xr.DataArray, shapes: list[Geometry], cells: tuple[Axis, Axis], units: _Units
) -> Iterator[tuple[Array, Array, Array]]:
    """The shape, the cell (or -1) and the count of every piece, a window of the layer at a time.

    Pixels are cut along the cells' edges, so each piece lies in one pixel and one cell.
    """
    lat, lon = grid_axes(layer)
    bounds = shapely.bounds(shapes)
    (west, south), (east, north) = bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)
    rows = np.flatnonzero((lat.edges[1:] > south) & (lat.edges[:-1] < north))
    for turn in (-360, 0, 360):
        edges = lon.edges + turn
        columns = np.flatnonzero((edges[1:] > west) & (edges[:-1] < east))
        if not (len(rows) and len(columns)):
            continue
        x = edges[columns[0] : columns[-1] + 2]
        across, pixel_x, cell_x = _cut(x, cells[1], (-360, 0, 360))
        for own in np.array_split(
            rows, min(-(-len(rows) * len(columns) // _PIXELS_AT_ONCE), len(rows))
        ):
            y = lat.edges[own[0] : own[-1] + 2]
            window = layer.isel(lat=lat.order[own], lon=lon.order[columns]).transpose("lat", "lon")
            density = _per_km2(window, cell_areas(y, x), units)
            along, pixel_y, cell_y = _cut(y, cells[0], (0,))
            found = []
            for zone in np.flatnonzero((bounds[:, 3] > y[0]) & (bounds[:, 1] < y[-1])):
                piece, km2 = cover(shapes[zone], along, across, turns=(0,))
                row, column = np.divmod(piece, len(pixel_x))
                on_grid = (cell_y[row] >= 0) & (cell_x[column] >= 0)
                cell = np.where(on_grid, cell_y[row] * len(cells[1].order) + cell_x[column], -1)
                found.append(
                    (np.full(len(km2), zone), cell, km2 * density[pixel_y[row], pixel_x[column]])
                )
            if found:
                yield tuple(map(np.concatenate, zip(*found, strict=True)))  # type: ignore[misc]


def _cut(pixels: Array, cells: Axis, turns: tuple[int, ...]) -> tuple[Axis, Array, Array]:
    """An axis with both sets of edges, and the pixel and the cell (or -1) of each of its steps."""
    lines = np.concatenate([cells.edges + turn for turn in turns])
    edges = np.union1d(pixels, lines[(lines > pixels[0]) & (lines < pixels[-1])])
    middle = (edges[1:] + edges[:-1]) / 2
    turned = cells.edges[0] + (middle - cells.edges[0]) % 360
    cell = np.append(cells.order, -1)[np.searchsorted(cells.edges, turned, "right") - 1]
    return Axis(edges, np.arange(len(middle))), np.searchsorted(pixels, middle, "right") - 1, cell


def _per_km2(window: xr.DataArray, km2: Array, units: _Units) -> Array:
    values = _checked(window.compute(scheduler="synchronous").to_numpy().astype(float), units.most)
    if units.per_km2:
        return values * units.per_km2
    if window.attrs.get("unprojected"):
        raise GridcastError(
            "The layer is on a projected grid, from which counts cannot be moved without loss. "
            "Convert it with `gdalwarp -t_srs EPSG:4326 -r sum`, or give a density."
        )
    return values / km2.clip(1e-300)
