"""Zones' chances and exposure, from the scenarios."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from gridcast.conventions import Categories
from gridcast.decisions.areas import exposure_table
from gridcast.decisions.chances import Draws, all_zones, zone_outlook
from gridcast.grid.counts import Counts
from gridcast.kernels.scenarios import EDGE, EDGE_MEAN, NEAREST, SURE, add_scenarios
from gridcast.models.features import NEAR_YEARS

ALIKE, OPPOSITE = np.arange(10), np.arange(10)[::-1]


def draws(chance, ranks, now=0):
    """One event in one year, from each cell's chance and its ranks (cell, scenario)."""
    chance = np.array(chance, float)[None, None]
    padded = np.full((1, NEAR_YEARS, len(ranks)), NEAR_YEARS, np.uint8)
    padded[0, : len(ranks[0])] = np.transpose(ranks)
    return Draws(chance, 0 * chance + 0.2, 0 * chance + now, padded, np.zeros(1, int))


def outlook(draws, weights, share=50):
    return all_zones(draws, sparse.csr_array(np.array(weights, float, ndmin=2)), share)


@pytest.mark.parametrize(
    ("second", "share", "chance", "normal"),
    [(ALIKE, 50, 40, 20), (ALIKE, 100, 20, 20), (OPPOSITE, 50, 60, 40), (OPPOSITE, 51, 0, 0)],
)
def test_two_cells_by_hand(second, share, chance, normal):
    found = outlook(draws([0.2, 0.4], [ALIKE, second]), [1, 1], share)
    assert (found.chance.item(), found.normal_chance.item()) == pytest.approx((chance, normal))
    assert found.expected.item() == pytest.approx(30)


@given(st.floats(0, 1), st.floats(0.01, 100))
def test_a_zone_of_one_cell_has_its_chance(chance, share):
    found = outlook(draws([chance], [OPPOSITE]), [7], share)
    assert found.chance.item() == pytest.approx(100 * chance, abs=1e-6)


def test_cells_without_a_forecast_are_left_out_of_the_share():
    found = outlook(draws([0.3, np.nan], [ALIKE, ALIKE]), [[1, 9], [0, 9]])
    np.testing.assert_allclose(found.chance.ravel(), [30, np.nan])


def test_only_a_zone_in_drought_can_recover():
    found = outlook(draws([0.3, 0.1], [ALIKE, ALIKE], now=[1, 0]), [[1, 3], [1, 0], [1, 1]])
    np.testing.assert_allclose(found.today(50)["now"].ravel(), [25, 100, 50])
    np.testing.assert_allclose(found.today(50)["recovery"].ravel(), [np.nan, 70, 70])


@given(st.integers(0, 10**6))
def test_the_kernel_against_a_loop_over_scenarios(seed):
    random, counts, fold = np.random.default_rng(seed), np.array([7, 12]), np.array([1, 0, 1])
    chance = random.uniform(-0.1, 1.1, (4, 3, 2)).clip(0, 1)
    chance[0, 0] = np.nan
    ranks = np.array([[np.r_[random.permutation(n), n:12] for n in counts] for _ in range(4)])
    weights = sparse.coo_array(random.uniform(size=(2, 4)) * random.integers(2, size=(2, 4)))
    found, wanted = np.zeros((2, 2, 3, 2, 4, 12))
    links = np.array(weights.coords, np.int64)
    add_scenarios(chance, ranks.argsort().astype("u1"), counts, fold, links, weights.data, found)
    for zone, cell, case, event, year in product(*map(range, (2, 4, 3, 2, 12))):
        part = chance[cell, case, event] * counts[fold[case]] - ranks[cell, fold[case], year]
        own, area = wanted[zone, case, event, :, year], weights.toarray()[zone, cell]
        if part >= 1:
            own[SURE] += area
        elif part > 0:
            own[[EDGE, EDGE_MEAN, NEAREST]] += area * np.array([1, part, part > 0.5])
    np.testing.assert_allclose(found, wanted, atol=1e-12)


@given(st.integers(0, 10**6), st.floats(5, 95), st.sampled_from([0, 0.5, 0.95]))
def test_chances_against_a_finely_drawn_shuffle(seed, share, together):
    random = np.random.default_rng(seed)
    years = together**0.5 * random.normal(size=30)
    ranks = (years + (1 - together) ** 0.5 * random.normal(size=(9, 30))).argsort().argsort()
    chance, weights = random.uniform(0, 0.7, 9), random.uniform(size=(60, 9))
    found = outlook(draws(chance, ranks), weights, share)
    # Each year stands for a thirtieth of the distribution, which is cut into 200 slices.
    quantiles = (ranks[..., None] + (np.arange(200) + 0.5) / 200).reshape(9, -1) / 30
    shares = 100 * weights @ (quantiles < chance[:, None]) / weights.sum(axis=1, keepdims=True)
    error = found.chance.ravel() - 100 * (shares >= share).mean(axis=1)
    assert abs(error).max() < 100 / 30 and abs(error.mean()) < 1
    np.testing.assert_allclose(found.expected.ravel(), shares.mean(axis=1), atol=0.01)
    halves = [
        (draws(chance[own], ranks[own]), sparse.csr_array(weights[:, own]))
        for own in (slice(4), slice(4, None))
    ]
    np.testing.assert_allclose(zone_outlook(halves, share).chance, found.chance, atol=1e-9)


def test_exposure_by_hand():
    weights = sparse.csr_array([[100.0, 300, 50], [100, 0, 0], [0, 0, 50], [0, 0, 0], [0, 0, 0]])
    zones = ["all", "town", "ice", "empty", "off the map"]
    people = Counts(zones, weights, np.array([500, 100, 50, 0, np.nan]), "people")
    categories = Categories(("none", "moderate"), (-1.0,))
    table = exposure_table(draws([0.5, 0.2, np.nan], [ALIKE] * 3), {"people": people}, categories)
    wanted = [
        [500, 110, 0, 400, 100],
        [100, 50, 0, 100, 0],
        [50, np.nan, np.nan, np.nan, 50],
        [0, 0, 0, 0, 0],
        [np.nan] * 5,
    ]
    np.testing.assert_allclose(table[["total", "expected", "low", "high", "unjudged"]], wanted)
