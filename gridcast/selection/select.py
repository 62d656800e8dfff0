"""Choosing predictors for each cell: screening, selection, and the xarray function `select`."""

from typing import Any

import numpy as np
import xarray as xr

from gridcast.conventions import Array
from gridcast.errors import GridcastError, check_positive, suggest
from gridcast.kernels.gamma_test import NEIGHBOURS, all_subsets
from gridcast.kernels.screening import short_list, standardise
from gridcast.selection.selectors import COLLINEAR, SELECTORS, Selector, ranks

MOST_YEARS = 5_000
"""The longest record that is fitted. An SVM's memory grows with its square."""

MOST_ELIMINATED = 20_000
"""The most candidates that SVM-RFE takes. Its time grows with their square."""

_VALUES_AT_ONCE = 2**20


def screen(pool: Array, local: Array, target: Array, candidates: int) -> Array:
    """Each cell's short list (cell, <= candidates) of rows of concat(pool, local[cell]).

    `pool` (row, year) is shared and `local` (cell, row, year) is each cell's own; both are
    standardised and finite. The rows best correlated with `target` (cell, year) come first,
    near-copies of a listed row are passed over, and a list that runs out is padded with -1.
    """
    cells, n = target.shape
    if pool.shape[1:] != (n,) or local.shape[::2] != (cells, n):
        raise GridcastError(
            f"Predictors {pool.shape} and {local.shape} do not match the target {target.shape}. "
            "Give (row, year), (cell, row, year) and (cell, year)."
        )
    return short_list(pool, local, target, min(candidates, len(pool) + local.shape[1]), COLLINEAR)


def check_selection(method: str | Selector, keep: int, c: float) -> None:
    """Refuse settings that `choose` cannot work with."""
    if not callable(method) and str(method) not in SELECTORS:
        hint = suggest(str(method), SELECTORS)
        raise GridcastError(f"'{method}' is not a selection method. {hint}")
    check_positive("keep", keep, whole=True)
    check_positive("c", c)
    if _searches(method):
        all_subsets(keep)


def _searches(method: str | Selector) -> bool:
    return isinstance(method, str) and method not in ("svm-rfe", "correlation")


def choose(
    x: Array, target: Array, labels: Array, method: str | Selector, keep: int, c: float
) -> tuple[Array, Array]:
    """Rank (1 is best) and selection, both (cell, predictor), of x (cell, predictor, year).

    SVM-RFE learns from the 0/1 `labels` and the other steps from `target`, both (cell, year). At
    most `keep` predictors are selected, and they rank first. Rows of zeros never are.
    """
    check_selection(method, keep, c)
    if not target.shape == labels.shape == x.shape[::2]:
        raise GridcastError(
            f"Predictors {x.shape}, target {target.shape} and labels {labels.shape} do not match. "
            "Give (cell, predictor, year), (cell, year) and (cell, year)."
        )
    if x.size == 0:
        return ranks(np.zeros(x.shape[:2])), np.zeros(x.shape[:2], bool)
    known = np.isfinite(target)
    labels = np.where(known, labels, np.nan)
    selector = method if callable(method) else SELECTORS[method]
    cost, selected = selector(x, target, labels, min(keep, x.shape[1]), c)
    lowest, highest = _extremes(target)
    selected = selected & (lowest < highest)
    return ranks(ranks(cost) + x.shape[1] * ~selected), selected


def select(
    candidates: xr.DataArray,
    target: xr.DataArray,
    method: str | Selector = "svm-rfe",
    keep: int = 6,
    c: float = 1.0,
) -> xr.Dataset:
    """Choose the predictors of each cell.

    Each cell uses the years that both inputs share and in which it has a target. Over those years
    every candidate is standardised to mean 0 and variance 1, as by scikit-learn's
    `StandardScaler`, and its gaps take its mean. A candidate that is constant, or lacks more than
    half of the years, is never selected. A cell with an empty or constant target selects nothing.

    Selecting on years that are later scored inflates the score: give training years only.

    Args:
        candidates: (year, predictor), shared by all cells, or (year, predictor, <space>).
        target: (year, <space>). SVM-RFE takes True/False, or any two values, as the classes, and
            splits any other target at each cell's median.
        method: "svm-rfe" drops one predictor at a time by the weights of a linear SVM (Guyon et
            al. 2002). "gamma" ranks them singly by the Gamma test, then tries every subset of the
            best `keep`; "svm-rfe+gamma" does that search on what SVM-RFE leaves. "correlation"
            takes the best correlated, passing over any with |r| > 0.85 to a better one;
            "transinformation" then tries every subset of those. A function of your own may stand
            in for a name; `gridcast.selection.selectors` describes it.
        keep: How many to select. A subset search may select fewer, and takes at most 12.
        c: The SVM's penalty, as in scikit-learn's `SVC`.

    Returns:
        `selected` and `rank` (predictor, <space>), lazy if an input is. Ranks run from 1, the
        best, without ties, and the selected predictors come first.

    Example:
        >>> air = temperature.groupby("time.year").mean().stack(predictor=["lat", "lon"])
        >>> gridcast.select(air, gridcast.box_mean(rain).groupby("time.year").mean(), keep=3)
    """
    check_selection(method, keep, c)
    candidates, target = _aligned(candidates, target)
    fewest = NEIGHBOURS + 1 if "gamma" in str(method) else 3
    if not fewest <= (years := target.sizes["year"]) <= MOST_YEARS:
        raise GridcastError(
            f"The candidates and the target share {years} years, and '{method}' takes {fewest} to "
            f"{MOST_YEARS:,}. Check their 'year' coordinates."
        )
    if "svm-rfe" in str(method) and (count := candidates.sizes["predictor"]) > MOST_ELIMINATED:
        raise GridcastError(
            f"SVM-RFE takes at most {MOST_ELIMINATED:,} candidates, not {count:,}. "
            "Shorten the list first, with method 'correlation'."
        )
    whole = {"year": -1, "predictor": -1}
    rank, selected = xr.apply_ufunc(
        _select_block,
        candidates.chunk(whole) if candidates.chunks else candidates,
        target.chunk(year=-1) if target.chunks else target,
        input_core_dims=[["predictor", "year"], ["year"]],
        output_core_dims=[["predictor"], ["predictor"]],
        kwargs={"method": method, "keep": keep, "c": c},
        dask="parallelized",
        output_dtypes=[np.int32, bool],
        keep_attrs="drop_conflicts",
    )
    rank.attrs = {"long_name": "rank of the predictor, 1 for the best"}
    selected.attrs = {"long_name": "whether the predictor is selected"}
    settings = {"method": getattr(method, "__name__", method), "keep": keep, "c": c}
    return xr.Dataset({"selected": selected, "rank": rank}, attrs=settings).transpose(
        "predictor", ...
    )


def _aligned(candidates: Any, target: Any) -> tuple[xr.DataArray, xr.DataArray]:
    """The inputs on their shared years. Cells must match: dropping some would go unnoticed."""
    inputs = ("candidates", candidates, ["year", "predictor"]), ("target", target, ["year"])
    for name, data, needed in inputs:
        # xarray holds True/False with gaps as objects.
        if not isinstance(data, xr.DataArray) or data.dtype.kind not in "biufO":
            raise GridcastError(f"The {name} must be an xarray DataArray of numbers.")
        if missing := [dim for dim in needed if dim not in data.dims]:
            raise GridcastError(
                f"There is no '{missing[0]}' dimension in the {name}, only {list(data.dims)}. "
                "Rename one, or take one value a year."
            )
        if "year" in data.indexes and not data.indexes["year"].is_unique:
            raise GridcastError(f"A year appears twice in the {name}. Give one value a year.")
    if "predictor" in target.dims:
        raise GridcastError("The target has a 'predictor' dimension. Give it (year, <space>).")
    own = set(candidates.dims) - {"year", "predictor"}
    if own - set(target.dims) and set(target.dims) - own - {"year"}:
        raise GridcastError(
            f"The candidates {candidates.dims} and the target {target.dims} lie on different "
            "cells. Give both the same dimensions, or stack a field's points into 'predictor'."
        )
    try:
        shared = xr.align(candidates, target, join="inner", copy=False)
    except ValueError as error:
        raise GridcastError(
            f"The candidates {dict(candidates.sizes)} and the target {dict(target.sizes)} differ "
            "in size. Give both the same cells, and a 'year' coordinate."
        ) from error
    for dim in own & set(target.dims):
        if shared[1].sizes[dim] != target.sizes[dim]:
            raise GridcastError(
                f"The candidates lack some of the target's '{dim}' values. Put both on one grid."
            )
    return shared


def _extremes(target: Array) -> tuple[Array, Array]:
    known = np.isfinite(target)
    lowest = np.where(known, target, np.inf).min(axis=1, keepdims=True)
    return lowest, np.where(known, target, -np.inf).max(axis=1, keepdims=True)


def _classes(target: Array) -> Array:
    """1 above each cell's median and 0 below. Years at the median join the smaller side."""
    known = np.isfinite(target)
    ordered = np.sort(np.where(known, target, np.inf), axis=1)
    middle = np.maximum(known.sum(axis=1, keepdims=True) - 1, 0) // 2
    median = np.take_along_axis(ordered, middle, axis=1)
    above, below = known & (target > median), known & (target < median)
    fewer_above = above.sum(axis=1, keepdims=True) < below.sum(axis=1, keepdims=True)
    return np.where(fewer_above, ~below, above)


def _select_block(
    candidates: Array, target: Array, method: str | Selector, keep: int, c: float
) -> tuple[Array, Array]:
    """`choose` for arrays whose leading axes broadcast, a bounded number of cells at a time."""
    p, n = candidates.shape[-2:]
    space = np.broadcast_shapes(candidates.shape[:-2], target.shape[:-1])
    grid = (1, *space)
    try:
        target = target.astype(float)
        candidates = candidates.astype(float) if candidates.dtype == object else candidates
    except (TypeError, ValueError) as error:
        raise GridcastError(f"The candidates and the target must be numbers: {error}.") from error
    candidates = np.broadcast_to(candidates, (*grid, p, n))
    targets = np.broadcast_to(target, (*grid, n)).reshape(-1, n)
    rank, selected = np.empty((len(targets), p), np.int32), np.empty((len(targets), p), bool)
    subsets = 2**keep if _searches(method) else 1
    batch = max(1, _VALUES_AT_ONCE // (p * n + NEIGHBOURS * subsets))
    for start in range(0, len(targets), batch):
        cells = np.arange(start, min(start + batch, len(targets)))
        y = targets[cells]
        x = standardise(candidates[np.unravel_index(cells, grid)], y)
        rank[cells], selected[cells] = choose(x, y, _classes(y), method, keep, c)
    return rank.reshape(*space, p), selected.reshape(*space, p)
