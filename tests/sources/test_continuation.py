import numpy as np
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from gridcast.conventions import month_number, month_stamps
from gridcast.grid.continuation import continue_record

MONTHS = np.arange(month_number(1981, 1), month_number(2021, 1))
LAST, YEARS = month_number(2010, 12), (1981, 2010)


def series(values):
    return xr.DataArray(values, {"time": month_stamps(MONTHS)}, ("time", "place"))


@given(st.integers(0, 999))
def test_it_matches_interpolation_between_sorted_values(seed):
    own, other = np.random.default_rng(seed).gamma(2, 20, (2, len(MONTHS), 1))
    result = continue_record(series(own), series(other), LAST, YEARS, True).values
    source, target, later = np.sort(other[:360:12, 0]), np.sort(own[:360:12, 0]), other[360::12, 0]
    expected = np.interp(later, [0, *source, source[-1] + 1e4], [0, *target, target[-1] + 1e4])
    np.testing.assert_allclose(result[360::12, 0], expected)


@given(st.integers(0, 999))
def test_rain_stays_ordered_and_missing_rain_stays_missing(seed):
    own, other = np.random.default_rng(seed).normal(0, 9, (2, len(MONTHS), 3)).clip(0).round()
    other[-1, 0], own[:300, 2] = np.nan, np.nan
    result = continue_record(series(own).chunk(), series(other), LAST, YEARS, True).values
    assert np.isnan(result[-1, 0]) and np.isnan(result[360:, 2]).all()
    assert (result[360:, 1] >= 0).all()
    assert (np.diff(result[360::12, 1][np.argsort(other[360::12, 1])]) >= 0).all()


def test_a_smoother_sequel_still_gives_droughts_as_often():
    random = np.random.default_rng(0)
    own, other = random.gamma(2, 30, (len(MONTHS), 200)), random.gamma(20, 2, (len(MONTHS), 200))
    result = continue_record(series(own), series(other), LAST, YEARS, True).values
    dry = np.quantile(own, 0.16)
    assert (other[360:] * 60 / 40 < dry).mean() < 0.01, "scaling the mean alone would lose them"
    assert abs((result[360:] < dry).mean() - 0.16) < 0.02
