"""Boundaries and zones: the bundled outlines, and users' polygon files."""

import json
import logging
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely import Geometry
from shapely.affinity import translate

from gridcast.conventions import WHOLE_REGION, Array
from gridcast.errors import GridcastError, require, suggest
from gridcast.grid.boxes import Box

log = logging.getLogger(__name__)

BUNDLED = Path(__file__).with_name("natural_earth")
STEPS_PER_DEGREE = 1000
NATURAL_EARTH = "Natural Earth"
LARGEST_FILE_MB = 500
MOST_ZONES = 20_000
_SLIVER = 0.005
_GEOJSON = (".geojson", ".json")


@dataclass(frozen=True)
class Boundary:
    """A region's outline in degrees of longitude and latitude, and where it came from."""

    geometry: Geometry
    name: str
    source: str
    countries: tuple[str, ...] = field(default=(), compare=False)
    """The ISO codes of the countries that it was named by."""


@dataclass(frozen=True)
class Zones:
    """Named parts of a region, such as provinces, districts or basins."""

    names: list[str]
    geometries: list[Geometry]
    source: str
    groups: dict[str, str] = field(default_factory=dict)
    """The larger part, such as a province, that each zone belongs to."""


def load_boundary(name_or_path: str | Path | Sequence[str]) -> Boundary:
    """The outline of countries, by English name or ISO code, or of a file's polygons."""
    if not isinstance(name_or_path, str | os.PathLike):
        found = {one.name: one for one in map(_country, name_or_path)}
        return Boundary(
            shapely.union_all([one.geometry for one in found.values()]),
            " and ".join(", ".join(found).rsplit(", ", 1)),
            NATURAL_EARTH,
            tuple(dict.fromkeys(code for one in found.values() for code in one.countries)),
        )
    path = Path(name_or_path)
    is_file = isinstance(name_or_path, Path) or path.is_file() or len(path.parts) > 1
    if not is_file and path.suffix.lower() not in (*_GEOJSON, ".shp", ".gpkg", ".zip"):
        return _country(str(name_or_path))
    geometries, _ = _read_polygons(path)
    return Boundary(shapely.union_all(geometries), path.stem, path.name)


def _field(path: Path, records: list[dict[str, Any]], wanted: str, verb: str) -> list[str]:
    """Each feature's text in a field, whatever the letter case of its name."""
    fields = {key.casefold(): key for record in records for key in record}
    if wanted.casefold() not in fields:
        raise GridcastError(
            f"{path} has no field '{wanted}' to {verb} its zones. "
            f"{suggest(wanted, fields.values())}"
        )
    values = (record.get(wanted, record.get(fields[wanted.casefold()])) for record in records)
    return ["" if value is None else " ".join(str(value).split()) for value in values]


def load_zones(
    path: str | Path, name_field: str | None = None, merge: bool = True, group: str | None = None
) -> Zones:
    """Zones from a GeoJSON file, shapefile or GeoPackage.

    `merge` joins features of one name, unless the field `group` puts them in different groups.
    """
    path = Path(path)
    geometries, records = _read_polygons(path)
    names = _field(path, records, name_field or "name", "name")
    groups = _field(path, records, group, "group") if group else [""] * len(names)
    uses = Counter(name for name, _ in set(zip(names, groups, strict=True)))
    parts = defaultdict(list)
    grouped: dict[str, str] = {}
    for number, (geometry, name, own) in enumerate(zip(geometries, names, groups, strict=True), 1):
        name = f"{name} ({own})" if name and own and uses[name] > 1 else name
        name = f"{name} (zone)" if name == WHOLE_REGION else name or f"unnamed {number}"
        parts[name].append(geometry)
        grouped |= {name: own} if own else {}
    if len(parts) > MOST_ZONES:
        raise GridcastError(
            f"{path} has {len(parts):,} zones; the limit is {MOST_ZONES:,}. Use larger zones."
        )
    if not merge:
        names = [name for name, found in parts.items() for _ in found]
        return Zones(names, [shape for found in parts.values() for shape in found], path.name)
    if shared := [name for name, found in parts.items() if len(found) > 1]:
        log.info("%s: features that share a name form one zone: %s", path, ", ".join(shared[:5]))
    merged = [shapely.union_all(found) if len(found) > 1 else found[0] for found in parts.values()]
    return Zones(list(parts), merged, path.name, grouped)


def read_region(
    boundary: Boundary | str | Path | None, zones: Zones | str | Path | None, name_field: str | None
) -> tuple[Boundary | None, Zones | None]:
    """A caller's boundary and zones, each given as such or by its name or file."""
    if boundary is not None and not isinstance(boundary, Boundary):
        boundary = load_boundary(boundary)
    if zones is not None and not isinstance(zones, Zones):
        zones = load_zones(zones, name_field)
    return boundary, zones or default_zones(boundary)


def default_zones(boundary: Boundary | None) -> Zones | None:
    """The provinces of the bundled Pakistan; no other boundary comes with zones."""
    if boundary is None or (boundary.name, boundary.source) != ("Pakistan", NATURAL_EARTH):
        return None
    names, geometries = bundled("pakistan")
    return Zones(list(names), list(geometries), NATURAL_EARTH)


def country_box(name: str) -> Box:
    """A country's west, east, south and north. East exceeds 180 across the date line."""
    return box_around(load_boundary(name).geometry)


def region_shape(boundary: Boundary | None, box: Box | None) -> Geometry:
    """What lies in both the boundary and the box, with longitudes from -180 to 180."""
    shapes = [boundary.geometry] if boundary else []
    if box:
        west, east, south, north = box
        shapes.append(shapely.box(west, south, east + 360 * (east < west), north))
    world = shapely.box(-180, -90, 180, 90)
    turned = (
        shapely.union_all([translate(shape, turn) & world for turn in (-360, 0, 360)])
        for shape in shapes
    )
    return shapely.intersection_all(list(turned))


def countries_in(region: Geometry) -> tuple[str, ...]:
    """The ISO codes of the countries in a region, without slivers where outlines disagree."""
    spellings, shapes = bundled("countries")
    near = np.flatnonzero(shapely.intersects(region, shapes))
    shared = shapely.area(shapely.intersection(region, shapes[near]))
    held = near[(shared > _SLIVER * region.area) | (2 * shared > shapely.area(shapes[near]))]
    return tuple(sorted({code for number in held for code in _codes(spellings[number])}))


def box_around(geometry: Geometry) -> Box:
    """The narrowest west, east, south and north that hold a shape."""
    bounds = shapely.bounds(shapely.get_parts(geometry))
    wests = (bounds[:, 0] + 180) % 360 - 180
    order = np.argsort(wests)
    wests, easts = wests[order], np.maximum.accumulate((wests + bounds[:, 2] - bounds[:, 0])[order])
    west, east = wests[0], easts[-1]
    gaps = wests[1:] - np.maximum(easts[:-1], east - 360)
    if gaps.size and gaps.max() > west + 360 - east:
        widest = gaps.argmax()
        west, east = wests[widest + 1], wests[widest + 1] + 360 - gaps[widest]
    west, east, south, north = np.round([west, east, bounds[:, 1].min(), bounds[:, 3].max()], 9)
    return float(west), float(east), float(south), float(north)


def write_shapes(path: Path, boundary: Boundary | None, zones: Zones | None) -> None:
    """Write a region as GeoJSON. `path` is written directly, so pass one from `io.atomic`."""
    rows = [("boundary", boundary.name, boundary.source, boundary.geometry)] if boundary else []
    if zones:
        pairs = zip(zones.names, zones.geometries, strict=True)
        rows += [("zone", name, zones.source, geometry) for name, geometry in pairs]
    groups = zones.groups if zones else {}
    features = [
        {
            "type": "Feature",
            "properties": {"role": role, "name": name, "source": source}
            | ({"group": groups[name]} if name in groups else {}),
            "geometry": json.loads(shapely.to_geojson(geometry)),
        }
        for role, name, source, geometry in rows
    ]
    collection = {"type": "FeatureCollection", "features": features}
    path.write_text(json.dumps(collection, ensure_ascii=False), encoding="utf-8")


def read_shapes(path: Path) -> tuple[Boundary | None, Zones | None]:
    """What `write_shapes` wrote; (None, None) if there is no such file."""
    boundary, names, geometries, source = None, [], [], ""
    groups: dict[str, str] = {}
    if path.exists():
        for geometry, record in zip(*_read_geojson(path)[:2], strict=True):
            if record["role"] == "boundary":
                boundary = Boundary(geometry, record["name"], record["source"])
            else:
                names.append(record["name"])
                geometries.append(geometry)
                source = record["source"]
                groups |= {names[-1]: record["group"]} if "group" in record else {}
    return boundary, Zones(names, geometries, source, groups) if names else None


@cache
def bundled(name: str) -> tuple[tuple[str, ...], Array]:
    """The names and shapes of 'pakistan', 'countries' or 'land'. '|' parts a country's names."""
    with np.load(BUNDLED / f"{name}.npz") as stored:
        points = np.column_stack(stored["steps"].cumsum(axis=1)) / STEPS_PER_DEGREE
        offsets = (stored["rings"], stored["polygons"], stored["features"])
        shapes = shapely.from_ragged_array(shapely.GeometryType.MULTIPOLYGON, points, offsets)
        return tuple(stored["names"].tolist()), shapes


def _country(name: str) -> Boundary:
    spellings, shapes = bundled("countries")
    countries = [spelling.split("|") for spelling in spellings]
    wanted = " ".join(name.replace("_", " ").split()).casefold()
    found = [n for n, names in enumerate(countries) if wanted in map(str.casefold, names)]
    if not found:
        choices = (spelling for names in countries for spelling in names if not spelling.isupper())
        raise GridcastError(
            f"'{name}' is neither a country nor a file of polygons. {suggest(name, choices)}"
        )
    # Small territories share their country's ISO code.
    largest = max(found, key=lambda number: shapely.area(shapes[number]))
    title, shape = countries[largest][0], shapes[largest]
    if title == "Pakistan":
        shape = shapely.union_all(bundled("pakistan")[1])
    return Boundary(shape, title, NATURAL_EARTH, _codes(spellings[largest]))


def _codes(spellings: str) -> tuple[str, ...]:
    last = spellings.rpartition("|")[2]
    return (last,) if len(last) == 3 and last.isupper() else ()


def _read_polygons(path: Path) -> tuple[list[Geometry], list[dict[str, Any]]]:
    """A file's valid polygons in degrees, and the fields of each."""
    if not path.exists():
        raise GridcastError(f"{path} does not exist. Give a GeoJSON file, shapefile or GeoPackage.")
    if path.stat().st_size > LARGEST_FILE_MB * 1e6:
        raise GridcastError(f"{path} is over {LARGEST_FILE_MB} MB. Simplify its shapes first.")
    reader = _read_geojson if path.suffix.lower() in _GEOJSON else _read_with_gdal
    shapes, records, crs = reader(path)
    kept = np.flatnonzero(shapely.get_dimensions(shapes) == 2)
    shapes = _repaired(_in_degrees(shapely.force_2d(shapes[kept]), crs, path))
    solid = shapely.area(shapes) > 0
    if not solid.any():
        raise GridcastError(f"{path} holds no polygons. Points and lines cannot outline an area.")
    return list(shapes[solid]), [records[number] for number in kept[solid]]


def _read_geojson(path: Path) -> tuple[Array, list[dict[str, Any]], str | None]:
    try:
        content = json.loads(path.read_bytes())
        features = content.get("features", [content])
        outlines = [feature.get("geometry", feature) for feature in features]
        shapes = [outline and shapely.geometry.shape(outline) for outline in outlines]
        crs = content["crs"]["properties"]["name"] if content.get("crs") else None
        records = [dict(feature.get("properties") or {}) for feature in features]
        return np.array(shapes, dtype=object), records, crs
    except (ValueError, LookupError, AttributeError, TypeError, shapely.errors.ShapelyError) as err:
        raise GridcastError(f"{path} is not GeoJSON ({err}). Export it again from a GIS.") from err


def _read_with_gdal(path: Path) -> tuple[Array, list[dict[str, Any]], str | None]:
    pyogrio = require("pyogrio", "gis", f"Reading {path}")
    try:
        layers = [name for name, kind in pyogrio.list_layers(path) if kind]
        if len(layers) != 1:
            raise GridcastError(
                f"{path} holds {len(layers)} layers of shapes ({', '.join(layers)}). "
                "Export the one you want to a file of its own."
            )
        meta, _, shapes, columns = pyogrio.raw.read(path, layer=layers[0])
    except RuntimeError as error:
        raise GridcastError(
            f"{path} cannot be read as polygons ({error}). A shapefile needs its .shx and .dbf "
            "files beside it."
        ) from error
    fields = list(zip(meta["fields"], columns, strict=True))
    records = [{name: values[row] for name, values in fields} for row in range(len(shapes))]
    return shapely.from_wkb(shapes, on_invalid="fix"), records, meta["crs"]


def _in_degrees(shapes: Array, crs: str | None, path: Path) -> Array:
    if crs and shapes.size:
        import pyproj  # slow to import, and most GeoJSON names no projection

        try:
            system = pyproj.CRS(crs)
            to_degrees = pyproj.Transformer.from_crs(system, "OGC:CRS84", always_xy=True)
        except pyproj.exceptions.ProjError as error:
            raise GridcastError(
                f"{path} has an unknown projection, {crs}. Export it in WGS 84."
            ) from error
        if system.is_projected:
            # A straight side in metres is a curve in degrees.
            shapes = shapely.segmentize(shapes, np.maximum(shapely.length(shapes), 1e-9) / 400)
        shapes = shapely.transform(shapes, to_degrees.transform, interleaved=False)
    if not (np.abs(shapely.get_coordinates(shapes)) <= (360.001, 90.001)).all():
        raise GridcastError(
            f"{path} has coordinates that are not longitude and latitude, and no projection "
            "that explains them. Keep a shapefile's .prj beside it, or export it in WGS 84."
        )
    return np.array([_across_date_line(shape) for shape in shapes], dtype=object)


def _across_date_line(shape: Geometry) -> Geometry:
    """Carry an outline that leaps from 180 E to 180 W on eastwards instead."""
    if shape.is_empty or shape.bounds[2] - shape.bounds[0] < 270:
        return shape
    parts = shapely.get_parts(shape)
    for number, part in enumerate(parts):
        leaps = np.abs(np.diff(shapely.get_coordinates(part)[:, 0]))
        if ((leaps > 270) & (leaps < 360)).any():
            parts[number] = shapely.transform(part, lambda x, y: (x % 360, y), interleaved=False)
    return shapely.geometrycollections(parts)


def _repaired(shapes: Array) -> Array:
    """Valid polygons, with overlapping parts joined and stray lines dropped."""
    mixed = shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION
    for number in np.flatnonzero(mixed | ~shapely.is_valid(shapes)):
        parts = shapely.get_parts(shapes[number])
        parts = parts[shapely.get_dimensions(parts) == 2]
        valid = shapely.make_valid(parts, method="structure", keep_collapsed=False)
        shapes[number] = shapely.union_all(valid)
    return shapes
