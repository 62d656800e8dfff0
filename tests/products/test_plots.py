import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure

from gridcast import GridcastError
from gridcast.io.text import read_result_table
from gridcast.products import plots, style


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def skill(demo_results):
    return read_result_table(demo_results / "skill.csv").query("season == 'kharif'")


@pytest.fixture(scope="module")
def sindh(demo_results):
    area = read_result_table(demo_results / "area.csv")
    return area.query("zone == 'Sindh' and season == 'kharif' and category == 'moderate'")


def line(ax, label):
    (found,) = (line for line in ax.lines if line.get_label().startswith(label))
    return found


def test_the_area_plot_shows_each_year_and_is_labelled(demo_results, sindh, ax):
    assert plots.plot_area(demo_results, "Kharif", zone="sindh", ax=ax) is ax
    outline = ax.collections[0].get_paths()[0].vertices
    for year, share in sindh.query("kind == 'observed'")[["year", "or_worse"]].to_numpy():
        assert outline[np.abs(outline[:, 0] - year) < 0.45, 1].max() == share
    assert style.SYNTHETIC in [text.get_text() for text in ax.texts]


def test_the_hindcast_plot_follows_the_chosen_lead(demo_results, sindh, ax):
    plots.plot_hindcast_area(demo_results, "kharif", 3, zone="Sindh", ax=ax)
    wanted = sindh.query("kind == 'hindcast' and lead == 3")[["year", "or_worse"]]
    np.testing.assert_allclose(line(ax, "Hindcast").get_xydata(), wanted)


def test_every_model_is_shown_with_its_score(demo_results, skill, ax):
    plots.plot_models(demo_results, "kharif", 3, ax=ax)
    drawn = np.sort(ax.collections[1].get_offsets()[:, 0].data)
    np.testing.assert_allclose(drawn, np.sort(skill.query("lead == 3")["rpss"]), atol=1e-5)


def test_skill_by_lead_has_every_scored_lead(demo_results, skill, ax):
    plots.plot_skill_by_lead(demo_results, "kharif", ax=ax)
    wanted = skill.query("model == 'blend'").sort_values("lead")["rpss"]
    np.testing.assert_allclose(line(ax, "Blend").get_ydata(), wanted, atol=1e-5)


def test_the_roc_curve_encloses_the_stored_area(demo_results, skill, ax):
    plots.plot_roc(demo_results, "kharif", 3, ax=ax)
    false, hit = line(ax, "Blend").get_xydata().T
    wanted = skill.query("model == 'blend' and lead == 3")["roc_area"].item()
    assert np.trapezoid(hit, false) == pytest.approx(wanted, abs=1e-3)


def test_reliability_leaves_out_thin_bins(demo_results, ax):
    stored = xr.load_dataset(demo_results / "skill.nc")
    plots.plot_reliability(stored, "kharif", 3, category="severe", models=["svm"], ax=ax)
    bins = stored.sel(season="kharif", lead=3, event="severe", model="svm")
    counts = bins["reliability_count"].values
    wanted = bins["reliability_frequency"].values[(counts >= 5) & (counts >= counts.sum() / 200)]
    assert 0 < len(wanted) < bins.sizes["bin"]
    np.testing.assert_array_equal(line(ax, "SVM").get_ydata(), wanted)


def test_a_wrong_name_points_to_the_right_one(demo_results, ax):
    with pytest.raises(GridcastError, match="Did you mean 'rabi'"):
        plots.plot_models(demo_results, "raby", ax=ax)
    with pytest.raises(GridcastError, match="no lead '5'"):
        plots.plot_hindcast_area(demo_results, lead=5, ax=ax)


def test_the_trigger_chart_counts_what_the_table_counts(demo_results, ax):
    plots.plot_trigger(demo_results, "sindh", "kharif", 3, ax=ax)
    rows = read_result_table(demo_results / "triggers.csv")
    row = rows.query("zone == 'Sindh' and season == 'kharif' and lead == 3").iloc[0]
    wanted = [f"Hit ({row.hits})", f"Miss ({row.misses})", f"False alarm ({row.false_alarms})"]
    assert [text.get_text() for text in ax.get_legend().texts[:3]] == wanted
    assert ("no better than chance" in ax.get_xlabel()) != row.skill_shown
    with pytest.raises(GridcastError, match="Did you mean 'Sindh'"):
        plots.plot_trigger(demo_results, "Sind", ax=ax)
