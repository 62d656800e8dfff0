"""Scores beside those of R's verification package."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import ndtri

from gridcast.conventions import Categories
from gridcast.verification.deterministic import table_scores
from gridcast.verification.verify import verify


def test_finleys_tornadoes(real_data):
    counts = pd.read_csv(real_data / "reference/finley_table.csv").iloc[0]
    table = counts[["correct_negatives", "false_alarms", "misses", "hits"]].to_numpy()
    found = table_scores(table.reshape(2, 2))
    expected = pd.read_csv(real_data / "reference/finley_scores.csv", index_col="score")["value"]
    for score in ("heidke", "peirce", "proportion_correct"):
        assert found[score] == pytest.approx(expected[score], abs=1e-12)


@pytest.mark.parametrize("hours", [24, 48])
def test_tampere_rain(real_data, hours):
    columns = [f"p{hours}_cat{category}" for category in range(3)]
    days = pd.read_csv(real_data / "reference/pop_inputs.csv").dropna(subset=["obs_cat", *columns])
    # Limits whose nominal shares are the sample's own, which is R's baseline.
    limits = ndtri([(days["obs_cat"] >= category).mean() for category in (1, 2)])
    hindcast = xr.Dataset(
        {
            "probability": (("year", "category"), days[columns].to_numpy()),
            "observed": ("year", np.r_[9, limits][days["obs_cat"].astype(int)]),
        },
        attrs=Categories(("none", "rain", "heavy"), tuple(limits)).attrs,
    )
    skill = verify(hindcast).squeeze()
    found = skill["pooled"].sel(estimate="value").to_series()

    rps = pd.read_csv(real_data / "reference/pop_rps.csv", index_col="lead_h").loc[hours]
    assert found[["rps", "rpss"]].tolist() == pytest.approx([2 * rps["rps"], rps["rpss"]], abs=1e-9)
    events = pd.read_csv(real_data / "reference/pop_brier_roc.csv", index_col="lead_h").loc[[hours]]
    events = events.rename(columns={"brier_skill": "bss"})
    for suffix, (_, event) in zip(("", "_heavy"), events.iterrows(), strict=True):
        for score in ("bss", "reliability", "resolution", "roc_area"):
            assert found[score + suffix] == pytest.approx(event[score], abs=1e-9)
        assert skill["roc_area" + suffix] == pytest.approx(event["roc_area"], abs=1e-6)
