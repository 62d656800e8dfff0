"""How much of each cell lies in each zone."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
import xarray as xr
from scipy import sparse
from shapely import Geometry

from gridcast.conventions import WHOLE_REGION, Array, space_dims
from gridcast.errors import GridcastError
from gridcast.grid.boxes import cell_edges
from gridcast.grid.shapes import Boundary, Zones, box_around, load_boundary

log = logging.getLogger(__name__)

EARTH_RADIUS_KM = 6371.0072  # of the sphere with the Earth's area
COAST_DEGREES = 0.05  # a gauge this near an outline is inside it: outlines are no finer


@dataclass(frozen=True)
class ZoneWeights:
    """Each cell's weight in each zone, as a (zone, cell) matrix. The first zone is 'all'."""

    names: list[str]
    matrix: sparse.csr_array


@dataclass(frozen=True)
class Axis:
    """A coordinate's cell edges, ascending, and which cell lies between each pair."""

    edges: Array
    order: Array


def grid_axes(like: xr.DataArray | xr.Dataset) -> tuple[Axis, Axis]:
    """The latitude and longitude axes, in any order of cells and any longitude convention."""
    if not {"lat", "lon"} <= set(like.coords):
        raise GridcastError("A grid needs lat and lon coordinates to be laid on a map.")
    lat, lon = (like[name].to_numpy().astype(float) for name in ("lat", "lon"))
    gaps = np.diff(ascending := np.sort(lon))
    if gaps.size and gaps.max() > 1.5 * (ascending[0] + 360 - ascending[-1]) > 0:
        lon = np.where(lon > ascending[gaps.argmax()], lon, lon + 360)  # a block across the seam
        lon -= 360 * (lon.min() >= 180)

    def axis(centres: Array, other: Array) -> Axis:
        order = np.argsort(centres)
        # A single row or column is taken to have square cells.
        width = np.diff(np.sort(other))[0] if other.size > 1 else 1.0
        return Axis(cell_edges(centres[order], width), order)

    rows = axis(lat, lon)
    return Axis(rows.edges.clip(-90, 90), rows.order), axis(lon, lat)


def zone_weights(
    like: xr.DataArray,
    boundary: Boundary | None = None,
    zones: Zones | None = None,
    density: xr.DataArray | None = None,
) -> ZoneWeights:
    """The km2 of each cell inside the boundary and inside each zone, times `density`.

    Overlaps are exact on the sphere. `density` (cropland share, people per km2) must be on the
    cells of `like`; where it is missing it counts as zero. Places weigh their `area` coordinate,
    or 1 each. They fall in zones by their coordinates; without either, each is its own zone.
    """
    dims = space_dims(like)
    if dims == ("lat", "lon"):
        weights = _grid_weights(like, boundary, zones)
    else:
        weights = _place_weights(like, boundary, zones)
    if boundary and not weights.matrix[[0]].sum():
        west, east, south, north = box_around(boundary.geometry)
        raise GridcastError(
            f"No cell of the data lies in {boundary.name} (longitude {west:.1f} to {east:.1f}, "
            f"latitude {south:.1f} to {north:.1f}). Check the boundary and the data's extent."
        )
    totals = weights.matrix.sum(axis=1)
    if empty := [name for name, total in zip(weights.names, totals, strict=True) if not total]:
        log.warning("%d zones hold no cell of the data: %s", len(empty), ", ".join(empty[:5]))
    if density is None:
        return weights
    try:
        density = xr.align(like, density, join="exact")[1].transpose(*dims)
    except ValueError as error:
        raise GridcastError("The weights are not on the data's cells. Regrid them.") from error
    factors = np.nan_to_num(density.to_numpy().astype(float).ravel())
    if (factors < 0).any():
        raise GridcastError("The weights hold negative values. Mark missing ones as missing.")
    return ZoneWeights(weights.names, (weights.matrix @ sparse.diags_array(factors)).tocsr())


def cell_mask(like: xr.DataArray, path: str | Path) -> xr.DataArray:
    """The share of each cell, 0 to 1, that a file's polygons cover."""
    dims = space_dims(like)
    if not {"lat", "lon"} <= set(like.coords):
        raise GridcastError(f"The mask {path} needs data with lat and lon. Add them, or drop it.")
    inside, whole = (
        zone_weights(like, boundary).matrix[[0]].toarray().reshape([like.sizes[d] for d in dims])
        for boundary in (load_boundary(path), None)
    )
    coords = {name: like[name] for name in like.coords if set(like[name].dims) <= set(dims)}
    share = np.divide(inside, whole, out=np.zeros_like(whole), where=whole > 0)
    return xr.DataArray(share.clip(0, 1), coords, dims, name="cover")


def _grid_weights(
    like: xr.DataArray, boundary: Boundary | None, zones: Zones | None
) -> ZoneWeights:
    lat, lon = grid_axes(like)
    if boundary:
        rows = [cover(boundary.geometry, lat, lon)]
    else:
        areas = np.empty((lat.order.size, lon.order.size))
        areas[np.ix_(lat.order, lon.order)] = cell_areas(lat.edges, lon.edges)
        rows = [(np.arange(areas.size), areas.ravel())]
    rows += [cover(geometry, lat, lon) for geometry in (zones.geometries if zones else [])]
    cells, overlaps = (np.concatenate(column) for column in zip(*rows, strict=True))
    zone = np.repeat(np.arange(len(rows)), [len(found) for found, _ in rows])
    shape = (len(rows), lat.order.size * lon.order.size)
    matrix = sparse.csr_array((overlaps, (zone, cells)), shape=shape)
    return ZoneWeights([WHOLE_REGION, *(zones.names if zones else [])], matrix)


def _place_weights(
    like: xr.DataArray, boundary: Boundary | None, zones: Zones | None
) -> ZoneWeights:
    count = like.sizes.get("place", 1)
    areas = like["area"].to_numpy().astype(float) if "area" in like.coords else np.ones(count)
    located = {"lat", "lon"} <= set(like.coords)
    inside = np.ones(count, bool)
    if located and boundary:
        inside = _holders(like, [boundary.geometry]).toarray()[0] > 0
    if located and zones:
        names, members = zones.names, _holders(like, zones.geometries)
    else:
        places = like["place"].to_numpy()[inside] if "place" in like.dims else np.array([])
        names = [f"{name} (zone)" if name == WHOLE_REGION else str(name) for name in places]
        members = sparse.eye_array(count, format="csr")[np.flatnonzero(inside)[: len(names)]]
    matrix = sparse.vstack([sparse.csr_array(inside[None].astype(float)), members])
    weights = sparse.diags_array(np.nan_to_num(areas).ravel())
    return ZoneWeights([WHOLE_REGION, *names], sparse.csr_array(matrix @ weights))


def _holders(like: xr.DataArray, geometries: list[Geometry]) -> sparse.csr_array:
    """(shape, place): 1 where a shape holds a place, or is the nearest to one just outside."""
    lat, lon = (np.ravel(axis) for axis in xr.broadcast(like["lat"], like["lon"]))
    lon = (lon + 180) % 360 - 180
    tree = shapely.STRtree(geometries)
    pairs = [
        tree.query_nearest(shapely.points(lon + turn, lat), max_distance=COAST_DEGREES)
        for turn in (0, 360)
    ]
    place, shape = np.unique(np.hstack(pairs), axis=1)
    return sparse.csr_array((np.ones(place.size), (shape, place)), (len(geometries), lat.size))


def cell_areas(lat_edges: Array, lon_edges: Array) -> Array:
    heights = np.diff(np.sin(np.radians(lat_edges)))
    return EARTH_RADIUS_KM**2 * np.outer(heights, np.radians(np.diff(lon_edges)))


def cover(
    geometry: Geometry, lat: Axis, lon: Axis, turns: Iterable[int] = range(-720, 721, 360)
) -> tuple[Array, Array]:
    """The cells that a shape touches, and its km2 in each."""
    west, south, east, north = geometry.bounds
    sides = _sides(geometry)

    def window(edges: Array, low: float, high: float) -> tuple[int, int]:
        first = max(int(np.searchsorted(edges, low, side="right")) - 1, 0)
        return first, min(int(np.searchsorted(edges, high)), edges.size - 1)

    cells, overlaps = [np.empty(0, int)], [np.empty(0)]
    bottom, top = window(lat.edges, south, north)
    for turn in turns:
        left, right = window(lon.edges + turn, west, east)
        if top > bottom and right > left:
            edges = lat.edges[bottom : top + 1], lon.edges[left : right + 1] + turn
            overlap = _overlap(sides, *edges)
            row, column = np.nonzero(overlap > 1e-11 * cell_areas(*edges))  # above rounding
            cells.append(lat.order[bottom + row] * lon.order.size + lon.order[left + column])
            overlaps.append(overlap[row, column])
    return np.concatenate(cells), np.concatenate(overlaps)


def _sides(geometry: Geometry) -> Array:
    """Each side's (start or end, lon or lat), with the inside on its right."""
    rings = shapely.get_rings(
        shapely.get_parts(shapely.orient_polygons(geometry, exterior_cw=True))
    )
    points, ring = shapely.get_coordinates(rings, return_index=True)
    return np.stack([points[:-1], points[1:]], axis=1)[ring[:-1] == ring[1:]]


def _overlap(sides: Array, lat_edges: Array, lon_edges: Array) -> Array:
    """A shape's km2 in each cell, by Green's theorem.

    Sides are cut at the grid's lines. A piece heading east adds the strip south of it, and one
    heading west takes it away. The work grows with the outline's length plus the cells.
    """
    start, step = sides[:, 0], sides[:, 1] - sides[:, 0]
    every = np.arange(len(sides))
    owners, cuts = [every, every], [np.zeros(len(sides)), np.ones(len(sides))]
    for axis, edges in enumerate((lon_edges, lat_edges)):
        first = np.searchsorted(edges, sides[:, :, axis].min(axis=1), side="right")
        counts = np.maximum(np.searchsorted(edges, sides[:, :, axis].max(axis=1)) - first, 0)
        owner = np.repeat(every, counts)
        crossed = np.arange(owner.size) + (first - np.cumsum(counts) + counts)[owner]
        owners.append(owner)
        cuts.append((edges[crossed] - start[owner, axis]) / step[owner, axis])
    owner, cut = np.concatenate(owners), np.concatenate(cuts)
    order = np.lexsort((cut, owner))
    owner, cut = owner[order], cut[order]
    piece = np.flatnonzero(owner[:-1] == owner[1:])
    owner, length = owner[piece], cut[piece + 1] - cut[piece]
    lon, lat = (start[owner] + step[owner] * (cut[piece] + length / 2)[:, None]).T
    width, height = np.radians(step[owner] * length[:, None]).T

    rows, columns = lat_edges.size, lon_edges.size - 1  # the extra row is north of the grid
    row = np.searchsorted(lat_edges, lat, side="right") - 1
    column = np.searchsorted(lon_edges, lon, side="right") - 1
    kept = (row >= 0) & (column >= 0) & (column < columns)
    sines = np.sin(np.radians(lat_edges))
    mean_sine = np.sin(np.radians(lat)) * np.sinc(height / (2 * np.pi))
    own, widths = (
        np.bincount((row * columns + column)[kept], values[kept], rows * columns).reshape(rows, -1)
        for values in (width * (mean_sine - sines[row]), width)
    )
    from_north = np.cumsum(widths[:0:-1], axis=0)[::-1]
    return EARTH_RADIUS_KM**2 * (own[:-1] + from_north * np.diff(sines)[:, None])
