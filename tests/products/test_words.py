"""What the bulletin claims follows from the stored scores and their intervals."""

import json

import numpy as np
import pytest

from gridcast import GridcastError
from gridcast.io.text import read_result_table, write_table
from gridcast.products import advice, words
from gridcast.products.bulletin import letterhead
from gridcast.products.scales import chance, number
from gridcast.products.view import View, change_since
from gridcast.verification.uncertainty import VERDICTS

SKILFUL = {("blend", "rpss"): (0.1, 0.3)}


def edited(folder, intervals, area=None, recent=16, **run):
    """Results in which every score straddles zero, except those given."""
    skill = read_result_table(folder / "skill.csv")
    for score in ("rpss", "rpss_esp", "rpss_trend"):
        skill[[score, f"{score}_low", f"{score}_high"]] = 0.15, -0.01, 0.3
    for (model, score), (low, high) in intervals.items():
        columns = [score, f"{score}_low", f"{score}_high"]
        skill.loc[skill["model"] == model, columns] = (low + high) / 2, low, high
    for verdict, score in VERDICTS.items():
        skill[verdict] = skill[f"{score}_low"] > 0
    write_table(skill, folder / "skill.csv")
    if area is not None:
        table = read_result_table(folder / "area.csv")
        shares = np.where(table["kind"] == "observed", recent, area)
        write_table(table.assign(or_worse=shares), folder / "area.csv")
    facts = json.loads((folder / "run.json").read_bytes()) | run
    (folder / "run.json").write_text(json.dumps(facts))
    return View(folder)


@pytest.mark.parametrize(
    ("intervals", "said"),
    [
        ({}, "No skill is shown"),
        ({("blend", "rpss"): (-0.3, -0.1)}, "did worse than"),
        (SKILFUL, "cannot be traced"),
        (SKILFUL | {("blend", "rpss_trend"): (0.01, 0.1)}, "comes from climate signals."),
        (SKILFUL | {("trend", "rpss_esp"): (0.01, 0.1)}, "trend; climate signals add nothing"),
        (SKILFUL | {("esp", "rpss"): (0.1, 0.2)}, "comes from the months already observed;"),
        (
            SKILFUL | {("esp", "rpss"): (0.1, 0.2), ("blend", "rpss_trend"): (-0.2, -0.1)},
            "climate signals made it worse",
        ),
    ],
)
def test_trust_credits_only_what_the_intervals_show(demo_copy, demo_run, intervals, said):
    halfway = [one | {"lead": 3} for one in demo_run["forecasts"] if one["season"] == "rabi"]
    with edited(demo_copy, intervals, forecasts=halfway) as results:
        assert said in words.trust(results, results.outlooks[0])


def test_no_month_is_credited_before_the_season_starts(demo_copy):
    with edited(demo_copy, SKILFUL | {("esp", "rpss"): (0.1, 0.2)}) as results:
        assert "already observed" not in words.trust(results, results.outlooks[0])


@pytest.mark.parametrize(
    ("intervals", "area", "said"),
    [
        (SKILFUL, 17, "close to normal"),
        (SKILFUL, 12.2, "close to normal"),  # as the key has it
        (SKILFUL, 25, "to be more likely"),
        (SKILFUL, 3, "much less likely"),
        ({}, 50, "has shown no skill"),
    ],
)
def test_the_verdict_needs_both_a_shift_and_skill(demo_copy, intervals, area, said):
    with edited(demo_copy, intervals, area) as results:
        assert said in words.verdict(results, results.outlooks[0])


def test_a_rise_over_normal_is_set_beside_a_drier_decade(demo_copy):
    for recent, qualified in ((25, True), (10, False)):
        with edited(demo_copy, SKILFUL, 21, recent) as results:
            verdict = words.verdict(results, results.outlooks[0])
        assert verdict.endswith("but no more than in recent years") == qualified


def test_no_outcome_after_the_issue_month_is_shown(demo_copy):
    with edited(demo_copy, {}, issue="2010-10") as results:
        outlook = next(one for one in results.outlooks if one.season.name == "rabi")
        assert results.regional_rows(outlook).query("kind != 'forecast'")["year"].max() == 2010
        assert results.observed_area(outlook.season).index.max() == 2010


def test_a_study_without_a_title_has_a_plain_heading(demo_copy):
    with edited(demo_copy, {}, title="Drought outlook") as results:
        assert letterhead(results, "Drought outlook")["title"] == "Drought outlook"


def test_a_trigger_without_skill_is_called_no_better_than_chance(demo_copy):
    rows = read_result_table(demo_copy / "triggers.csv")
    for skilful, said in (
        ([], "No skill is shown there, so the trigger is no better than chance"),
        (["Sindh"], "Skill is shown in Sindh; in the other 1, the trigger is no better"),
    ):
        met, shown = rows["zone"].isin(["Sindh", "Punjab"]), rows["zone"].isin(skilful)
        write_table(rows.assign(act=met, skill_shown=shown), demo_copy / "triggers.csv")
        with View(demo_copy) as results:
            text = advice.triggers(results, results.outlooks[0])
        assert text.startswith("Met in 2 of 7") and said in text


def test_a_season_that_ended_after_the_run_is_over(demo_copy, demo_run):
    fresh = demo_run["forecasts"][0] | {"over": False}
    with edited(demo_copy, {}, forecasts=[fresh, fresh | {"year": 2200}]) as results:
        assert [outlook.over for outlook in results.outlooks] == [True, False]


def test_issues_that_define_drought_differently_are_not_compared(demo_results, demo_copy, demo_run):
    for calibration, compared in ((demo_run["calibration"], True), ([1961, 1990], False)):
        edited(demo_copy, {}, calibration=calibration)
        with View(demo_results, demo_copy) as now:
            assert bool(change_since(now, now.outlooks[0])) == compared


def test_rounding_never_claims_certainty():
    assert [chance(p) for p in (0.001, 0.159, 0.999)] == ["<1%", "16%", ">99%"]
    assert [number(value, 1, "+") for value in (-0.01, 0.26, -2)] == ["0.0", "+0.3", "−2.0"]


def test_a_folder_without_results_is_refused(tmp_path):
    with pytest.raises(GridcastError, match=r"run\.json is missing"):
        View(tmp_path)
