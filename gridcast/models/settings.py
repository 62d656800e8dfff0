"""Which models to forecast with, and the reason for each default."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gridcast.conventions import Categories, variable_name
from gridcast.errors import GridcastError, check_positive, suggest
from gridcast.models import priors
from gridcast.models.chain import HEADLINE, Chain
from gridcast.models.classifiers import Classifier, RawClassifier, RawSelection, Selection
from gridcast.models.learners import LEARNERS, EstimatorLearner, Learner, make_learner
from gridcast.models.patterns import CanonicalCorrelation, PrincipalComponents
from gridcast.models.pooled import POOLED
from gridcast.models.protocol import Model
from gridcast.models.regression import ESP, PERSISTENCE, REGRESSION
from gridcast.selection.select import check_selection
from gridcast.selection.selectors import Selector

BASELINES = ("climatology", "trend", "persistence", "esp")

MODELS: dict[str, Model] = {
    model.name: model
    for model in (REGRESSION, POOLED, PrincipalComponents(), CanonicalCorrelation())
}
"""The models that need no selection. A new one takes an entry here."""

DEFAULT_MODELS = (*LEARNERS, *MODELS)
ESTIMATORS = ("grnn", "robust", "svr", "nu-svr", "bagged-trees", "boosted-trees")
"""scikit-learn's, which take milliseconds a cell and so run only on request."""
KNOWN_MODELS = (*BASELINES, *DEFAULT_MODELS, *ESTIMATORS, HEADLINE)

# The usual default of SVM libraries, for those who replicate a paper.
RAW_C = 1.0


@dataclass(frozen=True)
class Settings:
    """Choices that hold for every season and lead. The baselines and the blend always run.

    An entry of `models` is a name, a scikit-learn estimator, a (name, estimator) pair or a `Model`.
    """

    models: tuple[Any, ...] = DEFAULT_MODELS
    method: str | Selector = "svm-rfe"
    candidates: int = 60
    keep: int = 6
    c: float | None = None
    kernel: str = "rbf"
    raw: bool = False

    def __post_init__(self) -> None:
        check_selection(self.method, self.keep, RAW_C if self.c is None else self.c)
        check_positive("candidates", self.candidates, whole=True)
        if self.keep > self.candidates:
            raise GridcastError(
                f"Cannot keep {self.keep} of {self.candidates} candidates. "
                "Set keep between 1 and candidates."
            )
        make_learner("svm", kernel=self.kernel)
        _ = self.named

    @cached_property
    def named(self) -> dict[str, Any]:
        """Each entry of `models` by its name. A built-in one is just that name."""
        found: dict[str, Any] = {}
        listed = (entry for entry in self.models if isinstance(entry, str))
        taken = (*BASELINES, *MODELS, HEADLINE, Selection.name, *listed)
        for entry in self.models:
            if isinstance(entry, str):
                if entry not in KNOWN_MODELS:
                    raise GridcastError(f"'{entry}' is not a model. {suggest(entry, KNOWN_MODELS)}")
                found[entry] = entry
            else:
                name, model = _given(entry, (*taken, *found))
                found[name] = model
        return found

    @staticmethod
    def entry(name: str, given: Any) -> Any:
        """The entry of `models` for a name, and the caller's own model of that name if any."""
        return name if given is None else given if isinstance(given, Model) else (name, given)

    @property
    def needs_joint(self) -> bool:
        """Whether any model may ask for the predictors' joint components, which are costly."""
        return any(
            isinstance(one, Model) or name in ("pcr", "cca") for name, one in self.named.items()
        )

    @property
    def given(self) -> list[str]:
        """The names of the models that are the caller's own."""
        return [name for name, entry in self.named.items() if not isinstance(entry, str)]

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        """Every model that appears in the results, in order."""
        own = [name for name in self.named if name not in (*BASELINES, *MODELS, HEADLINE)]
        return (*BASELINES, *own, *(name for name in MODELS if name in self.named), HEADLINE)

    @cached_property
    def chain(self) -> Chain:
        """The calibrated models. The blend always has the regression and pooled selection."""
        selection = Selection(self.method, self.candidates, self.keep, self.c or priors.SELECTION_C)
        learners = list(self._learners(priors.SMOOTH_LEARNERS))
        classifiers = [
            Classifier(
                name, learner, selection, priors.BLEND["classifiers"] / len(learners), regresses
            )
            for name, learner, regresses in learners
        ]
        others = [MODELS[name] for name in MODELS if name in self.named]
        own = [entry for entry in self.named.values() if isinstance(entry, Model)]
        return Chain.of([ESP, PERSISTENCE, REGRESSION, POOLED, *classifiers, *others, *own])

    def raw_classifiers(self, categories: Categories) -> list[RawClassifier]:
        """The papers' classifiers, if they are to be shown in place of the calibrated ones."""
        choices = self.method, self.candidates, self.keep, self.c or RAW_C
        selection = RawSelection(*choices, limit=categories.limits[0])
        learners = self._learners({}) if self.raw else ()
        return [RawClassifier(name, one, selection, categories) for name, one, _ in learners]

    def _learners(self, options: dict[str, Any]) -> Iterator[tuple[str, Learner, bool]]:
        """Those that learn from selected predictors, and whether each is a regressor."""
        for name, entry in self.named.items():
            if isinstance(entry, str) and name in LEARNERS:
                kernel = {"kernel": self.kernel} if name == "svm" else {}
                yield name, make_learner(name, **kernel, **options.get(name, {})), False
            elif not isinstance(entry, Model) and (name in ESTIMATORS or name in self.given):
                from sklearn.base import is_regressor  # slow to import

                from gridcast.estimators.table import make_estimator

                estimator = entry if name in self.given else make_estimator(name)
                yield name, EstimatorLearner(estimator), is_regressor(estimator)


def _given(entry: Any, taken: tuple[str, ...]) -> tuple[str, Any]:
    if not isinstance(entry, Model):
        from gridcast.estimators.given import named_estimator  # slow to import

        return named_estimator(entry, taken)
    name = getattr(entry, "name", None)
    if not isinstance(name, str) or variable_name(name) in map(variable_name, taken):
        raise GridcastError(
            f"{type(entry).__name__} needs a name that no other model has, not {name!r}. "
            "Set its `name`."
        )
    return name, entry
