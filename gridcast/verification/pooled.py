"""A region's scores and their intervals, from its sums by year."""

import numpy as np

from gridcast.conventions import Array
from gridcast.verification import probabilistic, uncertainty
from gridcast.verification.deterministic import ratio, variance
from gridcast.verification.tally import Arrays, Question, stacked, summed_scores, unpacked
from gridcast.verification.uncertainty import block_draws, value_and_interval

# Probabilities are stored to seven digits, and their rounding must not become an interval.
_ROUNDING = 1e-6


def _constant_rps(binned: Array) -> Array:
    """The summed score of quoting the observed shares, from (draw, event, happened, bin)."""
    others, events = np.moveaxis(binned.sum(axis=-1), -1, 0)
    return ratio(others * events, others + events).sum(axis=1)


def _reliability_slope(binned: Array, promised: Array, promised_squared: Array) -> Array:
    """The weighted regression of outcome on probability, from sums by (draw, happened, bin)."""
    total = binned.sum(axis=(1, 2))
    mean, rate, product = (
        ratio(part.sum(axis=1), total) for part in (promised.sum(1), binned[:, 1], promised[:, 1])
    )
    return ratio(product - mean * rate, variance(mean, ratio(promised_squared, total)))


def _roc_area(histogram: Array, nominal: float, draws: Array) -> Array:
    """The ROC area, less any that the same ranking would earn from the reference's own chances."""
    others, events, excess = histogram[..., histogram.any(axis=(0, 1))].swapaxes(0, 1)
    area = probabilistic.pooled_roc_area(others, events, draws)
    if not excess.any():
        return area
    expected = (others + events) * nominal + excess
    unearned = probabilistic.pooled_roc_area(others + events - expected, expected, draws) - 0.5
    return area - np.nan_to_num(unearned)


def _resampled(by_year: Arrays, used: Array, draws: Array) -> Arrays:
    """Sums (draw, ...) by one product. Draws lie together in memory, so later sums are quick."""
    tables = {name: values for name, values in by_year.items() if name != "roc"}
    rows = np.vstack([values.reshape(len(used), -1).T for values in tables.values()])[:, used]
    filled = rows.any(axis=1)
    sums = np.zeros((len(rows), len(draws)))
    sums[filled] = rows[filled] @ draws.T
    ends = np.cumsum([values[0].size for values in tables.values()])
    return {
        name: part.T.reshape(len(draws), *values.shape[1:])
        for (name, values), part in zip(tables.items(), np.split(sums, ends[:-1]), strict=True)
    }


def _at_least_chance(estimate: Array, binned: Array) -> Array:
    """A ROC area whose interval is no narrower than chance gives for so few independent cases.

    Resampling two or three droughts finds little spread, however lucky their ranks were. How much
    the share in drought varies between years, in `binned` (year, happened, bin), says how many
    independent cases a year holds.
    """
    others, events = binned.sum(axis=-1).T
    shares = (events / (others + events).clip(min=1e-30))[others + events > 0]
    spread = shares.mean() * (1 - shares.mean()) if len(shares) else 0
    margin = 1.96 * np.sqrt(shares.var() / (12 * len(shares))) / spread if spread else 0
    value, low, high = estimate
    widest = value, np.minimum(low, value - margin), np.maximum(high, value + margin)
    return np.clip(widest, 0, 1)


def _widened(scores: Arrays) -> Arrays:
    """Wider intervals for the scores that ignore how large a forecast's departures are.

    Each pair of years meets twice, once either way round as teacher and pupil. Without skill that
    doubles the variance of these scores, and resampling finished forecasts cannot show it.
    """
    return {
        name: (one[0] + np.sqrt(2) * (one - one[0])).clip(-(name == "correlation"), 1)
        for name, one in scores.items()
        if name.startswith(("roc_area", "correlation"))
    }


def _scores(by_year: Arrays, question: Question) -> Arrays:
    """Each score as (value, low, high). Whole years are resampled, since cells move together."""
    used = by_year["cases"] + by_year["pairs"] > 0
    years = int(used.sum())
    draws = block_draws(years) if years else np.zeros((2, 0))
    sums = _resampled(by_year, used, draws)
    scores = summed_scores(sums, question.suffixes)
    scores["rpss_constant"] = 1 - ratio(sums["rps"], _constant_rps(sums["binned"]))
    for event, suffix in enumerate(question.suffixes):
        binned, promised = sums["binned"][:, event], sums["promised"][:, event]
        found = {
            "roc_area": _roc_area(by_year["roc"][used, event], question.nominal[event], draws),
            "reliability_slope": _reliability_slope(
                binned, promised, sums["promised squared"][:, event]
            ),
            **probabilistic.brier_parts(binned.sum(axis=1), promised.sum(axis=1), binned[:, 1]),
        }
        scores |= {f"{name}{suffix}": values for name, values in found.items()}
    estimates = value_and_interval(np.array(list(scores.values())), years)
    scores = dict(zip(scores, estimates, strict=True))
    for event, suffix in enumerate(question.suffixes):
        name = f"roc_area{suffix}"
        scores[name] = _at_least_chance(scores[name], by_year["binned"][:, event])
    if question.reuses_years:
        scores |= _widened(scores)
    return {name: np.where(abs(values) < _ROUNDING, 0, values) for name, values in scores.items()}


def _tables(by_year: Arrays) -> Arrays:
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


def pooled(by_year: Arrays, question: Question) -> tuple[list[str], Arrays]:
    """The names of the pooled scores, and every pooled array by model, from `tally`'s sums."""
    by_year, results = unpacked([by_year]), []
    for model in range(len(question.models)):
        own = {name: values[model] for name, values in by_year.items()}
        scores = _scores(own, question)
        estimates = {"pooled": np.array(list(scores.values()))}
        results.append(_tables(own) | estimates | uncertainty.regional(scores))
    return list(scores), stacked(results)
