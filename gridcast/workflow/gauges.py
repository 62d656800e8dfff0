"""How well a rain grid agrees with rain gauges."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import xarray as xr

from gridcast.conventions import month_numbers, month_stamps
from gridcast.errors import GridcastError
from gridcast.grid.regrid import regrid
from gridcast.seasons import Season

FEWEST_SEASONS = 10
DRY_SHARE = 0.2


def compare_gauges(
    rain: xr.DataArray, gauges: xr.DataArray, seasons: Iterable[Season]
) -> pd.DataFrame:
    """Each gauge's season totals against those of the cell that it lies in.

    A row for each gauge and season holds the `years` that both have, their mean totals, the
    `correlation` of the totals, and `dry_found`: the share of the gauge's driest fifth of years
    that are among the grid's driest fifth. By chance that is 0.2. Both need ten years.
    """
    if "lat" in rain.dims and not {"lat", "lon"} <= set(gauges.coords):
        raise GridcastError("It does not say where the gauges are. Add lat and lon columns.")
    if "place" not in gauges.dims:
        if "lat" in gauges.dims:
            raise GridcastError("The gauges are a grid. Give a table of stations.")
        gauges = gauges.expand_dims(place=["gauge"], axis=-1)
    cells = regrid(rain, gauges, conservative=True).transpose("time", "place")
    cells.attrs = rain.attrs
    cells, gauges = cells.compute(), gauges.transpose("time", "place").compute()
    rows = []
    for season in seasons:
        grid_totals, gauge_totals = (_season_totals(one, season) for one in (cells, gauges))
        for column, place in enumerate(gauges["place"].to_numpy()):
            pairs = pd.DataFrame({"grid": grid_totals[column], "gauge": gauge_totals[column]})
            rows.append({"gauge": str(place), "season": season.name} | _agreement(pairs.dropna()))
    table = pd.DataFrame(rows)
    if not table["years"].any():
        raise GridcastError(
            "No gauge shares a whole season with the study's rain. "
            "Check the gauges' dates, and that they lie in the region."
        )
    return table


def _season_totals(rain: xr.DataArray, season: Season) -> pd.DataFrame:
    """(year, place), missing where any month is."""
    held = month_numbers(rain["time"])
    months = np.arange(held[0], held[-1] + 1)
    totals = pd.DataFrame(rain.reindex(time=month_stamps(months)).to_numpy(), index=months // 12)
    if "season_months" not in rain.attrs:
        totals = totals.rolling(season.length).sum().round(3)  # so that equal totals tie
    elif rain.attrs["season_months"] != season.length:
        totals *= np.nan
    return totals[months % 12 + 1 == season.last]


def _agreement(pairs: pd.DataFrame) -> dict[str, float]:
    row = {"years": len(pairs), "gauge_mm": pairs["gauge"].mean(), "grid_mm": pairs["grid"].mean()}
    if len(pairs) < FEWEST_SEASONS or pairs.nunique().min() < 2:
        return row | {"correlation": np.nan, "dry_found": np.nan}
    # Tied years share the places that are left, so that rainless ties cannot flatter the grid.
    places = round(DRY_SHARE * len(pairs))
    below, through = pairs.rank(method="min") - 1, pairs.rank(method="max")
    dry = ((places - below) / (through - below)).clip(0, 1)
    found = (dry["grid"] * dry["gauge"]).sum() / places
    return row | {"correlation": pairs["grid"].corr(pairs["gauge"]), "dry_found": found}
