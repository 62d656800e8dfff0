"""A final fit, and its file.

model.nc has one group for each season and lead. In it, `shared` holds what is pooled and `cells`
each cell's own arrays. Nothing is pickled.
"""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

from gridcast.conventions import Array, Categories, month_label
from gridcast.errors import GridcastError
from gridcast.forecast.cases import Cases
from gridcast.forecast.fitting import fit_cells, frame_of
from gridcast.forecast.frame import Arrays
from gridcast.forecast.layout import CELLS_PER_TILE
from gridcast.forecast.outlook import fit_climatology, predict, scenario_ranks
from gridcast.forecast.problem import Problem
from gridcast.forecast.settings import Settings
from gridcast.forecast.target import Target
from gridcast.io.results import disk_errors, write_netcdf
from gridcast.seasons import Season

FORMAT_VERSION = 2
_PARTS_AT_ONCE = 16  # each write has a cost of its own


@dataclass(frozen=True)
class Model:
    """Every model of one season and lead."""

    season: Season
    lead: int
    target: Target
    settings: Settings
    shared: Arrays
    cells: Iterable[Arrays] | xr.Dataset
    """Each cell's arrays: in parts, to be written once; or joined along `cell`."""
    labels: Mapping[str, Any]
    """Whatever else the writer wants to find again, as JSON."""

    @property
    def last_year(self) -> int:
        """The last season that it learned from."""
        return int(self.shared["frame.train"][-1])


def remembered(problem: Problem, shared: Arrays) -> Arrays:
    """A shared fit with what is needed to pose its problem again, and to recognise it."""
    return shared | {
        "sample.cell": problem.sample.cell,
        "sample.weight": problem.weight,
        "table.lat": problem.table.lat,
        "table.lon": problem.table.lon,
    }


def final_cells(problem: Problem, cases: Cases, shared: Arrays, settings: Settings) -> Arrays:
    """Some cells' part of a final fit."""
    frame = frame_of(problem, shared)
    state = fit_cells(frame, cases, shared, settings)
    state |= fit_climatology(frame, cases, shared, settings)
    ranks = scenario_ranks(frame, cases, shared, state).T
    return state | {"cell": cases.cell, "ladder": cases.ladder, "ranks": ranks}


def forecast_cells(
    problem: Problem, cases: Cases, shared: Arrays, own: xr.Dataset, year: int, settings: Settings
) -> Arrays:
    """One year's forecast for some cells, from their part `own` of a stored fit."""
    state = arrays_of(own)
    same_cells = np.array_equal(state["cell"], cases.cell)
    if not same_cells or not np.allclose(state["ladder"], cases.ladder, 1e-4, 1e-4, equal_nan=True):
        raise GridcastError(
            "These observations do not give the index that the model was fitted to. Pass the whole "
            "record on the same grid, calibration years included, or fit again."
        )
    if not np.array_equal(problem.table.lat, shared["table.lat"], equal_nan=True) or (
        not np.array_equal(problem.table.lon, shared["table.lon"], equal_nan=True)
    ):
        raise GridcastError(
            "These are not the predictors that the model was fitted to. "
            "Pass the same ones, on the same grids and with the same windows, or fit again."
        )
    for name, present in problem.table.presence().items():
        if present.any() and not present[problem.table.years == year].any():
            raise GridcastError(
                f"The predictor '{name}' lacks values for the months up to the issue month "
                f"{month_label(problem.season.issue(year, problem.lead))}. "
                "Update it, give it a delay, choose an earlier issue month or leave it out."
            )
    found = predict(frame_of(problem, shared), cases, shared, state, np.array([year]), settings)
    return {
        name: values[:, 0] if name in ("probability", "expected") else values[0]
        for name, values in found.items()
    }


def own_part(cells: xr.Dataset, numbers: Array) -> xr.Dataset:
    """The part of `Model.cells` that belongs to one tile, whose cells are `numbers`."""
    rows = np.flatnonzero(np.isin(cells["cell"], numbers))
    return cells.isel(cell=slice(rows[0], rows[-1] + 1) if len(rows) else slice(0))


def _dims(name: str, values: Array, first: int = 0) -> list[str]:
    return [f"{name}.{axis}" for axis in range(first, values.ndim)]


def _concatenated(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def joined(parts: Iterable[Arrays]) -> xr.Dataset:
    """Parts of `Model.cells` as one Dataset."""
    whole = _concatenated(list(parts))
    return xr.Dataset({name: (["cell", *_dims(name, v, 1)], v) for name, v in whole.items()})


def arrays_of(data: xr.Dataset) -> Arrays:
    return {str(name): variable.to_numpy() for name, variable in data.variables.items()}


def write_models(path: Path, header: xr.Dataset, models: Iterable[Model]) -> None:
    """Write models, a part at a time, under a header of the grid's coordinates and attributes."""
    write_netcdf(header.assign_attrs(format_version=np.int32(FORMAT_VERSION)), path)
    chunk = min(math.prod(header.sizes.values()), CELLS_PER_TILE)
    for number, model in enumerate(models):
        facts = {name: asdict(getattr(model, name)) for name in ("season", "target", "settings")}
        parts = [arrays_of(model.cells)] if isinstance(model.cells, xr.Dataset) else model.cells
        with disk_errors(path), netCDF4.Dataset(path, "a") as file:
            group = file.createGroup(f"model_{number}")
            group.facts = json.dumps(facts | {"lead": model.lead, "labels": model.labels})
            shared, cells = group.createGroup("shared"), group.createGroup("cells")
            for name, values in model.shared.items():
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


def read_models(path: Path) -> tuple[xr.DataTree, list[Model]]:
    """The open file, for the caller to close, and its models, whose cells are read when used."""
    try:
        tree = xr.open_datatree(path, engine="netcdf4", cache=False)
    except OSError as error:
        raise GridcastError(f"{path} cannot be read as a model: {error.strerror}.") from error
    version = tree.attrs.get("format_version")
    if version not in (1, 2) or not tree.children:
        tree.close()
        if version is None or version in (1, 2):
            raise GridcastError(f"{path} is not a gridcast model. Give the path of a model.nc.")
        raise GridcastError(
            f"{path} has format {version}, from a newer gridcast. Upgrade gridcast."
        )
    models = [_model(group) for group in tree.children.values()]
    return tree, [_from_version_1(model) for model in models] if version == 1 else models


def _from_version_1(model: Model) -> Model:
    """The same forecasts: no bound but four standard deviations, and a nominal reference."""

    def unbounded(lines: Array) -> Array:
        return np.concatenate([lines, np.full_like(lines[..., :2], np.inf) * [-1, 1]], axis=-1)

    assert isinstance(model.cells, xr.Dataset)
    cells, shared = arrays_of(model.cells), dict(model.shared)
    shared |= {"frame.lines": unbounded(shared["frame.lines"]), "frame.reach": np.array(np.inf)}
    zeros = np.zeros((len(cells["cell"]), 2))
    cells |= {name: values + zeros for name, values in cells.items() if name.endswith(".level")}
    cells |= {
        "scaling.lines": unbounded(cells["scaling.lines"]),
        "scaling.level": zeros,
        "scaling.spread": zeros + 1,
        "scaling.floor": zeros[:, 0] - np.inf,
        "climatology.probability": zeros[..., None] + model.settings.categories.shares,
        "climatology.expected": zeros,
    }
    return replace(model, shared=shared, cells=joined([cells]))


def _tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()
    }


def _model(group: xr.DataTree) -> Model:
    facts = json.loads(group.attrs["facts"])
    categories = Categories(**_tuples(facts["settings"].pop("categories")))
    shared, cells = (group.children[name].to_dataset(inherit=False) for name in ("shared", "cells"))
    return Model(
        Season(**facts["season"]),
        facts["lead"],
        Target(**_tuples(facts["target"])),
        Settings(**_tuples(facts["settings"]), categories=categories),
        arrays_of(shared),
        cells,
        facts["labels"],
    )
