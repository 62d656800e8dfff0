"""The predictors that each cell's classifiers were given, in words."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gridcast.conventions import MONTH_NAMES, Array, space_dims, yes_or_no
from gridcast.errors import GridcastError
from gridcast.forecast.forecaster import Forecaster
from gridcast.forecast.layout import rows_of
from gridcast.forecast.predictors import coordinate_by_point
from gridcast.forecast.storage import Fit, read_fit, stored_runs
from gridcast.grid.tiles import blank_map
from gridcast.models.classifiers import RawSelection, Selection
from gridcast.products.view import _USUAL_NAMES
from gridcast.results import File, Results

_WORDS = ["predictor", "window", "level", "where"]


def selected_predictors(
    fitted: Forecaster | str | os.PathLike[str],
    season: str | None = None,
    lead: int | None = None,
) -> pd.DataFrame:
    """Each cell's selected predictors, best first, as the final SVM, ANN and KNN were given them.

    `fitted` is a `Forecaster`, a study's folder or a model.nc, of which every season and lead is
    listed unless you choose one. `predictor`, `window`, `level` and `where` are in words; `name`
    is the input's own, and `at_lat` and `at_lon` place a point of a field. `weight` is the share
    that a calibrated classifier gives it. Being selected is no evidence of skill.

    Example:
        >>> forecaster = gridcast.Forecaster("rabi", models="svm").fit(rain, {"sst": sst})
        >>> gridcast.selected_predictors(forecaster).query("rank == 1")
    """
    if isinstance(fitted, Forecaster):
        fit, header = fitted.stored()
        return _table(_wanted({fit.run: fit}, season, lead)[0], header)
    path = Path(fitted).expanduser()
    path, tables = Results(path).path(File.MODEL) if path.is_dir() else path, []
    for group, _ in _wanted(stored_runs(path)[1], season, lead):
        with read_fit(path, group) as fit:
            tables.append(_table(fit, xr.load_dataset(path, engine="netcdf4")))
    return pd.concat(tables, ignore_index=True)


def _wanted(by_run: dict[Any, Any], season: str | None, lead: int | None) -> list[Any]:
    found = [
        one
        for run, one in by_run.items()
        if (season is None or str.lower(season) == run.season.name.lower())
        and (lead is None or int(lead) == run.lead)
    ]
    if not found:
        held = ", ".join(map(str, by_run))
        raise GridcastError(f"The fit is for {held}. Choose that `season` and `lead`.")
    return found


def _table(fit: Fit, header: xr.Dataset) -> pd.DataFrame:
    raw = fit.settings.raw
    state = f"states.{RawSelection.name if raw else Selection.name}"
    if fit.pooled.layout is None:
        raise GridcastError("This fit is too old to have its predictors' names. Fit it again.")
    if f"{state}.rows" not in fit.cells:
        raise GridcastError("None of this fit's models selects predictors. Add 'svm' to `models`.")
    rows = fit.cells[f"{state}.rows"].to_numpy()
    cell, position = np.nonzero(rows >= 0)
    weight = np.nan if raw else fit.cells[f"{state}.emphasis"].to_numpy()[cell, position] ** 2
    picks = pd.DataFrame({"cell": cell, "row": rows[cell, position], "weight": weight})
    # A driver and its likeliest candidate go by the same name.
    picks = picks.groupby(["cell", "row"], sort=False, as_index=False).sum(min_count=1)
    if not raw:
        picks = picks.sort_values(["cell", "weight"], ascending=[True, False], kind="stable")
    used, which = np.unique(picks["row"], return_inverse=True)
    entries = zip(rows_of(fit.pooled.layout, used), used, strict=True)
    named = pd.DataFrame([_in_words(entry, row, fit) for entry, row in entries])
    table = pd.DataFrame(
        {
            "season": fit.run.season.name,
            "lead": fit.run.lead,
            **_located(header, fit.cells["cell"].to_numpy()[picks["cell"]]),
            "rank": picks.groupby("cell").cumcount().to_numpy() + 1,
        }
    )
    named = named.iloc[which].reset_index(drop=True)
    labels = {"raw": yes_or_no(raw), "synthetic": header.attrs.get("synthetic", "no")}
    return table.join(named).assign(weight=picks["weight"].to_numpy(), **labels)


def _located(header: xr.Dataset, cells: Array) -> dict[str, Array]:
    like = blank_map(header)
    if space_dims(like) == ("lat", "lon"):
        return {axis: coordinate_by_point(like, axis)[cells] for axis in ("lat", "lon")}
    return {"place": np.atleast_1d(like.coords.get("place", "series"))[cells]}


def _in_words(entry: dict[str, Any], row: int, fit: Fit) -> dict[str, Any]:
    kind, layer, name = entry["kind"], dict(entry["layer"]), entry.get("predictor", "")
    lat, lon = (
        float(axis[row]) if row < len(axis) else np.nan for axis in (fit.pooled.lat, fit.pooled.lon)
    )
    lon = 180 - (180 - lon) % 360
    level = layer.pop("level", "")
    # An index that was computed from a field still bears the field's long name.
    label = entry.get("long_name") if kind != "series" else ""
    label = label or _USUAL_NAMES.get(name.lower(), name.replace("_", " "))
    window = _months(fit, entry["window"], entry.get("delay", 0))
    where = layer.pop("place", "") or _point(lat, lon)
    if kind == "regional":
        label, where = "recent conditions", "the region's leading patterns"
    elif kind == "recent" and not fit.settings.raw:
        label, window, where = "recent conditions", "up to 6 months, combined", "this cell"
    elif kind == "recent":
        own = "rain" if "precipitation" in fit.target.index.inputs else "the index"
        label, where = (own, "evaporative demand")[entry["quantity"]], "this cell"
    elif kind == "pattern":
        where = f"the field's pattern {entry['position'] + 1}"
    elif kind == "overhead":
        where = "over this cell"
    if not entry["window"]:
        window = "forecast of the season's unobserved months"
    elif entry.get("yearly"):
        window = "its latest season"
    if kind == "overhead" and not fit.settings.raw:
        label, name, layer = "dynamical forecasts, combined", "", {}
    label = ", ".join([label[:1].upper() + label[1:], *layer.values()])
    words = dict(zip(_WORDS, (label, window, level, where), strict=True))
    return words | {"name": name, "at_lat": lat, "at_lon": lon}


def _months(fit: Fit, window: int, delay: int) -> str:
    last = fit.run.season.issue(0, fit.run.lead) - delay
    first, final = (MONTH_NAMES[month % 12] for month in (last - window + 1, last))
    return final if window == 1 else f"{window} months, {first} to {final}"


def _point(lat: float, lon: float) -> str:
    if np.isnan(lat + lon):
        return ""
    return f"{abs(lat):.4g}°{'NS'[lat < 0]} {abs(lon):.4g}°{'EW'[lon < 0]}"
