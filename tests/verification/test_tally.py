import numpy as np
import pytest
from scipy.special import ndtr

from gridcast.conventions import TERCILES, exact_shares
from gridcast.verification.pooled import pooled_scores
from gridcast.verification.tally import Question, added, tally, unpacked
from gridcast.verification.uncertainty import VERDICTS, regional
from tests.verification import plain_tally
from tests.verification.hindcasts import STANDARD, tile_of

MODELS = {"climatology": 0, "esp": 0.3, "trend": 0.35, "blend": 0.6}


def drifting(shape, categories=STANDARD):
    """A reference (category, year, cell) that differs between years and cells."""
    shift = np.random.default_rng(1).normal(0, 0.3, shape)
    return exact_shares(ndtr(np.array(categories.limits)[:, None, None] - shift), axis=0)


@pytest.mark.parametrize(
    ("models", "categories", "rule", "varied", "dtype"),
    [
        (MODELS, STANDARD, 0.27, False, np.float32),
        (MODELS, STANDARD, "likeliest", True, np.float32),
        ({"climatology": 0, "blend": 0.5}, TERCILES, 0.5, True, np.float64),
        ({"blend": 0.95}, STANDARD, 0.3, False, np.float64),
    ],
)
def test_scores_match_plain_numpy(models, categories, rule, varied, dtype):
    probability, expected, observed, weight = (
        values.astype(dtype) for values in tile_of(models, 40, 30, categories)
    )
    if varied:
        probability[0] = drifting(observed.shape, categories)
    else:
        probability[-1, ..., 20:] = probability[-1, ..., 20:].round(1)  # ties, zeros and ones
    random = np.random.default_rng(2)
    np.moveaxis(probability, 1, -1)[random.random(expected.shape) < 0.02] = np.nan
    for values in (probability[-1], expected, observed):
        values[random.random(values.shape) < 0.02] = np.nan
    observed[:, 3] = observed[5:, 4] = observed[7] = probability[-1, :, :4] = np.nan
    weight[6] = 0
    question = Question(categories, tuple(models), rule, reuses_years=varied)
    arguments = probability, expected, observed, weight, question

    (maps, sums), (plain_maps, plain_sums) = tally(*arguments), plain_tally.tally(*arguments)
    assert list(maps) == list(plain_maps)
    for name, values in maps.items():
        np.testing.assert_allclose(values, plain_maps[name], 1e-6, 1e-6, err_msg=name)
    names, tables = pooled_scores(sums, question)
    for row in range(len(models)):
        own = {name: values[row] for name, values in plain_sums.items()}
        scores = plain_tally.pooled_scores(own, question)
        assert names == list(scores)
        plain = plain_tally.pooled_tables(own) | {"pooled": list(scores.values())}
        for name, values in plain.items():
            np.testing.assert_allclose(tables[name][row], values, 1e-6, 1e-6, err_msg=name)


def test_sums_of_parts_add_up_to_those_of_the_whole():
    arrays, question = tile_of(MODELS, 30, 20), Question(STANDARD, tuple(MODELS), 0.27)
    arrays[2][:, :10] = np.nan
    parts = [
        tally(*(values[..., start : start + 10] for values in arrays), question)[1]
        for start in (0, 10, 20)
    ]
    whole = unpacked([tally(*arrays, question)[1]])
    for total in (added(iter(parts)), added([added(parts[:2]), parts[2]])):
        for name, values in unpacked([total]).items():
            np.testing.assert_allclose(values, whole[name], 1e-6, 1e-9, err_msg=name)


@pytest.mark.parametrize("varied", [False, True])
def test_rounding_to_sixteen_bits_earns_no_score(varied):
    models = {"climatology": 0, "esp": 0, "blend": 0.5}
    probability, expected, observed, weight = tile_of(models, 30, 40)
    if varied:
        probability[:2] = drifting(observed.shape)
    random = np.random.default_rng(3)
    jitter = random.uniform(-0.3, 0.3, probability.shape)
    probability = np.float32(np.rint(probability * 65534 + jitter) / 65534)
    expected[1] += random.integers(-1, 2, observed.shape) * 2e-4
    assert (probability[0] != probability[1]).any()
    question = Question(STANDARD, tuple(models), 0.27)

    maps, sums = tally(probability, expected, observed, weight, question)
    assert (maps["rpss"][:2] == 0).all()
    assert (maps["roc_area"][:2] == 0.5).all()
    assert np.isnan(maps["correlation"][:2]).all()
    names, tables = pooled_scores(sums, question)
    scores = dict(zip(names, tables["pooled"][:2].swapaxes(0, 1), strict=True))
    for name in ("rpss", "rpss_esp", "bss", "bss_extreme"):
        assert (scores[name] == 0).all()
    np.testing.assert_allclose(scores["roc_area"][:, 0], 0.5, atol=1e-9)
    assert np.isnan(scores["correlation"]).all()
    assert np.isnan(scores["reliability_slope"]).all() != varied
    every = dict(zip(names, tables["pooled"].transpose(1, 2, 0), strict=True))
    assert regional(every, maps["p_value"])["skill_shown"].tolist() == [0, 0, 1]


def test_most_cells_passing_their_own_test_outweigh_a_wide_interval():
    wide = dict.fromkeys([*VERDICTS.values(), "rpss_constant"], np.repeat([[0.3], [-0.03]], 3, 1))
    p_values = np.array([[1e-4, np.nan, np.nan], [1e-4, 0.2, 0.3], [0.004, 0.001, 0.6]])
    assert regional(wide, p_values)["skill_shown"].tolist() == [1, 0, 1]
    assert not regional(wide, p_values)["skill_shown_esp"].any()
