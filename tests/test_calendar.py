import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridcast import Categories, GridcastError, Season
from gridcast.conventions import month_label, parse_month
from gridcast.folds import Scheme, inner_folds
from gridcast.io.text import file_stem

YEARS = np.arange(1961, 2021)


def test_rabi_belongs_to_the_year_in_which_it_ends():
    rabi = Season.between("rabi", "Nov", "april")
    assert (rabi.length, month_label(rabi.issue(2010, 6))) == (6, "2009-10")
    assert rabi.upcoming(parse_month("January 2010")) == (2010, 3)
    assert rabi.upcoming(parse_month("2010-04")) == (2011, 12)


@given(st.integers(1, 12), st.integers(1, 12), st.integers(23000, 25000))
def test_the_upcoming_season_is_issued_in_the_given_month(first, last, issue):
    season = Season("any", first, last)
    year, lead = season.upcoming(issue)
    assert 1 <= lead <= 12
    assert season.issue(year, lead) == issue


def test_a_value_on_a_limit_belongs_to_the_drier_category():
    index = np.array([0, -1, -1.49, -1.5, -2, np.nan])
    np.testing.assert_array_equal(Categories().classify(index), [0, 1, 1, 2, 3, np.nan])
    np.testing.assert_allclose(Categories().shares, [0.841, 0.092, 0.044, 0.023], atol=5e-4)


@given(st.sampled_from(["blocks", "forward", "split"]), st.integers(1, 10), st.integers(0, 3))
def test_no_fold_trains_on_its_own_years_or_their_gap(name, block, gap):
    folds = Scheme(name, block, gap).folds(YEARS, YEARS)
    scored = [year for fold in folds for year in fold.test]
    assert scored == list(range(scored[0], 2021))
    for fold in folds:
        train = np.array(fold.train)
        assert abs(train[:, None] - fold.test).min() > gap
        assert name == "blocks" or train.max() < min(fold.test)
        for inner in inner_folds(train, train):
            assert set(inner.train) | set(inner.test) <= set(fold.train)
            assert abs(np.subtract.outer(inner.train, inner.test)).min() > 1


def test_years_whose_predictors_reach_into_the_block_are_left_out():
    fold = Scheme(gap=0).folds(YEARS, YEARS, overlap=2)[1]
    assert (fold.test, fold.train[4:6]) == (tuple(range(1966, 1971)), (1965, 1973))


def test_too_few_years_are_counted():
    with pytest.raises(GridcastError, match=r"22 whole seasons \(1961-1982\).* 20 are needed"):
        Scheme().folds(YEARS[:22], YEARS[:22])


@given(st.text(min_size=1), st.text(min_size=1))
def test_names_give_safe_and_distinct_file_stems(one, other):
    assert not set(file_stem(one)) & set("/\\. <>:")
    assert (file_stem(one) == file_stem(other)) == (one == other)
