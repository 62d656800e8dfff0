"""The demo: a study and its synthetic inputs, over Pakistan's real outline."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import dask.array
import numpy as np
import shapely
import xarray as xr

from gridcast.conventions import Array, month_number, month_stamps
from gridcast.demo.climate import SyntheticClimate, settlement
from gridcast.errors import GridcastError
from gridcast.grid.shapes import bundled, load_boundary
from gridcast.io.atomic import atomic

LAST_MONTH = month_number(2025, 10)
FINEST, COARSEST = 0.02, 4.0
_VALUES_AT_ONCE = 2_000_000

_VARIABLES = {
    "pr": ("precipitation", "mm"),
    "tas": ("mean air temperature", "degC"),
    "sst": ("sea surface temperature", "degC"),
    "humidity": ("relative humidity at 850 hPa", "%"),
    "temperature": ("air temperature at 850 hPa", "degC"),
    "eastward_wind": ("eastward wind at 850 hPa", "m s-1"),
    "northward_wind": ("northward wind at 850 hPa", "m s-1"),
    "pressure": ("sea level pressure", "hPa"),
    "people": ("population in each pixel", "people"),
    "cropland": ("share of land under crops", "%"),
}

_STUDY = """\
# Every input of this study is synthetic. Its results say nothing about real droughts.
title = "Pakistan demo (synthetic data)"
synthetic = true

[region]
boundary = "pakistan"

[observations]
precipitation = {{ path = "observations.nc", variable = "pr" }}
temperature = {{ path = "observations.nc", variable = "tas" }}

[seasons]
rabi = {{ first = "nov", last = "apr" }}
kharif = {{ first = "may", last = "oct" }}
coming = {{ months = 3, ahead = 3 }}  # rolling: the three months after the issue month

[predictors]
# With real data, {{ source = "nmme-prate" }} takes the place of these invented models.
models = {{ path = "models.nc" }}
humidity = {{ path = "atmosphere.nc", variable = "humidity" }}
temperature = {{ path = "atmosphere.nc", variable = "temperature" }}
eastward_wind = {{ path = "atmosphere.nc", variable = "eastward_wind" }}
northward_wind = {{ path = "atmosphere.nc", variable = "northward_wind" }}
pressure = {{ path = "atmosphere.nc", variable = "pressure" }}
sst = {{ path = "sst.nc" }}
nino34 = {{ path = "sst.nc", compute = "nino34" }}

[selection]
candidates = {candidates}

[forecast]
amounts = [100]  # the chance of 100 mm or less in a season

[hindcast]
years = [{first_scored}, 2025]
leads = [6, 3]

[exposure]
# Invented maps. With real data, use {{ source = "worldpop" }} and {{ source = "cropland" }}.
people = {{ path = "layers.nc", variable = "people" }}
cropland = {{ path = "layers.nc", variable = "cropland" }}
"""


def write_demo(
    folder: str | Path, small: bool = False, resolution: float | None = None, seed: int = 0
) -> Path:
    """Write a study and its seeded inputs into `folder`, and return the study's path.

    The record runs from 1961 to October 2025 at 0.5 degrees; `small` makes it 1986 onward at
    2 degrees, with four folds. One seed and length give the same weather at every resolution.

    Example:
        >>> study = gridcast.write_demo("practice", small=True)
    """
    if resolution is None:
        resolution = 2.0 if small else 0.5
    if not FINEST <= resolution <= COARSEST:
        raise GridcastError(
            f"The demo's resolution is {resolution:g}. Choose {FINEST:g} to {COARSEST:g} degrees."
        )
    if seed < 0:
        raise GridcastError(f"The demo's seed is {seed}. Choose 0 or more.")
    folder = Path(folder)
    months = np.arange(month_number(1986 if small else 1961, 1), LAST_MONTH + 1)
    climate = SyntheticClimate(months, seed)

    def write(name: str, lat: Array, lon: Array, fields: dict[str, Array]) -> None:
        _write_fields(folder / name, fields, months, lat, lon, seed)

    lat, lon, land = _pakistan_grid(resolution)
    samplers = {"pr": climate.rain, "tas": climate.temperature}
    observed = {name: _lazy(one, len(months), lat, lon, land) for name, one in samplers.items()}
    write("observations.nc", lat, lon, observed)
    step = 10.0 if small else 5.0
    lat, lon = np.arange(-10, 61, step), np.arange(0, 121, step)
    write("atmosphere.nc", lat, lon, climate.atmosphere(lat, lon))
    lat, lon = np.arange(-30, 31, step), np.arange(40, 281, step)
    sst = np.where(_at_sea(lat, lon), climate.sea_surface(lat, lon), np.nan)
    write("sst.nc", lat, lon, {"sst": sst})
    _write_models(folder / "models.nc", climate)
    _write_layers(folder / "layers.nc", seed)

    text = _STUDY.format(candidates=20 if small else 60, first_scored=2006 if small else 1966)
    with atomic(folder / "study.toml") as partial:
        partial.write_text(text, encoding="utf-8")
    return folder / "study.toml"


def _write_models(path: Path, climate: SyntheticClimate) -> None:
    """Two models' runs, every third month to the one after the record. The second is younger."""
    starts = climate.months[climate.months % 3 == 0] + 1
    lat, lon, leads = np.arange(22.5, 39, 2.5), np.arange(60, 79, 2.5), 9
    runs = np.stack([climate.model_rain(lat, lon, starts, leads, model) for model in range(2)])
    runs[1, starts < month_number(1991, 1)] = np.nan
    coords = {
        "model": ["synthetic-a", "synthetic-b"],
        "issue": month_stamps(starts),
        "lead": ("lead", np.arange(leads), {"units": "months"}),
    }
    data = _labelled(coords, lat, lon, climate.seed)
    data["pr"] = (*coords, "lat", "lon"), runs.astype(np.float32), _attrs("pr")
    with atomic(path) as partial:
        data.to_netcdf(partial, encoding={"model": {"dtype": "S1"}})  # CDO refuses NetCDF-4 strings


def _write_layers(path: Path, seed: int) -> None:
    lat, lon = np.arange(23.05, 38, 0.1), np.arange(60.05, 78, 0.1)
    data = _labelled({}, lat, lon, seed)
    for name, values in zip(("people", "cropland"), settlement(lat, lon), strict=True):
        data[name] = ("lat", "lon"), values.astype(np.float32), _attrs(name)
    with atomic(path) as partial:
        data.to_netcdf(partial)


def _pakistan_grid(resolution: float) -> tuple[Array, Array, Array]:
    """Cell centres, and which cells touch the country."""
    outline = load_boundary("pakistan").geometry
    west, south, east, north = np.array(outline.bounds) / resolution
    lat = np.round((np.arange(np.floor(south), north) + 0.5) * resolution, 6)
    lon = np.round((np.arange(np.floor(west), east) + 0.5) * resolution, 6)
    half = resolution / 2
    shapely.prepare(outline)
    rows = (shapely.box(lon - half, y - half, lon + half, y + half) for y in lat)
    return lat, lon, np.array([shapely.intersects(outline, row) for row in rows])


def _at_sea(lat: Array, lon: Array) -> Array:
    east, north = np.meshgrid((lon + 180) % 360 - 180, lat)
    on_land = [shapely.contains_xy(country, east, north) for country in bundled("countries")[1]]
    return ~np.any(on_land, axis=0)


def _lazy(
    sample: Callable[[Array, Array, slice], Array], months: int, lat: Array, lon: Array, land: Array
) -> Array:
    """A field that is made a few months at a time, so that a fine grid needs little memory."""

    def block(steps: Array) -> Array:
        values = sample(lat, lon, slice(steps[0], steps[-1] + 1))
        return np.where(land, values, np.nan).astype(np.float32)

    steps = dask.array.arange(months, chunks=max(_VALUES_AT_ONCE // land.size, 1))
    chunks = (*steps.chunks, (lat.size,), (lon.size,))
    return steps.map_blocks(block, chunks=chunks, new_axis=(1, 2), meta=np.empty((0, 0, 0), "f4"))


def _labelled(coords: dict[str, Any], lat: Array, lon: Array, seed: int) -> xr.Dataset:
    return xr.Dataset(
        coords={
            **coords,
            "lat": ("lat", lat, {"standard_name": "latitude", "units": "degrees_north"}),
            "lon": ("lon", lon, {"standard_name": "longitude", "units": "degrees_east"}),
        },
        attrs={
            "title": "Synthetic data for the gridcast demo: not observations",
            "synthetic": "yes",
            "seed": str(seed),
        },
    )


def _attrs(name: str) -> dict[str, str]:
    meaning, units = _VARIABLES[name]
    return {"long_name": f"synthetic {meaning}", "units": units, "synthetic": "yes"}


def _write_fields(
    path: Path, fields: dict[str, Array], months: Array, lat: Array, lon: Array, seed: int
) -> None:
    with atomic(path) as partial:
        _labelled({"time": month_stamps(months)}, lat, lon, seed).to_netcdf(partial)
        # One variable at a time lays the file out the same way each time, so its hash repeats.
        for name, values in fields.items():
            variable = ("time", "lat", "lon"), values.astype(np.float32), _attrs(name)
            field = xr.Dataset({name: variable})
            field.to_netcdf(partial, mode="a", compute=False).compute(scheduler="synchronous")
