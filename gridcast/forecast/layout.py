"""What each row that selection may choose stands for. A fit keeps it, to name its predictors."""

import itertools
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from gridcast.conventions import Array
from gridcast.forecast.cases import RECENT_WINDOWS
from gridcast.forecast.predictors import Predictor
from gridcast.models.candidates import Block, Candidates
from gridcast.models.features import pool_owners

_LAYERS = ("model", "level", "place")


def _labels(axis: xr.DataArray) -> list[str]:
    values, units = np.atleast_1d(axis).tolist(), axis.attrs.get("units", "")
    return [f"{f'{one:g}' if isinstance(one, float) else one} {units}".strip() for one in values]


def layout_of(table: Candidates, predictors: Mapping[str, Predictor]) -> str:
    """As JSON, the runs of rows: the table's, the patterns, and then a cell's own predictors."""

    def run(kind: str, block: Block, count: int) -> dict[str, Any]:
        if block.kind == "regional":
            return {"kind": "regional", "count": count, "window": block.window, "layers": [{}]}
        one = predictors[block.name]
        points = one.points
        axes = [dim for dim in points.dims if dim not in ("lat", "lon")]
        axes += [name for name in _LAYERS if name in points.coords and not points[name].ndim]
        labels = itertools.product(*(_labels(points[axis]) for axis in axes))
        layers = [dict(zip(map(str, axes), values, strict=True)) for values in labels]
        if kind in ("pattern", "overhead"):  # each spans the layers, except a model's own point
            varied = [dim for dim in points.dims if (kind, dim) != ("overhead", "model")]
            layers = [{k: v for k, v in layer.items() if k not in varied} for layer in layers]
            layers = layers[:: len(layers) // (block.models if kind == "overhead" else 1)]
        return {
            "kind": kind,
            "count": count,
            "predictor": block.name,
            "long_name": str(points.attrs.get("long_name", "")),
            "window": int(block.window),
            "yearly": "season_months" in one.values.attrs,
            "delay": int(one.delay),
            "layers": layers,
        }

    runs = [run(block.kind, block, block.stop - block.start) for block in table.blocks]
    patterns = pool_owners(table)[len(table.values) :]
    for block in table.main_blocks():
        if count := int((patterns == block.name).sum()):
            runs.append(run("pattern", block, count))
    for quantity in range(sum(block.kind == "regional" for block in table.blocks)):
        own = {"kind": "recent", "count": 1, "quantity": quantity, "layers": [{}]}
        runs += [own | {"window": window} for window in RECENT_WINDOWS]
    runs += [
        run("overhead", block, block.models)
        for block in table.blocks
        if block.kind == "dynamical" and len(np.unique(table.lat[block.rows])) > 1
    ]
    return json.dumps(runs)


def rows_of(layout: str, rows: Array) -> list[dict[str, Any]]:
    """The entry of the layout for each of `rows`, with its one `layer` and its `position`."""
    runs = json.loads(layout)
    starts = np.cumsum([0, *(run["count"] for run in runs)])
    found = []
    for row, number in zip(rows, np.searchsorted(starts, rows, "right") - 1, strict=True):
        run, position = runs[number], int(row - starts[number])
        layer = run["layers"][position * len(run["layers"]) // run["count"]]
        found.append(run | {"position": position, "layer": layer})
    return found
