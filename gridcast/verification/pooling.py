"""A region's scores, with intervals, from one model's sums by year."""

import numpy as np

from gridcast.conventions import Array
from gridcast.verification import probabilistic
from gridcast.verification.deterministic import ratio, variance
from gridcast.verification.tally import Arrays, Question, summed_scores
from gridcast.verification.uncertainty import block_draws, value_and_interval


def _reliability_slope(binned: Array, promised: Array, promised_squared: Array) -> Array:
    """The weighted regression of outcome on probability, from sums by (draw, happened, bin)."""
    total = binned.sum(axis=(1, 2))
    mean, rate, product = (
        ratio(part.sum(axis=1), total) for part in (promised.sum(1), binned[:, 1], promised[:, 1])
    )
    return ratio(product - mean * rate, variance(mean, ratio(promised_squared, total)))


def pooled_scores(by_year: Arrays, question: Question) -> Arrays:
    """Each score as (value, low, high). Whole years are resampled, since cells move together."""
    used = by_year["cases"] + by_year["pairs"] > 0
    years = int(used.sum())
    draws = block_draws(years) if years else np.zeros((2, 0))
    sums = {
        name: np.tensordot(draws, values[used], axes=1)
        for name, values in by_year.items()
        if name != "roc"
    }
    scores = summed_scores(sums, question.suffixes)
    for event, suffix in enumerate(question.suffixes):
        binned, promised = sums["binned"][:, event], sums["promised"][:, event]
        found = {
            "roc_area": probabilistic.pooled_roc_area(by_year["roc"][used, event], draws),
            "reliability_slope": _reliability_slope(
                binned, promised, sums["promised squared"][:, event]
            ),
            **probabilistic.brier_parts(binned.sum(axis=1), promised.sum(axis=1), binned[:, 1]),
        }
        scores |= {f"{name}{suffix}": values for name, values in found.items()}
    estimates = value_and_interval(np.array(list(scores.values())), years)
    return dict(zip(scores, estimates, strict=True))


def pooled_tables(by_year: Arrays) -> Arrays:
    """Reliability diagrams, ROC curves and the confusion table.

    Counts are weighted by area, and scaled so that they add up to the number of cases.
    """
    sums = {name: values.sum(axis=0) for name, values in by_year.items()}
    as_cases = np.nan_to_num(ratio(sums["count"], sums["cases"]))
    count = sums["binned"].sum(axis=1)
    return {
        "reliability_probability": ratio(sums["promised"].sum(axis=1), count),
        "reliability_frequency": ratio(sums["binned"][:, 1], count),
        "reliability_count": count * as_cases,
        "roc_hit_rate": probabilistic.roc_curve(sums["roc"][:, 1]),
        "roc_false_alarm_rate": probabilistic.roc_curve(sums["roc"][:, 0]),
        "confusion": sums["confusion"] * as_cases,
        "years": (by_year["count"] > 0).sum(),
    }
