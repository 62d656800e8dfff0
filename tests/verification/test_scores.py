import numpy as np
import pandas as pd
import pytest
import xarray as xr
import xskillscore
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats
from scores import continuous

from gridcast import GridcastError
from gridcast.conventions import exact_shares
from gridcast.verification import uncertainty
from gridcast.verification.deterministic import deterministic_scores, table_scores
from gridcast.verification.probabilistic import interval_coverage
from gridcast.verification.tally import Question, tally
from gridcast.verification.verify import verify_area
from tests.verification.hindcasts import STANDARD

seeds = st.integers(0, 10_000)


def test_table_scores_match_xskillscore():
    random = np.random.default_rng(0)
    observed = random.normal(size=500)
    pair = [xr.DataArray(x, dims="case") for x in (observed, observed + random.normal(size=500))]
    edges = np.array([-9, 1, 1.5, 2, 9])
    library = xskillscore.Contingency(*pair, edges, edges, dim="case")
    found = table_scores(library.table.transpose("observations_category", ...).values)
    for name in ("heidke", "peirce", "gerrity"):
        assert found[name] == pytest.approx(getattr(library, f"{name}_score")().item())


@given(seeds)
def test_forecasts_unrelated_to_the_outcome_score_zero(seed):
    found = table_scores(np.outer(*np.random.default_rng(seed).uniform(0.1, 1, (2, 4))))
    np.testing.assert_allclose([found[k] for k in ("heidke", "peirce", "gerrity")], 0, atol=1e-12)


def test_deterministic_scores_go_by_dimension_and_label():
    values = np.random.default_rng(0).normal(size=(2, 20, 3))
    forecast, observed = (
        xr.DataArray(one, {"year": range(20)}, ("year", "place")) for one in values
    )
    found = deterministic_scores(forecast[::-1], observed[2:].T)
    for name, wanted in deterministic_scores(*values[:, 2:].mT).items():
        np.testing.assert_allclose(found[name], wanted)
    assert found["nse"].dims == ("place",)
    assert deterministic_scores(forecast, observed, dim="place")["nse"].dims == ("year",)
    with pytest.raises(GridcastError, match="share no labels"):
        deterministic_scores(forecast[:5], observed[5:])


def test_deterministic_scores_match_the_scores_package():
    random = np.random.default_rng(1)
    observed = xr.DataArray(random.gamma(4, 20, 80) + 20)
    forecast = 0.7 * observed + random.normal(20, 15, 80)
    found = deterministic_scores(np.r_[forecast, np.nan, 1], np.r_[observed, 1, np.nan])
    library = {
        "nse": continuous.nse,
        "kge": continuous.kge,
        "rmse": continuous.rmse,
        "mae": continuous.mae,
        "bias": continuous.additive_bias,
        "r": continuous.correlation.pearsonr,
        "mare": lambda f, o: xskillscore.mape(o, f),
    }
    for name, score in library.items():
        assert found[name] == pytest.approx(score(forecast, observed).item())


def test_willmott_by_hand_and_scores_near_zero():
    assert deterministic_scores([2, 2, 5], [1, 3, 5])["willmott"] == pytest.approx(1 - 2 / 26)
    found = deterministic_scores([0.5, 1.5, -0.5, 0.5], [0, 1, -1, 1e-9])
    assert (found["mape"], found["near_zero"]) == (50, 0.5)
    assert 0 < found["kge"] < 1
    assert np.isnan(deterministic_scores([1, 2, 3], [0.1, 0.1, 0.1])["nse"])


@given(seeds)
def test_adjusted_p_values_match_scipy(seed):
    p = np.random.default_rng(seed).uniform(size=30) ** 3
    found = uncertainty.adjusted_p_values(np.r_[np.nan, p])
    np.testing.assert_allclose(found, np.r_[np.nan, stats.false_discovery_control(p)])


def test_block_intervals_cover_the_mean_of_persistent_years():
    years = signal.lfilter([1], [1, -0.3], np.random.default_rng(0).normal(size=(500, 60)))
    means = years @ uncertainty.block_draws(60).T / 60
    _, low, high = uncertainty.value_and_interval(means, 60).T
    assert 0.87 < ((low < 0) & (high > 0)).mean() < 0.97


def test_p_values_hold_their_size_on_noise():
    random = np.random.default_rng(0)
    forecast = stats.norm.cdf(np.c_[[-1, -1.5, -2]][..., None] + random.normal(0, 0.4, (50, 8000)))
    observed = stats.norm.ppf(random.uniform(size=(50, 8000)))
    question = Question(STANDARD, ("noise",), 0.27)
    arrays = exact_shares(forecast, axis=0)[None], observed[None] * 0, observed, np.ones(8000)
    p = tally(*arrays, question)[0]["p_value"]
    assert 0.035 < (p < 0.05).mean() < 0.056 and (p < 0.005).mean() < 0.007


def test_the_test_of_equal_losses_allows_for_overlap():
    noise = signal.lfilter(np.ones(6), 1, np.random.default_rng(0).normal(size=(600, 156)))
    p = np.array([uncertainty.loss_difference_p_value(row, 6) for row in noise])
    assert 0.025 < (p < 0.05).mean() < 0.08
    assert uncertainty.loss_difference_p_value(noise[0] + 4, 6) < 0.01


def test_calibrated_intervals_cover_80_percent_although_the_area_is_often_zero():
    dry = np.maximum(np.random.default_rng(0).normal(size=20_000), 0)
    covered = interval_coverage(np.where(dry > 0, stats.norm.cdf(dry), 0), (dry == 0) / 2)
    assert covered.mean() == pytest.approx(0.8, abs=0.01)


def test_area_skill():
    case = {"zone": "all", "season": "rabi", "year": range(2001, 2005), "category": "moderate"}
    observed, forecast = np.array([0, 10, 40, 30]), np.array([5, 15, 25, 45])
    hindcast = case | {"kind": "hindcast", "lead": 3, "or_worse": forecast}
    rows = [
        case | {"kind": "observed", "model": "observed", "or_worse": observed},
        hindcast | {"model": "blend", "below": [0, 0.5, 0.95, 0.2], "at": [0.4, 0, 0, 0]},
        hindcast | {"model": "esp"},
        hindcast | {"model": "esp", "kind": "forecast", "lead": 4},
    ]
    area = pd.concat(map(pd.DataFrame, rows))
    blend, esp = verify_area(area).itertuples()
    assert (blend.years, blend.lead, blend.bias) == (4, 3, 2.5)
    assert blend.coverage == pytest.approx(2.75 / 4) and np.isnan(esp.coverage)
    assert blend.correlation == pytest.approx(np.corrcoef(observed, forecast)[0, 1])
    assert blend.nrmse == pytest.approx(125**0.5 / observed.std())
    assert verify_area(area[area["kind"] == "observed"]).empty
