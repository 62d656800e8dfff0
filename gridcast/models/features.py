"""What all cells share in one fold: its years, and the predictors scaled on those years alone."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gridcast.conventions import FEWEST_YEARS, Array
from gridcast.folds import Fold
from gridcast.kernels.anomalies import REACH, apply_lines, fit_lines
from gridcast.models.candidates import FEWEST_VALUES, Block, Candidates

NEAR_YEARS = 70
"""Climate and trend are learned from this many training years, the nearest to those forecast."""
FIELD_PATTERNS = 3
REGIONAL_PATTERNS = 2
JOINT_PATTERNS = 5
CONSENSUS = "all dynamical forecasts"
# The trend is held level beyond this many years from its training years.
_TREND_REACH = 10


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
    """The blocks that have patterns, and one that spans the dynamical ones if there are several."""
    blocks = [block for block in table.main_blocks() if block.kind != "series"]
    models = [block for block in blocks if block.kind == "dynamical"]
    if len(models) < 2:
        return blocks
    return [*blocks, Block(CONSENSUS, "consensus", 0, start=models[0].start, stop=models[-1].stop)]


def _loadings(table: Candidates, block: Block, anomalies: Array) -> Array:
    if block.kind != "consensus":
        return leading_patterns(anomalies[block.rows], _pattern_count(block))
    rows, weights = _alike([one for one in table.blocks if one.kind == "dynamical"], anomalies)
    loadings = np.zeros((FIELD_PATTERNS, block.stop - block.start), np.float32)
    together = leading_patterns(anomalies[rows] * weights[:, None], FIELD_PATTERNS)
    loadings[:, rows - block.start] = together * weights
    return loadings


@dataclass(frozen=True)
class FeatureFit:
    """What one fold learned of the predictors, from its training years alone."""

    train: Array
    near: Array
    """The training years that define the climate and the trend."""
    covered: Array
    """The near years in which most predictors have values."""
    calibration: Array
    """The first and last year that define the index."""
    lines: Array
    loadings: tuple[Array, ...]
    """(pattern, row) of each field."""
    joint_rows: Array
    joint_loadings: Array
    reach: float = REACH
    trend_reach: int = _TREND_REACH


def fit_features(
    table: Candidates, fold: Fold, calibration: tuple[int, int], joint: bool = True
) -> "Features":
    """Learn the scaling and leading patterns of the predictors from a fold's training years."""
    train, test = np.array(fold.train), np.array(fold.test)
    distance = np.maximum(test.min() - train, train - test.max())
    near = np.sort(train[np.argsort(distance, kind="stable")[:NEAR_YEARS]])
    covered = table.covered(near, min(FEWEST_YEARS, len(near)))
    lines = fit_lines(table.values[:, np.searchsorted(table.years, train)], train, FEWEST_VALUES)

    anomalies = apply_lines(table.values[:, np.searchsorted(table.years, covered)], covered, lines)
    by_area = np.sqrt(np.cos(np.radians(np.nan_to_num(table.lat))).clip(min=0)).astype(np.float32)
    anomalies *= by_area[:, None]
    loadings = tuple(
        _loadings(table, block, anomalies) * by_area[block.rows] for block in _patterned(table)
    )
    rows, together = np.zeros(0, int), np.zeros((JOINT_PATTERNS, 0), np.float32)
    if joint:
        main = table.main_blocks()
        rows, weights = _alike([one for one in main if one.kind != "regional"] or main, anomalies)
        together = leading_patterns(anomalies[rows] * weights[:, None], JOINT_PATTERNS)
        together = together * weights * by_area[rows]
    fit = FeatureFit(train, near, covered, np.array(calibration), lines, loadings, rows, together)
    return Features(table, fit)


def _alike(blocks: list[Block], anomalies: Array) -> tuple[Array, Array]:
    """The rows of some blocks, and weights that give each block the same variance."""
    rows = [np.arange(block.rows.start, block.rows.stop) for block in blocks]
    weights = [np.full(len(r), 1 / max(float(np.linalg.norm(anomalies[r])), 1e-9)) for r in rows]
    return np.concatenate(rows), np.concatenate(weights).astype(np.float32)


@dataclass(frozen=True)
class Features:
    """A table of candidates, seen through what `fit_features` learned."""

    table: Candidates
    fit: FeatureFit
    memo: dict[object, Array] = field(default_factory=dict)
    """What models have built from these features."""

    def columns(self, years: Array | tuple[int, ...]) -> Array:
        return np.searchsorted(self.table.years, years)

    @cached_property
    def train(self) -> Array:
        """The columns of all training years."""
        return self.columns(self.fit.train)

    @cached_property
    def near(self) -> Array:
        """The columns of the training years that define the climate and the trend."""
        return self.columns(self.fit.near)

    @cached_property
    def covered(self) -> Array:
        """The columns of the near years in which most predictors have values."""
        return self.columns(self.fit.covered)

    @cached_property
    def periods(self) -> Array:
        """0 for each year inside the calibration period, and 1 for each outside it."""
        (first, last), years = self.fit.calibration, self.table.years
        return ((years < first) | (years > last)).astype(int)

    @cached_property
    def series(self) -> dict[str, Array]:
        """The anomalies (window, year) of each predictor that is a single series."""
        rows: dict[str, list[int]] = {}
        for block in self.table.blocks:
            if block.kind == "series":
                rows.setdefault(block.name, []).append(block.start)
        return {name: self.anomalies[own] for name, own in rows.items()}

    @cached_property
    def anomalies(self) -> Array:
        """Every candidate (row, year), detrended and standardised."""
        return apply_lines(self.table.values, self.table.years, self.fit.lines)

    @cached_property
    def patterns(self) -> list[tuple[Block, Array]]:
        """Each field's leading components (pattern, year). A fit of format 1 has no consensus."""
        return [
            (block, self._components(loadings, block.rows))
            for block, loadings in zip(_patterned(self.table), self.fit.loadings, strict=False)
        ]

    @cached_property
    def joint(self) -> Array:
        """The leading components of all predictors together, with unit variance."""
        return self._standardised(self._components(self.fit.joint_loadings, self.fit.joint_rows))

    def _components(self, loadings: Array, rows: Array | slice) -> Array:
        """Bounded like their points, each of which may be ordinary while their sum is not."""
        components = loadings.astype(float) @ self.anomalies[rows]
        seen = components[:, self.train]
        reach = self.fit.reach * seen.std(axis=1, keepdims=True).clip(min=1e-30)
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
    """The name of the predictor behind each row of `Features.pool`."""
    names = [[block.name] * (block.rows.stop - block.rows.start) for block in table.blocks]
    names += [[block.name] * _pattern_count(block) for block in _patterned(table)]
    return np.array([name for block in names for name in block], dtype=object)
