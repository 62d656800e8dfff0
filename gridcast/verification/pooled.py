"""A region's scores and their intervals, from its sums by year."""

import numpy as np

from gridcast.conventions import Array
from gridcast.verification import probabilistic
from gridcast.verification.deterministic import ratio, variance
from gridcast.verification.tally import Arrays, Question, stacked, summed_scores, unpacked
from gridcast.verification.uncertainty import block_draws, value_and_interval

# Probabilities are stored to seven digits, and their rounding must not become an interval.
_ROUNDING = 1e-6


def _reliability(binned: Array, promised: Array, squared: Array, draws: Array) -> Arrays:
    """One event's scores by draw (year, draw), from its sums by (year, happened, bin).

    `constant` is the summed Brier score of quoting the observed share, and the slope is that of the
    weighted regression of outcome on probability.
    """
    filled = binned.any(axis=(0, 1))
    tables = binned.sum(axis=1), promised.sum(axis=1), binned[:, 1]
    columns = [*(table[:, filled] for table in tables), promised[:, 1].sum(axis=1), squared]
    sums = np.column_stack(columns).T @ draws
    by_bin = sums[:-2].reshape(3, -1, draws.shape[1])
    total, chances, events = by_bin.sum(axis=1)
    mean, rate, product, square = ratio(np.array([chances, events, *sums[-2:]]), total)
    return {
        "reliability_slope": ratio(product - mean * rate, variance(mean, square)),
        **probabilistic.brier_parts(*by_bin),
        "constant": events * (1 - rate),
    }


def _roc_area(histogram: Array, nominal: float, draws: Array) -> Array:
    """The ROC area, less any that the same ranking would earn from the reference's own chances."""
    others, events, excess = histogram[..., histogram.any(axis=(0, 1))].swapaxes(0, 1)
    area = probabilistic.pooled_roc_area(others, events, draws)
    if not excess.any():
        return area
    expected = (others + events) * nominal + excess
    unearned = probabilistic.pooled_roc_area(others + events - expected, expected, draws) - 0.5
    return area - np.nan_to_num(unearned)


def _resampled(by_year: Arrays, draws: Array) -> Arrays:
    """The terms and the confusion table of each draw (year, draw), with the draws first.

    They lie side by side in memory, which makes sums over the small table quick.
    """
    names = [name for name, values in by_year.items() if values.ndim == 1]
    table = by_year["confusion"]
    flat = table.reshape(len(table), table.shape[1] ** 2)
    sums = np.vstack([*(by_year[name] for name in names), flat.T]) @ draws
    confusion = sums[len(names) :].T.reshape(-1, *table.shape[1:])
    return dict(zip(names, sums, strict=False)) | {"confusion": confusion}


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
    draws = block_draws(years).T if years else np.zeros((0, 2))
    if not used.all():
        by_year = {name: values[used] for name, values in by_year.items()}
    sums, constant = _resampled(by_year, draws), np.zeros(draws.shape[1])
    by_event: Arrays = {}
    for event, suffix in enumerate(question.suffixes):
        binned, promised, squared, roc = (
            by_year[name][:, event] for name in ("binned", "promised", "promised squared", "roc")
        )
        found = {"roc_area": _roc_area(roc, question.nominal[event], draws)}
        found |= _reliability(binned, promised, squared, draws)
        constant += found.pop("constant")
        by_event |= {f"{name}{suffix}": values for name, values in found.items()}
    scores = summed_scores(sums, question.suffixes)
    scores |= {"rpss_constant": 1 - ratio(sums["rps"], constant)} | by_event
    estimates = value_and_interval(np.array(list(scores.values())), years)
    scores = dict(zip(scores, estimates, strict=True))
    for event, suffix in enumerate(question.suffixes):
        name = f"roc_area{suffix}"
        scores[name] = _at_least_chance(scores[name], by_year["binned"][:, event])
    if question.reuses_years:
        scores |= _widened(scores)
    estimates = np.array(list(scores.values()))
    return dict(zip(scores, np.where(abs(estimates) < _ROUNDING, 0, estimates), strict=True))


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


def pooled_scores(by_year: Arrays, question: Question) -> tuple[list[str], Arrays]:
    """The names of the pooled scores, and every pooled array by model, from `tally`'s sums."""
    by_year, results = unpacked([by_year]), []
    for model in range(len(question.models)):
        own = {name: values[model] for name, values in by_year.items()}
        scores = _scores(own, question)
        estimates = {"pooled": np.array(list(scores.values()))}
        results.append(_tables(own) | estimates)
    return list(scores), stacked(results)
