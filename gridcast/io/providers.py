"""Units that a file does not state, or misstates: the conventions listed in providers.toml."""

import re
import tomllib
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

import numpy as np
import xarray as xr

from gridcast.errors import GridcastError


@dataclass(frozen=True)
class Convention:
    """An entry of providers.toml, which explains the fields."""

    provider: str = ""
    marks: str = ""
    unless: str = "(?!)"
    variable: str = ".*"
    states: str = ".*"
    steps: str = ".*"
    units: str = "{}"
    ask: str = ""
    closing: bool = False
    whole: bool = False
    short_leap_years: bool = False


@cache
def _conventions() -> list[Convention]:
    text = (files(__package__) / "providers.toml").read_text(encoding="utf-8")
    entries = tomllib.loads(text)
    shared = entries.pop("shared")
    return [Convention(**shared.get(one.pop("like", ""), {}) | one) for one in entries.values()]


def find_convention(data: xr.DataArray, step_days: float, insist: bool = True) -> Convention:
    """The data's true units, and all else that the entries which apply to it say.

    Only labels count, never values. Without `insist`, the entries that ask are passed over.
    """
    name = str(data.attrs.get("GRIB_shortName", data.name))  # which outlives a renaming
    labels = {**data.attrs, "variable": name, "coordinates": list(data.coords)}
    for lon in {"lon", "longitude"} & {*data.dims} & {*data.coords}:
        labels["spacing"] = f"{np.abs(np.diff(data[lon][:2])).sum():.3g}"
    about = "".join(f"{key}: {value}\n" for key, value in labels.items())
    kinds = {"hourly": 0.05, "hours": 0.9, "daily": 1.1, "days": 20, "monthly": np.inf}
    steps = "forecast" if "lead" in data.dims else next(k for k in kinds if step_days < kinds[k])
    units = str(data.attrs.get("units") or "").strip()
    found = Convention(units="" if units.lower() in ("unknown", "none", "unitless") else units)
    for entry in _conventions():
        held = (entry.variable, name), (entry.states, found.units), (entry.steps, steps)
        if (
            not all(re.fullmatch(*pair, re.IGNORECASE) for pair in held)
            or not re.search(entry.marks, about, re.IGNORECASE)
            or re.search(entry.unless, about, re.IGNORECASE)
            or (entry.ask and not insist)
        ):
            continue
        if entry.ask:
            advice = " ".join(entry.ask.split()).replace("{}", found.units)
            raise GridcastError(f"What '{data.name}' measures is in doubt. {advice}")
        found = replace(
            entry,
            units=entry.units.replace("{}", found.units),
            short_leap_years=entry.short_leap_years or found.short_leap_years,
        )
    return found
