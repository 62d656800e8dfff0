import numpy as np
import pandas as pd
import pytest
import xarray as xr
import xskillscore
from scipy.stats import norm
from sklearn.metrics import cohen_kappa_score, log_loss, roc_auc_score

from gridcast.conventions import Categories
from gridcast.errors import GridcastError
from gridcast.verification.verify import skill_table, verify
from tests.verification.hindcasts import STANDARD, hindcast_of

MODELS = {"climatology": 0.0, "esp": 0.4, "blend": 0.7}


@pytest.fixture(scope="module")
def hindcast():
    return hindcast_of(MODELS, {"lat": 5, "lon": 6}, seasons=2, leads=2)


@pytest.fixture(scope="module")
def skill(hindcast):
    return verify(hindcast)


def one_run(data, model="blend"):
    return data.sel(model=model).isel(season=1, lead=0)


def pooled(skill, score, model="blend"):
    return one_run(skill, model)["pooled"].sel(score=score, estimate="value").item()


def library_rps(run):
    outcome = STANDARD.classify(run["observed"])
    one_hot = xr.concat([outcome == k for k in range(4)], run["category"])
    return xskillscore.rps(one_hot, run["probability"], None, dim=[], input_distributions="p")


def test_rpss_is_a_ratio_of_area_weighted_sums(hindcast, skill):
    area = np.cos(np.deg2rad(hindcast["lat"]))
    blend = library_rps(one_run(hindcast))
    for score, baseline in (("rpss", "climatology"), ("rpss_esp", "esp")):
        rival = library_rps(one_run(hindcast, baseline))
        whole = 1 - (blend * area).sum() / (rival * area).sum()
        assert pooled(skill, score) == pytest.approx(whole.item(), abs=1e-6)
        by_cell = 1 - blend.sum("year") / rival.sum("year")
        np.testing.assert_allclose(one_run(skill)[score], by_cell, atol=1e-5)
    assert np.isnan(pooled(skill, "rpss_trend"))


def test_pooled_scores_match_other_libraries(hindcast, skill):
    run = one_run(hindcast).stack(case=["year", "lat", "lon"])
    area = np.cos(np.deg2rad(run["lat"].values))
    outcome = STANDARD.classify(run["observed"].values).astype(int)
    chances = run["probability"].values.astype(float)
    or_worse = chances[::-1].cumsum(0)[::-1][1:]
    called = (or_worse >= 0.27386).sum(0)
    drought, chance = outcome > 0, or_worse[0]
    covariance = np.cov(run["expected"], run["observed"], aweights=area, ddof=0)
    error = (run["expected"] - run["observed"]).values
    brier = np.average((chance - drought) ** 2, weights=area)
    expected = {
        "ignorance": log_loss(outcome, (chances / chances.sum(0)).T, sample_weight=area)
        / np.log(2),
        "roc_area": roc_auc_score(drought, chance, sample_weight=area),
        "roc_area_extreme": roc_auc_score(outcome == 3, or_worse[2], sample_weight=area),
        "bss": 1 - brier / np.average((norm.cdf(-1) - drought) ** 2, weights=area),
        "reliability_slope": np.polyfit(chance, drought, 1, w=area**0.5)[0],
        "heidke": cohen_kappa_score(outcome, called, sample_weight=area),
        "hit_rate": np.average(called[drought] > 0, weights=area[drought]),
        "false_alarm_rate": np.average(called[~drought] > 0, weights=area[~drought]),
        "correlation": covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]),
        "nrmse": np.sqrt(np.average(error**2, weights=area) / covariance[1, 1]),
        "bias": np.average(error, weights=area),
    }
    for score, value in expected.items():
        assert pooled(skill, score) == pytest.approx(value, abs=5e-4 if "roc" in score else 1e-5)


def test_roc_area_by_cell_counts_ties_and_skips_gaps(hindcast):
    coarse = hindcast.assign(probability=hindcast["probability"].round(1))
    coarse["observed"] = coarse["observed"].where(coarse["year"] % 7 > 0)
    found, run = one_run(verify(coarse))["roc_area"], one_run(coarse).dropna("year")
    chance = run["probability"][:, 1:].sum("category").round(1)
    for lat, lon in np.ndindex(found.shape):
        expected = roc_auc_score(run["observed"][:, lat, lon] <= -1, chance[:, lat, lon])
        assert found[lat, lon] == pytest.approx(expected, abs=1e-6)


def test_tables_agree_with_the_scores(skill):
    run = one_run(skill)
    assert run["confusion"].sum() == pytest.approx(40 * 30)
    np.testing.assert_allclose(run["reliability_count"].sum("bin"), 40 * 30)
    curve = run.sel(event="moderate")
    area = -np.trapezoid(curve["roc_hit_rate"], curve["roc_false_alarm_rate"])
    assert area == pytest.approx(pooled(skill, "roc_area"))
    assert (abs(run["reliability_probability"] - run["bin"]).fillna(0) <= 0.0501).all()


def test_the_extreme_class_is_scored_only_pooled(skill):
    assert {"bss_severe", "roc_area_severe"} <= set(skill)
    assert not [name for name in skill if "extreme" in name]
    assert pooled(skill, "bss_extreme") > 0


@pytest.mark.parametrize("chunks", [{"lat": 2, "lon": 4}, {"year": 17, "model": 1, "lon": 3}])
def test_chunks_and_order_change_nothing(hindcast, skill, chunks):
    shuffled = hindcast.isel(category=[2, 0, 3, 1]).transpose("lon", "year", ...).chunk(chunks)
    xr.testing.assert_allclose(verify(shuffled), skill, rtol=1e-6, atol=1e-9)


def test_each_chunk_is_computed_once(hindcast):
    calls = []
    lazy = hindcast.chunk(lat=2)
    data = lazy["probability"].data
    lazy["probability"].data = data.map_blocks(lambda x: calls.append(1) or x, meta=data._meta)
    verify(lazy)
    assert len(calls) == 3


def test_skill_against_a_baseline_uses_the_cases_that_both_have(hindcast):
    late = hindcast["year"] > 1980
    gappy = hindcast.assign(
        probability=hindcast["probability"].where(late | (hindcast["model"] != "esp"))
    )
    alone = verify(hindcast.sel(year=late))
    assert pooled(verify(gappy), "rpss_esp") == pytest.approx(pooled(alone, "rpss_esp"))


def test_unscored_cells_and_leads_not_run_are_left_out(hindcast):
    partial = hindcast.assign(
        scored=(hindcast["lat"] < 40).astype("int8"),
        **hindcast[["probability", "expected"]].where(hindcast["lead"] == 3),
    )
    skill = verify(partial.chunk(lat=2))
    table = skill_table(skill)
    assert skill["rpss"][..., 3:, :].isnull().all() and not skill["significant"][..., 3:, :].any()
    assert set(table["lead"]) == {3} and set(table["cells"]) == {18}
    pd.testing.assert_frame_equal(
        table, skill_table(verify(hindcast.isel(lat=[0, 1, 2], lead=[0])))
    )


def test_weights_replace_those_of_the_hindcast(hindcast, skill):
    corner = (hindcast["lat"] == 10) * (hindcast["lon"] == 10) * 5.0
    weighted = verify(hindcast.assign(weight=hindcast["lon"] * 1.0), corner[::-1])
    assert pooled(weighted, "rpss") == pytest.approx(one_run(skill)["rpss"].values[0, 0], abs=1e-6)


@pytest.mark.parametrize("space", [{}, {"place": 3}])
def test_places_single_series_and_other_categories(space, tmp_path):
    dry = Categories(("none", "below normal"), (-0.43,))
    hindcast = hindcast_of({"mine": 0.8}, space, categories=dry).drop_vars("expected")
    verify(hindcast.isel(model=0, season=0, lead=0)).to_netcdf(tmp_path / "skill.nc")
    row = skill_table(xr.load_dataset(tmp_path / "skill.nc")).iloc[0]
    assert (row["model"], row["lead"], row["years"], row["scheme"]) == ("mine", 3, 40, "blocks")
    assert row["rpss_low"] < row["rpss"] < row["rpss_high"]
    assert row["rpss"] == pytest.approx(row["bss"]) and np.isnan(row["correlation"])


def test_the_likeliest_category_warns_of_fewer_droughts(hindcast, skill):
    likeliest = verify(hindcast, warn_at="likeliest")
    assert pooled(likeliest, "hit_rate", "esp") < 0.1 < pooled(skill, "hit_rate", "esp")
    assert "27.4%" in skill.attrs["decision_rule"]


def test_copies_of_a_cell_do_not_narrow_the_interval():
    one = hindcast_of({"blend": 0.6}, {"place": 1})
    many = one.isel(place=[0] * 20).assign_coords(place=range(20))
    xr.testing.assert_allclose(verify(one)["pooled"], verify(many)["pooled"], atol=1e-7)


def test_skill_is_shown_where_it_is_and_not_on_noise():
    hindcast = hindcast_of({"blend": 0.75}, {"place": 1000}, years=60)
    shuffled = hindcast["observed"].roll(year=7)
    hindcast["observed"] = hindcast["observed"].where(hindcast["place"] < 35, shuffled)
    # Confident noise in one half undoes the skill of the other, and the map must not disagree.
    assert not verify(hindcast)[["skill_shown", "significant"]].to_dataarray().any()
    milder = hindcast_of({"blend": 0.5}, {"place": 1000}, years=60, seed=1)["probability"]
    hindcast["probability"] = hindcast["probability"].where(hindcast["place"] < 35, milder)
    shown = verify(hindcast)["significant"].values.ravel()
    assert shown[:500].mean() > 0.8 and shown[500:].mean() < 0.02


def test_a_forecast_too_confident_to_gain_is_not_shown_as_skilful():
    hindcast = hindcast_of({"blend": 0.6}, {"place": 1000}, years=60)
    sharper = hindcast["probability"] ** 3
    skill = verify(hindcast.assign(probability=sharper / sharper.sum("category")))
    assert (skill["p_value"] < 0.05).mean() > 0.4 and skill["significant"].mean() < 0.25
    assert skill["rpss_error"].mean().item() / skill["rpss"].std().item() == pytest.approx(
        1, abs=0.2
    )


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda h: verify(h.drop_vars("observed")), "'observed'"),
        (lambda h: verify(h.isel(category=[0, 1])), "2 categories"),
        (lambda h: verify(h.isel(year=[])), "empty"),
        (lambda h: verify(h.expand_dims(member=2)), "'member'"),
        (lambda h: verify(h, h["lat"][:2]), "weights"),
        (lambda h: verify(h, warn_at=30), "probability"),
    ],
)
def test_bad_input_is_named(hindcast, spoil, words):
    with pytest.raises(GridcastError, match=words):
        spoil(hindcast)
