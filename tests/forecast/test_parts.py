"""The forecast's numerical parts, each against an independent implementation."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, sparse, stats
from sklearn.cross_decomposition import CCA
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression

from gridcast.decisions.chances import Draws, all_zones
from gridcast.folds import Fold
from gridcast.forecast.transform import CERTAIN, fit_climate, needed_scores, normal_scores
from gridcast.kernels.anomalies import apply_lines, fit_lines
from gridcast.kernels.standardise import index_at
from gridcast.models.candidates import Block, Candidates
from gridcast.models.evidence import averaged_ridge, independent_cells
from gridcast.models.features import NEAR_YEARS, fit_features
from gridcast.models.patterns import CanonicalCorrelation, PrincipalComponents

seeds = st.integers(0, 10_000)


@given(seeds)
def test_anomalies_match_scipy(seed):
    years = np.arange(1960, 2000)
    values = np.random.default_rng(seed).uniform(size=(4, 40)) * 3 + 1000 + 0.1 * years
    found = apply_lines(values, years, fit_lines(values, years, 12))
    np.testing.assert_allclose(found, stats.zscore(signal.detrend(values), axis=1), atol=1e-3)


@given(seeds)
def test_only_a_clear_trend_is_removed_on_request(seed):
    years = np.arange(1960, 2000)
    values = np.random.default_rng(seed).normal(size=(8, 40)) + 0.04 * years
    fits = [stats.linregress(years, row) for row in values]
    # Standard errors here divide by the years, not by the degrees of freedom.
    expected = [f.slope * (abs(f.slope) > 3 * f.stderr * np.sqrt(38 / 40)) for f in fits]
    np.testing.assert_allclose(fit_lines(values, years, 12, clear=3)[:, 1], expected, atol=1e-5)


def test_constant_short_and_missing_series_have_no_anomalies():
    years = np.arange(1960, 2000)
    values = np.array([np.full(40, 7.3), np.where(years < 1965, years % 3, np.nan), years % 3])
    values[2, 5] = np.nan
    found = apply_lines(values, years, fit_lines(values, years, 12))
    assert not found[:2].any()
    assert (found[2] == 0).nonzero()[0].tolist() == [5]


@given(seeds)
def test_the_ladder_matches_numpy_interpolation(seed):
    random = np.random.default_rng(seed)
    cuts, levels = np.sort(random.normal(size=(5, 9))), np.linspace(-2, 2, 9)
    means, at = random.normal(size=5), np.array([-3, -0.2, 0.4, 3])
    expected = [np.interp(m + 0.7 * at, row, levels) for m, row in zip(means, cuts, strict=True)]
    np.testing.assert_allclose(index_at(cuts, levels, means, np.full(5, 0.7), at), expected)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_climate_of_the_unobserved_months_recovers_a_lognormal(sign):
    truth = stats.lognorm(0.5, loc=-20, scale=60)
    climate = fit_climate(sign * truth.rvs((1, 100_000), random_state=0), nonnegative=False)
    scores = np.array([-2.0, -1, 0, 1, 2])
    totals = sign * truth.ppf(stats.norm.cdf(scores))
    np.testing.assert_allclose(normal_scores(totals[None], climate)[0], sign * scores, atol=0.03)


def test_rainless_years_keep_their_share():
    climate = fit_climate(np.r_[np.zeros(24), np.arange(1.0, 17)][None], nonnegative=True)
    scores = needed_scores(np.array([[-1.0, 0.0]]), climate, nonnegative=True)
    np.testing.assert_allclose(scores, [[-CERTAIN, stats.norm.ppf(0.6)]])
    assert normal_scores(np.zeros((1, 1)), climate).item() == pytest.approx(stats.norm.ppf(0.3))


@given(seeds)
def test_averaged_ridge_matches_the_gaussian_process_form(seed):
    random = np.random.default_rng(seed)
    x, priors = random.normal(size=(20, 3)), np.exp(random.normal(-2, 1, size=(4, 3)))
    y = x @ [0.5, 0, -0.2] + random.normal(size=20)
    covariances = [x * prior @ x.T + np.eye(20) for prior in priors]
    evidence = np.array([stats.multivariate_normal(cov=cov).pdf(y) for cov in covariances])
    each = [p * (x.T @ np.linalg.solve(cov, y)) for p, cov in zip(priors, covariances, strict=True)]
    found = averaged_ridge(x.T @ x, x.T @ y, priors)
    np.testing.assert_allclose(found, evidence @ each / evidence.sum(), atol=1e-9)


def test_copies_of_one_cell_count_as_one():
    noise, weight = np.random.default_rng(0).normal(size=(10, 400)), np.full(10, 0.1)
    assert independent_cells(noise[[0] * 10], weight) == pytest.approx(1, abs=0.01)
    assert independent_cells(noise, weight) == pytest.approx(10, abs=0.5)


def test_pcr_and_cca_match_scikit_learn():
    random, years = np.random.default_rng(1), np.arange(1960, 2011)
    field = random.normal(size=(30, 6)) @ random.normal(size=(6, 51)) + random.normal(size=(30, 51))
    block = Block("field", "field", 3, stop=30)
    table = Candidates(years, field.astype("f4"), np.zeros(30), np.zeros(30), (block,))
    features = fit_features(table, Fold(tuple(years[:50]), (2010,)), (1960, 2009))
    x = features.anomalies.T.astype(float)
    y = x[:50, :8] + random.normal(size=(50, 8))
    y -= y.mean(axis=0)

    def ours(model, choice):
        cells = SimpleNamespace(features=features, residual=y.T, weight=np.full(8, 1 / 8))
        shared = {"projection": model.options(cells)[0][choice]}
        return model.signal(cells, shared, model.fit_cells(cells, shared), [50])[:, 0]

    def regressed(inputs):
        return LinearRegression().fit(inputs[:50], y).predict(inputs[50:])[0]

    components = PCA(3).fit(x[:50]).transform(x)
    np.testing.assert_allclose(ours(PrincipalComponents(), 2), regressed(components), atol=1e-3)
    canonical = CCA(2, tol=1e-12).fit(components[:50], PCA(2).fit_transform(y))
    three_and_two_modes = 2 * 3 + 1
    expected = regressed(canonical.transform(components))
    np.testing.assert_allclose(
        ours(CanonicalCorrelation(), three_and_two_modes), expected, atol=1e-3
    )


def test_scenarios_keep_each_chance_and_widen_when_cells_move_together():
    random, weights = np.random.default_rng(0), sparse.csr_array(np.full((1, 100), 0.01))
    together, chance = np.tile(np.arange(NEAR_YEARS)[:, None], 100), np.full((1, 1, 100), 0.2)
    wide, narrow = (
        all_zones(Draws(chance, chance, chance, ranks[None], np.zeros(1, int)), weights, 50)
        for ranks in (together, random.permuted(together, axis=0))
    )
    np.testing.assert_allclose([wide.expected, narrow.expected, wide.chance], 20)
    assert narrow.high - narrow.low < 15 and narrow.chance == 0
    assert wide.high - wide.low == pytest.approx(100)
