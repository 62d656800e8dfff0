import itertools

import numpy as np
import pandas as pd
import pmdarima
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from statsmodels.tsa.statespace.sarimax import SARIMAX

from gridcast.kernels.arma import innovations, partial_autocorrelation, polynomial, root_limits
from gridcast.series import lags
from gridcast.series.sarima import Sarima, fit_sarima


def simulated(ma, ar, n, seed=0):
    return signal.lfilter(ma, ar, np.random.default_rng(seed).normal(size=n + 200))[200:]


@given(st.tuples(*[st.integers(0, top) for top in (3, 3, 2, 2)]), st.integers(0, 1000))
def test_the_likelihood_is_statsmodels(orders, seed):
    random = np.random.default_rng(seed)
    free, y = random.normal(0, 0.7, sum(orders)), random.normal(size=60)
    parts = map(polynomial, np.split(free, np.cumsum(orders)[:-1]), root_limits(4))
    terms = [sign * part[1:] for sign, part in zip((-1, 1, -1, 1), parts, strict=True)]
    if sum(orders):
        p, q, seasonal_p, seasonal_q = orders
        model = SARIMAX(y, None, (p, 0, q), (seasonal_p, 0, seasonal_q, 4), concentrate_scale=True)
        variance = np.mean(innovations(np.r_[free, 2], y + 2, np.array(orders), 4) ** 2)
        expected = model.loglike(np.concatenate(terms))
        assert -30 * (np.log(2 * np.pi * variance) + 1) == pytest.approx(expected, abs=1e-5)


@pytest.mark.filterwarnings("ignore")
def test_the_search_is_as_good_as_pmdarimas():
    y = 40 + 7 * simulated([1, 0.5], [1, -0.5], 120)
    peer = pmdarima.auto_arima(y, seasonal=False, information_criterion="aicc")
    model = fit_sarima(y, period=1)
    assert model.order[1] == peer.order[1] and model.constant
    assert model.filtered(y).aicc <= peer.aicc() + 1e-3


def test_the_search_finds_seasons_and_differences(monkeypatch):
    monkeypatch.setattr("gridcast.series.sarima._HIGHEST", (1, 1, 1, 1))
    y = simulated([1], np.convolve([1, -0.4], np.r_[1, np.zeros(11), -0.5]), 900, seed=1)
    y[[50, 51, 400]] = np.nan
    model = fit_sarima(y)
    assert str(model).startswith("ARIMA(1,0,0)(1,0,0)[12]")
    np.testing.assert_allclose(model.parameters[-2:], [0.4, 0.5], atol=0.08)
    noise = simulated([1], [1], 300)
    assert fit_sarima(noise.cumsum()).order[1] == 1
    assert fit_sarima(noise + 5 * np.sin(np.arange(300) * np.pi / 6)).seasonal_order[1] == 1


def test_rolling_forecasts_are_those_made_from_each_origin():
    y = simulated([1], [1, -0.9], 80)
    y[58] = np.nan
    model = Sarima((1, 1, 1), (0, 0, 1, 12), True, np.array([0.2, 0.5, 0.3, -0.4]))
    np.testing.assert_allclose(model.forecasts(y, 15)[59], model.filtered(y[:60]).forecast(15))


def test_best_subsets_match_r(real_data):
    folder = real_data / "reference"
    design = pd.read_csv(folder / "wichita_spi6_lags_design.csv")
    expected = pd.read_csv(folder / "wichita_spi6_best_subsets.csv")
    found = lags.best_subsets(design.filter(like="lag"), design["y"])
    assert [" ".join(row).replace("lag", "") for row in found["inputs"]] == list(expected["lags"])
    np.testing.assert_allclose(
        found[["rss", "r2", "adjusted_r2", "cp", "bic"]],
        expected[["rss", "r2", "adj_r2", "cp", "bic"]],
        rtol=1e-8,
    )
    slopes = pd.read_csv(folder / "wichita_spi6_best_subsets_coefs.csv")
    for size, inputs in enumerate(map(list, found["inputs"])):
        own = lags.sensitivity(design[inputs], design["y"])["coefficient"]
        np.testing.assert_allclose(own, slopes.loc[size, inputs])


def test_best_subsets_and_sensitivity_match_statsmodels():
    x = pd.DataFrame(lags.lagged(simulated([1, 1, 1], [1], 104), range(1, 6))[4:])
    x, y = x[[1, 2, 3, 4]], 3 * x[0]
    found = lags.best_subsets(x, y).iloc[1]
    fits = {c: sm.OLS(y, sm.add_constant(x[list(c)])).fit() for c in itertools.combinations(x, 2)}
    best = fits[found["inputs"]]
    assert best.ssr == min(fit.ssr for fit in fits.values())
    assert found["aic"] == pytest.approx(best.aic - 100 * (np.log(2 * np.pi) + 1))
    assert found["mse"] == pytest.approx(best.mse_resid)
    assert found["amemiya"] == pytest.approx((1 - best.rsquared) * 103 / 97)
    scaled = sm.OLS(y / y.std(), sm.add_constant(x / x.std())).fit()
    own = lags.sensitivity(x, y)[["standardised", "standard_error"]]
    np.testing.assert_allclose(own, np.c_[scaled.params, scaled.bse][1:])


def test_lag_rules_find_the_lags_that_matter():
    y = simulated([1], [1, -0.5, 0, 0, 0, 0, 0, 0.35], 1500)
    np.testing.assert_allclose(partial_autocorrelation(y), sm.tsa.pacf(y, 24, "ywm")[1:])
    assert lags.LagRule.parse("PACF:2").choose(y, 1)[0] == [1, 7]
    assert {1, 7} <= set(lags.LagRule.parse("subset").choose(y, 1)[0])
    assert lags.LagRule.parse(3).choose(y, 1)[0] == [1, 2, 3]
