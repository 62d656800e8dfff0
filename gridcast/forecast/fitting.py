"""Fitting the models in one fold: first what the cells share, then each cell's own part.

Models see outcomes only through `Cells`, which holds those of the training years alone.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridcast.conventions import Array
from gridcast.folds import Fold, inner_folds
from gridcast.forecast.cases import Cases
from gridcast.forecast.design import Design
from gridcast.forecast.rain import (
    RainFit,
    RainShared,
    fit_rain,
    pool_rain,
)
from gridcast.forecast.target import Target
from gridcast.forecast.transform import Reference, about_mean
from gridcast.kernels.anomalies import apply_lines, fit_lines
from gridcast.kernels.rows import row_ranks
from gridcast.models.candidates import FEWEST_VALUES
from gridcast.models.chain import Chain, States
from gridcast.models.features import NEAR_YEARS, FeatureFit, Features, fit_features
from gridcast.models.priors import CLEAR_TREND
from gridcast.models.protocol import Cells
from gridcast.models.regression import TREND
from gridcast.models.settings import Settings


@dataclass(frozen=True)
class SharedFit:
    """All that one fold pools over cells."""

    features: FeatureFit
    states: States
    calibration: States
    test: Array
    """The years that it is to forecast."""
    rain: RainShared | None = None

    @cached_property
    def memo(self) -> dict[object, Array]:
        """For `Features.memo`, so that what one tile builds of the fold serves the next."""
        return {}


@dataclass(frozen=True)
class CellFit:
    """Some cells' own part of a fit. Every array's first axis is the cell."""

    cell: Array
    ladder: Array
    reference: Reference
    lines: Array
    """The scaling of the cell's own predictors."""
    states: States
    normal: Array
    """(cell, period, category): the forecast that knows no month of the season."""
    normal_index: Array
    ranks: Array
    """(cell, scenario): how each near training year ranks by surprise, driest first.

    A year's ranks are a map of which cells turned out dry together. Columns past the number of
    years hold `NEAR_YEARS`, which no rank reaches.
    """
    rain: RainFit | None = None


def _own_predictors(features: Features, cases: Cases) -> Array:
    return np.concatenate([cases.recent, features.table.overhead(cases.lat, cases.lon)], axis=1)


def _scaling(features: Features, cases: Cases) -> tuple[Reference, Array]:
    own, years = _own_predictors(features, cases)[..., features.train], features.fit.train
    recent, forecasts = np.split(own, [cases.recent.shape[1]], axis=1)
    lines = (
        fit_lines(recent, years, FEWEST_VALUES),
        fit_lines(forecasts, years, FEWEST_VALUES, CLEAR_TREND),
    )
    return Reference.of(features, cases), np.concatenate(lines, axis=1)


def as_cells(
    features: Features,
    cases: Cases,
    reference: Reference,
    lines: Array,
    weight: Array | None = None,
) -> Cells:
    """What models are shown of some cases."""
    scores = reference.scores(cases, features.train)
    local = apply_lines(_own_predictors(features, cases), cases.years, lines)
    weight = np.ones(len(scores)) if weight is None else weight
    return Cells(
        features=features,
        scores=about_mean(features, scores),
        present=np.isfinite(scores),
        local=local,
        overhead=local.shape[1] - cases.recent.shape[1],
        lat=cases.lat,
        lon=cases.lon,
        weight=weight / weight.sum(),
        index=cases.index[:, features.covered],
        anchored=cases.standard,
    )


def fit_shared(design: Design, fold: Fold, target: Target, settings: Settings) -> SharedFit:
    """Learn all that is pooled over cells, calibration included, from a fold's training years."""
    chain, sample = settings.chain, design.sample

    def pooled(fold: Fold) -> tuple[Cells, Reference, States]:
        features = fit_features(design.table, fold, design.calibration, settings.needs_joint)
        reference, lines = _scaling(features, sample)
        cells = as_cells(features, sample, reference, lines, design.weight)
        return cells, reference, chain.fit_shared(cells)

    whole, _, states = pooled(fold)
    rain = pool_rain(whole, states, sample.rain, target) if sample.rain else None
    if not chain.tried:
        return SharedFit(whole.features.fit, states, chain.weigh(states), np.array(fold.test), rain)
    outputs, outcomes = [], []
    for inner in inner_folds(np.array(fold.train), whole.features.fit.covered):
        cells, reference, shared = pooled(inner)
        columns = cells.features.columns(inner.test)
        outputs.append(chain.predict(cells, shared, chain.fit_cells(cells, shared), columns))
        outcomes.append(reference.outcomes(sample, columns, cells.features.periods[columns]))
    calibration = chain.calibrate(outputs, np.hstack(outcomes), design.weight)
    return SharedFit(whole.features.fit, states, calibration, np.array(fold.test), rain)


def shown_chain(target: Target, settings: Settings) -> Chain:
    """The calibrated models, and any raw classifiers."""
    return Chain.of([*settings.chain.models, *settings.raw_classifiers(target.categories)])


def fit_cells(
    features: Features, cases: Cases, shared: SharedFit, target: Target, settings: Settings
) -> CellFit:
    reference, lines = _scaling(features, cases)
    cells = as_cells(features, cases, reference, lines)
    states = shown_chain(target, settings).fit_cells(cells, shared.states)

    near = features.near
    trend = TREND.predict(cells, shared.states[TREND.name], states[TREND.name], near)["mean"]
    surprise = reference.outcomes(cases, near, features.periods[near]) - trend
    ranks = np.full((len(surprise), NEAR_YEARS), NEAR_YEARS, np.uint8)
    ranks[:, : len(near)] = row_ranks(np.nan_to_num(surprise))

    normal = reference.normal_shares(features, cases, target.levels, target.categories.limits)
    rain = None
    if cases.rain and shared.rain:
        anomalies = TREND.anomalies(cells, shared.states[TREND.name], states[TREND.name])
        rain = fit_rain(cells, cases.rain, shared.rain, anomalies, target)
    return CellFit(cases.cell, cases.ladder, reference, lines, states, *normal, ranks, rain)
