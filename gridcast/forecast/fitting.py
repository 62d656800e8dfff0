"""Fitting the models in one fold: first what the cells share, then each cell's own part.

Models see outcomes only through `Cells`, which holds those of the training years alone.
"""

from dataclasses import dataclass

import numpy as np

from gridcast.conventions import Array, exact_shares
from gridcast.folds import Fold, inner_folds
from gridcast.forecast.cases import Cases
from gridcast.forecast.design import Design
from gridcast.forecast.target import Target
from gridcast.forecast.transform import Reference, chance, expected_index
from gridcast.kernels.anomalies import apply_lines, fit_lines
from gridcast.models.candidates import FEWEST_VALUES
from gridcast.models.chain import Chain, States
from gridcast.models.features import NEAR_YEARS, FeatureFit, Features, fit_features
from gridcast.models.priors import CLEAR_TREND
from gridcast.models.protocol import Cells, Normal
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


def _about_mean(features: Features, scores: Array) -> Array:
    """The training years' scores as anomalies, with zero where they are missing."""
    years, near, anomalies = features.fit.train, features.fit.near, np.zeros(scores.shape)
    # Far years teach the links to the predictors, but not today's climate: each side of the near
    # years loses its own mean and trend.
    for side in (years < near[0], years > near[-1]):
        if side.sum() >= FEWEST_VALUES:
            lines = fit_lines(scores[:, side], years[side], FEWEST_VALUES)
            lines[:, 2] = lines[:, 2] > 0
            anomalies[:, side] = apply_lines(scores[:, side], years[side], lines)
    own = scores[:, np.isin(years, near)]
    mean = np.nansum(own, axis=1) / np.isfinite(own).sum(axis=1).clip(min=1)
    anomalies[:, np.isin(years, near)] = np.nan_to_num(own - mean[:, None])
    return anomalies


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
        scores=_about_mean(features, scores),
        present=np.isfinite(scores),
        local=local,
        overhead=local.shape[1] - cases.recent.shape[1],
        lat=cases.lat,
        lon=cases.lon,
        weight=weight / weight.sum(),
        index=cases.index[:, features.covered],
        anchored=cases.standard,
    )


def fit_shared(design: Design, fold: Fold, settings: Settings) -> SharedFit:
    """Learn all that is pooled over cells, calibration included, from a fold's training years."""
    chain, sample = settings.chain, design.sample

    def pooled(fold: Fold) -> tuple[Cells, Reference, States]:
        features = fit_features(design.table, fold, design.calibration, settings.needs_joint)
        reference, lines = _scaling(features, sample)
        cells = as_cells(features, sample, reference, lines, design.weight)
        return cells, reference, chain.fit_shared(cells)

    whole, _, states = pooled(fold)
    if not chain.tried:
        return SharedFit(whole.features.fit, states, chain.weigh(states), np.array(fold.test))
    outputs, outcomes = [], []
    for inner in inner_folds(np.array(fold.train), whole.features.fit.covered):
        cells, reference, shared = pooled(inner)
        columns = cells.features.columns(inner.test)
        outputs.append(chain.predict(cells, shared, chain.fit_cells(cells, shared), columns))
        outcomes.append(reference.outcomes(sample, columns, cells.features.periods[columns]))
    calibration = chain.calibrate(outputs, np.hstack(outcomes), design.weight)
    return SharedFit(whole.features.fit, states, calibration, np.array(fold.test))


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
    ranks[:, : len(near)] = np.nan_to_num(surprise).argsort(kind="stable").argsort()

    unseen = Reference.of(features, cases.unseen) if cases.begun else reference
    cuts = unseen.cuts(cases.unseen, target.levels, np.zeros(2, int), np.arange(2))
    standard = Normal(np.zeros(cuts.shape[:2]), np.ones(cuts.shape[:2]))
    normal = exact_shares(chance(cuts, target.levels, target.categories.limits, standard))
    normal_index = expected_index(cuts, target.levels, standard)
    return CellFit(cases.cell, cases.ladder, reference, lines, states, normal, normal_index, ranks)
