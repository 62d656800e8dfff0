"""A final fit, and its file.

model.nc has one group for each season and lead. In it, `shared` holds what is pooled and `cells`
each cell's own arrays, under dotted names. Nothing is pickled.
"""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields, replace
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
from gridcast.io.packed import PackedFile, Packer, stored_parts
from gridcast.models.settings import Settings
from gridcast.seasons import Season, SeasonLead

FORMAT_VERSION = 2
_CELLS_A_CHUNK = 256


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
    rows: Array | None = None
    """Which of `cells` are meant, if not all. A file may have been written in other tiles."""

    @property
    def last_year(self) -> int:
        """The last season that it learned from."""
        return int(self.pooled.shared.features.train[-1])

    def with_cells(self, parts: Iterable[CellFit]) -> Self:
        whole = _concatenated(list(map(flatten, parts)))
        variables = {name: (["cell", *_dims(name, one, 1)], one) for name, one in whole.items()}
        return replace(self, cells=xr.Dataset(variables))

    def within(self, cells: Array) -> Self:
        """The fit of just one tile, whose cells these are."""
        rows = np.flatnonzero(np.isin(self.cells["cell"], cells))
        span = slice(rows[0], rows[-1] + 1) if len(rows) else slice(0)
        return replace(self, cells=self.cells.isel(cell=span), rows=rows - (span.start or 0))

    def cell_fit(self) -> CellFit | None:
        if not self.cells.sizes["cell"]:
            return None
        arrays = _arrays_of(self.cells)
        rows = np.arange(len(arrays["cell"])) if self.rows is None else self.rows
        rows = rows[np.argsort(arrays["cell"][rows])]
        arrays = {name: values[rows] for name, values in arrays.items()}
        if self.version == 1:
            arrays = format_1.cells(arrays, self.target.categories, self.pooled.shared.calibration)
        return rebuild(CellFit, arrays)


def _dims(name: str, values: Array, first: int = 0) -> list[str]:
    return [f"{name}.{axis}" for axis in range(first, values.ndim)]


def _concatenated(flat: Sequence[Arrays]) -> Arrays:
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


class FitWriter(PackedFile):
    """A model.nc under a header of the grid's coordinates and attributes. Use it in a `with`."""

    def __init__(self, path: Path, header: xr.Dataset) -> None:
        super().__init__(path, header.assign_attrs(format_version=np.int32(FORMAT_VERSION)))
        self._groups = (f"model_{number}" for number in itertools.count())

    def write(self, fit: Fit, parts: Iterable[CellFit], count: int) -> None:
        """Add a fit whose `count` cells come a tile at a time."""
        facts = json.dumps(_facts(fit), default=lambda number: number.item())
        group = self._begin(facts, flatten(fit.pooled), count)
        pack, start = Packer(sizes={"cell": _CELLS_A_CHUNK}), 0
        for arrays in _in_chunks(map(flatten, parts), min(_CELLS_A_CHUNK, count)):
            packed = {n: pack(one, ["cell", *_dims(n, one, 1)], {}) for n, one in arrays.items()}
            self.add(packed, {"cell": start}, group)
            start += len(arrays["cell"])

    def copy(self, path: Path, group: str) -> None:
        """Add a fit as another file has it."""
        with netCDF4.Dataset(path) as file:
            facts, count = file[group].facts, len(file[group]["cells"].dimensions["cell"])
        with _opened(path, f"{group}/shared") as shared:
            own = self._begin(facts, _arrays_of(shared), count)
        for parts in stored_parts(path, {}, f"{group}/cells"):
            self.add(parts, {}, own)

    def _begin(self, facts: str, shared: Arrays, count: int) -> str:
        """Start a group, and return the path of its `cells`."""
        with self.netcdf() as file:
            group = file.createGroup(name := next(self._groups))
            group.facts = facts
            group.createGroup("cells").createDimension("cell", count)
            pooled = group.createGroup("shared")
            for key, values in shared.items():
                for dim, size in zip(_dims(key, values), values.shape, strict=True):
                    pooled.createDimension(dim, size)
                is_bool = values.dtype == bool
                variable = pooled.createVariable(
                    key, "i1" if is_bool else values.dtype, _dims(key, values)
                )
                variable[...] = values
                if is_bool:
                    variable.setncattr("dtype", "bool")  # xarray's way of reading it back
        return f"{name}/cells"


def _in_chunks(parts: Iterable[Arrays], size: int) -> Iterator[Arrays]:
    """The cells again, in whole chunks of `size`. The last is filled up with copies of its own."""
    rest: list[Arrays] = []
    for part in parts:
        whole = _concatenated([*rest, part])
        full = len(whole["cell"]) // size * size
        rest = [{name: values[full:] for name, values in whole.items()}]
        if full:
            yield {name: values[:full] for name, values in whole.items()}
    if count := len(rest[0]["cell"]):
        yield {name: values[np.arange(size) % count] for name, values in rest[0].items()}


def stored_runs(path: Path) -> tuple[int, dict[SeasonLead, tuple[str, dict[str, Any]]]]:
    """A file's format, and the group and the labels of each season and lead in it."""
    try:
        with netCDF4.Dataset(path) as file:
            version = getattr(file, "format_version", 0)
            facts = {name: getattr(group, "facts", None) for name, group in file.groups.items()}
    except OSError as error:
        raise GridcastError(f"{path} cannot be read as a model: {error.strerror}.") from error
    if version > FORMAT_VERSION:
        raise GridcastError(
            f"{path} has format {version}, from a newer gridcast. Upgrade gridcast."
        )
    if not (version and facts and all(facts.values())):
        raise GridcastError(f"{path} is not a gridcast model. Give the path of a model.nc.")
    read = {group: json.loads(str(text)) for group, text in facts.items()}
    return int(version), {
        SeasonLead(Season(**one["season"]), one["lead"]): (group, one["labels"])
        for group, one in read.items()
    }


def _opened(path: Path, group: str) -> xr.Dataset:
    return xr.open_dataset(path, group=group, engine="netcdf4", cache=False, mask_and_scale=False)


def _tuples(entries: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(one) if isinstance(one, list) else one for name, one in entries.items()}


@contextmanager
def read_fit(
    path: Path, group: str, models: Sequence[Any] = (), index: Index | None = None
) -> Iterator[Fit]:
    """The fit in a group, whose cells are read when they are used.

    A file holds no code, so a user's own `models` and `index` are given.
    """
    with netCDF4.Dataset(path) as file:
        facts, version = json.loads(file[group].facts), int(file.format_version)
    with _opened(path, f"{group}/shared") as shared:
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
    with _opened(path, f"{group}/cells") as cells:
        yield Fit(run, *fit, facts["labels"], cells, version)
