"""Small synthetic records with a known link between an ocean series and later rain."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.signal import lfilter


def weather(signal=0.0, years=45, shape=(2, 3), seed=0, together=0.5, first=1971):
    """Observations on a grid, and predictors: the series `ocean` and a field that carries it."""
    random = np.random.default_rng(seed)
    time = pd.date_range(f"{first}-01-01", periods=12 * years, freq="MS")
    ocean = lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], random.normal(size=len(time)))
    noise = np.sqrt(together) * random.normal(size=(len(time), 1, 1))
    noise = noise + np.sqrt(1 - together) * random.normal(size=(len(time), *shape))
    score = signal * ocean[:, None, None] + np.sqrt(1 - signal**2) * noise
    cycle = np.cos(2 * np.pi * time.month.to_numpy() / 12)[:, None, None]
    dims = ("time", "lat", "lon")
    observations = xr.Dataset(
        {
            "precipitation": (dims, 50 * np.exp(0.5 * score + 0.3 * cycle), {"units": "mm"}),
            "temperature": (
                dims,
                20 - 8 * cycle + random.normal(size=score.shape),
                {"units": "degC"},
            ),
        },
        {"time": time, "lat": 25.0 + np.arange(shape[0]), "lon": 65.0 + np.arange(shape[1])},
    )
    field = random.normal(size=(len(time), 5, 8))
    field[:, 1:3, 2:4] += 2 * ocean[:, None, None]
    predictors = {
        "ocean": xr.DataArray(ocean, {"time": time}, "time"),
        "field": xr.DataArray(
            field, {"time": time, "lat": np.arange(5) * 5.0, "lon": np.arange(8) * 5.0}, dims
        ),
    }
    return observations, predictors


def write_study(folder, observations, predictors, extra=""):
    """Save the records as a study in `folder`, and return its path."""
    folder.mkdir(exist_ok=True)
    observations.to_netcdf(folder / "observed.nc")
    lines = ['title = "Test"', "synthetic = true", "[observations]"]
    lines += [f'{name} = {{ path = "observed.nc", variable = "{name}" }}' for name in observations]
    lines += ["[predictors]"]
    for name, values in predictors.items():
        values.rename(name).to_netcdf(folder / f"{name}.nc")
        lines += [f'{name} = {{ path = "{name}.nc" }}']
    (folder / "study.toml").write_text("\n".join([*lines, extra]), encoding="utf-8")
    return folder / "study.toml"
