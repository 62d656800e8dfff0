"""Finding the months that cannot be weather. One station's fault stops no other."""

from dataclasses import replace

import numpy as np
import xarray as xr

from gridcast.conventions import month_label, month_numbers
from gridcast.errors import GridcastError
from gridcast.indices.inputs import QUANTITIES, convert_units
from gridcast.plausibility.screen import Screen, quantity_of

Problems = dict[str, str]
"""What is wrong, by station."""


def screened(
    observations: xr.Dataset, screen: Screen, is_index: bool
) -> tuple[xr.Dataset, Problems, list[tuple[str, str]]]:
    """The observations without their faults, the stations refused, and notes on others."""
    clean: dict[str, xr.DataArray] = {}
    refused: Problems = {}
    notes: list[tuple[str, str]] = []
    for name in map(str, observations):
        values, quantity = observations[name], "index" if is_index else quantity_of(name)
        if QUANTITIES.get(name) and "time" in values.dims:
            own = replace(screen, name=f"The {'index' if is_index else name}", quantity=quantity)
            values = values if is_index else convert_units(values, quantity)
            clean[name], stopped, blanked = _variable(values, own)
            refused |= stopped
            notes += blanked.items()
    return observations.assign(clean), refused, notes


def _variable(values: xr.DataArray, screen: Screen) -> tuple[xr.DataArray, Problems, Problems]:
    """One variable (time, place) without its faults, the stations that are refused and so wholly
    blank, and those that lose lone values.

    Stations are judged together, since a real extreme at one gauge can look like a fault. Only
    where they fail together is each asked alone, and only about the months in doubt.
    """
    refused: Problems = {}
    while True:
        try:
            clean = screen(values)
            break
        except GridcastError:
            culprits = _culprits(values, screen)
            refused |= culprits
            if not culprits or len(refused) == values.sizes.get("place"):
                raise
            values = values.where(~values["place"].astype(str).isin(list(refused)))
    lost, months = values.notnull() & clean.isnull(), month_numbers(values["time"])
    notes = {
        str(place): f"{screen.name} cannot be weather in "
        f"{', '.join(map(month_label, months[lost.sel(place=place)]))}, which is left out."
        for place in (lost["place"][lost.any("time")].to_numpy() if "place" in lost.dims else ())
    }
    return clean, refused, notes


def _culprits(values: xr.DataArray, screen: Screen) -> Problems:
    if values.sizes.get("place", 1) == 1:
        return {}
    others = np.setdiff1d(month_numbers(values["time"]), screen.doubts(values))
    alone, found = replace(screen, confirmed={*screen.confirmed, *others.tolist()}), {}
    for station in values.dropna("place", how="all").transpose("place", ...):
        try:
            alone.examine(station)
        except GridcastError as error:
            found[str(station["place"].item())] = str(error)
    return found
