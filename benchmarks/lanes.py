"""Whether kernels/lanes.py pays: two of its kernels against the same methods in plain numba.

Run as `python -m benchmarks.lanes`. The plain kernels have the same compiler options and precision,
and loops laid out so that numba's own vectoriser can take them.
"""

from functools import partial

import numpy as np

from benchmarks.kernels import CELLS, driest, synthetic
from benchmarks.timing import cpu_seconds
from gridcast.conventions import Array
from gridcast.kernels.compile import kernel
from gridcast.kernels.gamma_test import NEIGHBOURS, all_subsets
from gridcast.kernels.lanes import WIDE_REGISTERS
from gridcast.kernels.neighbours import neighbour_gaps
from gridcast.kernels.svm import RADIAL, fit_svm

F = np.float32


@kernel
def plain_svm(x: Array, labels: Array, gamma: float) -> Array:
    """The signed multipliers of an RBF classifier with C = 1."""
    cells, k, n = x.shape
    values, gram = np.zeros((cells, n), F), np.empty((n, n), F)
    for cell in range(cells):
        points, value, high = x[cell], values[cell], labels[cell]
        low, residual = high - F(1), F(2) * high - F(1)
        gram[:] = 0
        for i in range(n):
            for row in range(k):
                own = points[row, i]
                for j in range(n):
                    gram[i, j] += (points[row, j] - own) ** 2
            for j in range(i + 1):
                gram[i, j] = gram[j, i] = np.exp(-F(gamma) * gram[i, j])
        while True:
            up, down, top, best, widest = 0, 0, F(-np.inf), F(0), F(0)
            for j in range(n):
                if value[j] < high[j] and residual[j] > top:
                    up, top = j, residual[j]
            for j in range(n):
                gap = top - residual[j]
                if value[j] > low[j] and gap > 0:
                    widest = max(widest, gap)
                    gain = gap * gap / max(F(2) - F(2) * gram[up, j], F(1e-12))
                    if gain > best:
                        down, best = j, gain
            if widest <= 1e-3:
                break
            step = (top - residual[down]) / (F(2) - F(2) * gram[up, down])
            step = min(step, high[up] - value[up], value[down] - low[down])
            value[up] += step
            value[down] -= step
            rising, falling = gram[up], gram[down]
            for j in range(n):
                residual[j] -= (rising[j] - falling[j]) * step
    return values


@kernel
def plain_gaps(x: Array, target: Array, subsets: Array, count: int) -> Array:
    """The Gamma test's delta and gamma. Every year's neighbours are sorted side by side."""
    cells, k, n = x.shape
    gaps, squares = np.zeros((2, cells, len(subsets), count)), np.empty((k, n, n), F)
    nearest, values = np.empty((count, n), F), np.empty((count, n), F)
    spare, spare_value = np.empty(n, F), np.empty(n, F)
    for cell in range(cells):
        for row in range(k):
            for i in range(n):
                for j in range(n):
                    squares[row, i, j] = (x[cell, row, i] - x[cell, row, j]) ** 2
        for subset in range(len(subsets)):
            nearest[:] = np.inf
            for point in range(n):
                for j in range(n):
                    spare[j], spare_value[j] = 0, target[cell, point]
                for row in range(k):
                    if subsets[subset, row]:
                        for j in range(n):
                            spare[j] += squares[row, point, j]
                spare[point] = np.inf
                for rank in range(min(count, point + 1)):
                    for j in range(n):
                        new, held, a, b = (
                            spare[j],
                            nearest[rank, j],
                            spare_value[j],
                            values[rank, j],
                        )
                        nearer = new < held
                        nearest[rank, j], spare[j] = (
                            (new if nearer else held),
                            (held if nearer else new),
                        )
                        values[rank, j], spare_value[j] = (a if nearer else b), (b if nearer else a)
            for rank in range(count):
                delta = gamma = F(0)
                for j in range(n):
                    delta += nearest[rank, j]
                    gamma += (values[rank, j] - target[cell, j]) ** 2
                gaps[0, cell, subset, rank], gaps[1, cell, subset, rank] = (
                    delta / n,
                    gamma / (2 * n),
                )
    return gaps


def main() -> None:
    print(f"CPU time per cell, {'with' if WIDE_REGISTERS else 'without'} AVX-512")
    for years in (32, 66):
        x, target = synthetic(np.random.default_rng(0), "planted", 6, years)
        labels, subsets = driest(target, 0.5).astype(F), all_subsets(6)
        jobs = {
            "SVM": (
                partial(fit_svm, x, labels, 1, np.full(CELLS, 1 / 6), RADIAL, 0),
                partial(plain_svm, x, labels, 1 / 6),
            ),
            "Gamma test": (
                partial(neighbour_gaps, x, target, subsets, NEIGHBOURS),
                partial(plain_gaps, x, target, subsets, NEIGHBOURS),
            ),
        }
        for name, (lanes, plain) in jobs.items():
            ours, theirs = lanes(), plain()
            gap = np.abs(ours[0] - (theirs if name == "SVM" else theirs[0])).mean()
            fast, slow = (cpu_seconds(job, 5) / CELLS * 1e6 for job in (lanes, plain))
            print(
                f"{name}, {years} years: lanes {fast:.1f} us, plain {slow:.1f} us, "
                f"{slow / fast:.1f}x; mean difference {gap:.0e}"
            )


if __name__ == "__main__":
    main()
