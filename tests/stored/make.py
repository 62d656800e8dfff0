"""Store what a release writes, from synthetic weather, for later releases to open.

Run it from the root of that release's source: python PATH/TO/make.py release-0.1.0.zip
"""

import sys
import tempfile
import zipfile
from pathlib import Path

import xarray as xr

import gridcast
from tests.weather import weather, write_study

SETTINGS = """
[index]
calibration = [1976, 2005]
scales = [6]
[seasons]
rabi = { first = "nov", last = "apr" }
[forecast]
models = ["regression"]
[hindcast]
leads = [6]
block = 13
"""


def study_to(folder, month):
    observations, predictors = weather(0.6, years=39, shape=(2, 2), first=1976)
    months = {"time": slice(month)}
    ocean = {"ocean": predictors["ocean"].sel(months)}
    return write_study(folder, observations.sel(months).astype("f4"), ocean, SETTINGS)


with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    gridcast.run(study_to(folder, "2014-03"), folder / "out", stage="forecast", workers=1)
    study_to(folder, "2014-04")  # the next month's data, with which the season ends
    observations, indices = xr.load_dataset(folder / "observed.nc"), xr.Dataset()
    for name in ("spi", "spei", "edi", "spti"):
        parameters = gridcast.fit_index(observations, name, 6, (1976, 2005))
        gridcast.save_parameters(parameters, folder / f"parameters-{name}.nc")
        indices[name] = gridcast.apply_index(observations, parameters)
    indices.to_netcdf(folder / "indices.nc")
    with zipfile.ZipFile(sys.argv[1], "w", zipfile.ZIP_DEFLATED) as stored:
        for path in sorted(folder.rglob("*")):
            is_work = ".gridcast" in path.parts and path.name != "ledger.json"
            if path.is_file() and not is_work:
                stored.write(path, path.relative_to(folder))
