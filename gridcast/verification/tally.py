"""Scores from sums: one pass over each chunk of cells, then the region's, with intervals."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from gridcast import conventions
from gridcast.conventions import Array, Categories, variable_name
from gridcast.verification import probabilistic
from gridcast.verification.deterministic import (
    Rule,
    called_category,
    moment_scores,
    moment_terms,
    ratio,
    table_scores,
    variance,
)
from gridcast.verification.uncertainty import (
    block_draws,
    skill_error,
    skill_p_value,
    value_and_interval,
)

REFERENCE = "climatology"
BASELINES = ("esp", "trend")
RAREST_BY_CELL = 0.05
"""Events rarer than this give a cell one or two cases in a lifetime, and are scored only pooled."""

Arrays = dict[str, Array]

# Probabilities are stored to seven digits, and their rounding must not become an interval.
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Question:
    """What was forecast, by which models, and how a probability becomes a warning."""

    categories: Categories
    models: tuple[str, ...]
    rule: Rule
    reuses_years: bool = False
    """Whether the years that are scored also trained one another's forecasts."""

    @cached_property
    def nominal(self) -> Array:
        """How often each event happens to a standard normal index."""
        return ndtr(np.array(self.categories.limits))

    @cached_property
    def suffixes(self) -> list[str]:
        """What each event adds to a score's name. Drought of any category adds nothing."""
        return ["", *(f"_{variable_name(name)}" for name in self.categories.names[2:])]

    @cached_property
    def common_events(self) -> int:
        """How many events are scored by cell. The mildest always is."""
        return max(int((self.nominal >= RAREST_BY_CELL).sum()), 1)


def summed_scores(sums: Mapping[str, Array], suffixes: list[str]) -> Arrays:
    """The scores that follow from sums of terms, be they one cell's or a region's."""

    def skill(name: str) -> Array:
        return 1 - ratio(sums[name], sums[f"{name} reference"])

    return {
        "rpss": skill("rps"),
        **{f"rpss_{baseline}": skill(f"rps beside {baseline}") for baseline in BASELINES},
        "rps": ratio(sums["rps"], sums["cases"]),
        **{f"bss{suffix}": skill(f"brier{suffix}") for suffix in suffixes},
        "brier": ratio(sums["brier"], sums["cases"]),
        "ignorance": ratio(sums["ignorance"], sums["cases"]),
        **moment_scores(sums),
        **table_scores(sums["confusion"]),
    }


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
        return probabilistic.ranked_probability_score(or_worse, self.happened)

    def tally(self, probability: Array, expected: Array, rivals: Arrays) -> tuple[Arrays, Arrays]:
        """Scores by cell and sums by year of one model's probabilities (category, year, cell)."""
        question = self.question
        valid = np.isfinite(probability).all(axis=0) & ~np.isnan(self.observed)
        probability = np.where(valid, probability, 0)
        or_worse = conventions.or_worse(probability, axis=0)
        terms = self._terms(probability, or_worse, valid, rivals)
        terms |= moment_terms(expected - self.centre, self.observed - self.centre)
        ticks = probabilistic.in_ticks(or_worse)
        called = called_category(ticks / probabilistic.TICKS, question.rule)
        ranked = ticks
        if self.varied:
            usual = question.nominal[:, None, None]
            ranked = probabilistic.in_ticks(probabilistic.rebased(or_worse, self.reference, usual))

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
            area = probabilistic.roc_area(ranked[event], self.happened[event], valid)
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
            "ignorance": probabilistic.ignorance(given) * cases,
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
        coarse = len(probabilistic.RELIABILITY_BINS)
        counts, promised, squares = [], [], []
        for chance, tick, happened in zip(or_worse, ticks, self.happened, strict=True):
            place, weighted = (
                happened * coarse + probabilistic.reliability_bin(tick),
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
        year, bins = np.arange(len(weights))[:, None], len(probabilistic.ROC_CUTS) - 1
        found = np.empty((len(weights), len(ranked), 3, bins))
        for event, place in enumerate(probabilistic.roc_bin(ranked)):
            own = found[:, event]
            own[:, :2] = _histogram(year, self.happened[event] * bins + place, weights, 2, bins)
            if self.varied:
                own[:, 2] = _histogram(year, place, weights * self.reference[event], bins)
            else:
                own[:, 2] = own[:, :2].sum(axis=1) * self.question.nominal[event]
        return found


def stacked(parts: list[Arrays]) -> Arrays:
    """Like-named arrays joined along a new first axis."""
    return {name: np.stack([part[name] for part in parts]) for name in parts[0]}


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
    unearned = probabilistic.pooled_roc_area(others + events - expected, expected, draws) - 0.5
    return probabilistic.pooled_roc_area(others, events, draws) - np.nan_to_num(unearned)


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
    scores["rpss_constant"] = 1 - ratio(sums["rps"], _constant_rps(sums["binned"]))
    for event, suffix in enumerate(question.suffixes):
        binned, promised = sums["binned"][:, event], sums["promised"][:, event]
        found = {
            "roc_area": _roc_area(by_year["roc"][used, event], draws),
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
