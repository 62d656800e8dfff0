"""Moving data from one grid to another, or to points.

Between grids of latitude and longitude, both methods are a weighted mean along each axis. The
conservative weights are areas of overlap on the sphere (Jones 1999, Mon. Wea. Rev. 127, 2204).
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import pairwise, product
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from gridcast.conventions import Array
from gridcast.errors import GridcastError
from gridcast.grid.boxes import Box, cell_edges, cut_box

_SAME = 1e-4  # degrees
_CHUNK_VALUES = 4_000_000
LARGEST_UNPROJECTED = 4_000_000
"""The most cells that a projected grid is put on at once."""


def regrid(
    data: xr.DataArray, like: xr.DataArray | xr.Dataset, conservative: bool = False
) -> xr.DataArray:
    """`data` on the grid, or at the places, of `like`. Lazy if `data` is.

    Conservative regridding keeps area totals, as rain needs; a place gets the cell it lies in.
    Otherwise values are interpolated bilinearly, or averaged where `like` is more than twice as
    coarse. Missing cells are left out of the mean, so coasts keep their values; a cell with
    nothing under it is missing, never zero.

    Example:
        >>> gridcast.regrid(sst, like=rain)
    """
    if "lat" not in data.dims or "lon" not in data.dims:
        return _match_places(data, like)
    if "lat" not in like.coords or "lon" not in like.coords:
        raise GridcastError(
            f"'{data.name}' is a grid, and the places it is wanted at have no coordinates. "
            "Give them `lat` and `lon`."
        )
    data = cut_box(data, None).transpose(..., "lat", "lon")
    on_grid = "lat" in like.dims and "lon" in like.dims
    rows, columns = (
        _weights(data[axis].to_numpy(), like[axis].to_numpy().ravel(), axis, conservative, on_grid)
        for axis in ("lat", "lon")
    )
    if not rows.nnz or not columns.nnz:
        raise GridcastError(
            f"'{data.name}' does not overlap the region it is wanted for. "
            "Check that both files cover the same area."
        )
    used = slice(columns.indices.min(), columns.indices.max() + 1)
    data, columns = data.isel(lon=used), columns[:, used]
    space = ("lat", "lon") if on_grid else ("place",)
    bands = [
        _regrid_band(data, rows[band], columns if on_grid else columns[band], space)
        for band in (_bands(data, rows, columns) if on_grid else [slice(None)])
    ]
    result = xr.DataArray(
        xr.Variable.concat(bands, space[0]) if len(bands) > 1 else bands[0],
        {name: value for name, value in data.coords.items() if not {"lat", "lon"} & {*value.dims}},
        name=data.name,
    ).assign_attrs(data.attrs)
    if not on_grid and "place" not in like.dims:
        result = result.squeeze("place")
    names = [name for name in ("lat", "lon", "place") if name in like.coords]
    return result.assign_coords({name: like[name].variable for name in names})


def _match_places(data: xr.DataArray, like: xr.DataArray | xr.Dataset) -> xr.DataArray:
    if "lat" in like.dims or (like.sizes.get("place", 1) == 1) < (data.sizes.get("place", 1) == 1):
        raise GridcastError(
            f"'{data.name}' has too few places to spread over the region. "
            "Use a grid, or a table of the same stations."
        )
    if data.sizes.get("place", 1) == like.sizes.get("place", 1) == 1:
        data = data.squeeze("place", drop=True) if "place" in data.dims else data
        return data.expand_dims(place=like["place"], axis=-1) if "place" in like.dims else data
    if "place" in like.dims:
        data = data.assign_coords(place=_spelt_like(data["place"].data, like["place"].data))
    if "place" not in like.dims or not np.isin(like["place"], data["place"]).any():
        raise GridcastError(
            f"'{data.name}' has none of the places it is wanted at. Spell their names alike."
        )
    return data.reindex(place=like["place"].to_numpy())


def _spelt_like(names: Array, wanted: Array) -> list[Any]:
    """`names`, with those that differ from a wanted one only in case or spaces spelt like it."""

    def plain(name: Any) -> str:
        return "".join(str(name).casefold().split())

    own, spellings = set(names.tolist()), Counter(map(plain, names))
    free = {plain(name): name for name in wanted.tolist() if name not in own}
    kept = set(wanted.tolist())
    return [
        name if name in kept or spellings[plain(name)] > 1 else free.get(plain(name), name)
        for name in names.tolist()
    ]


def _weights(
    source: Array, target: Array, axis: str, conservative: bool, on_grid: bool
) -> sparse.csr_array:
    """(target, source) weights along one axis. `source` ascends; `target` is in any order."""
    source, target = source.astype(np.float64), target.astype(np.float64)
    positions = np.arange(source.size)
    if axis == "lon":  # the source three times round, so that the seam is like anywhere else
        edges = cell_edges(source)
        if edges[-1] - edges[0] > 360 - (edges[1] - edges[0]) / 2:
            source, positions = np.r_[source - 360, source, source + 360], np.tile(positions, 3)
        middle = (edges[0] + edges[-1]) / 2
        if on_grid:
            target = np.unwrap(target, period=360)
        turns = np.round((target - middle) / 360)
    else:
        turns = np.zeros(target.size)
    edges = cell_edges(source, lone_width=_spacing(target) if on_grid else 1)
    centres = target - 360 * turns
    if on_grid and (conservative or _spacing(target) > 2.01 * _spacing(source)):
        order = np.argsort(target)
        bounds = np.empty((2, target.size))
        ordered = cell_edges(target[order], lone_width=_spacing(source))
        bounds[:, order] = ordered[:-1], ordered[1:]
        row, column, weight = _overlaps(edges, bounds - 360 * turns, axis)
    else:
        row = np.flatnonzero((centres >= edges[0] - _SAME) & (centres <= edges[-1] + _SAME))
        at = np.interp(centres[row], source, np.arange(source.size))
        at = np.where(conservative | (np.abs(at - at.round()) < 1e-3), at.round(), at)
        row, column = np.r_[row, row], np.r_[np.floor(at), np.ceil(at)].astype(int)
        weight = np.r_[1 - at % 1, at % 1]
    shape = (target.size, positions.max() + 1)
    kept = weight > 0
    row, column, weight = row[kept], positions[column[kept]], weight[kept]
    return sparse.csr_array((weight / np.bincount(row, weight)[row], (row, column)), shape=shape)


def _spacing(centres: Array) -> float:
    return float(np.median(np.abs(np.diff(centres)))) if centres.size > 1 else 1.0


def _overlaps(edges: Array, bounds: Array, axis: str) -> tuple[Array, Array, Array]:
    low, high = bounds
    first = np.maximum(np.searchsorted(edges, low + _SAME) - 1, 0)
    counts = np.maximum(np.minimum(np.searchsorted(edges, high - _SAME), edges.size - 1) - first, 0)
    row = np.repeat(np.arange(low.size), counts)
    column = first[row] + np.arange(row.size) - (np.cumsum(counts) - counts)[row]
    ends = np.array([np.maximum(edges[column], low[row]), np.minimum(edges[column + 1], high[row])])
    if axis == "lat":
        ends = np.sin(np.deg2rad(ends.clip(-90, 90)))
    return row, column, ends[1] - ends[0]


def _bands(data: xr.DataArray, rows: sparse.csr_array, columns: sparse.csr_array) -> list[slice]:
    """Runs of target rows, each small enough to hold over all time."""
    if data.chunks is None:
        return [slice(None)]
    values = data.size // (data.sizes["lat"] * data.sizes["lon"]) * rows.shape[0] * columns.shape[0]
    count = min(rows.shape[0], max(len(data.chunksizes["lat"]), -(-values // (8 * _CHUNK_VALUES))))
    return [slice(*ends) for ends in pairwise(np.linspace(0, rows.shape[0], count + 1, dtype=int))]


def _regrid_band(
    data: xr.DataArray, rows: sparse.csr_array, columns: sparse.csr_array, space: tuple[str, ...]
) -> xr.Variable:
    used = slice(rows.indices.min(), rows.indices.max() + 1) if rows.nnz else slice(0, 1)
    source, rows = data.variable.isel(lat=used), rows[:, used]
    shape = (rows.shape[0], columns.shape[0])[: len(space)]
    if source.chunks is not None:
        sizes = dict.fromkeys(source.dims[1:], -1)
        if source.ndim > 2:
            largest = max(source[0].size, source[0, ..., 0, 0].size * int(np.prod(shape)))
            longest = max(1, _CHUNK_VALUES // largest)
            if source.chunks[0][0] > 2 * longest:
                sizes[source.dims[0]] = longest
        source = source.chunk({**sizes, "lat": -1})
    return xr.apply_ufunc(
        _weighted_mean,
        source,
        kwargs={"rows": rows, "columns": columns, "on_grid": len(space) == 2},
        input_core_dims=[["lat", "lon"]],
        output_core_dims=[space],
        exclude_dims={"lat", "lon"},
        dask="parallelized",
        output_dtypes=[np.result_type(data.dtype, np.float32)],
        dask_gufunc_kwargs={"output_sizes": dict(zip(space, shape, strict=True))},
    )


def _weighted_mean(
    values: Array, rows: sparse.csr_array, columns: sparse.csr_array, on_grid: bool
) -> Array:
    if on_grid:
        weights = sparse.kron(rows, columns, format="csr")
    else:  # each place has its own row of both
        ones = [np.ones((1, size)) for size in values.shape[-2:]]
        weights = sparse.kron(rows, ones[1], "csr").multiply(sparse.kron(ones[0], columns, "csr"))
    return _means(values, weights, (rows.shape[0], columns.shape[0])[: 1 + on_grid])


def _means(values: Array, weights: sparse.csr_array, shape: tuple[int, ...]) -> Array:
    precision = np.result_type(values.dtype, np.float32)
    maps = values.reshape(-1, values.shape[-2] * values.shape[-1]).astype(precision, copy=False)
    weights = weights.astype(precision)
    present = ~np.isnan(maps)
    means = weights @ np.where(present, maps, 0).T
    # Most records have the same holes, the sea, in every month.
    cover = weights @ (present[:1] if (present == present[:1]).all() else present).T
    with np.errstate(invalid="ignore"):
        means /= cover
    return means.T.reshape(*values.shape[:-2], *shape)


def unprojection(
    data: xr.DataArray, box: Box | None
) -> tuple[xr.DataArray, Callable[[xr.DataArray], xr.DataArray] | None]:
    """For a grid along `y` and `x`: the part that a box needs, and what puts that on degrees.

    The new grid depends on the whole of the old one alone. Each new cell is the mean of the old
    cells under nine points spread over it, so it is the same in any box.
    """
    if "y" not in data.dims:
        return data, None
    from scipy.spatial import KDTree

    if min(data.sizes["y"], data.sizes["x"]) < 2:
        raise GridcastError("A projected grid needs two rows and two columns. Use a larger part.")
    lat, lon = _cell_centres(data)
    axes, diagonal = _like_spacing(lat, lon)
    shape = [axis.size for axis in axes.values()]
    like = cut_box(xr.DataArray(np.broadcast_to(False, shape), axes), box)
    if like.size > LARGEST_UNPROJECTED:
        raise GridcastError(
            f"On latitudes and longitudes it has {like.size:,} cells, and the limit is "
            f"{LARGEST_UNPROJECTED:,}. Give a `box`."
        )
    north, east = (like[name].to_numpy().astype(float) for name in axes)
    height, width = (_spacing(axis) / 3 * np.arange(-1, 2) for axis in axes.values())
    margin = 3 * (height[2] + np.rad2deg(diagonal))
    near = np.flatnonzero((lat > north[0] - margin) & (lat < north[-1] + margin) & ~np.isnan(lon))
    tree = KDTree(_on_sphere(lat.flat[near], lon.flat[near]))
    targets, sources = [], []
    for up, along in product(height, width):
        points = _on_sphere(*np.meshgrid(north + up, east + along, indexing="ij"))
        found = tree.query(points.reshape(-1, 3), distance_upper_bound=diagonal * 0.51)[1]
        targets.append(np.flatnonzero(found < near.size))
        sources.append(near[found[targets[-1]]])
    rows, columns = np.divmod(np.concatenate(sources), lat.shape[1])
    if not rows.size:
        raise GridcastError(f"The box {box} holds none of the data. Check its edges.")
    part = data.isel(y=slice(rows.min(), rows.max() + 1), x=slice(columns.min(), columns.max() + 1))
    cells = (rows - rows.min()) * part.sizes["x"] + columns - columns.min()
    weights = sparse.csr_array(
        (np.ones(cells.size), (np.concatenate(targets), cells)),
        shape=(like.size, part.sizes["y"] * part.sizes["x"]),
    )
    part = part.drop_vars(["lat", "lon", "area"], errors="ignore")
    return part, partial(_unproject, weights=weights, like=like)


def _unproject(data: xr.DataArray, weights: sparse.csr_array, like: xr.DataArray) -> xr.DataArray:
    if data.chunks is not None:
        data = data.chunk({**dict.fromkeys(data.dims[:1], "auto"), "y": -1, "x": -1})
    return xr.apply_ufunc(
        partial(_means, weights=weights, shape=like.shape),
        data,
        input_core_dims=[["y", "x"]],
        output_core_dims=[["lat", "lon"]],
        dask="parallelized",
        output_dtypes=[data.dtype],
        dask_gufunc_kwargs={"output_sizes": dict(like.sizes)},
        keep_attrs=True,
    ).assign_coords(like.coords)


def _cell_centres(data: xr.DataArray) -> tuple[Array, Array]:
    """Latitudes and longitudes (y, x): the file's own, or else from its CF grid mapping."""
    if "lat" in data.coords and "lon" in data.coords:
        lat, lon = (data[name].transpose("y", "x").to_numpy() for name in ("lat", "lon"))
        return lat, lon
    import pyproj

    try:
        crs = pyproj.CRS.from_cf(data.attrs["mapping"])
        to_degrees = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    except (pyproj.exceptions.ProjError, KeyError) as error:
        raise GridcastError(
            f"Its grid mapping cannot be read ({error}). Add each cell's latitude and longitude."
        ) from error
    in_km = str(data["x"].attrs.get("units")).lower().startswith("k")
    scale = 1000 / crs.axis_info[0].unit_conversion_factor if in_km else 1
    x, y = (data[name].to_numpy().astype(float) * scale for name in ("x", "y"))
    lon, lat = to_degrees.transform(*np.meshgrid(x, y))
    return np.where(np.isfinite(lat), lat, np.nan), lon


def _like_spacing(lat: Array, lon: Array) -> tuple[dict[str, Array], float]:
    """Axes through the middle cell that cover a grid, and its cells' diagonal in radians."""
    stride = max(1, min(lat.shape) // 200)
    corners = [
        _on_sphere(*(axis[rows, columns][::stride, ::stride] for axis in (lat, lon)))
        for rows, columns in product((slice(-1), slice(1, None)), repeat=2)
    ]
    wide, tall, diagonal = (np.linalg.norm(other - corners[0], axis=-1) for other in corners[1:])
    reach = float(np.nanquantile(diagonal, 0.99))
    if (lat == lat[:, :1]).all() and (lon == lon[:1]).all():  # plain axes, stored as maps
        return {"lat": lat[:, 0], "lon": lon[0]}, reach
    placed = np.flatnonzero(~np.isnan(lat + lon))
    middle = placed[np.abs(placed - (len(lat) // 2 * lat.shape[1] + lat.shape[1] // 2)).argmin()]
    north, east = float(lat.flat[middle]), float(lon.flat[middle])
    step = float(f"{np.rad2deg(np.nanmedian(np.minimum(wide, tall))):.2g}")
    across = float(f"{step / max(np.cos(np.deg2rad(north)), 0.2):.2g}")

    def axis(centre: float, offsets: Array, spacing: float) -> Array:
        first, last = (round(end(offsets) / spacing) for end in (np.nanmin, np.nanmax))
        return np.round(centre + spacing * np.arange(first, last + 1), 4)

    rows, columns = (
        axis(north, lat - north, step),
        axis(east, (lon - east + 180) % 360 - 180, across),
    )
    return {"lat": rows[abs(rows) <= 90], "lon": columns}, reach


def _on_sphere(lat: Array, lon: Array) -> Array:
    north, east = np.deg2rad(lat, dtype=float), np.deg2rad(lon, dtype=float)
    return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], -1)
