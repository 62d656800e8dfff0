"""What release 0.1.0 stored, by make.py, opens whole and carries on."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gridcast
from gridcast.products.publish import publish
from gridcast.results import FILES
from gridcast.verification.uncertainty import VERDICTS, stored_verdicts


@pytest.fixture
def old(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("release-0.1.0.zip")) as stored:
        stored.extractall(tmp_path)
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_folder_opens_whole_and_is_left_as_it_was(old):
    before, outcome = contents(old), gridcast.Outcome(old / "out")
    for name in (file for file in FILES if file.endswith(".nc") and not file.startswith("rain")):
        with outcome.open(name) as opened:
            stored = xr.load_dataset(old / "out" / name, decode_timedelta=False)
            xr.testing.assert_identical(opened.drop_vars(VERDICTS, errors="ignore"), stored)
    stored = pd.read_csv(old / "out/skill.csv")
    pd.testing.assert_frame_equal(outcome.skill.drop(columns=list(VERDICTS)), stored)
    shown = outcome.skill.query("skill_shown")
    models = ["trend", "persistence", "esp", "regression", "blend"]
    assert shown[["model", "lead"]].values.tolist() == [[model, 1] for model in models]
    table = gridcast.skill_table(xr.load_dataset(old / "out/skill.nc"))
    assert table["skill_shown"].sum() == len(shown)
    normal = outcome.forecast("rabi").attrs["normal_shares"]
    said = outcome.area.query("kind == 'forecast' and model == 'climatology'")["percent"]
    np.testing.assert_allclose(100 * normal, said, atol=0.01)
    assert "normal 16%). Skill is shown." in repr(outcome)
    assert "skill shown" in outcome._repr_html_()
    assert contents(old) == before


def test_its_bulletin_can_be_drawn(old):
    publish(old / "out", old / "drawn", previous=old / "out/archive/2014-03")
    assert "had modest skill" in (old / "drawn/bulletin.html").read_text(encoding="utf-8")


def test_it_takes_the_next_month_and_a_review_with_its_archive_intact(old):
    out = old / "out"
    issued, said = contents(out / "archive"), gridcast.Outcome(out).area
    outcome = gridcast.run(old / "study.toml", out, stage="forecast", workers=1)
    assert outcome.forecast("rabi").attrs["year"] == 2015
    assert not list(out.glob("set-aside*"))
    reviewed = pd.read_csv(gridcast.review(out) / "review.csv").iloc[0]
    said = said.query("kind == 'forecast' and model == 'blend' and category == 'moderate'")
    assert (reviewed["issue"], reviewed["expected"]) == ("2014-03", said["or_worse"].item())
    assert contents(out / "archive/2014-03") == issued
    assert gridcast.Outcome(out / "archive/2014-04").facts["issue"] == "2014-04"


def test_an_archived_issue_prints_without_its_scores(old):
    assert "rabi 2014, lead 1" in repr(gridcast.Outcome(old / "out/archive/2014-03"))


@pytest.mark.parametrize("name", ["spi", "spei", "edi", "spti"])
def test_its_index_parameters_give_the_same_index(old, name):
    parameters = gridcast.load_parameters(old / f"parameters-{name}.nc", scale=6)
    index = gridcast.apply_index(xr.load_dataset(old / "observed.nc"), parameters)
    xr.testing.assert_allclose(index, xr.load_dataset(old / "indices.nc")[name], atol=1e-5)


def test_verdicts_made_on_reading_are_those_of_a_run(demo_results):
    with gridcast.Outcome(demo_results).open("skill") as skill:
        assert 0 < skill["skill_shown"].mean() < 1
        for name, verdict in stored_verdicts(skill).items():
            np.testing.assert_array_equal(verdict, skill[name].transpose(*verdict.dims))


def test_a_gain_that_one_set_of_chances_would_match_is_no_skill(old):
    with gridcast.Outcome(old / "out").open("skill") as skill:
        assert stored_verdicts(skill.load())["skill_shown"].any()
        skill["reliability_frequency"][...] = 0.001
        assert not stored_verdicts(skill)["skill_shown"].any()


def test_a_later_format_is_refused(old):
    facts = json.loads((old / "out/run.json").read_bytes())
    (old / "out/run.json").write_text(json.dumps(facts | {"format_version": 99}))
    with pytest.raises(gridcast.GridcastError, match="Upgrade gridcast"):
        gridcast.Outcome(old / "out")


def test_reading_results_loads_no_matplotlib(old):
    code = "import gridcast, sys; print(gridcast.Outcome(sys.argv[1]), 'matplotlib' in sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code, old / "out"], text=True)
    assert printed.split()[-1] == "False"
