"""Selection and learners against scikit-learn and scipy, on synthetic cells.

Run as `python -m benchmarks.kernels [rfe gamma learners chain compile]`. gridcast does all 1,437
cells; each peer, a loop over cells, is timed on a sample of them.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from scipy.spatial import cKDTree
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import RFE
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from benchmarks.timing import cpu_seconds
from gridcast.conventions import Array
from gridcast.kernels.gamma_test import all_subsets, gamma_lines
from gridcast.models.learners import LEARNERS, make_learner
from gridcast.selection.select import choose, screen, select

CELLS, YEARS, HELD_OUT = 1437, 66, 5

FIRST_USE = """
import numpy as np
from gridcast.models.learners import LEARNERS, make_learner
from gridcast.selection.select import SELECTORS, choose, screen
x = np.random.default_rng(0).normal(size=(2, 8, 30))
screen(x[0], x, x[:, 0], 4)
for method in SELECTORS:
    choose(x, x[:, 0], x[:, 0] > 0, method, 3, 1.0)
for learner in map(make_learner, LEARNERS):
    learner.decide(learner.fit(x, x[:, 0] > 0), x)
"""


def standardised(x: Array) -> Array:
    return ((x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)).astype(np.float32)


def synthetic(
    rng: np.random.Generator, kind: str, p: int, n: int = YEARS, cells: int = CELLS
) -> tuple[Array, Array]:
    """Predictors (cell, p, n) and a target (cell, n): noise, planted or correlated."""
    x = rng.normal(size=(cells, p, n))
    if kind == "correlated":
        x = 0.5 * x + rng.normal(size=(cells, p, 5)) @ rng.normal(size=(cells, 5, n)) / 5**0.5
    x = standardised(x)
    signal = 0 if kind == "noise" else 0.6 * x[:, :3].sum(axis=1)
    return x, (signal + rng.normal(size=(cells, n))).astype(np.float32)


def driest(target: Array, share: float) -> Array:
    return target <= np.quantile(target, share, axis=1, keepdims=True)


def compare(job: str, ours: Callable[[], Any], peer: Callable[[int], Any], sample: int) -> None:
    """Print both costs per cell, their ratio, and how often answers that are True/False agree."""
    mine = np.asarray(ours())
    theirs = [peer(0)]
    slow = cpu_seconds(lambda: theirs.extend(map(peer, range(sample))), repeats=1) / sample
    fast = cpu_seconds(ours) / CELLS
    line = f"{job:<42}{fast * 1e6:8.1f} us{slow * 1e6:10.0f} us{slow / fast:7.0f}x"
    if mine.dtype == bool:
        same = (mine[:sample] == np.array(theirs[1:])).all(axis=1).mean()
        line += f"   same in {same:.0%} of {sample} cells"
    print(line, flush=True)


def rfe(rng: np.random.Generator, sample: int) -> None:
    def case(kind: str, share: float) -> None:
        x, target = synthetic(rng, kind, 60)
        labels = driest(target, share)
        candidates = xr.DataArray(x.T.copy(), dims=("year", "predictor", "place"))
        drought = xr.DataArray(labels.T.copy(), dims=("year", "place"))
        peer = RFE(SVC(kernel="linear", C=1.0), n_features_to_select=6)
        compare(
            f"SVM-RFE, {kind}, {share:.0%} positive",
            lambda: select(candidates, drought, "svm-rfe", keep=6, c=1.0)["selected"].T,
            lambda cell: peer.fit(x[cell].T, labels[cell]).support_,
            sample,
        )

    for kind in ("noise", "planted", "correlated"):
        for share in (0.16, 0.5):
            case(kind, share)


def gamma(rng: np.random.Generator, sample: int) -> None:
    x, target = synthetic(rng, "planted", 6)
    subsets = all_subsets(6)

    def lowest(intercepts: Array) -> Array:
        return subsets[intercepts.argmin(axis=-1)]

    def peer(cell: int) -> Array:
        delta, halves, y = [], [], target[cell]
        for subset in subsets:
            points = x[cell, subset].T
            distance, index = cKDTree(points).query(points, 11)
            delta.append((distance[:, 1:] ** 2).mean(axis=0))
            halves.append(((y[index[:, 1:]] - y[:, None]) ** 2).mean(axis=0) / 2)
        return lowest(
            np.array([np.polyfit(d, g, 1)[1] for d, g in zip(delta, halves, strict=True)])
        )

    compare(
        "Gamma test, 63 subsets", lambda: lowest(gamma_lines(x, target, subsets)[0]), peer, sample
    )


def learners(rng: np.random.Generator, sample: int) -> None:
    x, target = synthetic(rng, "planted", 6, YEARS + HELD_OUT)
    train, test = x[..., :YEARS].copy(), x[..., YEARS:].copy()

    def case(job: str, name: str, peer: Any, share: float, **settings: Any) -> None:
        labels = driest(target[:, :YEARS], share).astype(np.float32)
        learner = make_learner(name, **settings)

        def ours() -> Array:
            decision = learner.decide(learner.fit(train, labels), test)
            return decision if name == "ann" else decision > 0

        def theirs(cell: int) -> Array:
            return peer.fit(train[cell].T, labels[cell]).predict(test[cell].T)

        compare(f"{job}, {share:.0%} positive", ours, theirs, sample)

    warnings.simplefilter("ignore", ConvergenceWarning)
    for share in (0.16, 0.5):
        for kernel in ("rbf", "linear", "poly"):
            case(f"SVM, {kernel}", "svm", SVC(kernel=kernel, coef0=1), share, kernel=kernel)
        for solver in ("adam", "lbfgs"):
            network = MLPClassifier((3,), activation="tanh", solver=solver, random_state=0)
            case(f"ANN, against {solver}", "ann", network, share)
        case("KNN", "knn", KNeighborsClassifier(7), share)


def chain(rng: np.random.Generator, sample: int) -> None:
    """One fold of a study for a block of cells: screen, select, and the three learners."""

    def fold(pool: Array, local: Array, target: Array) -> None:
        labels = driest(target, 0.5).astype(np.float32)
        rows = screen(pool, local, target, 60)
        x = np.where((rows >= 0)[..., None], pool[rows], 0)
        rank, _ = choose(x, target, labels, "svm-rfe", 6, 0.05)
        x = np.take_along_axis(x, rank.argsort(axis=1)[:, :6, None], axis=1)
        for learner in map(make_learner, LEARNERS):
            learner.decide(learner.fit(x, labels), x[..., :HELD_OUT])

    for rows, n in (2_000, 25), (2_000, 66), (10_000, 66), (10_000, 110):
        # Fields of 50 x 40 points whose neighbours correlate at about 0.97.
        fields = np.fft.rfft2(rng.normal(size=(n, rows // 2_000, 50, 40)))
        waves = np.fft.fftfreq(50)[:, None] ** 2 + np.fft.rfftfreq(40) ** 2
        pool = standardised(np.fft.irfft2(fields * np.exp(-160 * waves)).reshape(n, rows).T.copy())
        local, target = synthetic(rng, "noise", 0, n, 128)
        job = partial(fold, pool, local, target + 0.5 * pool[0])
        job()
        print(
            f"{f'Whole chain, {rows:,} rows, {n} years':<42}{cpu_seconds(job) / 128 * 1e6:8.1f} us"
        )


def compilation(rng: np.random.Generator, sample: int) -> None:
    """A fresh process that uses every kernel, with an empty cache and then with a full one."""
    with tempfile.TemporaryDirectory() as cache:
        seconds = []
        for _ in range(2):
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", FIRST_USE], env=environment, check=True)
            seconds.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    print(f"First use, with imports: {seconds[0]:.1f} s; from the cache: {seconds[1]:.1f} s")


JOBS = {"rfe": rfe, "gamma": gamma, "learners": learners, "chain": chain, "compile": compilation}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(JOBS)}; default: all")
    parser.add_argument("--sample", type=int, default=100, help="cells given to each peer")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(f"{'CPU time per cell':<42}{'gridcast':>11}{'peer':>13}{'ratio':>8}")
    for job in options.jobs or JOBS:
        JOBS[job](np.random.default_rng(options.seed), min(options.sample, CELLS))


if __name__ == "__main__":
    main()
