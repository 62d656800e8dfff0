"""False stops and caught faults of the plausibility check, on real records.

    python -m benchmarks.plausibility [--cells] [--exact]

It reads ../shared/data (or GRIDCAST_TEST_DATA), and exits with 1 if a record is stopped.

Every month after a record's first twenty years is taken as its newest. A month is judged by earlier
ones alone, so one pass gives every verdict; `--exact` cuts the record at each month instead, and
takes an hour. `--cells` also takes up to 150 cells of each rain record as studies of their own.
"""

import argparse
import logging
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import xarray as xr

import gridcast
from benchmarks.timing import cpu_seconds
from gridcast.conventions import FEWEST_YEARS, month_label, month_numbers, space_dims
from gridcast.forecast.predictors import Predictor
from gridcast.grid.boxes import box_mean
from gridcast.plausibility.screen import Screen

Record = tuple[str, str | None, xr.DataArray]

QUANTITY = {"pr": "precipitation", "ta": "temperature", "pe": "pet"}
TABLES = [
    ("Rainfall_1901_2016_PAK.csv", None, "precipitation"),
    ("Tempreture_1901_2016_Pakistan.csv", None, "temperature"),
    ("Sub_Division_IMD_2017.csv", None, "precipitation"),
    ("POWER_Regional_Monthly_1984_2022.csv", None, "precipitation"),
    ("iran_stations.csv", "rrr24", "precipitation"),
    ("iran_stations.csv", "tmax_m", "temperature"),
    ("iran_stations.csv", "tmin_m", "temperature"),
    ("bahawalnagar.xlsx", None, "precipitation"),
]
Fault = Callable[[xr.DataArray], xr.DataArray]
FAULTS: dict[str | None, dict[str, tuple[int, Fault]]] = {
    "precipitation": {
        "mm/day": (3, lambda rain: rain / 30.4),
        "zero": (3, lambda rain: rain * 0),
        "tenths": (3, lambda rain: rain * 10),
    },
    "temperature": {"degF": (3, lambda heat: heat * 1.8 + 32)},
    "pet": {"mm/day": (3, lambda pet: pet / 30.4)},
    None: {"-9.99": (1, lambda values: values * 0 - 9.99)},
}


def records(data: Path) -> Iterator[Record]:
    for path in sorted((data / "observations").glob("*.nc")):
        with xr.open_dataset(path) as file:
            names = [str(name) for name in file if str(name)[:2] in QUANTITY]
        for name in names:
            quantity = QUANTITY[name[:2]]
            yield f"{path.stem} {name}", quantity, gridcast.open_data(path, name, quantity).load()
    for file_name, variable, quantity in TABLES:
        values = gridcast.open_data(data / "stations" / file_name, variable, quantity)
        yield f"{file_name} {variable or ''}", quantity, values
    for path in sorted([*data.glob("predictors/**/*.*"), *data.glob("hindcasts/*.nc")]):
        values = gridcast.open_data(path).load()
        yield path.name, None, Predictor(values).reduced().values
        if space_dims(values):
            yield f"{path.name}, mean", None, Predictor(box_mean(values)).reduced().values


def stops(values: xr.DataArray, quantity: str | None, until: int | None = None) -> bool:
    try:
        Screen("", quantity, until=until).examine(values)
    except gridcast.GridcastError:
        return True
    return False


def newest_months(values: xr.DataArray) -> np.ndarray:
    """The months with values that follow the first twenty years."""
    axis = "issue" if "issue" in values.dims else "time"
    held = values.notnull().any([dim for dim in values.dims if dim != axis]).to_numpy()
    months = month_numbers(values[axis])[held]
    return months[months >= months[0] + 12 * FEWEST_YEARS] if held.any() else months


def false_stops(values: xr.DataArray, quantity: str | None, exact: bool = False) -> list[int]:
    """The months that stop a run when they are the newest."""
    months = newest_months(values)
    if exact:
        return [int(month) for month in months if stops(values, quantity, month)]
    return sorted(Screen("", quantity).doubts(values))


def caught(values: xr.DataArray, quantity: str | None, length: int, fault: Fault) -> float:
    """The share of the last 24 months at which a fault in the newest `length` stops the run."""
    month = values["issue" if "issue" in values.dims else "time"]
    month = month.copy(data=month_numbers(month))
    found = [
        stops(values.where(month <= newest - length, fault(values)), quantity, newest)
        for newest in newest_months(values)[-24:]
    ]
    return float(np.mean(found))


def cost() -> str:
    random = np.random.default_rng(0)
    time = xr.date_range("1981-01", periods=540, freq="MS")
    rain = random.gamma(2, 40, (540, 165, 200)).astype(np.float32)
    grid = xr.DataArray(rain, {"time": time}, ("time", "lat", "lon"))
    check = cpu_seconds(lambda: Screen("", "precipitation").examine(grid))
    index = cpu_seconds(lambda: gridcast.spi(grid))
    return f"33,000 cells, 45 years: {check:.2f} s of CPU, {check / index:.1f} times one SPI"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", action="store_true")
    parser.add_argument("--exact", action="store_true")
    options = parser.parse_args()
    logging.getLogger("gridcast").setLevel(logging.ERROR)
    default = Path(__file__).parents[2] / "shared" / "data"
    replayed = stopped = lone_months = lone_stops = 0
    for name, quantity, values in records(Path(os.environ.get("GRIDCAST_TEST_DATA", default))):
        wrong, count = false_stops(values, quantity, options.exact), len(newest_months(values))
        replayed, stopped = replayed + count, stopped + len(wrong)
        blanks = Screen("", quantity, wrong).examine(values).blanks
        line = f"{name:46} {count:5} months, {len(next(iter(blanks.values()))):3} values blanked"
        for label, fault in FAULTS[quantity].items():
            line += f"; {label} {caught(values, quantity, *fault):.0%}"
        print(line, *(f"STOP {month_label(month)}" for month in wrong[:8]), flush=True)
        if options.cells and quantity == "precipitation" and space_dims(values):
            cells = values.stack(cell=space_dims(values)).dropna("cell", how="all")
            for cell in range(0, cells.sizes["cell"], cells.sizes["cell"] // 150 + 1):
                one = cells.isel(cell=cell, drop=True)
                lone_months += len(newest_months(one))
                lone_stops += len(false_stops(one, quantity))
    print(f"{stopped} false stops in {replayed:,} months")
    if options.cells:
        print(f"Cells on their own: {lone_stops} of {lone_months:,} months are in doubt")
    print(cost())
    return int(stopped > 0)


if __name__ == "__main__":
    sys.exit(main())
