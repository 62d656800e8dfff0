import pytest
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from gridcast import GridcastError
from gridcast.estimators.given import named_estimator, seeded


@pytest.mark.parametrize(
    ("entry", "name"),
    [
        (Ridge(), "ridge"),
        (RandomForestClassifier(), "randomforestclassifier"),
        (make_pipeline(PCA(), make_pipeline(Ridge())), "ridge"),
        (("Mine 2", Ridge()), "Mine 2"),
    ],
)
def test_an_entry_is_named(entry, name):
    assert named_estimator(entry, taken=["svm"])[0] == name


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (Ridge, r"instance: Ridge\(\)"),
        (("mine", Ridge), "instance"),
        (3, "no scikit-learn"),
        (KMeans(), "no scikit-learn"),
        (make_pipeline(PCA()), "no scikit-learn"),
        ((Ridge(), "mine"), "no scikit-learn"),
        ((3, Ridge()), "cannot name"),
        (("../up", Ridge()), "cannot name"),
        (("Nu_SVR", Ridge()), "is taken"),
    ],
)
def test_a_bad_entry_is_refused(entry, message):
    with pytest.raises(GridcastError, match=message):
        named_estimator(entry, taken=["nu-svr"])


def test_only_the_copy_is_seeded_and_only_where_it_has_no_seed():
    given = make_pipeline(PCA(random_state=7), RandomForestRegressor())
    assert [step.random_state for step in seeded(given)] == [7, 0]
    assert given[-1].random_state is None
