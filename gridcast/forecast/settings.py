"""What to forecast with, and the reason for each default."""

from dataclasses import dataclass, field

import numpy as np

from gridcast.conventions import Array, Categories
from gridcast.errors import GridcastError, suggest
from gridcast.forecast.cell_learners import learner_names
from gridcast.forecast.selection import check_selection

BASELINES = ("climatology", "trend", "persistence", "esp")
CLASSIFIERS = ("svm", "ann", "knn")
PATTERN_MODELS = ("pcr", "cca")
HEADLINE = "blend"
DEFAULT_MODELS = (*CLASSIFIERS, "regression", *PATTERN_MODELS)

# Sixty samples call for a wide margin, and the solver is far quicker with one.
CALIBRATED_C = 0.01
# The usual default of SVM libraries, for those who replicate a paper.
RAW_C = 1.0
LARGEST_THRESHOLD = 3.0


@dataclass(frozen=True)
class Settings:
    """Choices that hold for every season and lead. The baselines and the blend always run."""

    models: tuple[str, ...] = DEFAULT_MODELS
    method: str = "svm-rfe"
    candidates: int = 60
    keep: int = 6
    c: float | None = None
    kernel: str = "rbf"
    raw: bool = False
    thresholds: tuple[float, ...] = ()
    categories: Categories = field(default_factory=Categories)

    def __post_init__(self) -> None:
        known = (*BASELINES, *DEFAULT_MODELS, HEADLINE)
        for name in set(self.models) - set(known):
            if name not in learner_names():
                choices = dict.fromkeys((*known, *learner_names()))
                raise GridcastError(f"'{name}' is not a model. {suggest(name, choices)}")
        check_selection(self.method, self.keep, self.c or RAW_C)
        if not 1 <= self.keep <= self.candidates:
            raise GridcastError(
                f"Cannot keep {self.keep} of {self.candidates} candidates. "
                "Set keep between 1 and candidates."
            )
        if max(map(abs, (*self.thresholds, *self.categories.limits))) > LARGEST_THRESHOLD:
            raise GridcastError(
                f"Thresholds and category limits must lie within ±{LARGEST_THRESHOLD:g}, "
                "since no record defines the index beyond that."
            )

    @property
    def learners(self) -> tuple[str, ...]:
        """The models that learn, cell by cell, from selected predictors."""
        others = (*BASELINES, "regression", *PATTERN_MODELS, HEADLINE)
        return tuple(name for name in dict.fromkeys(self.models) if name not in others)

    @property
    def pattern_models(self) -> tuple[str, ...]:
        return tuple(name for name in PATTERN_MODELS if name in self.models)

    @property
    def outputs(self) -> tuple[str, ...]:
        """Every model that appears in the results, in order."""
        regression = ("regression",) if "regression" in self.models else ()
        return (*BASELINES, *self.learners, *regression, *self.pattern_models, HEADLINE)

    @property
    def levels(self) -> Array:
        """The index values at which each forecast's distribution is known exactly."""
        steps = np.linspace(-LARGEST_THRESHOLD, LARGEST_THRESHOLD, 25)
        return np.unique([*steps, *self.categories.limits, *self.thresholds])
