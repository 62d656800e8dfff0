"""What the bulletin needs to show one zone in a view of its own."""

import base64
from typing import Any

import numpy as np
import pandas as pd

from gridcast.products import explorer, scales, tables, words
from gridcast.products.view import Outlook, View
from gridcast.results import File, pick

# Counted once for each outlook. The zones most at risk come first.
_MOST_VIEWS, _MOST_HISTORIES = 10_002, 2400
_BLANK = 255


def finder_data(results: View, facts: list[tables.ZoneFacts]) -> dict[str, Any] | None:
    if not facts:
        return None
    risk = pd.concat([own.zones["headline"] for own in facts], axis=1).max(axis=1)
    zones = tables.ranked(results, risk, _MOST_VIEWS // len(facts) - 1)
    rows, charted = risk.index.get_indexer(zones), zones[: _MOST_HISTORIES // len(facts)]
    return {
        "zones": zones,
        "whole": tables.zone_label(results, zones[0]),
        "left_out": 0 if results.single else len(risk) - len(zones),
        "groups": _coded([results.groups.get(zone, "") for zone in zones]),
        "conditions": _texts(tables.conditions_columns(results), rows),
        "leans": words.LEANS,
        "colours": [*scales.LEAN_COLOURS, scales.NO_DATA],
        "outcomes": list(scales.OUTCOMES.values()),
        "places": results.places_are_zones,
        "outlooks": [
            {
                "name": own.outlook.name,
                "timing": words.timing(own.outlook) + " (now over)" * own.outlook.over,
                "skilful": words.has_skill(results, own.outlook),
                "lean": own.zones["lean"].to_numpy()[rows].tolist(),
                "main": _texts(own.main, rows),
                "more": _texts(own.more, rows),
                "history": _years(results.observed_area(own.outlook.season), charted),
                "trigger": _trigger(results, own.outlook, charted),
            }
            for own in facts
        ],
        **_shapes(results, zones),
    }


def _coded(texts: list[str]) -> list[Any]:
    """The distinct texts, and which each zone has."""
    codes, distinct = pd.factorize(np.array(texts, object))
    return [distinct.tolist(), codes.tolist()]


def _texts(columns: tables.Columns, rows: Any) -> list[Any]:
    return [
        [heading, *_coded([column[row].text * bool(column[row].value) for row in rows])]
        for heading, column in tables.filled(columns).items()
    ]


def _years(table: pd.DataFrame, zones: list[str]) -> dict[str, Any] | None:
    """A table of years by zones, as one byte for each, zone after zone."""
    if table.empty:
        return None
    years = range(table.index.min(), table.index.max() + 1)
    values = table.reindex(years, columns=zones).astype(float).round().fillna(_BLANK)
    packed = base64.b64encode(values.to_numpy(np.uint8).T.tobytes()).decode()
    return {"first": years[0], "count": len(years), "bytes": packed}


def _trigger(results: View, outlook: Outlook, zones: list[str]) -> dict[str, Any] | None:
    if not results.holds(File.TRIGGER_YEARS):
        return None
    pieces = results.pieces(File.TRIGGER_YEARS)
    own = (pick(piece, season=outlook.season.name, lead=outlook.lead) for piece in pieces)
    rows = pd.concat(piece[piece["zone"].isin(zones)] for piece in own)
    rows = rows[outlook.season.end(rows["year"]) <= results.issue]
    if rows.empty:
        return None
    rows["outcome"] = 2 * rows["happened"].astype(float) + rows["fired"].astype(float)
    return {
        name: _years(rows.pivot(index="year", columns="zone", values=name), zones)
        for name in ("chance", "threshold", "outcome")
    }


def _shapes(results: View, zones: list[str]) -> dict[str, Any]:
    """Each zone's outline on the map, or its point; the whole region has neither."""
    ground = results.ground
    if ground.kind == "list" or results.single:
        return {}
    if ground.zones and set(ground.zones.names) & set(zones):
        drawn = dict(
            zip(ground.zones.names, explorer.paths(ground, ground.zone_shapes), strict=True)
        )
    elif ground.kind == "zones":
        shapes = ground.zone_shapes[np.array(ground.zone_of_place)]
        drawn = dict(zip(ground.names, explorer.paths(ground, shapes), strict=True))
    elif ground.kind == "points":
        radius = round(float(np.clip(120 / np.sqrt(len(ground.names)), 6, 22)))
        drawn = {
            name: f"M{x - radius:g} {y:g}a{radius} {radius} 0 1 0 0-.01Z"
            for name, (x, y) in zip(
                ground.names, explorer.placed(ground, *ground.points), strict=True
            )
        }
    else:
        return {}
    land = (ground.outline if ground.boundary else ground.land) if ground.kind == "points" else None
    return {
        "height": explorer.height(ground),
        "paths": [drawn.get(zone, "") for zone in zones],
        "land": "" if land is None else "".join(explorer.paths(ground, land)),
    }
