import numpy as np
import pytest
import xarray as xr
from sklearn.feature_selection import RFE
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from gridcast.errors import GridcastError
from gridcast.selection.gamma_test import gamma_test, subset_scores
from gridcast.selection.select import SELECTORS, choose, select

every_method = pytest.mark.parametrize("method", SELECTORS)


@pytest.fixture
def candidates():
    coords = {"year": range(1951, 2031), "predictor": list("abcdefghij"), "lat": [30, 31]}
    values = np.random.default_rng(0).normal(size=(80, 10, 2, 3))
    return xr.DataArray(values, coords, ("year", "predictor", "lat", "lon"))


@pytest.fixture
def target(candidates):
    noise = np.random.default_rng(1).normal(0, 0.3, (80, 2, 3))
    return (
        candidates.sel(predictor="c", drop=True) - candidates.sel(predictor="h", drop=True) + noise
    )


def names(result):
    return "".join(result["predictor"].values[result["selected"].values])


@every_method
def test_planted_predictors_are_found_and_rank_first(candidates, target, method):
    result = select(candidates, target, method, keep=4)
    assert result["selected"].dims == result["rank"].dims == ("predictor", "lat", "lon")
    assert result["selected"].sel(predictor=["c", "h"]).all()
    assert (np.sort(result["rank"], axis=0) == np.arange(1, 11)[:, None, None]).all()
    count = result["selected"].sum("predictor")
    assert (count <= 4).all()
    assert (result["selected"] == (result["rank"] <= count)).all()


@every_method
def test_order_units_and_chunks_change_nothing(candidates, target, method, no_compute):
    expected = select(candidates, target, method)
    scaled = candidates * xr.DataArray(10.0 ** np.arange(-5, 5), dims="predictor") + 1000
    with no_compute():
        lazy = select(scaled.T.chunk(lon=2, year=7, predictor=3), target.chunk(lat=1), method)
    assert lazy["rank"].chunks
    xr.testing.assert_identical(lazy.compute().transpose(*expected["rank"].dims), expected)


@every_method
def test_shared_candidates_serve_every_cell(candidates, target, method):
    shared = candidates.isel(lat=0, lon=0, drop=True)
    result = select(shared, target.chunk(lon=1), method).compute()
    for lat, lon in np.ndindex(2, 3):
        alone = select(shared, target.isel(lat=lat, lon=lon), method)
        xr.testing.assert_identical(result.isel(lat=lat, lon=lon), alone)


@every_method
def test_years_are_matched_by_label_and_gaps_are_dropped(candidates, target, method):
    expected = select(candidates[5:70], target[5:70], method)
    gappy = target.where(target["year"] > 1955).isel(year=slice(None, None, -1))
    xr.testing.assert_identical(select(candidates[:70], gappy, method), expected)


@every_method
def test_bad_cells_and_useless_candidates_are_not_selected(candidates, target, method):
    target[:, 0, 0], target[:, 0, 1] = np.nan, 2.0
    candidates[:, 0], candidates[:, 1], candidates[10:, 3], candidates[4, 2] = 7, *[np.nan] * 3
    selected = select(candidates, target, method, keep=12)["selected"]
    assert not selected[:, 0, :2].any()
    assert not selected.sel(predictor=["a", "b", "d"]).any()
    assert selected.sel(predictor="c", lat=31).all()


@pytest.mark.parametrize("limit", [-1.5, 1.5, None])
def test_svm_rfe_is_scikit_learn_on_standardised_candidates(candidates, target, limit):
    x, y = 5 * candidates[..., 0, 0] + 3, target[:, 0, 0]
    labels = y <= (np.median(y.values) if limit is None else limit)
    peer = RFE(SVC(kernel="linear", C=0.5), n_features_to_select=4)
    peer.fit(StandardScaler().fit_transform(x), labels)
    result = select(x, y if limit is None else labels, keep=4, c=0.5)
    np.testing.assert_array_equal(np.maximum(result["rank"] - 3, 1), peer.ranking_)


def test_a_true_or_false_target_may_have_gaps(candidates, target):
    drought = (target < -1)[8:]
    expected = select(candidates, drought)
    for gappy in drought.reindex_like(target), (target < -1).where(target["year"] > 1958):
        xr.testing.assert_identical(select(candidates, gappy), expected)


def test_gamma_ranks_singly_and_then_searches(candidates, target):
    x, y = candidates[..., 0, 0].to_pandas(), target[:, 0, 0].to_pandas()
    best = sorted(x, key=lambda name: gamma_test(x[name], y).intercept)[:6]
    expected = "".join(sorted(subset_scores(x[best], y)["inputs"].iloc[0]))
    assert names(select(candidates[..., 0, 0], target[:, 0, 0], "gamma")) == expected


def test_correlation_replaces_a_collinear_predictor_by_the_next_best(candidates):
    x = candidates[..., 0, 0].copy()
    x[:, 1] = -x[:, 0] + 0.3 * x[:, 1]
    y = (3 * x[:, 0] + 1.5 * x[:, 2]).drop_vars("predictor", errors="ignore")
    assert names(select(x, y, "correlation", keep=2)) == "ac"


def test_transinformation_drops_what_adds_no_more_than_chance(candidates, target):
    count = select(candidates, target, "transinformation")["selected"].sum("predictor")
    assert 2 <= count.min() <= count.mean() < 5


@every_method
def test_choose_skips_unused_rows_and_takes_empty_input(method):
    x = np.random.default_rng(0).normal(size=(2, 8, 40)).astype(np.float32)
    target = x[:, 1] + x[:, 5]
    x[0, [0, 2, 3, 4, 6, 7]] = x[1] = 0
    _, selected = choose(x, target, target > 0, method, 6, 0.05)
    assert np.argwhere(selected).tolist() == [[0, 1], [0, 5]]
    assert choose(x[:, :0], target, target > 0, method, 6, 0.05)[1].shape == (2, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y: select(x, y, "svm_rfe"), "Did you mean 'svm-rfe'"),
        (lambda x, y: select(x, y, keep=0), "'keep' must be a whole number"),
        (lambda x, y: select(x, y, c=np.nan), "'c' must be a number"),
        (lambda x, y: select(x, y, "gamma", keep=40), "at most 12"),
        (lambda x, y: select(x.values, y), "must be an xarray DataArray"),
        (lambda x, y: select(x, y.rename(year="time")), "no 'year' dimension in the target"),
        (lambda x, y: select(x[:40], y[40:]), "share 0 years"),
        (lambda x, y: select(x, y[[0, 0, 1]]), "appears twice"),
        (lambda x, y: select(x, y.assign_coords(lat=[31, 32])), "one grid"),
        (lambda x, y: select(x, y.rename(lon="x")), "different cells"),
        (lambda x, y: select(x, y[..., :2]), "differ in size"),
    ],
)
def test_bad_input_is_explained(candidates, target, call, message):
    with pytest.raises(GridcastError, match=message):
        call(candidates, target)
