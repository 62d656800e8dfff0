import numpy as np
import pytest

from benchmarks.kernels import synthetic
from gridcast.conventions import Categories
from gridcast.models.learners import LEARNERS, make_learner
from gridcast.models.ordered import fit_ordered, predict_ordered

pytestmark = pytest.mark.parametrize("learner", [*map(make_learner, LEARNERS)], ids=LEARNERS)


def categories(kind, cells, n):
    x, target = synthetic(np.random.default_rng(0), kind, 4, n, cells)
    return x, Categories().classify(target / target.std())


def test_unseen_categories_stay_possible(learner):
    x, category = categories("planted", 7, 60)
    category[0], category[1], category[2] = 0, 3, np.nan
    category[3] = np.minimum(category[3], 1)
    category[4] = 3 * (category[4] > 0)
    category[5] = np.arange(60) == 7
    probability = predict_ordered(learner, fit_ordered(learner, x, category, 4), x)
    assert probability.shape == (7, 60, 4)
    assert (probability > 0).all()
    np.testing.assert_allclose(probability.sum(axis=-1), 1, atol=1e-6)
    assert probability[0, :, 0].min() > 0.95
    assert probability[1, :, 3].min() > 0.95
    assert probability[3, :, 2:].max() < 0.02
    assert np.ptp(probability[5, :, 0]) == 0, "one drought cannot show what predicts droughts"

    alone = predict_ordered(learner, fit_ordered(learner, x[6:], category[6:], 4), x[6:])
    np.testing.assert_array_equal(alone, probability[6:])


@pytest.mark.parametrize(("kind", "low", "high"), [("planted", 0.05, 0.5), ("noise", -0.1, 0.0)])
def test_skill_on_new_years_comes_only_from_signal(learner, kind, low, high):
    x, category = categories(kind, 48, 266)
    state = fit_ordered(learner, x[..., :66], category[:, :66], 4)
    observed = category[:, 66:, None] <= np.arange(4)

    def score(probability):
        return ((probability.cumsum(axis=-1) - observed) ** 2).mean()

    skill = 1 - score(predict_ordered(learner, state, x[..., 66:])) / score(Categories().shares)
    assert low < skill < high
