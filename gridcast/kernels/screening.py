"""Short lists of predictors: the best correlated with each cell's target, without near-copies."""

import math

import numpy as np

from gridcast.conventions import Array
from gridcast.kernels.compile import kernel
from gridcast.kernels.lanes import (
    WIDTH,
    counting,
    filled,
    first_best,
    helper,
    if_less,
    largest,
    load,
    plain,
    single,
    store,
    total,
    workspace,
)

_BLOCK = 128  # strengths per entry of the index that finds the strongest
_AT_ONCE = 4  # cells that share one pass over the pool
_FLAT = 1e-5  # a row with less than this share of its square in its variance is constant
_TARGET, _KNOWN, _ROW = range(3)


def standardise(x: Array, target: Array) -> Array:
    """x (cell, predictor, year) with mean 0 and variance 1 over the years with a target.

    Gaps, and years without a target, become 0. So does the whole of a row that is constant, or
    that lacks more than half of those years.
    """
    result = np.empty(x.shape, np.float32)
    for cell in range(0, len(x), 16):  # the float64 copy stays in the processor's cache
        part = slice(cell, cell + 16)
        rows = np.require(x[part], float, ["C", "W", "E"])
        _standardise(rows, np.ascontiguousarray(np.isfinite(target[part])), result[part])
    return result


def short_list(pool: Array, local: Array, target: Array, count: int, limit: float) -> Array:
    """Rows (cell, count) of concat(pool, local[cell]), best correlated first, padded with -1.

    A row whose correlation with one already listed exceeds `limit` in size is passed over. All
    correlations are taken over the years in which the cell has a target.
    """
    cells, n = target.shape
    pool, known = single(pool), np.isfinite(target)
    years = np.maximum(known.sum(axis=1, keepdims=True), 1).astype(np.float32)
    scores = standardise(target[:, None], target)[:, 0]
    rows = len(pool) + local.shape[1]
    width = -(-rows // _BLOCK) * _BLOCK

    # Rows arrive standardised, so only cells with gaps need their spread taken again.
    strength = _products(scores, pool, width)
    gappy = np.flatnonzero(~known.all(axis=1))
    if len(gappy) and len(pool):
        squares = _products(known[gappy], pool * pool, width)
        spread = squares - _products(known[gappy], pool, width) ** 2 / years[gappy]
        spread[spread <= _FLAT * squares] = np.inf
        strength[gappy] *= np.sqrt(years[gappy] / spread)

    listed = np.full((cells, count), -1, np.int32)
    scratch = workspace(3, n), workspace(n, count), workspace(1, width // _BLOCK)
    _short_list(pool, single(local), scores, single(known), strength, limit, listed, *scratch)
    return listed


def _products(left: Array, pool: Array, width: int) -> Array:
    """left @ pool.T, padded to `width`. Unlike BLAS, it rounds a row the same in any batch."""
    padded = np.zeros((-(-len(left) // _AT_ONCE) * _AT_ONCE, left.shape[1]), np.float32)
    padded[: len(left)] = left
    products = workspace(len(padded), width)
    _multiply(padded, pool, products, workspace(left.shape[1], WIDTH))
    return products[: len(left)]


@kernel
def _standardise(x: Array, known: Array, result: Array) -> None:
    for cell in range(len(x)):
        years = 0.0
        for year in range(x.shape[2]):
            years += known[cell, year]
        for row in range(x.shape[1]):
            count = summed = squares = 0.0
            for year in range(x.shape[2]):
                value = x[cell, row, year]
                usable = known[cell, year] & (abs(value) < np.inf)
                count += usable
                summed += value if usable else 0.0
            mean = summed / count
            for year in range(x.shape[2]):
                gap = x[cell, row, year] - mean
                squares += gap * gap if known[cell, year] & (abs(gap) < np.inf) else 0.0
            varies = squares > 1e-26 * count * mean * mean and 2 * count >= years
            scale = (count / squares) ** 0.5
            for year in range(x.shape[2]):
                gap = x[cell, row, year] - mean
                usable = varies & known[cell, year] & (abs(gap) < np.inf)
                result[cell, row, year] = gap * scale if usable else 0.0


@kernel
def _multiply(left: Array, pool: Array, products: Array, tile: Array) -> None:
    n = pool.shape[1]
    for at in range(0, len(pool), WIDTH):
        for lane in range(WIDTH):
            inside = at + lane < len(pool)
            for year in range(n):
                tile[year, lane] = pool[np.uintp(at + lane), year] if inside else np.float32(0)
        for cell in range(0, len(left), _AT_ONCE):
            a = b = c = d = filled(tile, 0.0)
            for year in range(n):
                column, place = load(tile, year), np.uintp(year)
                a += column * left[cell, place]
                b += column * left[cell + 1, place]
                c += column * left[cell + 2, place]
                d += column * left[cell + 3, place]
            store(products, (cell, at), a)
            store(products, (cell + 1, at), b)
            store(products, (cell + 2, at), c)
            store(products, (cell + 3, at), d)


@helper
def _strongest(values: Array, row: int, start: int, stop: int) -> int:
    """The place of the first value of largest size in values[row, start:stop]."""
    best, place = filled(values, -1.0), filled(values, 0.0)
    for at in range(start, stop, WIDTH):
        value = load(values, (row, at))
        size = if_less(value, 0.0, 0 - value, value)
        place = if_less(best, size, counting(values) + (at - start), place)
        best = if_less(best, size, size, best)
    return start + first_best(best, place)


@helper
def _fetch(source: Array, row: int, work: Array) -> float:
    """Centre a row over the known years in work[_ROW]. Returns 1 / its length, or 0 if flat."""
    for year in range(source.shape[1]):
        work[_ROW, year] = source[row, year]
    years = summed = squares = spread = filled(work, 0.0)
    for at in range(0, work.shape[1], WIDTH):
        known, value = load(work, (_KNOWN, at)), load(work, (_ROW, at))
        years += known
        summed += known * value
        squares += known * value * value
    mean = total(summed) / total(years)
    for at in range(0, work.shape[1], WIDTH):
        centred = if_less(0.0, load(work, (_KNOWN, at)), load(work, (_ROW, at)) - mean, 0.0)
        store(work, (_ROW, at), centred)
        spread += centred * centred
    return 1 / math.sqrt(total(spread)) if total(spread) > _FLAT * total(squares) else 0.0


@helper
def _resembles(work: Array, chosen: Array, count: int, bound: float) -> bool:
    """Whether work[_ROW] has a product beyond `bound` with one of the first chosen columns."""
    n = len(chosen)
    for at in range(0, count, WIDTH):
        even = odd = filled(work, 0.0)
        for year in range(1, n, 2):
            even += load(chosen, (year - 1, at)) * work[_ROW, np.uintp(year - 1)]
            odd += load(chosen, (year, at)) * work[_ROW, np.uintp(year)]
        if n % 2:
            even += load(chosen, (n - 1, at)) * work[_ROW, n - 1]
        product = if_less(counting(work) + at, count, even + odd, 0.0)
        if largest(product * product) > bound * bound:
            return True
    return False


@kernel
def _short_list(
    pool: Array,
    local: Array,
    scores: Array,
    known: Array,
    strength: Array,
    limit: float,
    listed: Array,
    work: Array,
    chosen: Array,
    index: Array,
) -> None:
    n, top = scores.shape[1], plain(0)
    for cell in range(len(scores)):
        own, years = local[cell], 0.0
        for year in range(n):
            work[_TARGET, year], work[_KNOWN, year] = scores[cell, year], known[cell, year]
            years += known[cell, year]
        for row in range(len(own)):
            scale, product = _fetch(own, row, work) * math.sqrt(years), filled(work, 0.0)
            for at in range(0, n, WIDTH):
                product += load(work, (_ROW, at)) * load(work, (_TARGET, at))
            strength[cell, len(pool) + row] = total(product) * scale
        for block in range(strength.shape[1] // _BLOCK):
            row = _strongest(strength, cell, block * _BLOCK, (block + 1) * _BLOCK)
            index[top, block] = strength[cell, row]

        count = plain(0)
        while count < listed.shape[1]:
            block = _strongest(index, top, top, index.shape[1])
            if not abs(index[top, block]) > 0:
                break
            start = block * _BLOCK
            row = _strongest(strength, cell, start, start + _BLOCK)
            strength[cell, row] = 0.0
            index[top, block] = strength[cell, _strongest(strength, cell, start, start + _BLOCK)]
            shared = row < len(pool)
            scale = _fetch(pool, row, work) if shared else _fetch(own, row - len(pool), work)
            if scale > 0 and not _resembles(work, chosen, count, limit / scale):
                for year in range(n):
                    chosen[year, count] = work[_ROW, year] * scale
                listed[cell, count] = row
                count += 1
