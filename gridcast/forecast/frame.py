"""What all cells share in one fold: its years, and the predictors scaled on those years alone."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gridcast.conventions import FEWEST_YEARS, Array
from gridcast.folds import Fold
from gridcast.forecast.predictors import FEWEST_VALUES, Block, Candidates
from gridcast.kernels.anomalies import REACH, apply_lines, fit_lines

Arrays = dict[str, Array]

NEAR_YEARS = 70
"""Climate and trend are learned from this many training years, the nearest to those forecast."""
FIELD_PATTERNS = 3
REGIONAL_PATTERNS = 2
JOINT_PATTERNS = 5


def leading_patterns(anomalies: Array, count: int) -> Array:
    """Loadings (pattern, row) of the leading principal components of (row, year), zero-padded.

    The components that they give have variances that sum to one.
    """
    rows = anomalies.astype(float)
    variances, vectors = np.linalg.eigh(rows.T @ rows)
    variances, vectors = variances[::-1][:count], vectors[:, ::-1][:, :count]
    real = variances > 1e-6 * max(variances[0], 1e-9)
    loadings = np.zeros((count, len(rows)), np.float32)
    if real.any():
        scale = np.sqrt(variances[real] * variances[real].sum() / rows.shape[1])
        loadings[: real.sum()] = (rows @ vectors[:, real] / scale).T
    return loadings


def _pattern_count(block: Block) -> int:
    return block.patterns or (REGIONAL_PATTERNS if block.kind == "regional" else FIELD_PATTERNS)


def _patterned(table: Candidates) -> list[Block]:
    return [block for block in table.main_blocks() if block.kind != "series"]


def fit_frame(table: Candidates, fold: Fold, joint: bool) -> Arrays:
    """Learn the scaling and leading patterns of the predictors from a fold's training years."""
    train, test = np.array(fold.train), np.array(fold.test)
    distance = np.maximum(test.min() - train, train - test.max())
    near = np.sort(train[np.argsort(distance, kind="stable")[:NEAR_YEARS]])
    covered = table.covered(near, min(FEWEST_YEARS, len(near)))
    lines = fit_lines(table.values[:, np.searchsorted(table.years, train)], train, FEWEST_VALUES)
    fitted = {"train": train, "test": test, "near": near, "covered": covered, "lines": lines}
    fitted["reach"] = np.array(REACH)

    anomalies = apply_lines(table.values[:, np.searchsorted(table.years, covered)], covered, lines)
    by_area = np.sqrt(np.cos(np.radians(np.nan_to_num(table.lat))).clip(min=0)).astype(np.float32)
    anomalies *= by_area[:, None]
    for number, block in enumerate(_patterned(table)):
        loadings = leading_patterns(anomalies[block.rows], _pattern_count(block))
        fitted[f"loadings.{number}"] = loadings * by_area[block.rows]
    if joint:
        rows, weights = _joint_rows(table, anomalies)
        loadings = leading_patterns(anomalies[rows] * weights[:, None], JOINT_PATTERNS)
        fitted |= {"joint.rows": rows, "joint.loadings": loadings * weights * by_area[rows]}
    return fitted


def _joint_rows(table: Candidates, anomalies: Array) -> tuple[Array, Array]:
    """The rows of every predictor, and weights that give each predictor the same variance."""
    main = table.main_blocks()
    blocks = [block for block in main if block.kind != "regional"] or main
    rows = [np.arange(block.rows.start, block.rows.stop) for block in blocks]
    weights = [np.full(len(r), 1 / max(float(np.linalg.norm(anomalies[r])), 1e-9)) for r in rows]
    return np.concatenate(rows), np.concatenate(weights).astype(np.float32)


@dataclass(frozen=True)
class Frame:
    """A table of candidates, seen through what `fit_frame` learned."""

    table: Candidates
    fitted: Arrays
    memo: dict[object, Array] = field(default_factory=dict)
    """Features that models have built from this frame."""

    def columns(self, years: Array | tuple[int, ...]) -> Array:
        return np.searchsorted(self.table.years, years)

    @cached_property
    def train(self) -> Array:
        """The columns of all training years."""
        return self.columns(self.fitted["train"])

    @cached_property
    def near(self) -> Array:
        """The columns of the training years that define the climate and the trend."""
        return self.columns(self.fitted["near"])

    @cached_property
    def covered(self) -> Array:
        """The columns of the near years in which most predictors have values."""
        return self.columns(self.fitted["covered"])

    @cached_property
    def anomalies(self) -> Array:
        """Every candidate (row, year), detrended and standardised."""
        return apply_lines(self.table.values, self.table.years, self.fitted["lines"])

    @cached_property
    def patterns(self) -> list[tuple[Block, Array]]:
        """Each field's leading components (pattern, year)."""
        return [
            (block, self._components(self.fitted[f"loadings.{number}"], block.rows))
            for number, block in enumerate(_patterned(self.table))
        ]

    @cached_property
    def joint(self) -> Array:
        """The leading components of all predictors together, with unit variance."""
        fitted = self.fitted
        return self._standardised(self._components(fitted["joint.loadings"], fitted["joint.rows"]))

    def _components(self, loadings: Array, rows: Array | slice) -> Array:
        """Bounded like their points, each of which may be ordinary while their sum is not."""
        components = loadings.astype(float) @ self.anomalies[rows]
        seen = components[:, self.train]
        reach = self.fitted["reach"] * seen.std(axis=1, keepdims=True).clip(min=1e-30)
        return components.clip(
            seen.min(axis=1, keepdims=True) - reach, seen.max(axis=1, keepdims=True) + reach
        )

    @cached_property
    def pool(self) -> Array:
        """The rows offered to selection: the candidates, then the fields' patterns."""
        components = [self._standardised(values) for _, values in self.patterns]
        pool = np.concatenate([self.anomalies, *components], dtype=np.float32)
        for block in self.table.blocks:
            if block.kind == "regional" or (block.patterns and block.kind != "series"):
                pool[block.rows] = 0
        return pool

    @cached_property
    def training_pool(self) -> Array:
        return np.ascontiguousarray(self.pool[:, self.covered])

    def _standardised(self, rows: Array) -> Array:
        training = rows[:, self.covered]
        spread = training.std(axis=1, keepdims=True)
        return (rows - training.mean(axis=1, keepdims=True)) / np.where(
            spread > 1e-6, spread, np.inf
        )


def pool_owners(table: Candidates) -> Array:
    """The name of the predictor behind each row of `Frame.pool`."""
    names = [[block.name] * (block.rows.stop - block.rows.start) for block in table.blocks]
    names += [[block.name] * _pattern_count(block) for block in _patterned(table)]
    return np.array([name for block in names for name in block], dtype=object)


def part(arrays: Arrays, prefix: str) -> Arrays:
    """The arrays that `named` filed under a prefix."""
    start = prefix + "."
    return {
        key.removeprefix(start): value for key, value in arrays.items() if key.startswith(start)
    }


def named(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}.{key}": value for key, value in arrays.items()}
