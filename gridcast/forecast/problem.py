"""One season at one lead: everything that a fold needs apart from the cells being forecast."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np

from gridcast.conventions import FEWEST_YEARS, Array, month_label
from gridcast.errors import GridcastError
from gridcast.folds import Fold, Scheme
from gridcast.forecast.cases import RECENT_WINDOWS, Cases
from gridcast.forecast.frame import Arrays, named, part
from gridcast.forecast.predictors import Block, Candidates, Predictor, candidate_table
from gridcast.seasons import Season

SAMPLE_CELLS = 64
"""What cells share is learned from this many of them, so its cost does not grow with the grid."""

RECENT = "recent conditions"
_TABLE_ARRAYS = ("years", "values", "lat", "lon")


def sample_of(cells: Array) -> Array:
    """Up to `SAMPLE_CELLS` of `cells`, spread evenly and not in step with the grid's rows."""
    if not len(cells):
        raise GridcastError(
            "No cell has an index that can show drought in this season: all are without data, "
            "frozen, too dry or too short. Check the region, the season and the calibration years."
        )
    if len(cells) <= SAMPLE_CELLS:
        return cells
    jitter = np.arange(SAMPLE_CELLS) * (np.sqrt(5) - 1) / 2 % 1
    return np.unique(
        cells[((np.arange(SAMPLE_CELLS) + jitter) * len(cells) / SAMPLE_CELLS).astype(int)]
    )


def sample_cases(parts: Iterable[Cases], cells: Array) -> Cases:
    """The cases of `cells`, which ascend, from the tiles that hold them."""
    sample = Cases.joined([part.take(np.isin(part.cell, cells)) for part in parts])
    return sample.take(np.argsort(sample.cell))


@dataclass(frozen=True)
class Problem:
    season: Season
    lead: int
    calibration: tuple[int, int]
    reach: int
    """How many months before its issue month's end a forecast's predictors begin."""
    table: Candidates
    sample: Cases
    weight: Array
    """The area of each sample cell."""

    @classmethod
    def posed(
        cls,
        season: Season,
        lead: int,
        calibration: tuple[int, int],
        predictors: Mapping[str, Predictor],
        sample: Cases,
        weight: Array,
    ) -> Self:
        """Set out the candidates, with the sample's latest month as fields of their own."""
        table = candidate_table(predictors, season, lead, sample.years)
        for number, latest in enumerate(sample.recent[:, :: len(RECENT_WINDOWS)].swapaxes(0, 1)):
            block = Block(f"{RECENT} {number}", "regional", 1, slice(0))
            table = table.extended(block, latest, sample.lat, sample.lon)
        reaches = [p.delay + max(p.windows) for p in predictors.values() if not p.is_dynamical]
        return cls(season, lead, calibration, max(*RECENT_WINDOWS, *reaches), table, sample, weight)

    @property
    def observed(self) -> Array:
        """The years whose season is whole in at least half as many cells as in the best year."""
        counts = np.isfinite(self.sample.index).sum(axis=0)
        return self.sample.years[2 * counts >= max(counts.max(), 1)]

    def folds(self, scheme: Scheme) -> list[Fold]:
        overlap = (self.lead + self.reach - 1) // 12
        return scheme.folds(self.observed, self.table.covered(self.observed, FEWEST_YEARS), overlap)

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
        """The problem as it stood when the season of `year` ended."""
        kept = self.table.years <= year
        values = np.ascontiguousarray(self.table.values[:, kept])
        table = replace(self.table, years=self.table.years[kept], values=values)
        return replace(self, table=table, sample=self.sample.until(year))

    @property
    def arrays(self) -> Arrays:
        blocks = [asdict(b) | {"rows": [b.rows.start, b.rows.stop]} for b in self.table.blocks]
        facts = [asdict(self.season), self.lead, self.calibration, self.reach, blocks]
        return (
            {"facts": np.array(json.dumps(facts)), "weight": self.weight}
            | {name: getattr(self.table, name) for name in _TABLE_ARRAYS}
            | named("sample", self.sample.arrays)
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        season, lead, (first, last), reach, blocks = json.loads(str(arrays["facts"]))
        table = Candidates(
            **{name: arrays[name] for name in _TABLE_ARRAYS},
            blocks=tuple(Block(**block | {"rows": slice(*block["rows"])}) for block in blocks),
        )
        sample = Cases.from_arrays(part(arrays, "sample"))
        return cls(Season(**season), lead, (first, last), reach, table, sample, arrays["weight"])
