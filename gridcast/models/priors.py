"""Every belief that the models start from. None depends on the study.

Variances are shares of the weather's own variance, and slopes are in standard deviations.
"""

# Drivers: single predictors that act on the whole region.
DRIVERS = 3
"""The most that are sought."""
DRIVER_CHANCE = 0.5
"""The chance that the first exists, and that each other does if the one before it does."""
DRIVER_KINDS = {"series": 0.2, "pattern": 0.2, "phase": 0.1, "point": 0.5}
"""The chance that a driver is of each kind. Thousands of points share theirs."""
MEMORY = 6.0
"""A point's log chance rises by this times the correlation of its shortest and longest window."""
USUAL_MEMORY = 0.7
"""That correlation, for a predictor with only one window."""
DRIVER_SIZES = (0.05, 0.2, 0.8)
"""The variance that a driver explains in the region's leading pattern."""
TARGET_PATTERNS = 10
FADING = (0.5, 1.5)
"""In a lesser pattern it explains less, by the pattern's relative variance to this power."""

# A cell's own predictors, which have one set of slopes for the region.
RECENT_SLOPES = (0.02, 0.08, 0.3)
DYNAMICAL_SLOPES = (0.05, 0.2, 0.5)
"""The spread of the slope of all dynamical forecasts together."""
DYNAMICAL_MEANS = (0.0, 0.25)
"""The mean of the slope of their consensus."""
AGREEMENT = (0, 3)
"""A mix of models is trusted by its share of their variance to this power: 3 favours consensus."""
CLEAR_TREND = 3.0
"""A dynamical forecast's trend is part of its message, up to so many standard errors."""

# The regression: the range of each group's log variance.
TREND_RANGE = (-6.0, -1.2)
USUAL_RANGE = (-7.0, -1.5)
WEAK_RANGE = (-7.0, -2.5)
QUIET = (1.0, 1.0, 0.03)
"""Factors on all groups but the trend, for regions where nothing can be foreseen."""

PATTERN_SIZES = (0.0, 0.02, 0.1, 0.4)
"""The variance that the modes of `pcr` or `cca` explain between them."""

# The classifiers, whose inputs' variances sum to one.
LEAST_SHARE = 0.002
"""A candidate that is expected to bring less of a cell's signal is listed only to fill places."""
SELECTION_C = 0.01
"""Sixty years call for a wide margin, and the solver is far quicker with one."""
SMOOTH_LEARNERS: dict[str, dict[str, float]] = {
    "svm": {"gamma": 0.02},
    "ann": {"steps": 10},
    "knn": {"share": 0.75, "sharpness": 0.5},
}
"""Sixty years cannot show a sharp bend, so every learner is kept nearly linear."""

# The blend.
BLEND = {"regression": 0.5, "pooled": 0.3, "classifiers": 0.1, "pcr": 0.1}
DRIVER_TRUST = 0.15
"""The weights of models that rest on drivers grow by the drivers' Bayes factor to this power."""

# A user's own model, which is calibrated on inner folds.
TRIAL_TRUST = 0.5
"""Inner folds overlap and cells are alike, so their evidence counts for only a part."""
SIGNAL_SLOPES = (0.04, 0.12, 0.4)
VARIANCE_CASES = 200
"""A model's stated variance is worth as much as this many inner forecasts."""
