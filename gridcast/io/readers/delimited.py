"""Tables in text files."""

from pathlib import Path

import pandas as pd
import xarray as xr

from gridcast.io.request import Request


def read_delimited(path: Path, request: Request) -> xr.DataArray:
    """A column of dates and a column of values."""
    table = pd.read_csv(path, index_col=0, parse_dates=True)
    attrs = {"plain": True, "in_memory": True}
    name = table.columns[0].split()[0]
    return xr.DataArray(
        table.iloc[:, 0].to_numpy(), {"time": table.index.to_numpy()}, "time", name, attrs
    )
