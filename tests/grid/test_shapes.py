import json

import numpy as np
import pyproj
import pytest
import shapely

from gridcast import GridcastError
from gridcast.grid.shapes import (
    country_box,
    default_zones,
    load_boundary,
    load_zones,
    read_shapes,
    write_shapes,
)
from tests.grid.areas import sphere_area

NAMES = ["کوئٹہ", "Türbat", "<script>", "=a/b"]
BOXES = [shapely.box(66 + n, 29, 67 + n, 30) for n in range(4)]


def geojson(path, shapes, names, encoding="utf-8", **extra):
    features = [
        {"type": "Feature", "properties": {"DISTRICT": name}, "geometry": shape.__geo_interface__}
        for name, shape in zip(names, shapes, strict=True)
    ]
    content = {"type": "FeatureCollection", "features": features, **extra}
    path.write_text(json.dumps(content, ensure_ascii=False), encoding=encoding)
    return path


def projected(shapes, crs):
    transformer = pyproj.Transformer.from_crs(4326, crs, always_xy=True)
    dense = shapely.segmentize(shapes, 0.02)
    return shapely.transform(dense, transformer.transform, interleaved=False)


def gis_file(path, shapes, names, crs, **options):
    raw = pytest.importorskip("pyogrio.raw")
    columns = [np.array(names, dtype=object)]
    options |= {"crs": crs, "geometry_type": "Polygon", "encoding": "UTF-8"}
    raw.write(path, shapely.to_wkb(shapes), columns, ["DISTRICT"], **options)
    return path


def test_todays_provinces_tile_pakistan():
    pakistan = load_boundary("pakistan")
    provinces = default_zones(pakistan)
    areas = dict(zip(provinces.names, map(sphere_area, provinces.geometries), strict=True))
    assert len(areas) == 7
    assert sum(areas.values()) == pytest.approx(sphere_area(pakistan.geometry), rel=1e-10)
    # The official figures; Khyber Pakhtunkhwa's is 74,521 without the former tribal areas.
    assert areas["Khyber Pakhtunkhwa"] == pytest.approx(101_741, rel=0.02)
    assert areas["Balochistan"] == pytest.approx(347_190, rel=0.02)


def test_countries_go_by_any_name_and_only_pakistan_has_zones():
    assert {load_boundary(name).name for name in (" KENYA ", "ken")} == {"Kenya"}
    assert load_boundary("Ivory Coast").name == load_boundary("côte d'ivoire").name
    assert load_boundary("FRA").name == "France"
    assert default_zones(load_boundary("kenya")) is None
    with pytest.raises(GridcastError, match="Did you mean 'Pakistan'"):
        load_boundary("pakistn")


def test_a_box_crosses_the_date_line_in_one_piece():
    assert country_box("pakistan") == pytest.approx((60.84, 77.05, 23.7, 37.05), abs=0.01)
    west, east, *_ = country_box("fiji")
    assert 174 < west < 180 < east < 183


@pytest.mark.parametrize("form", ["utf-8", "utf-8-sig", "utf-16", "utm", ".shp", ".gpkg"])
def test_every_format_and_projection_gives_the_same_zones(tmp_path, form):
    if form.startswith("."):
        path = gis_file(tmp_path / f"z{form}", projected(BOXES, 32642), NAMES, "EPSG:32642")
    elif form == "utm":
        crs = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32642"}}
        path = geojson(tmp_path / "z.json", projected(BOXES, 32642), NAMES, crs=crs)
    else:
        path = geojson(tmp_path / "z.GeoJSON", BOXES, NAMES, form)
    zones = load_zones(path, "district")
    assert (zones.names, zones.source) == (NAMES, path.name)
    assert shapely.area(shapely.symmetric_difference(zones.geometries, BOXES)).max() < 1e-5


def test_invalid_shapes_are_repaired_and_names_made_distinct(tmp_path):
    bow_tie = shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 2)])
    doubled = shapely.MultiPolygon([shapely.box(0, 0, 2, 1), shapely.box(1, 0, 3, 1)])
    shapes = [bow_tie, doubled, *BOXES, shapely.Point(0, 0)]
    path = geojson(tmp_path / "z.json", shapes, ["tie", "all", "twin", " twin", None, 7, "dot"])
    zones = load_zones(path, "DISTRICT")
    assert zones.names == ["tie", "all (zone)", "twin", "unnamed 5", "7"]
    assert shapely.is_valid(zones.geometries).all()
    assert shapely.area(zones.geometries).tolist() == [2, 3, 2, 1, 1]


def test_a_shape_over_the_date_line_keeps_its_size(tmp_path):
    leaping = shapely.Polygon([(178, -18), (-178, -18), (-178, -16), (178, -16)])
    path = geojson(tmp_path / "z.json", [leaping, shapely.box(-180, 0, 180, 1)], ["isle", "belt"])
    assert shapely.area(load_zones(path, "DISTRICT").geometries).tolist() == [8, 360]


def test_a_region_survives_writing(tmp_path):
    boundary = load_boundary("pakistan")
    zones = load_zones(geojson(tmp_path / "z.json", BOXES, NAMES), "DISTRICT")
    assert read_shapes(tmp_path / "region.geojson") == (None, None)
    write_shapes(tmp_path / "region.geojson", boundary, zones)
    assert read_shapes(tmp_path / "region.geojson") == (boundary, zones)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: None, "does not exist"),
        (lambda path: path.write_text("{"), "not GeoJSON"),
        (lambda path: path.write_text("[1]"), "not GeoJSON"),
        (lambda path: geojson(path, [], []), "no polygons"),
        (lambda path: geojson(path, [shapely.Point(1, 1)], ["a"]), "no polygons"),
        (lambda path: geojson(path, projected(BOXES, 32642), NAMES), "not longitude and latitude"),
        (lambda path: geojson(path, BOXES, NAMES), "Did you mean 'DISTRICT'"),
    ],
)
def test_a_bad_file_gives_one_message_that_names_it(tmp_path, make, message):
    make(tmp_path / "z.geojson")
    with pytest.raises(GridcastError, match=f"z.geojson.*{message}"):
        load_zones(tmp_path / "z.geojson", "distrct")


def test_a_choice_of_layers_or_a_lone_shp_is_refused(tmp_path):
    for layer in ("provinces", "districts"):
        gis_file(tmp_path / "z.gpkg", BOXES, NAMES, "EPSG:4326", layer=layer)
    with pytest.raises(GridcastError, match="2 layers"):
        load_boundary(tmp_path / "z.gpkg")
    gis_file(tmp_path / "z.shp", BOXES, NAMES, "EPSG:4326").with_suffix(".shx").unlink()
    with pytest.raises(GridcastError, match="needs its"):
        load_boundary(tmp_path / "z.shp")


def test_districts_of_one_name_in_two_provinces_stay_apart(tmp_path):
    features = [
        {
            "type": "Feature",
            "properties": {"name": name, "Province": province},
            "geometry": shapely.geometry.mapping(shapely.box(n, 0, n + 1, 1)),
        }
        for n, (name, province) in enumerate([("Kot", "A"), ("Kot", "B"), ("Dir", "B")])
    ]
    path = tmp_path / "zones.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    zones = load_zones(path, group="PROVINCE")
    assert zones.groups == {"Kot (A)": "A", "Kot (B)": "B", "Dir": "B"}
    with pytest.raises(GridcastError, match="no field 'state' to group"):
        load_zones(path, group="state")
