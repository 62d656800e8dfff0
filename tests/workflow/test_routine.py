"""Running again: after a month, a change, a crash, or on other workers."""

import errno
import inspect
import logging
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import distributed
import numpy as np
import pytest
import xarray as xr

import gridcast
from gridcast import GridcastError
from gridcast.forecast import steps
from gridcast.study.schema import Cluster
from gridcast.workflow import store
from gridcast.workflow.folder import Folder
from gridcast.workflow.hindcast_tasks import Digest
from gridcast.workflow.parallel import batch_cluster
from tests.weather import weather, write_study

SETTINGS = """
[index]
calibration = [1971, 2000]
scales = [6]
[seasons]
rabi = { first = "nov", last = "apr" }
[hindcast]
leads = [6]
block = 15
"""
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


def study_to(folder, month, change=None):
    observations, predictors = weather(0.5, shape=(1, 66))
    observations = observations.sel(time=slice(month)).copy(deep=True)
    if change:
        observations["precipitation"].loc[change] *= 3
    predictors = {name: one.sel(time=slice(month)) for name, one in predictors.items()}
    return write_study(folder, observations, predictors, SETTINGS)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("routine")
    gridcast.run(study_to(folder, "2013-10"), folder / "out", stage="forecast", workers=1)
    return folder


@pytest.fixture
def copy(finished, tmp_path):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    return tmp_path


@pytest.fixture
def fits(monkeypatch):
    """The lead of every tile that gets fitted."""
    leads, keep = [], store.DiskStore.keep

    def watching(self, kind, make, *sources):
        def noted():
            if kind in (Digest, steps.CellFit):
                leads.append(inspect.getclosurevars(make).nonlocals["job"].run.lead)
            return make()

        return keep(self, kind, noted, *sources)

    monkeypatch.setattr(store.DiskStore, "keep", watching)
    return leads


def again(folder, **options):
    return gridcast.run(folder / "study.toml", folder / "out", **{"stage": "forecast"} | options)


def assert_same_numbers(one, other):
    for name in ("index.nc", "hindcast.nc", "skill.nc", "forecast/rabi-2014.nc"):
        xr.testing.assert_equal(xr.load_dataset(one / name), xr.load_dataset(other / name))
    assert (one / "area.csv").read_bytes() == (other / "area.csv").read_bytes()


def test_nothing_is_redone_when_nothing_changed(copy, fits):
    again(copy)
    written = (copy / "out/hindcast.nc").stat().st_mtime_ns
    again(copy)
    assert not fits
    assert (copy / "out/hindcast.nc").stat().st_mtime_ns == written
    assert not (copy / "out/archive/2013-10/revision-2").exists()


def test_one_more_month_fits_only_its_new_lead_and_keeps_the_archive(copy, fits):
    issued = (copy / "out/archive/2013-10/forecast/rabi-2014.nc").read_bytes()
    study_to(copy, "2013-11")
    outcome = again(copy)
    assert set(fits) == {5}
    assert outcome.forecast("rabi").attrs["lead"] == 5
    assert (copy / "out/archive/2013-10/forecast/rabi-2014.nc").read_bytes() == issued
    assert (copy / "out/archive/2013-11/area.csv").exists()
    assert not any("revised" in note for note in outcome.facts["notes"])


def test_what_is_carried_over_equals_a_fresh_run(copy, tmp_path_factory):
    study_to(copy, "2013-11")
    again(copy)
    fresh = tmp_path_factory.mktemp("fresh")
    gridcast.run(copy / "study.toml", fresh, stage="forecast")
    assert_same_numbers(fresh, copy / "out")
    for name in ("skill.csv", "rain_skill.csv", "zone_skill.csv", "area_skill.csv"):
        assert (fresh / name).read_bytes() == (copy / "out" / name).read_bytes()
    rain = [xr.load_dataset(one / "rain_hindcast.nc") for one in (fresh, copy / "out")]
    xr.testing.assert_equal(*rain)


def test_a_new_year_is_forecast_without_retraining(copy, fits):
    model = (copy / "out/model.nc").read_bytes()
    study_to(copy, "2014-10")
    forecast = again(copy).forecast("rabi")
    assert not fits
    assert (copy / "out/model.nc").read_bytes() == model
    assert (forecast.attrs["year"], forecast.attrs["trained_to"]) == (2015, 2013)
    assert [path.name for path in (copy / "out/forecast").iterdir()] == ["rabi-2015.nc"]
    assert again(copy, stage=None).forecast("rabi").attrs["trained_to"] == 2014


def test_revised_data_is_reported_and_never_answered_from_old_results(
    copy, tmp_path_factory, caplog
):
    study_to(copy, "2013-10", change=slice("2009-01", "2009-02"))
    with caplog.at_level(logging.WARNING):
        outcome = again(copy)
    assert "precipitation data has been revised" in caplog.text
    assert any("2 months, 2009-01 to 2009-02" in note for note in outcome.facts["notes"])
    fresh = tmp_path_factory.mktemp("fresh")
    gridcast.run(copy / "study.toml", fresh, stage="forecast")
    assert_same_numbers(fresh, copy / "out")
    archive = copy / "out/archive/2013-10"
    assert (archive / "area.csv").read_bytes() != (archive / "revision-2/area.csv").read_bytes()


def test_files_that_a_run_did_not_write_are_left_alone(copy):
    (copy / "out/skill.csv").write_text("my notes")
    with pytest.raises(GridcastError, match=r"skill\.csv was not written by a run"):
        again(copy)
    assert (copy / "out/skill.csv").read_text() == "my notes"


def test_two_runs_cannot_share_a_folder(copy):
    with Folder(copy / "out").locked(), pytest.raises(GridcastError, match="Another run"):
        again(copy)


def test_a_full_disk_costs_only_the_work_in_flight(finished, tmp_path, monkeypatch, fits):
    save = np.savez

    def filling_up(path, **arrays):
        if "totals.judged" in arrays and len(fits) == 3:
            path.write_bytes(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")
        save(path, **arrays)

    with monkeypatch.context() as patch:
        patch.setattr(store.np, "savez", filling_up)
        with pytest.raises(OSError, match="No space"):
            gridcast.run(finished / "study.toml", tmp_path, stage="forecast", workers=1)
    assert not (tmp_path / "hindcast.nc").exists()
    fits.clear()
    gridcast.run(finished / "study.toml", tmp_path, stage="forecast")
    assert len(fits) == 1 + 3  # the lost tile, and the three tiles of the final fit
    assert_same_numbers(tmp_path, finished / "out")


def wait_for(folder, pattern):
    deadline = time.monotonic() + 240
    while not any(folder.glob(pattern)):
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_a_killed_run_resumes_to_the_same_numbers(finished, tmp_path):
    command = [
        sys.executable,
        "-m",
        "gridcast",
        "forecast",
        finished / "study.toml",
        "--out",
        tmp_path,
    ]
    with subprocess.Popen(command) as process:
        wait_for(tmp_path, ".gridcast/digest/[!.]*.npz")
        process.kill()
    assert not (tmp_path / "model.nc").exists()
    gridcast.run(finished / "study.toml", tmp_path, stage="forecast")
    assert_same_numbers(tmp_path, finished / "out")


def test_local_processes_that_lose_one_give_the_same_numbers(finished, tmp_path, caplog):
    def kill_a_worker():
        wait_for(tmp_path, ".gridcast/digest/[!.]*.npz")
        children = multiprocessing.active_children()
        os.kill(children[0].pid, signal.SIGKILL)

    threading.Thread(target=kill_a_worker, daemon=True).start()
    gridcast.run(finished / "study.toml", tmp_path, stage="forecast", workers=2)
    assert "A worker was killed" in caplog.text
    assert_same_numbers(tmp_path, finished / "out")


def test_a_scheduler_that_loses_a_worker_gives_the_same_numbers(finished, tmp_path):
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster:
        process = next(iter(cluster.workers.values())).process.process

        def kill_a_worker():
            wait_for(tmp_path, ".gridcast/digest/[!.]*.npz")
            killed.append(process.pid)
            os.kill(process.pid, signal.SIGKILL)

        killed, killer = [], threading.Thread(target=kill_a_worker, daemon=True)
        killer.start()
        gridcast.run(
            finished / "study.toml", tmp_path, stage="forecast", scheduler=cluster.scheduler_address
        )
        assert killed
    assert_same_numbers(tmp_path, finished / "out")


@pytest.mark.parametrize(
    ("kind", "lines"),
    [
        (
            "slurm",
            [
                "#SBATCH -p short",
                "#SBATCH -A met",
                "#SBATCH --cpus-per-task=4",
                "#SBATCH -t 02:00:00",
            ],
        ),
        ("pbs", ["#PBS -q short", "#PBS -A met", "ncpus=4", "walltime=02:00:00"]),
    ],
)
def test_the_batch_script_asks_for_what_the_study_says(kind, lines):
    section = Cluster(
        kind=kind,
        cores=4,
        queue="short",
        account="met",
        walltime="02:00:00",
        prologue="module load python",
    )
    with batch_cluster(section, scheduler_options=LOOPBACK) as cluster:
        script = cluster.job_script()
    for line in [*lines, "module load python", "--nworkers 4", "--nthreads 1", "tcp://127.0.0.1"]:
        assert line in script
