"""One pass over a chunk of cells: their scores, and the sums by year that a region's rest on."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from gridcast.conventions import Array, Categories, variable_name
from gridcast.kernels import scoring
from gridcast.kernels.lanes import WIDTH, workspace
from gridcast.verification.deterministic import Rule, moment_scores, ratio, table_scores
from gridcast.verification.uncertainty import skill_error, skill_p_value

REFERENCE = "climatology"
BASELINES = ("esp", "trend")
RAREST_BY_CELL = 0.05
"""Events rarer than this give a cell one or two cases in a lifetime, and are scored only pooled."""

Arrays = dict[str, Array]

# Where the chances are the reference's, an expected index this near to its own is the same too.
_INDEX_ROUNDING = 2e-3
_MOMENTS = ("pairs", "forecast", "observed", "forecast_squared", "observed_squared", "product")
# The tables that are mostly zeros, and the precision that a chunk's are kept in. A reliability
# slope is a ratio of differences, and single precision would give one to a constant forecast.
_SPARSE = {"roc": np.float32, "binned": np.float64, "promised": np.float64}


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


def stacked(parts: list[Arrays]) -> Arrays:
    """Like-named arrays joined along a new first axis."""
    return {name: np.stack([part[name] for part in parts]) for name in parts[0]}


class _Chunk:
    """Forecasts and observations, of which the `live` cells are laid out for the kernels."""

    def __init__(self, arrays: list[Array], live: Array, question: Question) -> None:
        self.probability, self.expected, observed, weight = arrays
        self.live, self.question = live, question
        # An odd number of lanes keeps the rows from sharing a few lines of the processor's cache.
        self.padded = (-(-len(live) // WIDTH) | 1) * WIDTH
        limits, cells, observed = question.categories.limits, len(live), self._live(observed)
        # Compared in the observations' own precision, as their categories are everywhere else.
        category = np.sum([observed <= limit for limit in limits], axis=0, dtype=np.int16)
        self.category = self._padded(np.where(np.isnan(observed), -1, category), -1)
        self.observed, self.weight = self._padded(observed, np.nan), self._padded(weight[live], 0)
        self.centre = np.zeros(observed.shape, np.float32)

        nominal = question.nominal[:, None, None]
        self.reference = workspace(len(limits), *self.category.shape, dtype=float)
        self.shares = workspace(len(limits) + 1, *self.category.shape, dtype=float)
        self.reference[:] = nominal
        self.or_worse, self.given = (
            workspace(*like.shape, dtype=float) for like in (self.reference, self.category)
        )
        self.varied = False
        if REFERENCE in question.models:
            row = question.models.index(REFERENCE)
            self.varied = not self._forecast(row).all()
            self.reference[:] = self.or_worse
            self.centre = np.nan_to_num(self._live(self.expected[row]))
            unknown = np.isnan(self.reference[0])
            self.category[unknown], self.observed[unknown] = -1, np.nan
        self.observed[:, :cells] -= self.centre
        happened = self.category > np.arange(len(limits))[:, None, None]
        self.rivals = np.full((len(BASELINES), *self.category.shape), np.nan)
        for rival, name in zip(self.rivals, BASELINES, strict=True):
            if name in question.models:
                self._forecast(question.models.index(name))
                self.or_worse -= happened
                np.einsum("eyc,eyc->yc", self.or_worse, self.or_worse, out=rival)

    def _live(self, values: Array) -> Array:
        return values if len(self.live) == values.shape[-1] else values.take(self.live, axis=-1)

    def _padded(self, values: Array, blank: float) -> Array:
        room, cells = workspace(*values.shape[:-1], self.padded, dtype=float), len(self.live)
        room[..., :cells], room[..., cells:] = values, blank
        return room

    def _forecast(self, row: int) -> Array:
        """Fill `or_worse` and `given` for one model, and say in which cells it is the reference."""
        gaps, cells = np.zeros(self.padded), len(self.live)
        self.shares[..., :cells] = self._live(self.probability[row])
        out = self.or_worse, self.given, gaps
        scoring.fill_or_worse(self.shares, self.category, self.reference, out)
        return gaps[:cells] <= scoring.SAME_CHANCE**2

    def _anomaly(self, row: int, same: Array) -> Array:
        """A model's expected index less the reference's."""
        anomaly = self._live(self.expected[row]) - self.centre
        if same.any():
            anomaly *= ~same | (abs(anomaly) > _INDEX_ROUNDING).any(axis=0)
        return anomaly

    def sums(self) -> tuple[Arrays, Arrays]:
        """Every model's sums by cell (model, cell, ...) and by year (model, year, ...)."""
        question, (events, years, padded) = self.question, self.reference.shape
        models, cells, common = len(question.models), len(self.live), question.common_events
        compared = ["rps", *(f"rps beside {name}" for name in BASELINES)]
        compared += [f"brier{suffix}" for suffix in question.suffixes]
        names = ["cases", *_MOMENTS, "second", "third"]
        names += [f"{name}{whose}" for name in compared for whose in ("", " reference")]
        names += ["ignorance"]

        def by_cell(*shape: int) -> Array:
            return workspace(models, *shape, padded, dtype=float)

        shapes = scoring.table_shapes(events)
        ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
        counts = np.empty((years, ends[-1]))
        tables = {
            name: np.empty((models, years, *shape), _SPARSE.get(name, float))
            for name, shape in shapes.items()
        }
        terms, year_terms = by_cell(len(names)), np.zeros((models, len(names), years))
        confusion, areas = by_cell((common + 1) ** 2), by_cell(common)
        errors, gains = by_cell(3), by_cell(3)
        losses, anomaly = workspace(4, years, padded, dtype=float), np.zeros((years, padded))
        ranks = workspace(common, padded, years)
        ranks[..., years:] = np.inf
        truth = self.category, self.observed, self.reference, self.rivals, self.weight
        rule = question.nominal, self.varied, scoring.least_tick(question.rule)
        for row in range(models):
            anomaly[:, :cells], counts[:] = self._anomaly(row, self._forecast(row)), 0
            scoring.add_terms(self.or_worse, anomaly, truth, (terms[row], year_terms[row], losses))
            scoring.add_residuals(losses[0], losses[1], errors[row])
            scoring.add_residuals(losses[2], losses[3], gains[row])
            scoring.add_tables(self.or_worse, truth, rule, (confusion[row], ranks, counts))
            scoring.fill_roc_areas(ranks.reshape(common * padded, -1), years, areas[row].ravel())
            for table, part in zip(tables.values(), np.hsplit(counts, ends[:-1]), strict=True):
                table[row] = part.reshape(table.shape[1:])
            bits = np.log2(self.given, out=self.given)
            terms[row, -1], year_terms[row, -1] = 0 - bits.sum(axis=0), 0 - bits @ self.weight

        found = dict(zip(names, terms.swapaxes(0, 1), strict=True))
        found["confusion"] = confusion.reshape(models, common + 1, common + 1, padded)
        found |= {"roc_area": areas, "errors": errors, "gains": gains}
        tables |= dict(zip(names, year_terms.swapaxes(0, 1), strict=True))
        del tables["second"], tables["third"]
        return {name: np.moveaxis(one[..., :cells], -1, 1) for name, one in found.items()}, tables


def _cell_scores(sums: Arrays, weight: Array, question: Question) -> Arrays:
    suffixes = question.suffixes[: question.common_events]
    errors, gains = (np.moveaxis(sums[name], -1, 0) for name in ("errors", "gains"))
    return {
        **summed_scores(sums, suffixes),
        **{f"roc_area{end}": sums["roc_area"][..., event] for event, end in enumerate(suffixes)},
        "p_value": skill_p_value(gains, sums["second"], sums["third"], sums["cases"]),
        "gain": (sums["rps reference"] - sums["rps"]) * weight,
        "rpss_error": skill_error(errors, sums["rps reference"]),
        "cases": sums["cases"],
    }


def tally(
    probability: Array, expected: Array, observed: Array, weight: Array, question: Question
) -> tuple[Arrays, Arrays]:
    """Scores (model, <space>) and sums by model and year of one season and lead.

    The arguments are (model, category, year, <space>), (model, year, <space>), (year, <space>) and
    (<space>). Cells that are not to be scored have no observations. The sums are packed: add those
    of several chunks with `added`.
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
    by_cell, by_year = _Chunk([probability, expected, observed, weight], live, question).sums()
    maps = {}
    for name, scores in _cell_scores(by_cell, weight[live], question).items():
        whole = np.full((len(scores), weight.size), 0 if name == "cases" else np.nan, np.float32)
        whole[:, live] = scores
        maps[name] = whole.reshape(len(scores), *space)
    return maps, _packed(by_year, _SPARSE)


def _packed(sums: Arrays, precision: Mapping[str, type]) -> Arrays:
    """Sums whose sparse tables hold only what is not zero, with a bit for each place."""
    for name, dtype in precision.items():
        table = sums[name]
        filled = table != 0
        sums[name] = table.take(np.flatnonzero(filled)).astype(dtype, copy=False)
        sums[f"{name} filled"], sums[f"{name} shape"] = np.packbits(filled), np.array(table.shape)
    return sums


def unpacked(parts: Iterable[Arrays]) -> Arrays:
    """The total of packed sums, as whole arrays (model, year, ...)."""
    total: Arrays = {}
    for part in map(dict, parts):
        for name in _SPARSE:
            shape, bits = part.pop(f"{name} shape"), part.pop(f"{name} filled")
            if name not in total:
                total[name] = np.zeros(shape)
            places = np.flatnonzero(np.unpackbits(bits).view(bool))
            total[name].reshape(-1)[places] += part.pop(name)
        total |= {name: total.get(name, 0) + values for name, values in part.items()}
    return total


def added(parts: Iterable[Arrays]) -> Arrays:
    """The total of sums from `tally` or from `added`, taken one at a time in the order given."""
    return _packed(unpacked(parts), dict.fromkeys(_SPARSE, np.float64))
