"""A folder keeps what is still true, and never shows two outlooks for one issue."""

import json
import logging
import shlex
import shutil
import subprocess
import sys

import pytest

import gridcast
from gridcast import GridcastError
from gridcast.cli import main
from gridcast.study.load import load_study
from gridcast.workflow import run as running
from gridcast.workflow.parallel import batch_cluster
from tests.weather import weather, write_study

SETTINGS = """
[index]
calibration = [1971, 2000]
scales = [3]
[seasons]
rabi = { first = "nov", last = "apr" }
[forecast]
models = ["regression"]
[hindcast]
leads = [3]
block = 15
"""


def study_to(folder, month="2014-01", halved=None, settings=SETTINGS):
    observations, predictors = weather(0.5, shape=(2, 2))
    observations = observations.sel(time=slice(month)).copy(deep=True)
    if halved:
        observations["precipitation"].loc[halved] *= 0.5
    ocean = predictors["ocean"].sel(time=slice(month))
    return write_study(folder, observations, {"ocean": ocean}, settings)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("folder")
    gridcast.run(study_to(folder), folder / "out", workers=1)
    return folder


@pytest.fixture
def out(finished):
    """The finished run's folder, in place since keys hold the inputs' paths, and then restored."""
    spare = shutil.copytree(finished, finished.with_name("spare"))
    yield finished / "out"
    shutil.rmtree(finished)
    spare.rename(finished)


def again(out, stage):
    return gridcast.run(out.parent / "study.toml", out, stage=stage, workers=1)


def contents(folder):
    """Every file that a user sees."""
    files = (path for path in folder.rglob("*") if path.is_file())
    named = {path.relative_to(folder).as_posix(): path for path in files}
    return {name: path.read_bytes() for name, path in named.items() if ".gridcast" not in name}


@pytest.mark.parametrize("command", ["review", "index", "hindcast", "forecast"])
def test_no_command_changes_a_result_when_nothing_changed(out, command):
    before = contents(out)
    status = main([command, str(out.parent / "study.toml"), "--out", str(out), "--workers", "1"])
    assert status == (2 if command == "review" else 0)  # the season has not ended
    assert contents(out) == before


@pytest.mark.parametrize("work_deleted", [False, True])
def test_a_review_with_new_months_keeps_the_forecast_and_its_track_record(out, work_deleted):
    before, rows = contents(out), gridcast.Outcome(out).area
    if work_deleted:
        shutil.rmtree(out / ".gridcast")
    gridcast.review(out, study_to(out.parent, "2014-05"))
    outcome, after = gridcast.Outcome(out), contents(out)
    for name in ("hindcast.nc", "skill.csv", "forecast/rabi-2014.nc", "bulletin.html"):
        assert after[name] == before[name]
    assert set(before["area.csv"].splitlines()) < set(after["area.csv"].splitlines())
    assert len(outcome.area) == len(rows) + 4  # the observed categories of Rabi 2014
    assert "data to January 2014" in repr(outcome) and "rabi 2014, lead 3" in repr(outcome)
    assert "brought up to May 2014" in repr(outcome)


def test_a_new_forecast_takes_the_old_bulletin_and_maps_away(out, caplog):
    issued = contents(out / "archive")
    study_to(out.parent, halved="2013-12")
    outcome = again(out, "forecast")
    assert not (out / "bulletin.html").exists() and not (out / "maps").exists()
    assert "bulletin.html" not in repr(outcome)
    assert "no longer matches the study or its data: the bulletin." in caplog.text
    assert issued.items() < contents(out / "archive").items()


def test_other_settings_for_the_forecast_take_the_old_bulletin_away(out):
    study_to(out.parent, settings=SETTINGS.replace("block = 15", "block = 14"))
    assert again(out, "hindcast").facts["forecasts"] == []
    assert not (out / "bulletin.html").exists() and not (out / "forecast").exists()


@pytest.mark.parametrize("month", ["1990-12", "2013-12"])
def test_a_revised_index_leaves_nothing_that_rests_on_the_old(out, month):
    study_to(out.parent, halved=month)
    outcome = again(out, "index")
    assert outcome.facts["stages"] == ["index"] and set(outcome.area["kind"]) == {"observed"}
    assert not {"hindcast.nc", "forecast/rabi-2014.nc", "bulletin.html"} & set(contents(out))
    assert (out / "model.nc").exists() and (out / "archive/2014-01/bulletin.html").exists()


def test_an_edited_bulletin_is_neither_removed_nor_left_beside_another_outlook(out):
    (out / "bulletin.html").write_text("my words")
    before = contents(out)
    study_to(out.parent, halved="2013-12")
    with pytest.raises(GridcastError, match=r"bulletin\.html .* has been edited"):
        again(out, "forecast")
    assert contents(out) == before


def test_a_run_that_fails_leaves_a_folder_that_describes_itself(out, monkeypatch):
    def fail(*arguments):
        raise OSError("No space left on device")

    study_to(out.parent, halved="2013-12")
    monkeypatch.setattr(running, "write_forecasts", fail)
    with pytest.raises(OSError, match="No space"):
        again(out, None)
    assert gridcast.Outcome(out).facts["stages"] == ["index", "hindcast"]
    assert not (out / "bulletin.html").exists()


def test_a_first_hindcast_speaks_of_no_earlier_run(finished, tmp_path, caplog):
    with caplog.at_level(logging.INFO):
        gridcast.run(finished / "study.toml", tmp_path, stage="hindcast")
    assert "Hindcasting" in caplog.text
    assert "earlier run" not in caplog.text and "Removing" not in caplog.text


@pytest.mark.parametrize("ledger", [None, "", "{}", "[]"])
def test_a_lost_or_damaged_ledger_is_rebuilt_and_the_archive_kept(out, ledger):
    before = contents(out)
    if ledger is None:
        shutil.rmtree(out / ".gridcast")
    else:
        (out / ".gridcast/ledger.json").write_text(ledger)
    again(out, "forecast")
    after = contents(out)
    assert after.keys() == before.keys()
    for name in after:
        if name.startswith(("archive/", "area.csv", "bulletin")):
            assert after[name] == before[name]
    assert json.loads((out / ".gridcast/ledger.json").read_bytes())["files"]


def test_results_with_no_ledger_at_all_are_set_aside_whole(out):
    shutil.rmtree(out / ".gridcast")
    (out / "gridcast-files.json").unlink()
    (out / "skill.csv").write_text("my notes")
    (out / "mine.txt").write_text("mine")
    issued = contents(out / "archive")
    assert again(out, "forecast").facts["forecasts"]
    (aside,) = out.glob("set-aside-*")
    assert (aside / "skill.csv").read_text() == "my notes" and (out / "mine.txt").exists()
    assert contents(out / "archive") == issued


INTERRUPTED_IN_A_LOCK = """
import signal, sys, traceback
from xarray.backends import locks
from gridcast.cli import main

sent = []

def interrupting(take):
    def taken(*arguments, **options):
        held = take(*arguments, **options)
        callers = {frame.name for frame in traceback.extract_stack()}
        if not sent and {"write_netcdf", "__setitem__"} <= callers:
            sent.append(True)
            signal.raise_signal(signal.SIGINT)
        return held
    return taken

for name in ("acquire", "__enter__"):
    setattr(locks.SerializableLock, name, interrupting(getattr(locks.SerializableLock, name)))
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(main(sys.argv[1:]))
"""


def test_ctrl_c_inside_a_file_lock_ends_the_run(out):
    shutil.rmtree(out / "forecast")
    arguments = ["forecast", out.parent / "study.toml", "--out", out]
    command = [sys.executable, "-c", INTERRUPTED_IN_A_LOCK, *arguments]
    assert subprocess.run(command, timeout=90, check=False).returncode == 130
    assert again(out, "forecast").forecast("rabi").attrs["year"] == 2014


def cluster_with(folder, line):
    text = f'[observations]\nprecipitation = "rain.nc"\n[cluster]\nkind = "slurm"\n{line}'
    (folder / "study.toml").write_text(text)
    return load_study(str(folder / "study.toml")).cluster


@pytest.mark.parametrize(
    "key", ["queue", "account", "walltime", "memory", "interface", "directives"]
)
def test_a_line_break_cannot_enter_the_batch_script(tmp_path, key):
    with pytest.raises(GridcastError, match=rf"{key}.*line break"):
        cluster_with(tmp_path, f'{key} = "short\\nhostname"')


def test_an_account_stays_one_word_of_the_batch_script(tmp_path):
    section = cluster_with(tmp_path, 'account = "Met Office #2"')
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with batch_cluster(section, scheduler_options=loopback) as cluster:
        lines = [shlex.split(line) for line in cluster.job_script().splitlines()]
    assert ["#SBATCH", "-A", "Met Office #2"] in lines
