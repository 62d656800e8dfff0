"""Moving data from one latitude-longitude grid to another, or to points.

Both methods are a weighted mean along latitude and another along longitude. The conservative
weights are areas of overlap on the sphere (Jones 1999, Mon. Wea. Rev. 127, 2204-2210).
"""

from collections import Counter
from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from gridcast.conventions import Array
from gridcast.errors import GridcastError
from gridcast.grid.boxes import cell_edges, cut_box

_SAME = 1e-4  # degrees
_CHUNK_VALUES = 4_000_000


def regrid(
    data: xr.DataArray, like: xr.DataArray | xr.Dataset, conservative: bool = False
) -> xr.DataArray:
    """`data` on the grid, or at the places, of `like`. Lazy if `data` is.

    Conservative regridding keeps area totals, as rain needs; a place gets the cell it lies in.
    Otherwise values are interpolated bilinearly, or averaged where `like` is more than twice as
    coarse. Missing cells are left out of the mean, so coasts keep their values; a cell with
    nothing under it is missing, never zero.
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
    precision = np.result_type(values.dtype, np.float32)
    maps = values.reshape(-1, values.shape[-2] * values.shape[-1]).astype(precision, copy=False)
    if on_grid:
        weights = sparse.kron(rows, columns, format="csr")
    else:  # each place has its own row of both
        ones = [np.ones((1, size)) for size in values.shape[-2:]]
        weights = sparse.kron(rows, ones[1], "csr").multiply(sparse.kron(ones[0], columns, "csr"))
    weights = weights.astype(precision)
    present = ~np.isnan(maps)
    means = weights @ np.where(present, maps, 0).T
    # Most records have the same holes, the sea, in every month.
    cover = weights @ (present[:1] if (present == present[:1]).all() else present).T
    with np.errstate(invalid="ignore"):
        means /= cover
    return means.T.reshape(*values.shape[:-2], *(rows.shape[0], columns.shape[0])[: 1 + on_grid])
