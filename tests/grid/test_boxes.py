import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from gridcast.errors import GridcastError
from gridcast.grid.boxes import box_mean, cut_box


def globe(west=0.0, step=5.0):
    """Each value is its own longitude, from 0 to 360."""
    lat, lon = np.arange(90 - step / 2, -90, -step), np.arange(west, west + 360, step)
    return xr.DataArray(np.tile(lon % 360, (lat.size, 1)), {"lat": lat, "lon": lon})


@given(st.sampled_from([0, -180, 20]), st.integers(-36, 71), st.integers(0, 70), st.booleans())
def test_any_box_on_any_convention_is_one_block(start, west, width, wrapped):
    west, east = 5 * west, 5 * (west + width)
    cut = cut_box(globe(start), (west, east - 360 * (wrapped and width > 0), -10, 10))
    assert cut.lon.values.tolist() == list(range(west, east + 1, 5))
    assert cut.lat.values.tolist() == [-7.5, -2.5, 2.5, 7.5]
    assert (cut == cut.lon % 360).all()


def test_without_a_box_a_split_region_is_joined_and_a_globe_is_kept():
    assert cut_box(globe().sel(lon=[0, 5, 350, 355]), None).lon.values.tolist() == [-10, -5, 0, 5]
    pacific = globe(-180).sel(lon=[-180, -175, 170, 175])
    assert cut_box(pacific, None).lon.values.tolist() == [170, 175, 180, 185]
    for west in (0, -180):
        assert cut_box(globe(west), None).lon.equals(globe(west).lon)
    assert cut_box(globe(), (-180, 180, -90, 90)).sizes["lon"] == 72


def test_a_box_smaller_than_a_cell_gets_that_cell():
    cut = cut_box(globe(), (71, 72, 30.5, 31))
    assert (cut.lon.item(), cut.lat.item()) == (70, 32.5)


def test_bad_boxes():
    with pytest.raises(GridcastError, match="holds none of the data"):
        cut_box(cut_box(globe(), (60, 80, 20, 40)), (100, 120, 20, 40))
    with pytest.raises(GridcastError, match="not a box"):
        cut_box(globe(), (60, 80, 40, 20))


def test_the_mean_is_weighted_by_area_and_skips_missing_cells():
    polar = xr.ones_like(globe()) * (globe().lat > 30)
    assert box_mean(polar, (0, 360, 0, 90)) == pytest.approx(0.5)  # half a hemisphere, by sin 30
    assert box_mean(globe().where(globe() != 190), (190, -160, -5, 5)) == pytest.approx(197.5)
    assert np.isnan(box_mean(globe() * np.nan))


def test_places():
    coords = {"lat": ("place", [0, 0, 50]), "lon": ("place", [-170, 175, 175])}
    data = xr.DataArray([1.0, 3, 9], coords, "place")
    assert box_mean(data, (170, -160, -5, 5)) == 2
