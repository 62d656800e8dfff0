"""Which years train a forecast and which are held out from it."""

from dataclasses import dataclass

import numpy as np

from gridcast.conventions import FEWEST_YEARS, Array
from gridcast.errors import GridcastError, suggest

SCHEMES = ("blocks", "forward", "split")
INNER_FOLDS = 5
_SPLIT_SCORED_SHARE = 0.3
_NORMAL_YEARS = 30


@dataclass(frozen=True)
class Fold:
    """Years to learn from, and years to forecast."""

    train: tuple[int, ...]
    test: tuple[int, ...]


@dataclass(frozen=True)
class Scheme:
    """How past years are held out.

    `blocks` trains on earlier and later years, `forward` on earlier ones only, and `split` on the
    one period `train`. `years` are those scored, both ends included. `gap` years on each side of a
    held-out block are left out of its training.
    """

    name: str = "blocks"
    block: int = 5
    gap: int = 1
    years: tuple[int, int] | None = None
    train: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if self.name not in SCHEMES:
            raise GridcastError(f"'{self.name}' is no scheme. {suggest(self.name, SCHEMES)}")
        if self.block < 1 or self.gap < 0:
            raise GridcastError("A hindcast needs a block of 1 or more and a gap of 0 or more.")

    def folds(self, observed: Array, covered: Array, overlap: int = 0) -> list[Fold]:
        """The folds for a record of `observed` years, of which `covered` also have predictors.

        The predictors of `overlap` years after a season reach back into it, so those years are
        left out of training even where the gap is shorter.
        """
        scored = self._scored(observed, covered)
        size = max(len(scored), 1) if self.name == "split" else self.block
        blocks = [scored[start : start + size] for start in range(0, len(scored), size)]
        trains = [self._training(observed, test, overlap) for test in blocks]
        folds = [
            Fold(tuple(train.tolist()), tuple(test.tolist()))
            for train, test in zip(trains, blocks, strict=True)
            if len(train) >= FEWEST_YEARS
        ]
        # A forward hindcast starts with the first block that has enough years behind it.
        if not folds or (len(folds) < len(blocks) and self.name != "forward"):
            raise GridcastError(self._too_few(observed, trains))
        return folds

    def most_folds(self, years: Array) -> int:
        """How many folds a record of these years gives at the most."""
        return (
            1 if self.name == "split" else max(-(-len(self._scored(years, years)) // self.block), 1)
        )

    def replays(
        self, years: Array, calibration: tuple[int, int]
    ) -> list[tuple[Array, tuple[int, int]]]:
        """The forward scheme's blocks of a record, each with the years that define its index.

        These are the calibration years if they had passed, and otherwise the latest 30 that had.
        Neither they nor the blocks depend on the lead or on any value.
        """
        earliest = years[0] + FEWEST_YEARS + max(self.gap, 1)
        scored = self._scored(years, years) if self.years else years
        scored = scored[scored >= earliest]
        if not len(scored):
            raise GridcastError(self._too_few(years, [years[:-1]] * (not self.years)))
        found = []
        for block in np.split(scored, range(self.block, len(scored), self.block)):
            # The last calendar year that had ended by the first issue month at any lead.
            passed = int(block[0]) - 2
            recent = max(passed - _NORMAL_YEARS + 1, int(years[0])), passed
            found.append((block, calibration if calibration[1] <= passed else recent))
        return found

    def _scored(self, observed: Array, covered: Array) -> Array:
        if self.years:
            return observed[(observed >= self.years[0]) & (observed <= self.years[1])]
        if self.name == "blocks":
            return covered
        if self.name == "split" and self.train:
            first, last = self.train
            return covered[(covered < first - self.gap) | (covered > last + self.gap)]
        skipped = FEWEST_YEARS + self.gap
        if self.name == "split":
            skipped = max(skipped, round(len(covered) * (1 - _SPLIT_SCORED_SHARE)))
        return covered[skipped:]

    def _training(self, observed: Array, test: Array, overlap: int) -> Array:
        if self.name == "split" and self.train:
            period = observed[(observed >= self.train[0]) & (observed <= self.train[1])]
            return _apart(period, test, self.gap, max(self.gap, overlap))
        if self.name == "blocks":
            return _apart(observed, test, self.gap, max(self.gap, overlap))
        return observed[observed < test[0] - self.gap]

    def _too_few(self, observed: Array, trains: list[Array]) -> str:
        record = f"{len(observed)} whole seasons"
        if len(observed):
            record += f" ({observed[0]}-{observed[-1]})"
        if self.years and not trains:
            return (
                f"The hindcast years {self.years[0]}-{self.years[1]} lie outside the record of "
                f"{record}. Change [hindcast] years."
            )
        left = min((len(train) for train in trains), default=0)
        return (
            f"Too few years: the record has {record}, which leaves {left} to train on under the "
            f"'{self.name}' scheme, and {FEWEST_YEARS} are needed. Use a longer record, or "
            "change the scheme, years, block or gap in [hindcast]."
        )


def _apart(years: Array, test: Array, before: int, after: int) -> Array:
    distance = years[:, None] - test
    return years[~((distance >= -before) & (distance <= after)).any(axis=1)]


def inner_folds(train: Array, scored: Array) -> list[Fold]:
    """Folds inside one fold's training years, which between them forecast each of `scored`."""
    return [
        Fold(tuple(_apart(train, test, 1, 1).tolist()), tuple(test.tolist()))
        for test in np.array_split(scored, INNER_FOLDS)
    ]
