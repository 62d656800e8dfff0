"""The candidates that could be a region's driver, and how likely each is before any evidence."""

from typing import NamedTuple

import numpy as np

from gridcast.conventions import Array
from gridcast.kernels.smoothing import neighbourhood_sums
from gridcast.models import priors
from gridcast.models.candidates import Block
from gridcast.models.features import Features

_ALONE = (0, 1, 1, 1)


class Offers(NamedTuple):
    """Rows of the pool, each read in one way."""

    rows: Array
    grids: Array
    """(offer, 4): the neighbourhood to add up, as `neighbourhood_sums` takes it."""
    phases: Array
    """1 or -1 where only values of that sign count, and otherwise 0."""

    def take(self, numbers: Array) -> "Offers":
        return Offers(*(one[numbers] for one in self))

    def values(self, pool: Array) -> Array:
        """(offer, year), NaN where missing."""
        values = neighbourhood_sums(pool, self.rows, self.grids)
        values[values == 0] = np.nan
        phased = np.flatnonzero(self.phases)
        values[phased] = np.maximum(values[phased] * self.phases[phased, None], 0)
        return values


def offers(features: Features) -> tuple[Offers, Array]:
    """Every index and pattern, either phase of those, and every point, alone and with its
    neighbours in all models; and the prior chance of each.
    """
    table, usable = features.table, np.count_nonzero(features.training_pool, axis=1) > 0
    kinds, parts = list(priors.DRIVER_KINDS), []

    def offer(kind: str, rows: Array, weight: Array, grid: tuple = _ALONE, phase: int = 0) -> None:
        alike = (np.full((len(rows), *np.shape(one)), one) for one in (grid, phase))
        parts.append((rows, *alike, np.full(len(rows), kinds.index(kind)), weight))

    def offer_with_phases(kind: str, rows: Array, weight: Array) -> None:
        # Even an empty one stays, so that there is always something on offer.
        weight = weight * (usable[rows] + 1e-9)
        offer(kind, rows, weight)
        offer("phase", rows, weight, phase=1)
        offer("phase", rows, weight, phase=-1)

    # However many dynamical models there are, they are one source.
    share = {"dynamical": 1 / max(sum(block.kind == "dynamical" for block in table.blocks), 1)}
    start = len(table.values)
    for block, patterns in features.patterns:
        order = np.arange(len(patterns))
        offer_with_phases("pattern", start + order, share.get(block.kind, 1) / (1 + order))
        start += len(patterns)
    for block in table.blocks:
        own = usable[block.rows]
        if block.kind == "series":
            offer_with_phases("series", np.array([block.start]), np.ones(1))
        elif own.any():
            alone = _memory(features, block) * own * share.get(block.kind, 1) / own.sum()
            together = alone.reshape(block.models, -1).sum(axis=0)
            grid = (block.start, block.models, *table.maps(block))
            for weight, reading in ((alone, _ALONE), (together, grid)):
                offer("point", block.start + np.flatnonzero(weight), weight[weight > 0], reading)

    rows, grids, phases, kind, weight = map(np.concatenate, zip(*parts, strict=True))
    totals = np.bincount(kind, weight, len(kinds)).clip(min=1e-6)
    chance = weight * (np.array([*priors.DRIVER_KINDS.values()]) / totals)[kind]
    return Offers(rows, grids, phases), chance / chance.sum()


def _memory(features: Features, block: Block) -> Array:
    """A weight for each point. What is to last into the season has lasted before it."""
    windows = [one for one in features.table.blocks if one.name == block.name]
    if len(windows) == 1:
        return np.full(block.stop - block.start, np.exp(priors.MEMORY * priors.USUAL_MEMORY))
    short, long = (features.training_pool[windows[end].rows] for end in (0, -1))
    product, *squares = (
        np.einsum("pn,pn->p", *pair) for pair in ((short, long), (short, short), (long, long))
    )
    return np.exp(priors.MEMORY * product / np.sqrt(np.multiply(*squares) + 1e-9))
