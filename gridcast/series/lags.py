"""Choosing the lags that a model sees: in a run, by partial autocorrelation, or by best subset."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gridcast.conventions import Array
from gridcast.errors import GridcastError
from gridcast.kernels.arma import partial_autocorrelation

LONGEST_LAG = 48
MOST_SUBSET_INPUTS = 16


def lagged(values: Array, lags: Sequence[int]) -> Array:
    """(origin, lag): the inputs of a forecast from each step. Lag 1 is the origin's own value."""
    padded = np.r_[np.full(max(lags), np.nan), values]
    return padded[np.arange(len(values))[:, None] + max(lags) + 1 - np.array(lags)]


def _complete(x: pd.DataFrame, y: ArrayLike) -> tuple[Array, Array]:
    """The rows without a gap, as departures from their mean."""
    if np.shape(y) != (len(x),) or len(x.select_dtypes(exclude=["number", "bool"]).columns):
        raise GridcastError("Give a table of numbers, and one value of the target for each row.")
    rows = np.c_[x.to_numpy(float), np.asarray(y, float)]
    rows = rows[np.isfinite(rows).all(axis=1)]
    if len(rows) < x.shape[1] + 3:
        raise GridcastError(
            f"Only {len(rows)} cases have all {x.shape[1]} inputs. Fill the gaps or use fewer lags."
        )
    rows -= rows.mean(axis=0)
    return rows[:, :-1], rows[:, -1]


def best_subsets(x: pd.DataFrame, y: ArrayLike) -> pd.DataFrame:
    """The best linear regression of each size, among every subset of the columns of `x`.

    With k inputs, n cases and p = k + 1: `mse` = RSS / (n - p); Mallows' `cp` = RSS / s2 - n + 2p,
    where s2 is the MSE with every input; `aic` = n ln(RSS / n) + 2p; `bic` = n ln(RSS / TSS) +
    p ln n, as in R's leaps; and Amemiya's criterion `amemiya` = (1 - R2)(n + p) / (n - p).
    """
    if not 0 < x.shape[1] <= MOST_SUBSET_INPUTS:
        raise GridcastError(
            f"A search of every subset takes 1 to {MOST_SUBSET_INPUTS} inputs, not {x.shape[1]}."
        )
    inputs, target = _complete(x, y)
    gram, right, total = inputs.T @ inputs, inputs.T @ target, target @ target
    gram += np.diag(1e-13 * gram.diagonal() + 1e-100)  # copies of an input must not be singular
    rows = []
    for size in range(1, x.shape[1] + 1):
        subsets = np.array(list(itertools.combinations(range(x.shape[1]), size)))
        slopes = np.linalg.solve(gram[subsets[..., None], subsets[:, None]], right[subsets, None])
        errors = np.maximum(total - (slopes[..., 0] * right[subsets]).sum(axis=1), 1e-10 * total)
        rows.append((size, tuple(x.columns[subsets[errors.argmin()]]), errors.min()))
    table = pd.DataFrame(rows, columns=["size", "inputs", "rss"])
    n, p, rss = len(target), table["size"] + 1, table["rss"]
    mse = rss / (n - p)
    return table.assign(
        r2=1 - rss / total,
        adjusted_r2=1 - mse / (total / (n - 1)),
        mse=mse,
        cp=rss / mse.iloc[-1] - n + 2 * p,
        aic=n * np.log(rss / n) + 2 * p,
        bic=n * np.log(rss / total) + p * np.log(n),
        amemiya=rss / total * (n + p) / (n - p),
    )


def sensitivity(x: pd.DataFrame, y: ArrayLike) -> pd.DataFrame:
    """Each input's regression coefficient, and its standardised value with a standard error."""
    inputs, target = _complete(x, y)
    inverse = np.linalg.pinv(inputs.T @ inputs)
    slopes = inverse @ inputs.T @ target
    noise = ((target - inputs @ slopes) ** 2).sum() / (len(target) - len(slopes) - 1)
    units = inputs.std(axis=0) / target.std()
    return pd.DataFrame(
        {
            "input": x.columns,
            "coefficient": slopes,
            "standardised": slopes * units,
            "standard_error": np.sqrt(noise * inverse.diagonal()) * units,
        }
    )


@dataclass(frozen=True)
class LagRule:
    """'23' is lags 1-23. 'pacf:5' is the five strongest partial autocorrelations. 'subset:10' is
    the subset of lags 1-10 with the lowest AIC; 'subset' also offers the lags at a window's edge.
    """

    method: str
    count: int | None

    @classmethod
    def parse(cls, text: str | int) -> Self:
        found = re.fullmatch(r"(pacf|subset|)[: ]*(\d*)", str(text).strip().lower())
        most = MOST_SUBSET_INPUTS if found and found[1] == "subset" else LONGEST_LAG
        if not found or not any(found.groups()) or not 1 <= int(found[2] or 1) <= most:
            raise GridcastError(
                f"'{text}' is no choice of lags. Write a number up to {LONGEST_LAG}, 'pacf:5', "
                f"'subset', or 'subset:10' with a number up to {MOST_SUBSET_INPUTS}."
            )
        return cls(found[1], int(found[2]) if found[2] else None)

    def __str__(self) -> str:
        return ":".join(str(part) for part in (self.method, self.count) if part)

    def choose(self, training: Array, scale: int) -> tuple[list[int], dict[str, pd.DataFrame]]:
        """The lags, and the tables that explain them."""
        offered = list(range(1, (self.count or 10) + 1))
        if not self.method:
            return offered, {}
        if self.method == "pacf":
            strength = partial_autocorrelation(training, max(24, *offered)).abs()
            chosen, tables = sorted(strength.nlargest(self.count or 5).index), {}
        else:
            if self.count is None:
                edges = (scale, scale + 1, 2 * scale, 2 * scale + 1)
                offered += sorted({lag for lag in edges if offered[-1] < lag <= LONGEST_LAG})
            subsets = best_subsets(_design(training, offered), training[1:])
            chosen = list(subsets["inputs"][subsets["aic"].idxmin()])
            tables = {"subsets": subsets.assign(chosen=subsets["size"] == len(chosen))}
        return chosen, tables | {
            "sensitivity": sensitivity(_design(training, chosen), training[1:])
        }


def _design(values: Array, lags: list[int]) -> pd.DataFrame:
    return pd.DataFrame(lagged(values, lags)[:-1], columns=lags)
