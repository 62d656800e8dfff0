"""A final fit, and its file.

model.nc has one group for each season and lead. In it, `shared` holds what is pooled and `cells`
each cell's own arrays, under dotted names. Nothing is pickled.
"""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from itertools import islice
from pathlib import Path
from typing import Any, Self

import netCDF4
import numpy as np
import xarray as xr

from gridcast.conventions import Array, Arrays, Categories
from gridcast.errors import GridcastError
from gridcast.forecast import format_1
from gridcast.forecast.fitting import CellFit, SharedFit
from gridcast.forecast.store import flatten, rebuild
from gridcast.forecast.target import Target
from gridcast.indices.definitions import INDICES, READY_MADE, Index
from gridcast.io.results import disk_errors, write_netcdf
from gridcast.models.settings import Settings
from gridcast.seasons import Season, SeasonLead

FORMAT_VERSION = 2
_CELLS_A_CHUNK = 256
_PARTS_AT_ONCE = 16  # each write has a cost of its own


@dataclass(frozen=True)
class Pooled:
    """A shared fit, with what is needed to lay out its design again and to recognise it."""

    shared: SharedFit
    sample: Array
    lat: Array
    lon: Array
    """Where each candidate lies."""
    layout: str | None = None
    """What each is, by `layout_of`. Release 0.1.0 kept none."""


@dataclass(frozen=True)
class Fit:
    """Every model of one season and lead."""

    run: SeasonLead
    target: Target
    settings: Settings
    pooled: Pooled
    labels: Mapping[str, Any]
    """Whatever else the writer wants to find again, as JSON."""
    cells: xr.Dataset = field(default_factory=xr.Dataset)
    """Each cell's arrays, as the file has them. They may not have been read yet."""
    version: int = FORMAT_VERSION

    @property
    def last_year(self) -> int:
        """The last season that it learned from."""
        return int(self.pooled.shared.features.train[-1])

    def with_cells(self, parts: Iterable[CellFit]) -> Self:
        whole = _concatenated(list(parts))
        variables = {name: (["cell", *_dims(name, one, 1)], one) for name, one in whole.items()}
        return replace(self, cells=xr.Dataset(variables))

    def within(self, cells: Array) -> Self:
        """The fit of just one tile, whose cells these are."""
        rows = np.flatnonzero(np.isin(self.cells["cell"], cells))
        own = slice(rows[0], rows[-1] + 1) if len(rows) else slice(0)
        return replace(self, cells=self.cells.isel(cell=own))

    def cell_fit(self) -> CellFit | None:
        if not self.cells.sizes["cell"]:
            return None
        arrays = _arrays_of(self.cells)
        if self.version == 1:
            arrays = format_1.cells(arrays, self.target.categories, self.pooled.shared.calibration)
        return rebuild(CellFit, arrays)


def _dims(name: str, values: Array, first: int = 0) -> list[str]:
    return [f"{name}.{axis}" for axis in range(first, values.ndim)]


def _concatenated(parts: Sequence[CellFit]) -> Arrays:
    flat = [flatten(part) for part in parts]
    return {name: np.concatenate([part[name] for part in flat]) for name in flat[0]}


def _arrays_of(data: xr.Dataset) -> Arrays:
    return {str(name): variable.to_numpy() for name, variable in data.variables.items()}


def _facts(fit: Fit) -> dict[str, Any]:
    settings = {one.name: getattr(fit.settings, one.name) for one in fields(Settings)}
    settings["models"] = list(fit.settings.named)
    if callable(settings["method"]):  # a fit no longer needs its selector
        settings["method"] = Settings.method
    return {
        "season": asdict(fit.run.season),
        "lead": fit.run.lead,
        "target": asdict(replace(fit.target, index=READY_MADE)) | {"index": fit.target.index.name},
        "settings": settings,
        "given": fit.settings.given,
        "labels": fit.labels,
    }


def write_fits(
    path: Path, header: xr.Dataset, fits: Iterable[tuple[Fit, Iterable[CellFit]]]
) -> None:
    """Write fits, a few tiles at a time, under a header of coordinates and attributes."""
    write_netcdf(header.assign_attrs(format_version=np.int32(FORMAT_VERSION)), path)
    chunk = min(math.prod(header.sizes.values()), _CELLS_A_CHUNK)
    for number, (fit, parts) in enumerate(fits):
        with disk_errors(path), netCDF4.Dataset(path, "a") as file:
            group = file.createGroup(f"model_{number}")
            group.facts = json.dumps(_facts(fit), default=lambda number: number.item())
            shared, cells = group.createGroup("shared"), group.createGroup("cells")
            for name, values in flatten(fit.pooled).items():
                _created(shared, name, values, 0)[...] = values
            count = cells.createDimension("cell", None)
            remaining = iter(parts)
            while several := list(islice(remaining, _PARTS_AT_ONCE)):
                start = len(count)
                for name, values in _concatenated(several).items():
                    if name not in cells.variables:
                        _created(cells, name, values, chunk)
                    if values.size:
                        cells[name][start : start + len(values)] = values


def _created(group: Any, name: str, values: Array, chunk: int) -> Any:
    """A variable for `values`, whose first axis is the cell if it has a `chunk` of cells."""
    leading = ["cell"] if chunk else []
    dims, shape = _dims(name, values, len(leading)), values.shape[len(leading) :]
    for dim, size in zip(dims, shape, strict=True):
        group.createDimension(dim, size)
    chunks = [chunk, *(max(size, 1) for size in shape)] if leading else None
    is_bool = values.dtype == bool
    variable = group.createVariable(
        name, "i1" if is_bool else values.dtype, [*leading, *dims], chunksizes=chunks
    )
    if is_bool:
        variable.setncattr("dtype", "bool")  # xarray's way of reading it back
    return variable


def open_fits(path: Path) -> tuple[xr.DataTree, dict[SeasonLead, xr.DataTree]]:
    """The open file, for the caller to close, and the group of each season and lead."""
    try:
        tree = xr.open_datatree(path, engine="netcdf4", cache=False)
    except OSError as error:
        raise GridcastError(f"{path} cannot be read as a model: {error.strerror}.") from error
    version, groups = tree.attrs.get("format_version", 0), list(tree.children.values())
    if version > FORMAT_VERSION:
        tree.close()
        raise GridcastError(
            f"{path} has format {version}, from a newer gridcast. Upgrade gridcast."
        )
    if not (version and groups and all("facts" in group.attrs for group in groups)):
        tree.close()
        raise GridcastError(f"{path} is not a gridcast model. Give the path of a model.nc.")
    facts = [json.loads(group.attrs["facts"]) for group in groups]
    runs = [SeasonLead(Season(**one["season"]), one["lead"]) for one in facts]
    return tree, dict(zip(runs, groups, strict=True))


def stored_labels(group: xr.DataTree) -> dict[str, Any]:
    return json.loads(group.attrs["facts"])["labels"]


def _tuples(entries: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(one) if isinstance(one, list) else one for name, one in entries.items()}


def read_fit(group: xr.DataTree, models: Sequence[Any] = (), index: Index | None = None) -> Fit:
    """The fit in a group. A file holds no code, so a user's own `models` and `index` are given."""
    facts, version = json.loads(group.attrs["facts"]), int(group.root.attrs["format_version"])
    shared, cells = (group.children[name].to_dataset(inherit=False) for name in ("shared", "cells"))
    pooled = _arrays_of(shared)
    if version == 1:
        facts, pooled = format_1.facts(facts), format_1.shared(pooled, facts)
    target, settings = _tuples(facts["target"]), _tuples(facts["settings"])
    indices = INDICES | {one.name: one for one in (READY_MADE, index) if one}
    given = Settings(tuple(models)).named
    missing = [name for name in facts["given"] if isinstance(given.get(name, ""), str)]
    if missing or target["index"] not in indices:
        what = f"model '{missing[0]}'" if missing else f"index '{target['index']}'"
        raise GridcastError(
            f"The fit uses your own {what}, and a file holds no code. Pass it again, as in "
            f"Forecaster.load(path, {'models=[...]' if missing else 'index=...'})."
        )
    own = {name: given[name] for name in facts["given"]}
    settings["models"] = tuple(Settings.entry(name, own.get(name)) for name in settings["models"])
    target["index"] = indices[target["index"]]
    target["categories"] = Categories(**_tuples(target["categories"]))
    run = SeasonLead(Season(**facts["season"]), facts["lead"])
    fit = Target(**target), Settings(**settings), rebuild(Pooled, pooled)
    return Fit(run, *fit, facts["labels"], cells, version)
