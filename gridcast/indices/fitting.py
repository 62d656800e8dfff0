"""From window totals to index values and back, on bare arrays (year, month x cell).

A fit is one array (row, month x cell): the rows below, then the distribution's coefficients.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from gridcast.conventions import Array, Categories
from gridcast.errors import GridcastError, suggest
from gridcast.indices.definitions import Index
from gridcast.indices.flags import Flag
from gridcast.kernels import distributions, other_distributions
from gridcast.kernels.distributions import Family, Sample, normal_scores
from gridcast.kernels.other_distributions import Empirical

FLAG, YEARS, FAMILY, ZERO_SHARE, COEFFICIENTS = range(5)

CANDIDATES: dict[str, Family] = {
    "gamma": distributions.Gamma(),
    "log-logistic": distributions.LogLogistic(),
    "pearson3": distributions.Pearson3(),
    "normal": distributions.Normal(),
    "logistic": distributions.Logistic(),
    "laplace": other_distributions.Laplace(),
    "gumbel": other_distributions.Gumbel(),
    "gev": other_distributions.ExtremeValue(),
    "weibull": other_distributions.Weibull(),
    "weibull3": other_distributions.Weibull3(),
    "log-normal": other_distributions.LogNormal(),
    "log-normal3": other_distributions.LogNormal3(),
    "inverse-gamma": other_distributions.InverseGamma(),
    "beta4": other_distributions.Beta4(),
    "johnson-sb": other_distributions.JohnsonBounded(),
    "johnson-su": other_distributions.JohnsonUnbounded(),
}
"""The families among which BIC chooses. A new one goes at the end, so that saved codes hold."""

FAMILIES: dict[str, Family | Empirical] = {
    "z-score": distributions.ZScore(),
    "empirical": Empirical(),
    **CANDIDATES,
}
"""A family's position here is its code in the parameters."""

_SEARCHES = ("bic", "bic-monthly")
DISTRIBUTIONS = (*_SEARCHES, *FAMILIES)

_OTHER_NAMES = {
    "pearson": "pearson3",
    "pearson-iii": "pearson3",
    "loglogistic": "log-logistic",
    "lognormal": "log-normal",
    "non-parametric": "empirical",
    "nonparametric": "empirical",
}

FEWEST_WET_YEARS = 4
_FEWEST_TO_CHOOSE = 10
_MILDEST_DROUGHT = Categories().limits[0]


def distribution_for(index: Index, wanted: str | None) -> str:
    """The name of the distribution that is wanted, if the index can take it."""
    usual = str(index.distribution)
    if wanted is None:
        return usual
    name = str(wanted).strip().lower().replace("_", "-").replace(" ", "-")
    name = _OTHER_NAMES.get(name, name)
    if name not in DISTRIBUTIONS:
        raise GridcastError(f"'{wanted}' is not a distribution. {suggest(name, DISTRIBUTIONS)}")
    if (name == "z-score") != (usual == "z-score"):
        reason = "is a z-score by definition" if usual == "z-score" else "is not a z-score"
        raise GridcastError(
            f"{index.name.upper()} {reason}. Leave out the distribution '{wanted}'."
        )
    if not index.never_negative and name in FAMILIES and FAMILIES[name].positive:
        raise GridcastError(
            f"The {name} distribution holds no negative values, which {index.name.upper()} needs. "
            f"Choose '{usual}', 'pearson3' or 'gev'."
        )
    return name


def coefficient_count(distribution: str, years: int) -> int:
    """How many coefficients each column has, for so many calibration years."""
    if distribution in _SEARCHES:
        return 2 + max(family.shapes for family in CANDIDATES.values())
    return years if distribution == "empirical" else 2 + CANDIDATES.get(distribution, Family).shapes


def _lowest_bic(sample: Sample, by_month: bool, never_negative: bool) -> tuple[Array, Array]:
    """The code and coefficients of each column's best family, chosen for its month or its cell."""
    names = [name for name, one in CANDIDATES.items() if never_negative or not one.positive]
    fits = np.full((len(names), coefficient_count("bic", 0), len(sample.size)), np.nan)
    bic = np.empty((len(names), len(sample.size)))
    for row, name in enumerate(names):
        family = CANDIDATES[name]
        fits[row, : 2 + family.shapes] = fitted = family.fit(sample)
        bic[row] = family.free * np.log(sample.size) - 2 * family.log_likelihood(sample, fitted)
    # A month with a handful of wet years has no say, and takes the first family, the usual one.
    votes = (sample.size >= _FEWEST_TO_CHOOSE) & sample.varies
    if not by_month:
        bic = np.tile(np.where(votes, bic, 0).reshape(len(names), 12, -1).sum(axis=1), 12)
    best = np.where(votes, bic.argmin(axis=0), 0)
    codes = np.array([list(FAMILIES).index(name) for name in names])
    return codes[best], np.take_along_axis(fits, best[None, None], axis=0)[0]


def fit_totals(
    totals: Array, distribution: str, *, never_negative: bool, fewest: int, expected: Array
) -> Array:
    """Fit each column, given the `fewest` windows that will do and those `expected` by month."""
    zero_apart = never_negative and distribution != "z-score"
    sample = Sample(np.where(totals > 0, totals, np.nan) if zero_apart else totals)
    if distribution in _SEARCHES:
        code, coefficients = _lowest_bic(sample, distribution == "bic-monthly", never_negative)
    else:
        code = np.array(list(FAMILIES).index(distribution))
        coefficients = FAMILIES[distribution].fit(sample)
    years = Sample(totals).size if zero_apart else sample.size

    fit = np.empty((COEFFICIENTS + len(coefficients), totals.shape[1]))
    fit[YEARS], fit[FAMILY] = years, code
    fit[ZERO_SHARE] = 1 - sample.size / years
    enough, wet = years >= fewest, sample.size >= FEWEST_WET_YEARS
    fit[COEFFICIENTS:] = np.where(enough & wet, coefficients, np.nan)

    if never_negative:
        wet_years = sample.size if zero_apart else np.count_nonzero(totals > 0, axis=0)
        too_dry = enough & ((wet_years < FEWEST_WET_YEARS) | (_driest(fit) > _MILDEST_DROUGHT))
    else:
        # In a cold desert, a third of the years may have neither rain nor PET, and none is drier.
        too_dry = enough & (sample.ordered[0] == 0)
        if too_dry.any():
            too_dry &= sample.quantile(1 / 3) == 0
    reasons = {
        Flag.NO_DATA: years == 0,
        Flag.TOO_FEW_YEARS: (years > 0) & ~enough,
        Flag.GAPS: (years > 0) & (years < np.repeat(expected, len(years) // 12)),
        Flag.TOO_DRY: too_dry,
        Flag.FAILED_FIT: enough & ~too_dry & np.isnan(fit[COEFFICIENTS]),
    }
    fit[FLAG] = np.array(list(reasons), float) @ np.array(list(reasons.values()), float)
    return fit


def _driest(fit: Array) -> Array:
    """The score of a window without rain."""
    if fit[FAMILY, 0] == list(FAMILIES).index("z-score"):
        return -fit[COEFFICIENTS] / fit[COEFFICIENTS + 1]
    return normal_scores(fit[ZERO_SHARE] / 2)


def _by_family(fit: Array) -> Iterator[tuple[Family | Empirical, Any]]:
    """Each family in use, with its columns."""
    codes, families = fit[FAMILY], list(FAMILIES.values())
    if (codes == codes[0]).all():
        yield families[int(codes[0])], slice(None)
    else:
        yield from ((families[int(code)], codes == code) for code in np.unique(codes))


def _family_scores(
    family: Family | Empirical, totals: Array, fit: Array, never_negative: bool
) -> Array:
    coefficients, zero_share = fit[COEFFICIENTS:], fit[ZERO_SHARE]
    if not never_negative or isinstance(family, distributions.ZScore):
        return family.scores(totals, coefficients)
    probability = family.cdf(totals, coefficients)
    probability *= 1 - zero_share
    probability += zero_share
    # Rainless windows are tied, so they share the middle of their probability (Stagge et al. 2015).
    np.copyto(probability, zero_share / 2 + 0 * coefficients[0], where=totals <= 0)
    return normal_scores(probability)


def score_totals(totals: Array, fit: Array, *, never_negative: bool) -> Array:
    """The index value of each total."""
    scores = np.empty(totals.shape)
    for family, columns in _by_family(fit):
        part = _family_scores(family, totals[:, columns], fit[:, columns], never_negative)
        if isinstance(columns, slice):
            return part
        scores[:, columns] = part
    return scores


def totals_at(levels: Array, fit: Array, *, never_negative: bool) -> Array:
    """(level, column): the largest total that scores at or below each level; -inf if none does."""
    zero_share, levels = fit[ZERO_SHARE], levels[:, None]
    wet_share = (special.ndtr(levels) - zero_share) / (1 - zero_share)
    totals = np.empty(wet_share.shape)
    for family, columns in _by_family(fit):
        share = np.maximum(wet_share[:, columns], 0)
        totals[:, columns] = family.quantile(share, fit[COEFFICIENTS:, columns])
    if never_negative:
        totals = np.where(wet_share > 0, np.maximum(totals, 0), 0)
        totals[_driest(fit) > levels] = -np.inf
    return np.where(np.isnan(fit[COEFFICIENTS]), np.nan, totals)
