"""Whole runs through the command line, on synthetic data.

    python -m benchmarks.study [speed] [scaling] [workers] [globe] [start]

speed    a default study of about 1,440 cells, against the scikit-learn loop that it replaces
scaling  the same at ten times the cells
workers  the same, and at four times the cells, on one worker and on two
globe    the index on a global 0.5 degree grid of 75 years
start    --help, and the first run's compilation
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path

NATIONAL_DEGREES = 0.25
TENFOLD_DEGREES = 0.0745
PEER_SAMPLE = 40


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    peak_gib: float

    def __str__(self) -> str:
        return f"{self.cpu:.1f} CPU-s, {self.wall:.1f} s, peak {self.peak_gib:.2f} GiB"


def measured(*arguments: object, **environment: str) -> Cost:
    """Run Python in a process of its own. This one stays small, since a child inherits its peak."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | environment)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            raise SystemExit(log.read().decode())
    wall = time.perf_counter() - start
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20)


@cache
def national(folder: Path, degrees: float, *options: str) -> tuple[Cost, Path]:
    inputs, out = folder / f"inputs-{degrees}", Path(tempfile.mkdtemp(dir=folder))
    if not inputs.exists():
        measured(
            "-c", f"import gridcast; gridcast.write_demo({str(inputs)!r}, False, {degrees}, 7)"
        )
    return measured("-m", "gridcast", "run", inputs / "study.toml", "--out", out, *options), out


def peer_seconds(years: int) -> float:
    """scikit-learn's CPU time for one cell and fold: RFE from 60 to 6, then three classifiers."""
    import numpy as np
    from sklearn.feature_selection import RFE
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.neural_network import MLPClassifier
    from sklearn.svm import SVC

    from benchmarks.timing import cpu_seconds

    random = np.random.default_rng(0)

    def loop() -> None:
        for x in random.normal(size=(PEER_SAMPLE, years + 5, 60)):
            index = 0.4 * x[:years, 0] + 0.9 * random.normal(size=years)
            drought = index <= np.quantile(index, 0.16)
            kept = RFE(SVC(kernel="linear"), n_features_to_select=6).fit(x[:years], drought)
            inputs = kept.transform(x)
            for model in (SVC(), MLPClassifier((3,)), KNeighborsClassifier(7)):
                model.fit(inputs[:years], drought).predict(inputs[years:])

    with warnings.catch_warnings(action="ignore"):
        return cpu_seconds(loop) / PEER_SAMPLE


def described(out: Path) -> tuple[int, int]:
    """A run's number of cells, and of folds over all its seasons and leads."""
    import gridcast

    outcome = gridcast.Outcome(out)
    years = outcome.skill.query("model == 'blend'")["years"]
    return outcome.facts["cells"], int((-(-years // outcome.facts["block"])).sum())


def speed(folder: Path) -> None:
    cost, out = national(folder, NATIONAL_DEGREES)
    again = measured(
        "-m", "gridcast", "run", folder / f"inputs-{NATIONAL_DEGREES}/study.toml", "--out", out
    )
    (cells, folds), each = described(out), peer_seconds(years=57)
    print(f"{cells:,} cells, {folds} folds in all: {cost}; run again, {again.wall:.1f} s")
    peer = cells * folds * each
    print(f"scikit-learn: {1000 * each:.0f} ms a fit, {peer:,.0f} CPU-s; {peer / cost.cpu:.0f}x")


def scaling(folder: Path) -> None:
    small, large = (national(folder, degrees) for degrees in (NATIONAL_DEGREES, TENFOLD_DEGREES))
    (few, _), (many, folds) = described(small[1]), described(large[1])
    print(f"{few:,} cells: {small[0]}\n{many:,} cells: {large[0]}")
    ratios = (
        getattr(large[0], name) / getattr(small[0], name) for name in ("cpu", "wall", "peak_gib")
    )
    print(
        "{:.1f}x the cells: {:.1f}x CPU, {:.1f}x time, {:.2f}x memory".format(many / few, *ratios)
    )
    each = (large[0].cpu - small[0].cpu) / (many - few)
    print(f"each further cell: {1000 * each:.1f} CPU-ms, or {1000 * each / folds:.2f} a fold")


def workers(folder: Path) -> None:
    # The best of several, taken in turn, since a shared machine's speed drifts.
    for degrees, repeats in ((NATIONAL_DEGREES, 3), (NATIONAL_DEGREES / 2, 1)):
        trials = [national.__wrapped__(folder, degrees, "--workers", n)[0] for n in "12" * repeats]
        one, two = (min(trials[first::2], key=lambda cost: cost.wall) for first in (0, 1))
        print(f"{degrees} degrees\n  one worker: {one}\n  two workers: {two}")
        print(f"  {one.wall / two.wall:.2f}x as fast", flush=True)


_GLOBE = """
import sys, dask.array as da, numpy as np, pandas as pd, xarray as xr
coords = dict(time=pd.date_range("1950", periods=900, freq="MS"))
coords |= dict(lat=np.arange(-89.75, 90, 0.5), lon=np.arange(-179.75, 180, 0.5))
noise = lambda: da.random.random((900, 360, 720), chunks=(12, -1, -1)).astype("f4")
data = xr.Dataset(coords=coords, attrs=dict(title="synthetic"))
data["pr"] = list(coords), 200 * noise() ** 2, dict(units="mm")
data["tas"] = list(coords), 10 + 10 * noise(), dict(units="degC")
data.to_netcdf(sys.argv[1], encoding={name: dict(chunksizes=(1, 360, 720)) for name in data})
"""


def globe(folder: Path) -> None:
    measured("-c", _GLOBE, folder / "globe.nc")
    (folder / "globe.toml").write_text(
        "synthetic = true\n[observations]\n"
        'precipitation = { path = "globe.nc", variable = "pr" }\n'
        'temperature = { path = "globe.nc", variable = "tas" }\n'
    )
    cost = measured("-m", "gridcast", "index", folder / "globe.toml", "--out", folder / "globe")
    print(f"SPEI at six scales, 259,200 cells of 900 months: {cost}")
    shutil.rmtree(folder / "globe")


def start(folder: Path) -> None:
    print(f"--help: {min(measured('-m', 'gridcast', '--help').wall for _ in range(5)):.2f} s")
    kernels = str(folder / "kernels")
    cold, warm = (
        measured(
            "-m", "gridcast", "demo", "--small", "--out", folder / name, NUMBA_CACHE_DIR=kernels
        )
        for name in ("cold", "warm")
    )
    print(f"small demo: {warm}; compiling adds {cold.cpu - warm.cpu:.1f} CPU-s")


def main() -> None:
    # Those that import the libraries into this process come last.
    trials = {trial.__name__: trial for trial in (start, globe, workers, scaling, speed)}
    if set(sys.argv[1:]) - set(trials):
        raise SystemExit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        measured("-m", "gridcast", "demo", "--small", "--out", Path(scratch) / "compiled")
        for name, trial in trials.items():
            if name in (sys.argv[1:] or trials):
                print(f"\n{name}", flush=True)
                trial(Path(scratch))


if __name__ == "__main__":
    main()
