"""What the bulletin's interactive map needs: each cell's shape, figures and classes."""

import base64
from typing import Any

import numpy as np
import shapely
import xarray as xr

from gridcast.conventions import Array, variable_name
from gridcast.products import painting, scales, style, words
from gridcast.products.ground import Ground, rings
from gridcast.products.view import Outlook, View

WIDTH = 1000
MISSING = -32768
_CLASSES = 16
_MOST_NUMBERS = 400_000  # about 1.1 MB of the page
_MOST_CELLS = 6000
_MOST_POINTS = 10_000  # of one outline


def explorer_data(results: View) -> dict[str, Any]:
    """Each cell's shape and figures. A large grid is thinned evenly, and the page says so."""
    ground, categories = results.ground, results.categories
    models = sorted(results.facts["models"], key=lambda model: model != results.headline)
    per_cell = len(results.outlooks) * len(models) * (len(categories.limits) + 3)
    chosen, step = _chosen_cells(ground, min(_MOST_CELLS, _MOST_NUMBERS // per_cell))
    return {
        "missing": MISSING,
        "classes": _CLASSES,
        "step": step,
        "cells": len(chosen),
        "colours": {"none": scales.NO_DATA, "unjudged": scales.NOT_JUDGED},
        "models": [style.model_label(model) for model in models],
        "outlooks": [_figures(results, outlook, models, chosen) for outlook in results.outlooks],
        **_geometry(ground, chosen, step),
    }


def _views(results: View, outlook: Outlook) -> dict[str, scales.Scale]:
    """What can be mapped, each with its key."""
    return {
        f"Chance of {words.event(name)}": scales.probability_scale(results.normal(outlook, name))
        for name in results.categories.names[1:]
    } | {
        f"Expected {results.index}": scales.index_scale(results.categories, fine=True),
        "Skill of past forecasts (RPSS)": scales.skill_scale(),
    }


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


def _figures(results: View, outlook: Outlook, models: list[str], chosen: Array) -> dict[str, Any]:
    """16-bit integers: by model, then each view and whether skill is shown."""
    views, yes = _views(results, outlook), scales.Scale("", (), ())

    def packed(field: xr.DataArray, scale: scales.Scale) -> Array:
        """Hundredths, and the class of the value before it was rounded."""
        values = results.ground.flat(field)[chosen].astype(float)
        both = np.rint(100 * values).clip(-2000, 2000) * _CLASSES + scale.classes(values)
        return np.where(np.isnan(values), MISSING, both).astype("<i2")

    skill = results.skill_maps[["rpss", "significant"]]
    skill = skill.sel(season=outlook.season.name, lead=outlook.lead).load()
    rows: list[Array] = []
    for model in models:
        fields = [results.chance(outlook, name, model) for name in results.categories.names[1:]]
        fields.append(outlook.fields[f"{variable_name(model)}_expected"])
        fields += [skill[name].sel(model=model) for name in ("rpss", "significant")]
        rows += map(packed, fields, [*views.values(), yes])
    rows.append(packed(outlook.fields["judged"], yes))
    return {
        "name": outlook.name + " (over)" * outlook.over,
        "views": [
            {
                "name": name,
                "colours": scale.colours,
                "ticks": scale.tick_labels,
                "normal": scale.normal and scales.chance(scale.normal),
            }
            for name, scale in views.items()
        ],
        "figures": base64.b64encode(np.concatenate(rows).tobytes()).decode(),
    }


def placed(ground: Ground, lon: Array, lat: Array) -> Array:
    """Points in the units of a page's maps."""
    west, east, south, north = ground.extent
    across, down = (lon - west) / (east - west), (north - lat) / (north - south)
    return np.column_stack([WIDTH * across, height(ground) * down]).round(1)


def height(ground: Ground) -> int:
    return round(WIDTH * ground.aspect)


def paths(ground: Ground, shapes: Array) -> list[str]:
    """Each shape as an SVG path, simplified until all of them are small enough."""
    tolerance, simple = (ground.extent[1] - ground.extent[0]) / WIDTH, shapes
    for step in range(6):
        if shapely.get_num_coordinates(simple).sum() <= _MOST_POINTS + 4 * len(shapes):
            break
        simpler = shapely.simplify(shapes, tolerance * 2**step / 2, preserve_topology=False)
        simple = np.where(shapely.is_empty(simpler), simple, simpler)
    parts, owners = shapely.get_parts(simple, return_index=True)
    points, starts = rings(parts)
    steps = [
        f"{'M' if start else ' '}{x:g} {y:g}"
        for (x, y), start in zip(placed(ground, *points.T).tolist(), starts, strict=True)
    ]
    ends = np.bincount(owners, shapely.get_num_coordinates(parts), len(shapes)).cumsum().astype(int)
    return ["".join(steps[first:last]) for first, last in zip([0, *ends], ends, strict=False)]


def _geometry(ground: Ground, chosen: Array, step: int) -> dict[str, Any]:
    """Paths in the SVG's own units, and a name for each cell."""
    if ground.kind == "list":
        return {"kind": "list", "names": [ground.names[cell] for cell in chosen]}

    def path(shapes: Array) -> str:
        return "".join(paths(ground, shapes))

    drawn: dict[str, Any] = {
        "kind": ground.kind,
        "height": height(ground),
        "land": path(ground.land),
        "borders": not ground.own_borders,
        "outline": path(ground.outline),
        "region": "" if ground.region is ground.outline else path(ground.region),
        "sea": painting.SEA,
        "earth": scales.NO_DATA if ground.kind == "grid" and not ground.boundary else painting.LAND,
    }
    if ground.kind != "grid":
        drawn["names"] = [ground.names[cell] for cell in chosen]
    if ground.kind == "zones":
        shapes = ground.zone_shapes[np.array(ground.zone_of_place)[chosen]]
        return drawn | {"paths": paths(ground, shapes)}
    lon, lat = (axis[chosen] for axis in ground.points)
    if ground.kind == "points":
        return drawn | {"points": placed(ground, lon, lat).tolist()}
    rows, columns = np.divmod(chosen, ground.lon.order.size)
    rows, columns = np.argsort(ground.lat.order)[rows], np.argsort(ground.lon.order)[columns]
    x, y = ground.lon.edges, ground.lat.edges
    corner = placed(ground, x[columns], y.take(rows + step, mode="clip"))
    opposite = placed(ground, x.take(columns + step, mode="clip"), y[rows])
    return drawn | {
        "boxes": np.column_stack([corner, opposite]).tolist(),
        "degrees": np.column_stack([lat, 180 - (180 - lon) % 360]).round(3).tolist(),
    }
