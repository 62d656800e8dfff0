import itertools
import re
import tomllib

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from gridcast.errors import GridcastError
from gridcast.io.open import open_data


@pytest.fixture
def grid():
    """Makes a synthetic monthly grid in which every value is different."""

    def make(time=None, lat=(10.0, 12.0, 14.0), lon=(60.0, 62.0), units="mm", name="pr"):
        time = pd.date_range("2000-01-01", periods=24, freq="MS") if time is None else time
        shape = (len(time), len(lat), len(lon))
        values = np.random.default_rng(0).uniform(1, 40, shape).astype("float32")
        coords = {"time": time, "lat": np.array(lat), "lon": np.array(lon)}
        return xr.DataArray(values, coords, name=name, attrs={"units": units} if units else {})

    return make


@pytest.fixture
def saved(tmp_path):
    """Saves xarray data as NetCDF, or text as it is, and gives the path."""
    numbers = itertools.count()

    def save(content, name=None, **options):
        if isinstance(content, str):
            path = tmp_path / (name or f"table{next(numbers)}.csv")
            path.write_bytes(content.encode(**options))
        else:
            path = tmp_path / (name or f"data{next(numbers)}.nc")
            content.to_netcdf(path, **options)
        return path

    return save


@pytest.fixture
def advised():
    """Opens a file that must be refused for a cause, then again with the option that is advised."""

    def follow(path, cause, choice=0, **options):
        with pytest.raises(GridcastError, match=cause) as refusal:
            open_data(path, **options)
        advice = re.findall(r"`(\w+ = [^`]+)`", str(refusal.value))[choice]
        return open_data(path, **options | tomllib.loads(advice))

    return follow
