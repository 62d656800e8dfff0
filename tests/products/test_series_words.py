import pandas as pd

from gridcast import Categories
from gridcast.conventions import month_label, this_month
from gridcast.products.series_words import Contest, out_of_date

SCORES = pd.DataFrame(
    [
        (1, "climatology", -0.37, 1.0),
        (1, "esp", 0.80, 0.38),
        (1, "blend", 0.79, 0.39),
        (2, "climatology", -0.37, 1.0),
        (2, "esp", -0.35, 0.99),
    ],
    columns=["horizon", "model", "nse", "rmse"],
)
UNDECIDED = pd.DataFrame(
    {"horizon": [1], "model": "climatology", "other": "esp", "p_value": 0.06, "better": ""}
)


def latest(origin):
    stamps = pd.date_range(month_label(origin), periods=3, freq="MS")
    chances = {"none": 0.3, "moderate": 0.4, "severe": 0.2, "extreme": 0.1}
    rows = SCORES.assign(origin=stamps[0], time=stamps[SCORES["horizon"]])
    rows = rows.assign(forecast=-1.3, low=-2.0, high=-0.6)
    return rows.assign(**{f"probability_{name}": one for name, one in chances.items()})


def test_a_wide_gap_is_never_called_no_difference():
    contest = Contest(SCORES, UNDECIDED)
    assert contest.against("climatology", "esp") == "worse, unconfirmed"
    assert contest.against("blend", "esp") == "no clear difference"
    assert Contest(SCORES, UNDECIDED.assign(better="esp")).against("climatology", "esp") == "worse"


def test_the_verdict_names_the_best_model_its_forecast_and_where_skill_ends():
    text = Contest(SCORES, UNDECIDED).in_words(latest(2020 * 12), Categories())
    for said in ("best model is ESP", "62% smaller", "moderate drought, at −1.3", "is 70%"):
        assert said in text
    assert text.endswith("no skill 2 months ahead.")


def test_a_forecast_is_out_of_date_once_its_months_have_passed():
    assert not out_of_date(latest(this_month() - 1))
    assert "every month forecast from it has passed" in out_of_date(latest(this_month() - 5))
