"""The candidates that could be a region's driver, and how likely each is before any evidence."""

from typing import NamedTuple

import numpy as np

from gridcast.conventions import Array
from gridcast.kernels.smoothing import neighbourhood_sums
from gridcast.models import priors
from gridcast.models.candidates import Block, Candidates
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
    """Every index and pattern, either phase of those, and every point alone and with its
    neighbours; and the prior chance of each.
    """
    table, usable = features.table, features.training_pool.any(axis=1)
    parts: list[tuple[Array, ...]] = []
    kinds = list(priors.DRIVER_KINDS)

    def offer(kind: str, rows: Array, weight: Array, grid: tuple = _ALONE, phase: int = 0) -> None:
        kept = usable[rows] | (kind != "point")
        alike = (
            np.full((kept.sum(), *np.shape(one)), one) for one in (grid, phase, kinds.index(kind))
        )
        parts.append((rows[kept], *alike, weight[kept] * (usable[rows[kept]] + 1e-9)))

    def offer_with_phases(kind: str, rows: Array, weight: Array) -> None:
        offer(kind, rows, weight)
        for phase in (1, -1):
            offer("phase", rows, weight, phase=phase)

    # However many dynamical models there are, they are one source.
    share = {"dynamical": 1 / max(sum(block.kind == "dynamical" for block in table.blocks), 1)}
    start = len(table.values)
    for block, patterns in features.patterns:
        order = np.arange(len(patterns))
        offer_with_phases("pattern", start + order, share.get(block.kind, 1) / (1 + order))
        start += len(patterns)
    for block in table.blocks:
        rows = np.arange(block.start, block.stop)
        if block.kind == "series":
            offer_with_phases("series", rows, np.ones(1))
        elif usable[rows].any():
            weight = _memory(features, block) * share.get(block.kind, 1) / usable[rows].sum()
            first = len(rows) // block.models
            grid = (block.start, block.models, *_map_shape(table, block))
            offer("point", rows, weight)
            offer("point", rows[:first], weight[:first] * block.models, grid)

    rows, grids, phases, kind, weight = map(np.concatenate, zip(*parts, strict=True))
    chance = (
        np.array([*priors.DRIVER_KINDS.values()])[kind] * weight / np.bincount(kind, weight)[kind]
    )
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


def _map_shape(table: Candidates, block: Block) -> tuple[int, int]:
    """The height and width of a block's maps; or 1 and 1, if its points lie on no grid."""
    lat, lon = table.lat[block.rows], table.lon[block.rows]
    height, width = len(np.unique(lat)), len(np.unique(lon))
    if len(lat) % (height * width) or not (lon.reshape(-1, width) == lon[:width]).all():
        return 1, 1
    return height, width
