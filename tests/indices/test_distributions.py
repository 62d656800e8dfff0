"""The kernels, against scipy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import gridcast
from gridcast.indices.fitting import CANDIDATES, FAMILIES
from gridcast.kernels.distributions import Sample, gamma_cdf, normal_scores
from gridcast.kernels.standardise import BOUND


def hosking(base, sign=1):
    """scipy's form of Hosking's three-parameter families, for a negative shape."""
    return lambda loc, scale, k: base((-k) ** sign, loc + scale / k, -scale / k)


def scipy_form(family):
    return lambda loc, scale, *shapes: family(*shapes, loc, scale)


TRUTHS = {
    "gamma": (scipy_form(stats.gamma), (0, 20, 2.5)),
    "log-logistic": (hosking(stats.fisk, -1), (50, 12, -0.15)),
    "pearson3": (scipy_form(stats.pearson3), (50, 12, -0.6)),
    "normal": (scipy_form(stats.norm), (50, 12)),
    "logistic": (scipy_form(stats.logistic), (50, 12)),
    "laplace": (scipy_form(stats.laplace), (50, 12)),
    "gumbel": (scipy_form(stats.gumbel_r), (50, 12)),
    "gev": (scipy_form(stats.genextreme), (50, 12, 0.2)),
    "weibull": (scipy_form(stats.weibull_min), (0, 40, 1.7)),
    "weibull3": (scipy_form(stats.weibull_min), (30, 40, 1.7)),
    "log-normal": (scipy_form(stats.lognorm), (0, 40, 0.6)),
    "log-normal3": (hosking(stats.lognorm), (50, 12, -0.4)),
    "inverse-gamma": (scipy_form(stats.invgamma), (0, 200, 5)),
    "beta4": (scipy_form(stats.beta), (10, 90, 2, 3)),
    "johnson-sb": (scipy_form(stats.johnsonsb), (10, 90, 0.5, 0.9)),
    "johnson-su": (scipy_form(stats.johnsonsu), (50, 12, -0.5, 1.2)),
}
SHARES = np.linspace(0.002, 0.998, 250)[:, None]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("family", CANDIDATES)
def test_each_family_matches_scipy_and_recovers_itself(family):
    form, truth = TRUTHS[family]
    ours, theirs, fitted = CANDIDATES[family], form(*truth), np.array(truth, float)[:, None]
    x = theirs.ppf(SHARES)
    assert_allclose(ours.cdf(x, fitted), SHARES, atol=1e-7)
    assert_allclose(ours.quantile(SHARES, fitted), x, rtol=1e-7)
    assert_allclose(ours.scores(x, fitted), special.ndtri(SHARES), atol=1e-5)
    assert_allclose(ours.log_likelihood(Sample(x), fitted), theirs.logpdf(x).sum())
    assert_allclose(ours.cdf(x, ours.fit(Sample(x))), SHARES, atol=0.02)
    assert_allclose(ours.cdf(np.array([[-1e9], [1e9]]), fitted), [[0], [1]], atol=2e-4)


def test_gamma_cdf_from_deserts_to_rainforests():
    shapes = np.geomspace(0.05, 1e7, 150)
    x = special.gammaincinv(shapes, SHARES)
    expected = np.broadcast_to(special.ndtri(SHARES), x.shape)
    assert_allclose(normal_scores(gamma_cdf(x, shapes)), expected, atol=4e-5)


def test_normal_scores():
    p = np.append(np.linspace(0, 1, 10_001), np.nan)
    assert_allclose(normal_scores(p), np.clip(special.ndtri(p), -BOUND, BOUND), atol=1e-8)


@given(st.integers(4, 140), st.integers(1, 150))
def test_sorting_and_l_moments(years, columns):
    random = np.random.default_rng(years)
    values = random.gamma(2, 10, (years, columns)) - 500
    values[4:][random.random((years - 4, columns)) < 0.2] = np.nan
    sample = Sample(values)
    assert_array_equal(sample.ordered, np.sort(np.where(np.isnan(values), np.inf, values), axis=0))
    last = values[:, -1]
    expected = stats.lmoment(last[~np.isnan(last)], [1, 2, 3])
    assert_allclose(np.array(sample.l_moments)[:, -1], expected, atol=1e-8)


def test_spi_is_thoms_gamma_with_a_share_of_zeros(series):
    values = np.random.default_rng(1).gamma(1.5, 20, (40, 12))
    values[:6] = 0
    wet = values[6:]
    gap = np.log(wet.mean(0)) - np.log(wet).mean(0)
    shape = (1 + np.sqrt(1 + 4 * gap / 3)) / (4 * gap)
    p = np.where(
        values > 0, 0.15 + 0.85 * stats.gamma.cdf(values, shape, 0, wet.mean(0) / shape), 0.075
    )
    expected = np.clip(stats.norm.ppf(p), -BOUND, BOUND).ravel()
    assert_allclose(gridcast.spi(series(values.ravel()), 1), expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore")
def test_pearson_spi_and_spei_match_climate_indices(weather, rain):
    from climate_indices import compute, indices

    years, monthly, kinds = (1981, 1981, 2010), compute.Periodicity.monthly, indices.Distribution
    theirs = indices.spi(rain.values, 6, kinds.pearson, *years, monthly)
    assert_allclose(gridcast.spi(rain, 6, years[1:], distribution="Pearson III"), theirs, atol=1e-4)
    demand = gridcast.pet(weather["temperature"])
    theirs = indices.spei(rain.values, demand.values, 6, kinds.loglogistic, monthly, *years)
    assert_allclose(gridcast.spei(rain, demand, 6, years[1:]), theirs, atol=1e-4)


def test_empirical_index_is_gringortens_with_ties_shared(series):
    values = np.random.default_rng(2).integers(1, 60, (30, 12))
    expected = stats.norm.ppf((stats.rankdata(values, axis=0) - 0.44) / 30.12)
    ours = gridcast.spi(series(values.ravel()), 1, distribution="non-parametric")
    assert_allclose(ours, expected.ravel(), atol=1e-6)
    balance = gridcast.spei(series(values.ravel()), series([30] * 360), 1, distribution="empirical")
    assert_allclose(balance, expected.ravel(), atol=1e-6)


def chosen(parameters):
    names = np.array(parameters["family"].attrs["flag_meanings"].split())
    return names[parameters["family"].to_numpy()]


def test_bic_finds_each_cells_family(series):
    families = ["gamma", "log-normal", "weibull", "laplace", "inverse-gamma"]
    random = np.random.default_rng(3)
    draws = [TRUTHS[name][0](*TRUTHS[name][1]).rvs(2400, random) for name in families]
    draws[3] += 200
    parameters = gridcast.fit_index(series(np.transpose(draws), "1801-01"), "spti", 1)
    assert_array_equal(chosen(parameters), [families] * 12)


def test_monthly_bic_takes_the_lowest_score_in_each_month(series):
    values = np.random.default_rng(4).gamma(3, 10, (60, 12))
    values[:, 5] = 300 - values[:, 5]
    parameters = gridcast.fit_index(series(values.ravel()), "spi", 1, distribution="bic-monthly")
    sample = Sample(values)
    with np.errstate(all="ignore"):
        bic = [
            (len(fitted := family.fit(sample)) - family.positive) * np.log(60)
            - 2 * family.log_likelihood(sample, fitted)
            for family in CANDIDATES.values()
        ]
    assert_array_equal(chosen(parameters), np.array(list(CANDIDATES))[np.argmin(bic, axis=0)])
    assert len(set(chosen(parameters))) > 1


def test_saved_family_codes_keep_their_meaning():
    assert list(FAMILIES)[: 2 + len(TRUTHS)] == ["z-score", "empirical", *TRUTHS]
