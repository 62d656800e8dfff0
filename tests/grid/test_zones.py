import numpy as np
import pytest
import shapely
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from gridcast import GridcastError
from gridcast.grid.shapes import Boundary, Zones, default_zones, load_boundary, write_shapes
from gridcast.grid.zones import EARTH_RADIUS_KM, cell_mask, zone_weights
from tests.grid.areas import sphere_area


def grid(lat, lon):
    return xr.DataArray(np.ones((len(lat), len(lon))), {"lat": lat, "lon": lon})


def inside(like, shape):
    weights = zone_weights(like, Boundary(shape, "shape", "test")).matrix.toarray()
    return like.copy(data=weights.reshape(like.shape))


def equal_area(shape):
    """The area by GEOS, in Lambert's cylindrical projection."""
    flat = shapely.transform(
        shapely.segmentize(shape, 0.005),
        lambda lon, lat: (np.radians(lon), np.sin(np.radians(lat))),
        interleaved=False,
    )
    return EARTH_RADIUS_KM**2 * shapely.area(flat)


@given(st.integers(0, 10_000))
def test_overlaps_match_clipping_each_cell(seed):
    corners = np.random.default_rng(seed).uniform((8, 48), (18, 57), (7, 2)).round(seed % 3)
    tangle = shapely.make_valid(shapely.Polygon(corners), method="structure", keep_collapsed=False)
    shape = shapely.union(tangle, shapely.box(11, 51, 14, 54)) - shapely.box(12.2, 52, 12.5, 53.3)
    like = grid(np.arange(50.5, 55), np.arange(10.5, 16))
    lon, lat = np.meshgrid(like["lon"], like["lat"])
    cells = shapely.box(lon - 0.5, lat - 0.5, lon + 0.5, lat + 0.5)
    np.testing.assert_allclose(inside(like, shape), equal_area(cells & shape), atol=1e-3)


def test_a_global_grid_weighs_the_whole_earth():
    like = grid(np.arange(90, -91, -2.5), np.arange(0, 360, 2.5))
    assert zone_weights(like).matrix.sum() == pytest.approx(510.0656e6, rel=1e-6)


def test_provinces_sum_to_the_country_in_every_cell():
    pakistan = load_boundary("pakistan")
    like = grid(np.arange(23, 38, 0.25), np.arange(60, 78, 0.25))
    weights = zone_weights(like, pakistan, default_zones(pakistan)).matrix.toarray()
    np.testing.assert_allclose(weights[1:].sum(axis=0), weights[0], atol=1e-7)
    assert weights[0].sum() == pytest.approx(equal_area(pakistan.geometry), rel=1e-7)


@pytest.mark.parametrize("country", ["fiji", "ghana", "peru"])
def test_the_order_and_convention_of_the_axes_change_nothing(country):
    shape, lat, lon = load_boundary(country).geometry, np.arange(-30.0, 20), np.arange(0.0, 360)
    usual = inside(grid(lat, lon), shape)
    other = inside(grid(lat[::-1], lon - 180), shape)
    other = other.assign_coords(lon=other["lon"] % 360).sortby(["lat", "lon"])
    np.testing.assert_allclose(usual, other, atol=1e-6)
    assert usual.values.sum() == pytest.approx(sphere_area(shape))


def test_a_block_sorted_across_the_date_line_is_still_one_block():
    weights = inside(
        grid([-17.5, -16.5], [-179.5, -178.5, 178.5, 179.5]), shapely.box(0, -18, 360, -17)
    )
    np.testing.assert_allclose(weights[0], equal_area(shapely.box(0, -18, 1, -17)))


def test_a_zone_smaller_than_a_cell_has_a_weight_and_one_off_the_grid_has_none(caplog):
    hamlet = shapely.box(70.2, 30.2, 70.201, 30.201)
    zones = Zones(["hamlet", "far"], [hamlet, shapely.box(0, 0, 1, 1)], "test")
    weights = zone_weights(grid([30, 32.5], [67.5, 70]), zones=zones)
    assert weights.names == ["all", "hamlet", "far"]
    np.testing.assert_allclose(
        weights.matrix.toarray()[1:], [[0, equal_area(hamlet), 0, 0], [0] * 4]
    )
    assert "far" in caplog.text


def test_density_multiplies_and_must_fit():
    like = grid([0, 1], [0, 1])
    density = like.copy(data=[[2, np.nan], [0, 1]])
    ratio = (
        zone_weights(like, density=density.T).matrix.toarray() / zone_weights(like).matrix.toarray()
    )
    assert ratio.tolist() == [[2, 0, 0, 1]]
    for bad, message in ((-density, "negative"), (grid([0, 2], [0, 1]), "Regrid")):
        with pytest.raises(GridcastError, match=message):
            zone_weights(like, density=bad)


def test_places_fall_in_zones_by_position_or_are_zones_themselves():
    coords = {"lat": ("place", [30.2, 31.5, 0]), "lon": ("place", [67, 74.2, 0])}
    places = xr.DataArray([1, 1, 1], {"place": ["Quetta", "Lahore", "all"]})
    pakistan = load_boundary("pakistan")
    weights = zone_weights(places.assign_coords(coords), pakistan, default_zones(pakistan))
    rows = dict(zip(weights.names, weights.matrix.toarray().tolist(), strict=True))
    assert (rows["all"], rows["Balochistan"], rows["Punjab"]) == ([1, 1, 0], [1, 0, 0], [0, 1, 0])
    weights = zone_weights(places.assign_coords(area=("place", [5, 2, 1])))
    assert weights.names == ["all", "Quetta", "Lahore", "all (zone)"]
    assert weights.matrix.toarray().tolist() == [[5, 2, 1], [5, 0, 0], [0, 2, 0], [0, 0, 1]]


def test_a_mask_is_the_share_covered(tmp_path):
    write_shapes(tmp_path / "m.json", Boundary(shapely.box(0, 0, 1.25, 1), "m", "test"), None)
    mask = cell_mask(grid([0.5, 1.5], [0.5, 1.5]).expand_dims(time=2).T, tmp_path / "m.json")
    np.testing.assert_allclose(mask.transpose("lat", "lon"), [[1, 0.25], [0, 0]])


def test_a_boundary_off_the_grid_is_refused():
    with pytest.raises(GridcastError, match="No cell of the data lies in Kenya"):
        zone_weights(grid([30, 31], [70, 71]), load_boundary("kenya"))
