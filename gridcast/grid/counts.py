"""Putting a map of people, hectares or any other count on the cells of each zone, losing none."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import shapely
import xarray as xr
from scipy import sparse
from shapely import Geometry

from gridcast.conventions import Array, space_dims
from gridcast.errors import GridcastError
from gridcast.grid.shapes import Boundary, Zones
from gridcast.grid.zones import Axis, cell_areas, cover, grid_axes, zone_weights

MOST_PIXELS = 4_000_000_000
_PIXELS_AT_ONCE = 1_000_000
_HECTARES_A_KM2 = 100
_SHARES = {"%": 100, "percent": 100, "fraction": 1}
_DENSITY = re.compile(r"(.*?)\s*(?:(?:/|per)\s*(?:km\^?2|km²|sq\.? ?km)|km\^?-2)", re.IGNORECASE)
_LEAST_COVERED = 0.9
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
    """Each zone's whole count, on the grid or off it."""
    units: str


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
    units = (units or str(layer.attrs.get("units", ""))).strip()
    plain = zone_weights(like, boundary, zones)
    if "place" in layer.dims:
        weights = (plain.matrix > 0) @ sparse.diags_array(_by_place(layer, like))
        found = Counts(plain.names, sparse.csr_array(weights), weights.sum(axis=1), units)
    elif set(layer.dims) != {"lat", "lon"}:
        raise GridcastError(f"A layer is one map on lat and lon, and this has {list(layer.dims)}.")
    else:
        found = _from_map(layer, like, plain.names, plain.matrix, (boundary, zones), units)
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
    names: list[str],
    areas: sparse.csr_array,
    shapes: tuple[Boundary | None, Zones | None],
    units: str,
) -> Counts:
    boundary, zones = shapes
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
        parts = parts if zones and names[1:] == zones.names else []
    parts.insert(0, boundary.geometry if boundary else frame)
    _check_extent(layer, parts[0] if boundary else None)

    total, weights = np.zeros(len(parts)), sparse.csr_array((len(parts), like.size))
    for zone, cell, amount in _pieces(layer, parts, cells, units):
        total += np.bincount(zone, amount, len(parts))
        weights += sparse.csr_array(
            (amount[cell >= 0], (zone[cell >= 0], cell[cell >= 0])), weights.shape
        )
    if not is_grid:  # a zone's count is shared among its places
        own = areas[: len(parts)]
        weights = sparse.csr_array(sparse.diags_array(total / own.sum(axis=1).clip(1e-300)) @ own)
        if len(parts) > 1 and not boundary:
            weights = sparse.csr_array(sparse.vstack([weights[1:].sum(axis=0)[None], weights[1:]]))
    density = _DENSITY.fullmatch(units)
    counted = "ha" if units.lower() in _SHARES else density[1] if density else units
    return Counts(names[: len(parts)], weights, total, counted)


def _check_extent(layer: xr.DataArray, region: Geometry | None) -> None:
    if layer.size > MOST_PIXELS:
        raise GridcastError(
            f"The layer has {layer.size:,} pixels, and the limit is {MOST_PIXELS:,}."
        )
    if region is not None:
        lat, lon = (Axis(axis.edges[[0, -1]], np.zeros(1, int)) for axis in grid_axes(layer))
        if (
            share := cover(region, lat, lon)[1].sum() / cover(region, *_GLOBE)[1].sum()
        ) < _LEAST_COVERED:
            raise GridcastError(
                f"The layer misses {1 - share:.0%} of the region, where nothing would be counted. "
                "Use a map that covers it."
            )


def _pieces(
    layer: xr.DataArray, shapes: list[Geometry], cells: tuple[Axis, Axis], units: str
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


def _per_km2(window: xr.DataArray, km2: Array, units: str) -> Array:
    values, whole = (
        window.compute(scheduler="synchronous").to_numpy().astype(float),
        _SHARES.get(units.lower()),
    )
    if whole:
        return _checked(values, whole) * _HECTARES_A_KM2 / whole
    if _DENSITY.fullmatch(units):
        return _checked(values)
    if window.attrs.get("unprojected"):
        raise GridcastError(
            "The layer is on a projected grid, from which counts cannot be moved without loss. "
            "Convert it with `gdalwarp -t_srs EPSG:4326 -r sum`, or give a density."
        )
    return _checked(values) / km2.clip(1e-300)
