"""Putting a layer on the cells loses none of it."""

import numpy as np
import pytest
import shapely
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from gridcast.errors import GridcastError
from gridcast.grid import counts
from gridcast.grid.counts import zone_counts
from gridcast.grid.shapes import Boundary, Zones
from gridcast.io.layers import open_layer
from tests.decisions.layers import ZONES, raster, write_geotiff

GRID = raster(np.zeros((2, 3)), step=1)
OUTLINE = Boundary(shapely.box(64.5, 24.5, 67.5, 26.5), "box", "synthetic")
PLACES = xr.DataArray(np.zeros(3), {"place": ["Dadu", "Jhang", "Quetta"]})
GAUGES = PLACES.assign_coords(lat=("place", [25, 25, 26]), lon=("place", [65, 65.5, 67]))


def overlaps(centres, step, low, high, measure=lambda edge: edge):
    """The share of each pixel that lies between two lines."""
    edges = np.array([centres - step / 2, centres + step / 2])
    return (np.diff(measure(edges.clip(low, high)), axis=0) / np.diff(measure(edges), axis=0))[0]


def sine(lat):
    return np.sin(np.radians(lat))


@given(
    st.sampled_from([0.07, 0.25, 1, 1.7, 4]),
    st.floats(0, 1),
    st.sampled_from([64.5, -1.5, -80.25, 176.5]),
    st.lists(st.booleans(), min_size=4, max_size=4),
    st.sampled_from([7, 10**6]),
)
def test_counts_are_conserved(step, shift, west, twists, window):
    size = int(3 / step) + 3
    values = np.random.default_rng(size).gamma(0.5, 100, (size, size))
    layer = raster(values, west - shift * step, 24.5 - shift * step, step)
    boxes = [(0, 24.5, 3, 26.5), (0.3, 24.6, 1.9, 26.1), (1.11, 25.2, 1.13, 25.21)]
    shapes = [shapely.box(west + a, b, west + c, d) for a, b, c, d in boxes]
    wanted = [
        [
            overlaps(layer.lat.values, step, *np.clip([y, y + 1], south, north), sine)
            @ values
            @ overlaps(layer.lon.values, step, *(west + np.clip([x, x + 1], left, right)))
            for y in (24.5, 25.5)
            for x in range(3)
        ]
        for left, south, right, north in boxes
    ]
    grid, (descending, turned, transposed, grid_turned) = raster(GRID, west, step=1), twists
    layer = layer[::-1] if descending else layer
    lon = layer.lon % 360 if turned else (layer.lon + 180) % 360 - 180
    layer = layer.assign_coords(lon=lon).sortby("lon")
    grid = grid.assign_coords(lon=grid.lon % 360) if grid_turned else grid
    region = Boundary(shapes[0], "box", "synthetic"), Zones(["a", "b"], shapes[1:], "synthetic")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(counts, "_PIXELS_AT_ONCE", window)
        found = zone_counts(layer.T if transposed else layer, grid, *region)
    np.testing.assert_allclose(found.weights.toarray(), wanted, 1e-6, 1e-6)
    np.testing.assert_allclose(found.total, np.sum(wanted, axis=1), 1e-6)


def test_a_fine_map_is_never_in_memory_whole(monkeypatch):
    monkeypatch.setattr(counts, "_PIXELS_AT_ONCE", 5000)
    sizes, read = [], counts._per_km2
    monkeypatch.setattr(counts, "_per_km2", lambda *one: sizes.append(one[0].size) or read(*one))
    found = zone_counts(raster(np.ones((400, 500)), 63.5, 23.5, 0.01).chunk(100), GRID, OUTLINE)
    assert found.total[0] == pytest.approx(60_000)
    assert max(sizes) < 6000 and sum(sizes) < 62_000


def test_a_geotiffs_no_data_counts_for_nothing(tmp_path):
    values = np.arange(24.0).reshape(4, 6)
    values[0, 0] = values[3, 5] = -99999
    found = zone_counts(open_layer(write_geotiff(tmp_path / "a.tif", values)), GRID, None, ZONES)
    np.testing.assert_allclose(found.weights.toarray()[0], [62, 70, 55, 14, 22, 30])
    np.testing.assert_allclose(found.total[:3], [253, 120, 133])


@pytest.mark.parametrize(
    ("units", "value", "counted", "per_km2"),
    [
        ("%", 25, "ha", 25),
        ("Fraction", 0.25, "ha", 25),
        ("people/km2", 3, "people", 3),
        ("Persons per square kilometer", 3, "Persons", 3),
        ("head km-2", 3, "head", 3),
        ("cattle / ha", 3, "cattle", 300),
        ("kg m-2", 3, "kg", 3e6),
    ],
)
def test_shares_and_densities_are_counted_by_area(units, value, counted, per_km2):
    km2 = 6371.0072**2 * np.radians(3) * (sine(26.5) - sine(24.5))
    found = zone_counts(raster(np.full((4, 6), value), units=units), GRID)
    assert (found.units, found.total[0]) == (counted, pytest.approx(km2 * per_km2))


@pytest.mark.parametrize("units", ["", "persons", "people per pixel", "ha"])
def test_anything_else_is_a_count(units):
    assert zone_counts(raster(np.ones((4, 6))), GRID, units=units).total[0] == pytest.approx(24)


def test_what_lies_beyond_the_grid_is_in_the_total_and_in_no_cell():
    wide = Boundary(shapely.box(64.5, 24.5, 68.5, 26.5), "box", "synthetic")
    found = zone_counts(raster(np.ones((4, 8))), GRID, wide)
    assert (found.total[0], found.weights.sum()) == pytest.approx((32, 24))


def test_a_zone_that_the_layer_misses_is_unknown_and_not_empty():
    zones = Zones(["coast"], [shapely.box(67.4, 25, 67.5, 26)], "synthetic")
    found = zone_counts(raster(np.ones((20, 29)), step=0.1), GRID, OUTLINE, zones)
    np.testing.assert_allclose(found.total, [580, np.nan])


def test_a_layer_over_part_of_a_bare_grid_is_warned_of(caplog):
    assert zone_counts(raster(np.ones((4, 3))), GRID).total[0] == pytest.approx(12)
    assert "misses 50% of the grid" in caplog.text


@pytest.mark.parametrize("boundary", [OUTLINE, None])
def test_places_share_their_zones_count_and_add_up_to_the_whole(boundary):
    halves = Zones(ZONES.names[:2], ZONES.geometries[:2], "synthetic")
    found = zone_counts(raster(np.tile([1, 1, 1, 5, 5, 5], (4, 1))), GAUGES, boundary, halves)
    np.testing.assert_allclose(found.weights.toarray(), [[6, 6, 60], [6, 6, 0], [0, 0, 60]])


def test_one_series_stands_for_its_whole_boundary():
    found = zone_counts(raster(np.ones((4, 6))), PLACES[:1], OUTLINE)
    assert (found.zones, found.weights.toarray().tolist()) == (["all"], [[pytest.approx(24)]])


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("place,people\nDadu,1500000\nJhang,20\nQuetta,0\n", "utf-8"),
        ('Census, 2023\n\nName,2023\n quetta ,0\n,\nDADU,"1,500,000"\nJhang,20\n', "utf-8-sig"),
        ("Lieu;Région;Têtes\r\nDadu;a;1.500.000\r\nJhang;b;20,0\r\nQuetta;c;0\r\n", "cp1252"),
        ("place\tcount\nDadu\t1 500 000\nJhang\t20\nQuetta\t0\nElsewhere\t7\n", "utf-16"),
    ],
)
def test_a_table_of_places_as_people_save_it(tmp_path, text, encoding):
    (tmp_path / "people.csv").write_bytes(text.encode(encoding))
    found = zone_counts(open_layer(tmp_path / "people.csv"), PLACES)
    assert found.total.tolist() == [1_500_020, 1_500_000, 20, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("place,people\nDadu,1\nJhang,\nQuetta,3", "no count for 'Jhang'"),
        ("place,people\nDadu,1\nJhang,-2\nQuetta,3", "negative"),
        ("place,people\nDadu,1\nJhang,many\nQuetta,3", "Jhang, 'many' is not a number"),
        ("place,people\nDadu,1,500\nJhang,2\nQuetta,3", "more cells than its header"),
        ("place,count,goats\nDadu,1,2", "as `variable`: count, goats"),
        ("Dadu\nJhang", "no table of counts"),
        ("", "no table of counts"),
    ],
)
def test_a_doubtful_table_is_refused(tmp_path, text, message):
    (tmp_path / "people.csv").write_text(text)
    with pytest.raises(GridcastError, match=message):
        zone_counts(open_layer(tmp_path / "people.csv"), PLACES)


@pytest.mark.parametrize(
    ("layer", "like", "shapes", "message"),
    [
        (raster(np.ones((4, 3))), GRID, (OUTLINE,), "misses 50% of the region"),
        (raster(np.ones((4, 3))), GRID, (None, ZONES), "misses 50% of the region"),
        (raster(np.ones((4, 6)), west=10), GRID, (), "misses 100% of the region"),
        (raster(np.zeros((4, 6))), GRID, (), "holds nothing inside"),
        (raster(np.full((4, 6), 255), units="%"), GRID, (), "reaches 255"),
        (raster(np.ones((4, 6)), units="people/acre"), GRID, (), "no density that is known"),
        (raster(np.ones((4, 6))).expand_dims("time"), GRID, (), "one map"),
        (raster(np.ones((4, 6))), PLACES, (), "no outline"),
        (PLACES + 1, GRID, (), "Give a map"),
        ((PLACES + 1).assign_attrs(units="%"), PLACES, (), "no shares or densities"),
    ],
)
def test_a_layer_that_cannot_be_counted_is_refused(layer, like, shapes, message):
    with pytest.raises(GridcastError, match=message):
        zone_counts(layer, like, *shapes)


def test_a_projected_geotiff_gives_densities_but_no_counts(tmp_path):
    path = write_geotiff(tmp_path / "utm.tif", np.ones((60, 80)), 5e5, 31e5, 1e4, crs=32641)
    with pytest.raises(GridcastError, match="projected grid"):
        zone_counts(open_layer(path), GRID)
    plain = zone_counts(raster(np.ones((4, 6))), GRID, units="people/km2")
    assert zone_counts(open_layer(path), GRID, units="people/km2").total == pytest.approx(
        plain.total
    )
