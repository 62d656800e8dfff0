import numpy as np
import pytest
import xarray as xr

from gridcast import Categories
from gridcast.grid.area import affected_area


@pytest.fixture
def index():
    coords = {"year": [2001, 2002], "lat": np.arange(23.5, 38), "lon": np.arange(60.5, 78)}
    return xr.DataArray(np.random.default_rng(0).normal(-0.5, 1, (2, 15, 18)), coords)


def test_limits_belong_to_the_worse_category_and_gaps_leave_the_denominator():
    coords = {"place": list("abcde"), "area": ("place", [1, 2, 3, 4, 10])}
    values = xr.DataArray([-0.99, -1, -1.5, -2, np.nan], coords, "place")
    area = affected_area(values).sel(zone="all")
    assert area["percent"].values.tolist() == [10, 20, 30, 40]
    assert area["or_worse"].values.tolist() == [100, 90, 70, 40]
    assert (area["judged_km2"], area["unjudged_percent"]) == (10, 50)
    assert np.isnan(affected_area(values)["or_worse"].sel(zone="e").values).all()


def test_cells_count_by_their_true_area():
    values = xr.DataArray([[0.0], [-3.0]], {"lat": [15, 45], "lon": [0]})
    area = affected_area(values, categories=Categories.from_limits({"dry": -2.5}))
    share = (np.sin(np.pi / 3) - 0.5) / np.sin(np.pi / 3)
    assert area["percent"].sel(category="dry").item() == pytest.approx(100 * share)


def test_provinces_sum_to_the_national_figure(index):
    area = affected_area(index, "pakistan")
    km2 = (area["percent"] * area["judged_km2"]).values
    np.testing.assert_allclose(km2[1:].sum(axis=0), km2[0], rtol=1e-9)
    assert area.attrs["boundary_source"] == "Natural Earth"


def test_certain_probabilities_give_the_observed_area(index):
    numbers = xr.DataArray(range(4), {"category": list(Categories().names)})
    certain = (Categories().classify(index) == numbers).astype(float)
    xr.testing.assert_allclose(affected_area(certain, "pakistan"), affected_area(index, "pakistan"))


def test_it_is_lazy_and_indifferent_to_chunks_and_axis_order(index, no_compute):
    with no_compute():
        lazy = affected_area(index.transpose("lon", "year", "lat").chunk(lat=4), "pakistan")
    xr.testing.assert_allclose(lazy.compute(), affected_area(index, "pakistan"))
