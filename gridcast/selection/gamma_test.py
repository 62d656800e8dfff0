"""The Gamma test for one series: how much of a target no smooth model of its inputs can explain.

For k = 1 to `neighbours`, delta(k) is the mean squared distance from each sample to its k-th
nearest neighbour among the inputs, and gamma(k) is half the mean squared difference of their
targets. The intercept of the line of gamma on delta estimates the variance of the noise
(Stefansson, Koncar and Jones 1997).

Inputs are tables (sample, input): a DataFrame, a 2-D array, or one series. DataArrays go by
dimension name. Samples with a missing value are left out.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from gridcast.conventions import Array
from gridcast.errors import GridcastError, check_positive
from gridcast.kernels import screening
from gridcast.kernels.gamma_test import (
    NEIGHBOURS,
    all_subsets,
    fit_lines,
    gamma_lines,
    transinformation,
)
from gridcast.kernels.neighbours import neighbour_gaps

MOST_SAMPLES = 50_000
"""The longest table that is tested. Time grows with the square of its length."""


@dataclass(frozen=True)
class GammaTest:
    """The result of `gamma_test`."""

    intercept: float
    """The Gamma statistic: the noise variance, in the target's units squared. May be negative."""
    slope: float
    """Larger for a more complex relation."""
    v_ratio: float
    """The intercept over the target's variance: near 0 if predictable, near 1 if not."""
    delta: Array
    gamma: Array


def gamma_test(
    x: ArrayLike, y: ArrayLike, neighbours: int = NEIGHBOURS, standardise: bool = True
) -> GammaTest:
    """Test the inputs x (sample, input) against the target y (sample).

    With `standardise`, each input is first scaled to variance 1, so that units do not matter.

    Example:
        >>> gridcast.gamma_test(nino34[:-1].values, nino34[1:].values).v_ratio
    """
    inputs, target = _samples(x, y, neighbours)
    rows = _rows(inputs, target, standardise)
    everything = np.ones((1, len(inputs)), bool)
    delta, gamma = neighbour_gaps(rows, target[None] - target[0], everything, neighbours)
    intercept, slope = (line.item() for line in fit_lines(delta, gamma))
    variance = target.var().item()
    v_ratio = intercept / variance if variance else np.nan
    return GammaTest(intercept, slope, v_ratio, delta[0, 0], gamma[0, 0])


def m_test(
    x: ArrayLike, y: ArrayLike, neighbours: int = NEIGHBOURS, standardise: bool = True
) -> pd.DataFrame:
    """The Gamma test on the first M samples, for up to 100 growing values of M.

    Returns `gamma`, `slope` and `v_ratio` by `samples`. If `gamma` has not settled by the last
    row, the record is too short for the test to be trusted.
    """
    inputs, target = _samples(x, y, neighbours)
    sizes = np.unique(np.linspace(neighbours + 1, len(target), 100).round().astype(int))
    tests = [gamma_test(inputs.T[:size], target[:size], neighbours, standardise) for size in sizes]
    return pd.DataFrame(
        [(test.intercept, test.slope, test.v_ratio) for test in tests],
        index=pd.Index(sizes, name="samples"),
        columns=["gamma", "slope", "v_ratio"],
    )


def subset_scores(
    x: ArrayLike, y: ArrayLike, neighbours: int = NEIGHBOURS, standardise: bool = True
) -> pd.DataFrame:
    """Every subset of up to 12 inputs, lowest Gamma first.

    The index is the `mask`, such as "101011", with one digit per input in order. The columns are
    `inputs` (a tuple of column names or positions), `size`, `gamma`, `slope`, `v_ratio` and
    `transinformation` (in nats, for jointly normal variables; it never falls as inputs are added).
    The best of many subsets looks good by chance: about 0.7 in V-ratio for 63 subsets of noise.
    """
    inputs, target = _samples(x, y, neighbours)
    names: list[Any] = list(getattr(_as_pandas(x, y)[0], "columns", range(len(inputs))))
    subsets = all_subsets(len(inputs))
    rows = _rows(inputs, target, standardise)
    intercept, slope = gamma_lines(rows, target[None] - target[0], subsets, neighbours)
    table = {
        "inputs": [tuple(names[row] for row in np.flatnonzero(subset)) for subset in subsets],
        "size": subsets.sum(axis=1),
        "gamma": intercept[0],
        "slope": slope[0],
        "v_ratio": intercept[0] / (target.var() or np.nan),
        "transinformation": transinformation(inputs[None], target[None])[0],
    }
    masks = pd.Index(["".join(map(str, subset)) for subset in subsets.astype(int)], name="mask")
    return pd.DataFrame(table, index=masks).sort_values("gamma", kind="stable")


def _rows(inputs: Array, target: Array, standardise: bool) -> Array:
    """The inputs as one cell, shifted so that float32 keeps their differences."""
    if standardise:
        return screening.standardise(inputs[None], target[None])
    return (inputs - inputs[:, :1])[None]


def _as_pandas(x: Any, y: Any) -> tuple[Any, Any]:
    """DataArrays as a table and a series. The target's dimension is that of the samples."""
    if not (isinstance(x, xr.DataArray) and isinstance(y, xr.DataArray)):
        return x, y
    if y.ndim != 1 or y.dims[0] not in x.dims or x.ndim > 2:
        raise GridcastError(
            f"The inputs have the dimensions {x.dims} and the target {y.dims}. Give the target "
            "one, such as year, and the inputs that and at most one more."
        )
    return x.transpose(*y.dims, ...).to_pandas(), y.to_pandas()


def _samples(x: ArrayLike, y: ArrayLike, neighbours: int) -> tuple[Array, Array]:
    """The complete samples, as (input, sample) and (sample)."""
    check_positive("neighbours", neighbours, whole=True)
    if neighbours < 2:
        raise GridcastError("The Gamma test fits a line, so it needs at least 2 neighbours.")
    x, y = _as_pandas(x, y)
    if isinstance(x, pd.DataFrame | pd.Series) and isinstance(y, pd.Series):
        x, y = x.align(y, join="inner", axis=0)
    try:
        inputs, target = np.atleast_2d(np.asarray(x, float).T), np.asarray(y, float)
    except (TypeError, ValueError) as error:
        raise GridcastError(f"The Gamma test takes numbers only: {error}.") from error
    if target.ndim != 1 or inputs.shape[1:] != target.shape or not len(inputs):
        raise GridcastError(
            f"The inputs {np.shape(x)} do not match the target {target.shape}. "
            "Give one row of inputs for each value of the target."
        )
    complete = np.isfinite(inputs).all(axis=0) & np.isfinite(target)
    if not neighbours < complete.sum() <= MOST_SAMPLES:
        raise GridcastError(
            f"The Gamma test with {neighbours} neighbours takes {neighbours + 1} to "
            f"{MOST_SAMPLES:,} complete samples, not {complete.sum():,}. "
            "Change the record's length or the number of neighbours."
        )
    return inputs[:, complete], target[complete]
