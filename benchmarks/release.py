"""A default study of 6,400 cells beside release 0.1.0, on the same synthetic files.

    python -m benchmarks.release [first] [cluster] [workers] [large] [zones] [--keep DIR]

first    a first run, the next month's run, and the size of the folder
cluster  the client's share of the CPU time that more cells add, under --scheduler
workers  one worker against two, and the longest task
large    33,000 cells, 45 years and 150 districts, beside what `check` expects
zones    the most zones that a study may have

It needs a git clone, from which it takes the old release.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.study import Cost, measured

RELEASE = "48885b3"
DEGREES, FEWER_DEGREES, FINE_DEGREES = 0.117, 0.25, 0.05
ROOT = Path(__file__).parents[1]

_CUT = """
import sys, pathlib, xarray as xr
source, target, first, last = sys.argv[1:]
for path in pathlib.Path(source).glob("*.nc"):
    xr.open_dataset(path).sel(time=slice(first, last)).to_netcdf(pathlib.Path(target, path.name))
"""
_ZONES = """
import json, sys, numpy as np, shapely
from gridcast.grid.shapes import load_boundary
outline, count = load_boundary("pakistan").geometry, int(sys.argv[2])
points = np.random.default_rng(0).uniform(outline.bounds[:2], outline.bounds[2:], (4 * count, 2))
points = shapely.multipoints(points[shapely.contains_xy(outline, points)][:count])
parts = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(points)), outline)
features = [
    dict(type="Feature", properties=dict(name=f"Synthetic {n}"), geometry=part.__geo_interface__)
    for n, part in enumerate(parts)
]
json.dump(dict(type="FeatureCollection", features=features), open(sys.argv[1], "w"))
"""
_CLUSTER = """
import json, resource, subprocess, sys, distributed
if __name__ == "__main__":
    where = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **where) as cluster:
        command = [sys.executable, "-m", "gridcast", *sys.argv[2:]]
        subprocess.run([*command, "--scheduler", cluster.scheduler_address], check=True)
        client = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        used = cluster.get_client().run(lambda: sum(resource.getrusage(resource.RUSAGE_SELF)[:2]))
        json.dump([client, sum(used.values())], open(sys.argv[1], "w"))
"""
_TASKS = """
import sys, time, dask.callbacks, gridcast
started, taken = {}, []
def before(key, *_): started[key] = time.process_time()
def after(key, *_): taken.append((time.process_time() - started[key], str(key)))
with dask.callbacks.Callback(pretask=before, posttask=after):
    gridcast.run(*sys.argv[1:3], workers=1)
open(sys.argv[3], "w").write(f"{max(taken)[0] / time.process_time():.1%} ({max(taken)[1][:16]})")
"""


class Trials:
    def __init__(self, folder: Path) -> None:
        self.folder, self.code = folder, {"0.1.0": folder / "release", "now": ROOT}
        if not self.code["0.1.0"].exists():
            archive = folder / "release.tar"
            subprocess.run(["git", "-C", ROOT, "archive", "-o", archive, RELEASE], check=True)
            shutil.unpack_archive(archive, self.code["0.1.0"], filter="data")
        for version in self.code:  # so that no trial compiles
            self.run(version, "-m", "gridcast", "demo", "--small", "--out", self.fresh("warm"))

    def run(self, version: str, *arguments: object) -> Cost:
        return measured("-P", *arguments, PYTHONPATH=str(self.code[version]))

    def fresh(self, name: str) -> Path:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        return self.folder / name

    def study(
        self, degrees: float, first: str = "1961", last: str = "2025-10", zones: int = 0
    ) -> Path:
        """The old release's demo, which both can run, cut to these months."""
        whole, own = self.folder / f"inputs-{degrees}", self.folder / f"study-{degrees}-{zones}"
        if not whole.exists():
            make = f"import gridcast; gridcast.write_demo({str(whole)!r}, False, {degrees}, 7)"
            self.run("0.1.0", "-c", make)
        own.mkdir(exist_ok=True)
        self.run("now", "-c", _CUT, whole, own, first, last)
        text = re.sub(r"years = .*\n", "", (whole / "study.toml").read_text())
        if zones:
            self.run("now", "-c", _ZONES, own / "zones.geojson", zones)
            text = text.replace(
                "[region]", '[region]\nzones = { path = "zones.geojson", name = "name" }'
            )
        (own / "study.toml").write_text(text)
        return own / "study.toml"

    def first(self) -> None:
        found = {}
        for version in self.code:
            out = self.fresh(f"out-{version}")
            costs = [
                self.run(
                    version, "-m", "gridcast", "run", self.study(DEGREES, last=month), "--out", out
                )
                for month in ("2025-08", "2025-09")
            ]
            found[version] = costs[0].cpu, costs[1].cpu, megabytes(out)
            print(f"{version}: {costs[0]}; next month {costs[1]}; {megabytes(out):.0f} MB")
        ratios = (old / new for old, new in zip(*found.values(), strict=True))
        print("first run {:.1f}x, next month {:.1f}x, folder {:.1f}x smaller".format(*ratios))

    def cluster(self) -> None:
        script, result = self.folder / "cluster.py", self.folder / "cluster.json"
        script.write_text(_CLUSTER)
        for version in self.code:
            used = []
            for degrees in (FEWER_DEGREES, DEGREES):
                self.run(
                    version, script, result, "run", self.study(degrees), "--out", self.fresh("out")
                )
                used.append(json.loads(result.read_text()))
            client, workers = (more - fewer for fewer, more in zip(*used, strict=True))
            whole = client + workers
            print(f"{version}: client {client:.1f} s of {whole:.1f} s: {client / whole:.1%}")

    def workers(self) -> None:
        study, result = self.study(DEGREES), self.folder / "tasks.txt"
        # The best of several, taken in turn, since a shared machine's speed drifts.
        trials = [
            self.run(
                "now", "-m", "gridcast", "run", study, "--out", self.fresh("out"), "--workers", n
            )
            for n in "1212"
        ]
        one, two = (min(trials[first::2], key=lambda cost: cost.wall) for first in (0, 1))
        print(f"one worker: {one}\ntwo workers: {two}\n{one.wall / two.wall:.2f}x as fast")
        self.run("now", "-c", _TASKS, study, self.fresh("out"), result)
        print(f"the longest task is {result.read_text()} of the work")

    def _beside_check(self, study: Path) -> None:
        command = [sys.executable, "-m", "gridcast", "check", study]
        said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        cost = self.run("now", "-m", "gridcast", "run", study, "--out", out := self.fresh("out"))
        print(f"{cost}, {megabytes(out):.0f} MB\ncheck: {' '.join(said.split('Job')[-1].split())}")

    def large(self) -> None:
        self._beside_check(self.study(FINE_DEGREES, "1981", zones=150))

    def zones(self) -> None:
        limit = subprocess.check_output([sys.executable, "-c", _LIMIT], text=True)
        self._beside_check(self.study(1.0, zones=int(limit)))


_LIMIT = "from gridcast.workflow.size import MOST_ZONES; print(MOST_ZONES)"


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def main() -> None:
    names = ["first", "cluster", "workers", "large", "zones"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("trials", nargs="*", default=names[:2])
    parser.add_argument("--keep", type=Path, help="keep the inputs and outputs in this folder")
    arguments = parser.parse_args()
    if unknown := set(arguments.trials) - set(names):
        parser.error(f"no such trial: {unknown.pop()}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).resolve()
        folder.mkdir(exist_ok=True)
        trials = Trials(folder)
        for name in arguments.trials:
            print(f"\n{name}", flush=True)
            getattr(trials, name)()


if __name__ == "__main__":
    main()
