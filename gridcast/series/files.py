"""Reading the files that `gridcast series` is given."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from gridcast.errors import GridcastError
from gridcast.io.open import open_data
from gridcast.series.setups import GIVEN
from gridcast.series.signals import aharchay_signals


def read_stations(
    file: str, index: str, others: Mapping[str, str | None], lat: float | None, **reading: Any
) -> xr.Dataset:
    """The rain in `file`, with what else the index needs.

    `others` gives temperature, tmin, tmax or pet, each as a file or as a variable of `file`.
    """
    rain = open_data(file, quantity=None if index == GIVEN else "precipitation", **reading)
    shared = {name: value for name, value in reading.items() if name not in ("variable", "units")}
    given = {name: source for name, source in others.items() if source}
    if given and index not in ("spei", "spti"):
        raise GridcastError(
            f"The index '{index}' does not use --{next(iter(given))}. Leave it out."
        )
    if index == "spei" and lat is None and "lat" not in rain.coords and "pet" not in given:
        raise GridcastError(f"{file}: SPEI needs the latitude, and the file has none. Give --lat.")
    found = {}
    for name, source in given.items():
        path, variable = (
            (source, None) if Path(source).suffix or Path(source).exists() else (file, source)
        )
        found[name] = open_data(path, variable, "pet" if name == "pet" else "temperature", **shared)
    if index in ("spei", "spti") and not given:
        try:
            found["temperature"] = open_data(file, quantity="temperature", **shared)
            if found["temperature"].name == rain.name:
                raise GridcastError("It has one variable.")
        except GridcastError as error:
            raise GridcastError(
                f"{file}: {index.upper()} needs temperature, and none was found beside the rain. "
                "Name its file or column with --temperature, or with --tmin and --tmax."
            ) from error
    data = rain.to_dataset(name="precipitation").assign_attrs(name=Path(file).stem)
    data = data.assign({name: _at_stations(values, rain, name) for name, values in found.items()})
    return data if lat is None else data.assign_coords(lat=lat)


def _at_stations(values: xr.DataArray, rain: xr.DataArray, name: str) -> xr.DataArray:
    """Two files of one station need not call it the same; files of several must."""
    if values.sizes.get("place", 1) == rain.sizes.get("place", 1) == 1:
        alone = values.isel(place=0, missing_dims="ignore").reset_coords(drop=True)
        return alone.expand_dims(place=rain["place"].values) if "place" in rain.dims else alone
    if "place" not in values.dims or not values["place"].isin(rain.coords.get("place", [])).any():
        raise GridcastError(f"The {name} is for other stations than the rain. Use the same names.")
    return values.reset_coords(drop=True)


def read_predictors(
    files: Sequence[str], sst: str | None, slp: str | None
) -> dict[str, xr.DataArray]:
    """Each file under its own name, and the Aharchay study's signals from the two fields."""
    stems = [Path(file).stem for file in files]
    found = {
        stem if stems.count(stem) == 1 else file: open_data(file)
        for stem, file in zip(stems, files, strict=True)
    }
    return found | aharchay_signals(*(open_data(file) if file else None for file in (sst, slp)))
