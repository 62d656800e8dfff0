"""`columns` and `trace` reach the reader from a study file and from the `series` command."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gridcast.cli import main
from gridcast.study.load import load_study
from gridcast.workflow.inputs import load_inputs

TIME = pd.date_range("1971-01-01", "2015-12-01", freq="MS")
RANDOM = np.random.default_rng(0)
RAIN = RANDOM.gamma(2, 30, TIME.size).round(1) * (np.arange(TIME.size) % 25 > 0)
HEAT = RANDOM.normal(-1, 0.5, TIME.size).round(1)  # -1 is a reading here, not a trace
COLUMNS = ["year", "month", "skip", "skip", "rain", "temperature"]


@pytest.fixture
def gauge(saved):
    table = np.c_[TIME.year, TIME.month, RAIN * 2, RAIN * 3, np.where(RAIN, RAIN, -1), HEAT]
    return saved(pd.DataFrame(table).to_csv(header=False, index=False, sep=" "), "gauge.txt")


def test_in_a_study(gauge, saved):
    source = f'{{ path = "gauge.txt", columns = {COLUMNS}, trace = -1 }}'
    study = saved(f'[observations]\nprecipitation = {source}\n[index]\nname = "spi"\n', "s.toml")
    rain = load_inputs(load_study(str(study))).observations["precipitation"]
    assert_allclose(rain.squeeze(), RAIN, rtol=1e-6)


def test_in_the_series_command(gauge, tmp_path, monkeypatch):
    seen = []

    def stop(data, *args, **options):
        seen.append(data)
        raise SystemExit(0)

    monkeypatch.setattr("gridcast.series.forecast.forecast_series", stop)
    options = ["--index", "spei", "--lat", "60", "--trace", "-1", "--columns", *COLUMNS]
    with pytest.raises(SystemExit):
        main(["series", str(gauge), "--out", str(tmp_path / "out"), *options])
    assert_allclose(seen[0]["precipitation"], RAIN)
    assert_allclose(seen[0]["temperature"], HEAT)
