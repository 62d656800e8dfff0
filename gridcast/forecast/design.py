"""One season at one lead: everything that a fold needs apart from the cells being forecast."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gridcast.conventions import FEWEST_YEARS, Array, month_label
from gridcast.errors import GridcastError
from gridcast.folds import Fold, Scheme
from gridcast.forecast.cases import RECENT_WINDOWS, Cases
from gridcast.forecast.layout import layout_of
from gridcast.forecast.predictors import Predictor, candidate_table
from gridcast.models.candidates import Block, Candidates
from gridcast.seasons import Season, SeasonLead

SAMPLE_CELLS = 64
"""What cells share is learned from this many of them, so its cost does not grow with the grid."""

RECENT = "recent conditions"


def sample_of(cells: Array, season: Season) -> Array:
    """Up to `SAMPLE_CELLS` of `cells`, spread evenly and not in step with the grid's rows."""
    if not len(cells):
        raise GridcastError(
            f"No cell has an index that can show drought in {season.name}: all are without data, "
            "frozen, too dry or too short. Check the region, the season and the calibration years."
        )
    if len(cells) <= SAMPLE_CELLS:
        return cells
    jitter = np.arange(SAMPLE_CELLS) * (np.sqrt(5) - 1) / 2 % 1
    return np.unique(
        cells[((np.arange(SAMPLE_CELLS) + jitter) * len(cells) / SAMPLE_CELLS).astype(int)]
    )


@dataclass(frozen=True)
class Design:
    season: Season
    lead: int
    calibration: tuple[int, int]
    reach: int
    """How many months before its issue month's end a forecast's predictors begin."""
    table: Candidates
    sample: Cases
    weight: Array
    """The area of each sample cell."""
    layout: str | None = None

    @classmethod
    def of(
        cls,
        run: SeasonLead,
        calibration: tuple[int, int],
        predictors: Mapping[str, Predictor],
        sample: Cases,
        weight: Array,
    ) -> Self:
        """Set out the candidates, with the sample's latest month as fields of their own."""
        table = candidate_table(predictors, *run, sample.years)
        for number, latest in enumerate(sample.recent[:, :: len(RECENT_WINDOWS)].swapaxes(0, 1)):
            block = Block(f"{RECENT} {number}", "regional", 1)
            table = table.extended(block, latest, sample.lat, sample.lon)
        reaches = [p.delay + max(p.windows) for p in predictors.values() if not p.is_dynamical]
        reach = max(*RECENT_WINDOWS, *reaches)
        return cls(*run, calibration, reach, table, sample, weight, layout_of(table, predictors))

    @property
    def observed(self) -> Array:
        """The years whose season is whole in at least half as many cells as in the best year."""
        counts = np.isfinite(self.sample.index).sum(axis=0)
        return self.sample.years[2 * counts >= counts.max(initial=1)]

    @property
    def covered(self) -> Array:
        """Those in which most predictors have values too."""
        return self.table.covered(self.observed, FEWEST_YEARS)

    def folds(self, scheme: Scheme) -> list[Fold]:
        """Windows of over a year share months with their neighbours, which must not train them."""
        scheme = replace(scheme, gap=max(scheme.gap, self.season.years))
        return scheme.folds(self.observed, self.covered, (self.lead + self.reach - 1) // 12)

    def replayed(self, scheme: Scheme, block: Array) -> Fold | None:
        """The forward fold of a block of years, chosen by what was known before each."""
        for year in np.intersect1d(block, self.observed):
            past = self.until(year - scheme.gap - 1)
            if len(past.observed) >= FEWEST_YEARS and (scheme.years or self._is_taught(past, year)):
                test = np.intersect1d(block[block >= year], self.observed)
                return Fold(tuple(past.observed.tolist()), tuple(test.tolist()))
        return None

    def _is_taught(self, past: Self, year: int) -> bool:
        """Whether most of the predictors that will ever be of use have enough years by then."""
        return year in self.covered and np.isin(self.covered, past.observed).sum() >= FEWEST_YEARS

    def final_fold(self, issue: int) -> Fold:
        """Every season that had ended by the issue month, to forecast the one after."""
        train = self.observed[self.season.end(self.observed) <= issue]
        if len(train) < FEWEST_YEARS:
            raise GridcastError(
                f"Too few years: {len(train)} whole {self.season.name} seasons had ended by "
                f"{month_label(issue)}, and {FEWEST_YEARS} are needed. "
                "Use a longer record or a later issue month."
            )
        return Fold(tuple(train.tolist()), (int(train[-1]) + 1,))

    def until(self, year: int) -> Self:
        """The design as it stood when the season of `year` ended."""
        kept = self.table.years <= year
        values = np.ascontiguousarray(self.table.values[:, kept])
        table = replace(self.table, years=self.table.years[kept], values=values)
        return replace(self, table=table, sample=self.sample.until(year))
