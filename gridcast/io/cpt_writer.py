"""Tercile probabilities in the text format of IRI's Climate Predictability Tool, version 10."""

import os
import re
from pathlib import Path

import numpy as np
import xarray as xr

from gridcast.conventions import month_label, parse_month, space_dims
from gridcast.errors import GridcastError
from gridcast.io.atomic import atomic

_TERCILES = ("rain_below", "rain_near", "rain_above")
_MISSING = -1


def write_cpt(forecast: xr.Dataset, path: str | os.PathLike[str]) -> Path:
    """Write a forecast's terciles of rain, in percent and driest first, for CPT or PyCPT.

    `forecast` is a study's, or what `Forecaster.predict` returns. Dry and blank cells are missing.

    Example:
        >>> gridcast.write_cpt(outcome.forecast("rabi"), "rabi.tsv")
    """
    if not isinstance(forecast, xr.Dataset) or _TERCILES[0] not in forecast:
        raise GridcastError("CPT's format takes a forecast that has the terciles of rain.")
    attrs, dims = forecast.attrs, space_dims(forecast)
    issue = parse_month(attrs["issue"])
    last = issue + int(attrs["lead"])
    season = "/".join(dict.fromkeys(map(month_label, (last - int(attrs["months"]) + 1, last))))
    lines = ["xmlns:cpt=http://iri.columbia.edu/CPT/v10/", "cpt:ncats=3"]
    for number, name in enumerate(_TERCILES, start=1):
        percent = (100 * forecast[name]).fillna(_MISSING).transpose(*dims)
        tags = {"field": "prcp", "C": number, "clim_prob": f"{1 / 3:.12f}"}
        if dims == ("lat", "lon"):
            percent = percent.sortby("lat", ascending=False)
            tags |= {"S": f"{month_label(issue + 1)}-01T00:00", "T": season}
            tags |= {"nrow": percent.shape[0], "ncol": percent.shape[1], "row": "Y", "col": "X"}
            rows = [
                ("", percent["lon"].values),
                *zip(percent["lat"].values, percent.values, strict=True),
            ]
        else:
            places = np.atleast_1d(percent["place"] if "place" in percent.coords else "series")
            tags |= {"nrow": 1, "ncol": len(places), "row": "T", "col": "station"}
            rows = [("", [re.sub(r"\s+", "_", str(place)) for place in places])]
            axes = [
                (tag, axis)
                for tag, axis in (("cpt:Y", "lat"), ("cpt:X", "lon"))
                if axis in percent.coords
            ]
            rows += [(tag, np.atleast_1d(percent[axis])) for tag, axis in axes]
            rows.append((season, np.atleast_1d(percent)))
        tags |= {"units": "%", "missing": _MISSING}
        lines.append(", ".join(f"cpt:{key}={value}" for key, value in tags.items()))
        lines += ["\t".join(_written(one) for one in (head, *cells)) for head, cells in rows]
    with atomic(Path(path)) as partial:
        partial.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return Path(path)


def _written(value: object) -> str:
    return value if isinstance(value, str) else f"{value:.7g}"
