import numpy as np
import pandas as pd
import pytest
import xarray as xr

from gridcast.errors import GridcastError
from gridcast.indices.inputs import convert_units


def february(value, units):
    time = pd.to_datetime(["2000-02-15"])
    return xr.DataArray([value], {"time": time}, name="x", attrs={"units": units})


@pytest.mark.parametrize(
    ("quantity", "value", "units", "expected"),
    [
        ("precipitation", 1, "mm/day", 29),
        ("precipitation", 1, "mm d-1", 29),
        ("precipitation", 1, "Millimeters per day", 29),
        ("precipitation", 1e-5, "kg m**-2 s**-1", 25.056),
        ("precipitation", 1e-5, "Kg/m^2/s", 25.056),
        ("precipitation", 1e-8, "m s-1", 25.056),
        ("precipitation", 0.1, "mm/hr", 69.6),
        ("precipitation", 50, "mm/month", 50),
        ("precipitation", 5, "cm", 50),
        ("precipitation", 2, "inches", 50.8),
        ("precipitation", 0.05, "m of water equivalent", 50),
        ("temperature", 300, "degK", 26.85),
        ("temperature", 20, "degrees Celsius", 20),
        ("temperature", 68, "°F", 20),
        ("humidity", 0.5, "1", 50),
        ("wind", 36, "km/h", 10),
        ("radiation", 100, "W m-2", 8.64),
        ("radiation", 5, "kW-hr/m^2/day", 18),
        ("sunshine", 290, "h/month", 10),
        ("pressure", 101300, "Pa", 1013),
    ],
)
def test_conversions(quantity, value, units, expected):
    converted = convert_units(february(value, units), quantity)
    assert converted.item() == pytest.approx(expected)
    assert convert_units(converted, quantity).item() == pytest.approx(expected)


def test_lazy_data_stays_lazy_and_single_precision(no_compute):
    with no_compute():
        converted = convert_units(february(np.float32(1), "mm/day").chunk(), "precipitation")
    assert converted.dtype == np.float32 and converted.values == 29


def test_faults():
    with pytest.raises(GridcastError, match="run from 20 to 20"):
        convert_units(february(20, "K"), "temperature")
    with pytest.raises(GridcastError, match="not known units"):
        convert_units(february(20, "K"), "precipitation")
    with pytest.raises(GridcastError, match="length of each month"):
        convert_units(february(1, "mm/day").drop_vars("time"), "precipitation")
