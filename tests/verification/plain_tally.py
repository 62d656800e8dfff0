"""The tally and the pooled scores in plain numpy, against which the fast forms are checked."""

import numpy as np
from scipy import special

from gridcast import conventions
from gridcast.conventions import Array, exact_shares
from gridcast.verification.deterministic import Rule, moment_terms, ratio, variance
from gridcast.verification.pooled import _at_least_chance, _widened
from gridcast.verification.probabilistic import (
    RELIABILITY_BINS,
    ROC_CUTS,
    ranked_probability_score,
    roc_curve,
)
from gridcast.verification.tally import (
    BASELINES,
    REFERENCE,
    Arrays,
    Question,
    stacked,
    summed_scores,
)
from gridcast.verification.uncertainty import (
    FEWEST_TO_JUDGE,
    block_draws,
    value_and_interval,
)

TICKS, _ROC_STEPS, _ROUNDING = 1_000_000, 250, 1e-6


def rebased(or_worse: Array, reference: Array, usual: Array) -> Array:
    """The chances whose odds stand to the `usual` ones as `or_worse` stands to its `reference`.

    Ranking by these gives no credit for knowing that drought is commoner in some cells, or in some
    periods, than in others (Hamill and Juras 2006).
    """
    raised = usual * (1 - reference) * or_worse
    lowered = (1 - usual) * reference * (1 - or_worse)
    return np.where(raised + lowered > 0, ratio(raised, raised + lowered), usual)


def ignorance(probability: Array) -> Array:
    """Bits of surprise at outcomes that were given this probability, at most about 20."""
    return -np.log2(np.maximum(probability, 1 / TICKS))


def in_ticks(probability: Array) -> Array:
    return np.clip(probability * TICKS + 0.5, 0, TICKS).astype(np.int32)


def reliability_bin(ticks: Array) -> Array:
    width = TICKS // (len(RELIABILITY_BINS) - 1)
    return (ticks + width // 2) // width


def roc_bin(ticks: Array) -> Array:
    return (np.sqrt(ticks * (_ROC_STEPS**2 / TICKS)) + 0.5).astype(np.int32)


def roc_area(ticks: Array, happened: Array, valid: Array) -> Array:
    """How often an event was given a higher probability than a non-event, along the first axis.

    This is Mann and Whitney's rank sum. Ties count one half: the cases are sorted once with events
    last among equals and once with events first.
    """
    happened = happened & valid
    doubled = 2 * np.where(valid, ticks, TICKS + 1)
    events_last = np.sort((doubled + happened).T.copy()) & 1
    events_first = 1 - (np.sort((doubled + ~happened).T.copy()) & 1)
    rank_sum = (events_last + events_first) @ np.arange(len(ticks), dtype=float) / 2
    events = happened.sum(axis=0)
    return ratio(rank_sum - events * (events - 1) / 2, events * (valid.sum(axis=0) - events))


def pooled_roc_area(others: Array, events: Array, draws: Array) -> Array:
    """The ROC area of each draw of years, from weights (year, bin) without and with the event.

    The area is bilinear in the years, so one table of year against year serves every draw.
    """
    wins = events @ (others.cumsum(axis=1) - others / 2).T
    pairs = (draws @ events.sum(axis=1)) * (draws @ others.sum(axis=1))
    return ratio(((draws @ wins) * draws).sum(axis=1), pairs)


def brier_parts(count: Array, promised: Array, happened: Array) -> dict[str, Array]:
    """Murphy's (1973) reliability and resolution, from sums by bin on the last axis."""
    total = count.sum(axis=-1, keepdims=True)
    usual = count * ratio(happened.sum(axis=-1, keepdims=True), total)
    return {
        name: ratio(np.nansum(ratio((happened - other) ** 2, count), axis=-1), total[..., 0])
        for name, other in (("reliability", promised), ("resolution", usual))
    }


def called_category(or_worse: Array, rule: Rule) -> Array:
    """The category that a forecast (event, ...) names: the worst whose chance reaches `rule`."""
    if rule == "likeliest":
        return exact_shares(or_worse, axis=0).argmax(axis=0)
    return (or_worse >= rule).sum(axis=0)


def _widening(anomaly: Array) -> Array:
    """By how much persistence from one year to the next multiplies the variance of a sum."""
    persistence = ratio((anomaly[1:] * anomaly[:-1]).sum(axis=0), (anomaly**2).sum(axis=0))
    return 1 + 2 * np.fmax(persistence, 0)


def skill_error(loss: Array, reference: Array) -> Array:
    """The standard error of a skill score, from both losses (year, cell), by the delta method."""
    total = reference.sum(axis=0)
    anomaly = loss - reference * ratio(loss.sum(axis=0), total)
    return ratio(np.sqrt((anomaly**2).sum(axis=0) * _widening(anomaly)), total)


def skill_p_value(or_worse: Array, reference: Array, gain: Array, valid: Array) -> Array:
    """The chance of so large a gain in RPS over climatology from forecasts that know nothing.

    `or_worse` and `reference` are (event, year, cell); `gain` and `valid` are (year, cell). If
    outcomes follow the reference whatever was forecast, the mean, variance and skewness of each
    year's gain are known exactly. A t-test would estimate them from a handful of droughts, and
    finds skill wherever a timid forecast happened to meet none. Persistence widens the variance.
    """
    departure = (or_worse - reference) * valid
    gain = gain + (departure**2).sum(axis=0)  # now zero on average
    outcome = -2 * (reference * departure).sum(axis=0)
    second = third = np.zeros(gain.shape[1])
    for category, share in enumerate(exact_shares(reference, axis=0)):
        if category:
            outcome = outcome + 2 * departure[category - 1]
        weighted = share * outcome * outcome
        second, third = second + weighted.sum(axis=0), third + (weighted * outcome).sum(axis=0)

    years, total = valid.sum(axis=0), gain.sum(axis=0)
    anomaly = (gain - total / np.maximum(years, 1)) * valid
    varies = second > 1e-9
    second = np.where(varies, second, 1)
    z = total / np.sqrt(second * _widening(anomaly))
    # A gamma distribution carries the skewness; ignoring a negative one errs on the safe side.
    shape = 4 / np.maximum(third / second**1.5, 0.02) ** 2
    p_value = special.gammaincc(shape, np.maximum(shape + z * np.sqrt(shape), 0))
    return np.where(years >= FEWEST_TO_JUDGE, np.where(varies, p_value, 1), np.nan)


def _histogram(row: Array, place: Array, weights: Array, *shape: int) -> Array:
    """Weights summed by row and by flat place in a table of this shape."""
    size = int(np.prod(shape))
    sums = np.bincount((row * size + place).ravel(), weights.ravel(), row.size * size)
    return sums.reshape(row.size, *shape)


class _Chunk:
    """The observations of some cells, (year, cell), against which each model is tallied."""

    def __init__(
        self, observed: Array, weight: Array, reference: Array, centre: Array, question: Question
    ) -> None:
        """`reference` (event, year, cell) and `centre` are what the climate alone would say."""
        observed = np.where(np.isfinite(reference).all(axis=0), observed, np.nan)
        self.question, self.observed, self.weight = question, observed, weight
        self.reference, self.centre = np.nan_to_num(reference), np.nan_to_num(centre)
        usual = question.nominal[:, None, None]
        self.varied = (abs(self.reference - usual) * np.isfinite(observed) > 1e-6).any()
        self.happened = np.array([observed <= limit for limit in question.categories.limits])
        self.category = self.happened.sum(axis=0)
        self.reference_brier = (self.reference - self.happened) ** 2
        self.reference_rps = self.reference_brier.sum(axis=0)

    def rps(self, probability: Array) -> Array:
        or_worse = conventions.or_worse(probability, axis=0)
        return ranked_probability_score(or_worse, self.happened)

    def tally(self, probability: Array, expected: Array, rivals: Arrays) -> tuple[Arrays, Arrays]:
        """Scores by cell and sums by year of one model's probabilities (category, year, cell)."""
        question = self.question
        valid = np.isfinite(probability).all(axis=0) & ~np.isnan(self.observed)
        probability = np.where(valid, probability, 0)
        or_worse = conventions.or_worse(probability, axis=0)
        terms = self._terms(probability, or_worse, valid, rivals)
        terms |= moment_terms(expected - self.centre, self.observed - self.centre)
        ticks = in_ticks(or_worse)
        called = called_category(ticks / TICKS, question.rule)
        ranked = ticks
        if self.varied:
            usual = question.nominal[:, None, None]
            ranked = in_ticks(rebased(or_worse, self.reference, usual))

        by_year = {name: term @ self.weight for name, term in terms.items()}
        by_year |= self._histograms(or_worse, ticks, called, valid * self.weight)
        by_year["roc"] = self._roc_histograms(ranked, valid * self.weight)
        by_year["count"] = (valid & (self.weight > 0)).sum(axis=1).astype(float)

        events = question.common_events
        sums = {name: term.sum(axis=0) for name, term in terms.items()}
        place = np.minimum(self.category, events) * (events + 1) + np.minimum(called, events)
        cell = np.arange(valid.shape[1])
        sums["confusion"] = _histogram(cell, place, terms["cases"], events + 1, events + 1)
        by_cell = summed_scores(sums, question.suffixes[:events])
        for event, suffix in enumerate(question.suffixes[:events]):
            area = roc_area(ranked[event], self.happened[event], valid)
            by_cell[f"roc_area{suffix}"] = area
        gain = terms["rps reference"] - terms["rps"]
        by_cell["p_value"] = skill_p_value(or_worse, self.reference, gain, valid)
        by_cell["gain"] = gain.sum(axis=0) * self.weight
        by_cell["rpss_error"] = skill_error(terms["rps"], terms["rps reference"])
        by_cell["cases"] = sums["cases"]
        return by_cell, by_year

    def _terms(self, probability: Array, or_worse: Array, valid: Array, rivals: Arrays) -> Arrays:
        """Each case's losses, zero where there is no case."""
        cases = valid.astype(float)
        brier = (or_worse - self.happened) ** 2 * cases
        given = np.take_along_axis(probability, self.category[None], axis=0)[0]
        terms = {
            "cases": cases,
            "rps": brier.sum(axis=0),
            "rps reference": self.reference_rps * cases,
            "ignorance": ignorance(given) * cases,
        }
        for baseline, rps in rivals.items():
            both = valid & np.isfinite(rps)
            terms[f"rps beside {baseline}"] = terms["rps"] * both
            terms[f"rps beside {baseline} reference"] = np.where(both, rps, 0)
        for event, suffix in enumerate(self.question.suffixes):
            terms[f"brier{suffix}"] = brier[event]
            terms[f"brier{suffix} reference"] = self.reference_brier[event] * cases
        return terms

    def _histograms(self, or_worse: Array, ticks: Array, called: Array, weights: Array) -> Arrays:
        """By year: the confusion table, and each event's weights by (happened, probability)."""
        year = np.arange(len(weights))[:, None]
        categories = len(self.question.categories.names)
        coarse = len(RELIABILITY_BINS)
        counts, promised, squares = [], [], []
        for chance, tick, happened in zip(or_worse, ticks, self.happened, strict=True):
            place, weighted = (
                happened * coarse + reliability_bin(tick),
                weights * chance,
            )
            counts.append(_histogram(year, place, weights, 2, coarse))
            promised.append(_histogram(year, place, weighted, 2, coarse))
            squares.append(np.einsum("yc,yc->y", weighted, chance))
        place = self.category * categories + called
        return {
            "confusion": _histogram(year, place, weights, categories, categories),
            "binned": np.stack(counts, axis=1),
            "promised": np.stack(promised, axis=1),
            "promised squared": np.stack(squares, axis=1),
        }

    def _roc_histograms(self, ranked: Array, weights: Array) -> Array:
        """(year, event, 3, bin): the weights without each event, with it, and expected with it."""
        year, bins = np.arange(len(weights))[:, None], len(ROC_CUTS) - 1
        found = np.empty((len(weights), len(ranked), 3, bins))
        for event, place in enumerate(roc_bin(ranked)):
            own = found[:, event]
            own[:, :2] = _histogram(year, self.happened[event] * bins + place, weights, 2, bins)
            if self.varied:
                own[:, 2] = _histogram(year, place, weights * self.reference[event], bins)
            else:
                own[:, 2] = own[:, :2].sum(axis=1) * self.question.nominal[event]
        return found


def tally(
    probability: Array, expected: Array, observed: Array, weight: Array, question: Question
) -> tuple[Arrays, Arrays]:
    """Scores (model, <space>) and sums (model, year, ...) of one season and lead.

    The arguments are (model, category, year, <space>), (model, year, <space>), (year, <space>) and
    (<space>). Cells that are not to be scored have no observations.
    """
    space = weight.shape
    probability, expected, observed, weight = (
        values.reshape(*values.shape[: values.ndim - len(space)], weight.size)
        for values in (probability, expected, observed, weight)
    )
    # Sea, masked land and leads that were not run cost nothing.
    live = np.flatnonzero(
        (~np.isnan(observed)).any(axis=0) & np.isfinite(probability[:, 0]).any(axis=(0, 1))
    )
    observed = observed.take(live, axis=-1)
    if REFERENCE in question.models:
        row = question.models.index(REFERENCE)
        reference = conventions.or_worse(probability[row].take(live, axis=-1), axis=0)
        centre = expected[row].take(live, axis=-1)
    else:
        centre = np.zeros(observed.shape)
        reference = question.nominal[:, None, None] + centre
    chunk = _Chunk(observed, weight[live].astype(float), reference, centre, question)
    rivals = {
        name: chunk.rps(probability[question.models.index(name)].take(live, axis=-1))
        if name in question.models
        else np.full(chunk.observed.shape, np.nan)
        for name in BASELINES
    }
    tallies = [
        chunk.tally(chances.take(live, axis=-1), values.take(live, axis=-1), rivals)
        for chances, values in zip(probability, expected, strict=True)
    ]
    maps = {}
    for name, scores in stacked([by_cell for by_cell, _ in tallies]).items():
        whole = np.full((len(scores), weight.size), 0 if name == "cases" else np.nan, np.float32)
        whole[:, live] = scores
        maps[name] = whole.reshape(len(scores), *space)
    return maps, stacked([by_year for _, by_year in tallies])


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


def _roc_area(histogram: Array, draws: Array) -> Array:
    """The ROC area, less any that the same ranking would earn from the reference's own chances."""
    others, events, expected = histogram.swapaxes(0, 1)
    unearned = pooled_roc_area(others + events - expected, expected, draws) - 0.5
    return pooled_roc_area(others, events, draws) - np.nan_to_num(unearned)


def pooled_scores(by_year: Arrays, question: Question) -> Arrays:
    """Each score as (value, low, high). Whole years are resampled, since cells move together."""
    used = by_year["cases"] + by_year["pairs"] > 0
    years = int(used.sum())
    draws = block_draws.__wrapped__(years) if years else np.zeros((2, 0))
    sums = {
        name: np.tensordot(draws, values[used], axes=1)
        for name, values in by_year.items()
        if name != "roc"
    }
    scores = summed_scores(sums, question.suffixes)
    scores["rpss_constant"] = 1 - ratio(sums["rps"], _constant_rps(sums["binned"]))
    for event, suffix in enumerate(question.suffixes):
        binned, promised = sums["binned"][:, event], sums["promised"][:, event]
        found = {
            "roc_area": _roc_area(by_year["roc"][used, event], draws),
            "reliability_slope": _reliability_slope(
                binned, promised, sums["promised squared"][:, event]
            ),
            **brier_parts(binned.sum(axis=1), promised.sum(axis=1), binned[:, 1]),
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
        "roc_hit_rate": roc_curve(sums["roc"][:, 1]),
        "roc_false_alarm_rate": roc_curve(sums["roc"][:, 0]),
        "confusion": sums["confusion"] * as_cases,
        "years": (by_year["count"] > 0).sum(),
    }
