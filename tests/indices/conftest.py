import numpy as np
import pandas as pd
import pytest
import xarray as xr


@pytest.fixture
def weather():
    """Forty years of synthetic rain and temperature on 3 x 4 cells."""
    random = np.random.default_rng(0)
    time = pd.date_range("1981-01", periods=480, freq="MS")
    coords = {"time": time, "lat": [25.0, 30.0, 35.0], "lon": [62.0, 66.0, 70.0, 74.0]}
    season = np.cos(2 * np.pi * (time.month.to_numpy() - 7) / 12)[:, None, None]
    rain = random.gamma(np.linspace(1, 6, 12).reshape(3, 4), 15 + 8 * season, (480, 3, 4))
    warmth = 17 + 10 * season + random.normal(0, 1.5, rain.shape)
    variables = {
        "precipitation": (list(coords), rain, {"units": "mm"}),
        "temperature": (list(coords), warmth, {"units": "degC"}),
    }
    return xr.Dataset(variables, coords)


@pytest.fixture
def rain(weather):
    return weather["precipitation"]


@pytest.fixture
def series():
    """Makes a monthly series from bare values."""

    def make(values, start="1981-01", **attrs):
        time = pd.date_range(start, periods=len(values), freq="MS")
        values = np.array(values, float)
        return xr.DataArray(values, {"time": time}, ["time", "place"][: values.ndim], attrs=attrs)

    return make


@pytest.fixture(params=["spi", "spei", "edi", "spti"])
def name(request):
    return request.param
