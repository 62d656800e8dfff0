"""The data behind the bulletin's interactive map."""

import base64
from typing import Any

import numpy as np
import shapely
import xarray as xr

from gridcast.conventions import Array, variable_name
from gridcast.products import painting, scales, style, words
from gridcast.products.ground import Ground, rings
from gridcast.products.results import Outlook, Results

WIDTH = 1000
MISSING = -32768
_MOST_NUMBERS = 500_000  # about 1.3 MB of the page
_MOST_CELLS = 6000
_MOST_POINTS = 20_000  # of one outline


def explorer_data(results: Results) -> dict[str, Any]:
    """Each cell's shape and figures. A large grid is thinned evenly, and the page says so."""
    ground, categories = results.ground, results.categories
    models = sorted(results.run["models"], key=lambda model: model != results.headline)
    per_cell = len(results.outlooks) * len(models) * (len(categories.limits) + 3)
    chosen, step = _chosen_cells(ground, min(_MOST_CELLS, _MOST_NUMBERS // per_cell))
    return {
        "missing": MISSING,
        "step": step,
        "cells": len(chosen),
        "colours": {"none": scales.NO_DATA, "unjudged": scales.NOT_JUDGED},
        "models": [style.model_label(model) for model in models],
        "outlooks": [_figures(results, outlook, models, chosen) for outlook in results.outlooks],
        **_geometry(ground, chosen, step),
    }


def _views(results: Results, outlook: Outlook) -> list[dict[str, Any]]:
    """What can be mapped, each with its key."""
    chances = [
        (words.event(name), scales.probability_scale(results.normal(outlook, name)))
        for name in results.categories.names[1:]
    ]
    views = [(f"Chance of {name}", "chance", scale) for name, scale in chances] + [
        (f"Expected {results.index}", "number", scales.index_scale(results.categories, fine=True)),
        ("Skill of past forecasts (RPSS)", "number", scales.skill_scale()),
    ]
    return [
        {
            "name": name,
            "kind": kind,
            "edges": [round(100 * edge, 6) for edge in scale.edges],
            "colours": scale.colours,
            "ticks": scale.tick_labels,
            "normal": scale.normal and scales.chance(scale.normal),
        }
        for name, kind, scale in views
    ]


def _chosen_cells(ground: Ground, most: int) -> tuple[Array, int]:
    valid = np.isfinite(ground.flat(ground.like))
    if ground.kind != "grid":
        step = -(-valid.size // most)
        return np.arange(valid.size)[::step], step
    numbers = ground.on_grid(np.arange(valid.size))
    step = max(int(np.sqrt(valid.sum() / most)), 1)
    while valid[numbers[::step, ::step]].sum() > most:
        step += 1
    chosen = numbers[::step, ::step].ravel()
    return chosen[valid[chosen]], step


def _figures(
    results: Results, outlook: Outlook, models: list[str], chosen: Array
) -> dict[str, Any]:
    """Hundredths as 16-bit integers: by model, then each view and whether skill is shown."""

    def hundredths(field: xr.DataArray) -> Array:
        values = np.rint(100 * results.ground.flat(field)[chosen].astype(float))
        return np.where(np.isnan(values), MISSING, values.clip(-32000, 32000)).astype("<i2")

    skill = results.skill[["rpss", "significant"]].sel(
        season=outlook.season.name, lead=outlook.lead
    )
    rows: list[Array] = []
    for model in models:
        fields = [results.chance(outlook, name, model) for name in results.categories.names[1:]]
        fields.append(outlook.fields[f"{variable_name(model)}_expected"])
        fields += [skill[name].sel(model=model) for name in ("rpss", "significant")]
        rows += map(hundredths, fields)
    rows.append(hundredths(outlook.fields["judged"]))
    return {
        "name": outlook.name + " (over)" * outlook.over,
        "views": _views(results, outlook),
        "figures": base64.b64encode(np.concatenate(rows).tobytes()).decode(),
    }


def _geometry(ground: Ground, chosen: Array, step: int) -> dict[str, Any]:
    """Paths in the SVG's own units, and a name for each cell."""
    if ground.kind == "list":
        return {"kind": "list", "names": [ground.names[cell] for cell in chosen]}
    west, east, south, north = ground.extent
    height = round(WIDTH * ground.aspect)

    def placed(lon: Array, lat: Array) -> Array:
        across, down = (lon - west) / (east - west), (north - lat) / (north - south)
        return np.column_stack([WIDTH * across, height * down]).round(1)

    def path(shapes: Array, most: int = _MOST_POINTS) -> str:
        tolerance = (east - west) / WIDTH / 2
        while shapely.get_num_coordinates(shapes).sum() > most:
            shapes, tolerance = (
                shapely.simplify(shapes, tolerance, preserve_topology=False),
                2 * tolerance,
            )
        points, starts = rings(shapes)
        pairs = zip(placed(*points.T).tolist(), starts, strict=True)
        return "".join(f"{'M' if start else ' '}{x:g} {y:g}" for (x, y), start in pairs)

    drawn: dict[str, Any] = {
        "kind": ground.kind,
        "height": height,
        "land": path(ground.land),
        "borders": not ground.own_borders,
        "outline": path(ground.outline),
        "region": "" if ground.region is ground.outline else path(ground.region),
        "zones": path(ground.zone_shapes),
        "sea": painting.SEA,
        "earth": scales.NO_DATA if ground.kind == "grid" and not ground.boundary else painting.LAND,
    }
    if ground.kind != "grid":
        drawn["names"] = [ground.names[cell] for cell in chosen]
    if ground.kind == "zones":
        shapes = ground.zone_shapes[np.array(ground.zone_of_place)[chosen]]
        share = max(2 * _MOST_POINTS // len(shapes), 12)
        return drawn | {"paths": [path(np.array([shape]), share) for shape in shapes]}
    lon, lat = (axis[chosen] for axis in ground.points)
    if ground.kind == "points":
        return drawn | {"points": placed(lon, lat).tolist()}
    rows, columns = np.divmod(chosen, ground.lon.order.size)
    rows, columns = np.argsort(ground.lat.order)[rows], np.argsort(ground.lon.order)[columns]
    x, y = ground.lon.edges, ground.lat.edges
    corner = placed(x[columns], y.take(rows + step, mode="clip"))
    opposite = placed(x.take(columns + step, mode="clip"), y[rows])
    return drawn | {
        "boxes": np.column_stack([corner, opposite]).tolist(),
        "degrees": np.column_stack([lat, 180 - (180 - lon) % 360]).round(3).tolist(),
    }
