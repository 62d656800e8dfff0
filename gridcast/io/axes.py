"""Recognising a file's axes, whatever it calls them, and giving them gridcast's names."""

import re
from collections.abc import Sequence

import numpy as np
import xarray as xr

from gridcast.conventions import Array
from gridcast.errors import GridcastError
from gridcast.io import stamps

ORDER = ("time", "issue", "lead", "model", "member", "level", "lat", "lon", "y", "x", "place")
"""`y` and `x` are the rows and columns of a projected or rotated grid."""

_NAMES = {
    "lat": "lat latitude lats y nav_lat xlat rlat grid_latitude projection_y_coordinate",
    "lon": "lon longitude long lons x nav_lon xlong rlon grid_longitude projection_x_coordinate",
    "time": "time times t valid_time date dates year years month",
    "issue": "issue s init init_time initial_time forecast_reference_time indexing_time",
    "lead": "lead l leadtime lead_time forecastmonth forecast_month leadtime_month step target",
    "model": "model models",
    "member": "member m number realization ensemble ens ensmem",
    "level": "level lev levels plev pressure_level isobaricinhpa p pressure zlev depth",
    "place": "place station stations site location region",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}


def axis_role(name: object, attrs: dict[str, object]) -> str | None:
    """Which of gridcast's axes a coordinate is, by its name or its CF attributes."""
    units = str(attrs.get("units", "")).lower()
    if role := _ROLES.get(str(name).lower()) or _ROLES.get(str(attrs.get("standard_name"))):
        return role
    if units.startswith("degree") and units.endswith(("north", "east", "_n", "_e")):
        return "lat" if units.endswith(("north", "_n")) else "lon"
    if units in ("hpa", "pa", "mb", "millibar", "millibars"):
        return "level"
    return "time" if " since " in units or attrs.get("axis") == "T" else None


def name_axes(data: xr.DataArray) -> xr.DataArray:
    """The data with gridcast's names for its axes, and without other axes of length one."""
    data = _name_projected(data)
    found: dict[str, object] = {"y": "y", "x": "x"} if data.attrs.get("projected") else {}
    for name in dict.fromkeys([*data.dims, *data.coords]):
        axis = data.coords.variables[name] if name in data.coords else data[name].variable
        role = None if name in found.values() else axis_role(name, axis.attrs)
        if role == "time" and name not in data.dims and found.get("lead") in axis.dims:
            continue  # when a forecast is valid, which its start and lead already say
        if role is None or (role in ("member", "model") and axis.size == 1):
            continue
        if name not in data.dims and role in ("lat", "lon"):
            found[role] = found.get(role, name) if name in ("x", "y") else name  # prefer `lon(x)`
        elif axis.ndim <= 1 and found.get(role) not in data.coords:
            found[role] = name if name in data.coords else found.get(role, name)
    if "lead" in found:
        data[found["lead"]].attrs["named"] = str(found["lead"]).lower()
    data = data.drop_vars([name for name in data.coords if name not in [*found.values(), "area"]])
    for role, name in found.items():
        if name != role and role in data.dims:  # an axis that only counts the entries of `name`
            data = data.swap_dims({role: name})
    data = data.rename({name: role for role, name in found.items() if name != role})
    data = data if data.attrs.get("projected") else _name_space(data)
    spare = [dim for dim in data.dims if dim not in ORDER or dim in ("level", "member", "model")]
    data = data.squeeze([dim for dim in spare if data.sizes[dim] == 1])
    if "level" in data.coords and str(data["level"].attrs.get("units")).lower() == "pa":
        data = data.assign_coords(level=(data["level"] / 100).assign_attrs(units="hPa"))
    return data


def _name_projected(data: xr.DataArray) -> xr.DataArray:
    """A grid that is not of latitudes and longitudes gets the axes `y` and `x`."""
    coords = data.coords.variables
    roles = {name: axis_role(name, coords[name].attrs) for name in coords}
    maps = [coords[name] for name in coords if roles[name] == "lat" and coords[name].ndim == 2]
    axes = [next((d for d in data.dims if roles.get(d) == role), None) for role in ("lat", "lon")]
    labels = f"{axes[0]} {coords[axes[0]].attrs}".lower() if all(axes) else ""
    linear = re.search(r"'units': '(k?m|(kilo)?met(er|re)s?)'", labels)
    turned = re.search("rlat|rotated|grid_latitude|projection_y", labels)
    # Regridding tools leave the old mapping beside new latitudes.
    mapped = labels and "mapping" in data.attrs and (turned or not re.search("^lat|north", labels))
    if maps and not mapped:
        axes = list(maps[0].dims)
    elif not mapped and (linear or turned):
        raise _not_placed(f"in {linear[1]}" if linear else "rotated or projected")
    elif not mapped:
        return data
    return data.rename(dict(zip(axes, "yx", strict=True))).assign_attrs(projected=True)


def _name_space(data: xr.DataArray) -> xr.DataArray:
    if "lat" in data.coords and "lon" in data.coords:
        rows, columns = data["lat"].dims, data["lon"].dims
        if rows == columns and rows:
            data = _as_axis(data, rows[0], "place")
        elif rows and columns:
            data = _as_axis(_as_axis(data, rows[0], "lat"), columns[0], "lon")
        beyond = abs(data["lat"].to_numpy()) > 90.001
        if beyond.any() and "lat" not in data.dims:
            raise GridcastError(
                f"A place has latitude {data['lat'].to_numpy()[beyond].flat[0]:g}. "
                "Give positions in decimal degrees, with latitudes from -90 to 90."
            )
        if beyond.any() or (abs(data["lon"].to_numpy()) > 720).any():
            raise _not_placed("not in degrees")
    elif "lat" in data.dims or "lon" in data.dims:
        raise GridcastError("Its grid lacks latitudes or longitudes. Add them as coordinates.")
    if "place" in data.coords and data["place"].ndim == 1:
        data = _as_axis(data, data["place"].dims[0], "place")
    return data


def _as_axis(data: xr.DataArray, dim: object, role: str) -> xr.DataArray:
    return data if dim == role else data.swap_dims({dim: role})


def _not_placed(kind: str) -> GridcastError:
    return GridcastError(
        f"Its axes are {kind}, and it gives no projection, so it cannot be placed on Earth. "
        "Add a CF `grid_mapping`, or the latitude and longitude of each cell."
    )


def date_axes(data: xr.DataArray) -> xr.DataArray:
    """The data with stamps along `time`, or along `issue` with whole months along `lead`."""
    if "lead" in data.dims or ("issue" in data.dims and "lead" in data.coords):
        data = _date_forecasts(data)
    else:
        if "time" not in data.coords and "issue" in data.coords:
            data = data.rename(issue="time")
        data = _date_series(data.drop_vars(["issue", "lead"], errors="ignore"))
    if others := [dim for dim in data.dims if dim not in (*ORDER, "expver")]:
        raise GridcastError(
            f"Its axis '{others[0]}' is not time, latitude, longitude, level or place. "
            "Rename the axis to one of those, or select one entry of it and save the file again."
        )
    return data


def _date_series(data: xr.DataArray) -> xr.DataArray:
    if "time" not in data.dims and "time" not in data.coords:
        raise not_a_series("it has no time axis")
    time = data["time"].variable
    data = _as_axis(data, time.dims[0], "time") if time.ndim else data
    if "member" in data.dims:
        raise GridcastError(
            "It has ensemble members but no axes for a forecast's start and lead. "
            "Download it with both, or save the members' mean if it is no forecast."
        )
    if "climatology" in time.attrs:
        raise not_a_series("it holds long-term means of each calendar month")
    moments = _stamps(time)
    if moments is None:
        return data.drop_vars("time", errors="ignore")  # `start` dates it, once files are joined
    if moments.size == 1 and "mask" in str(data.name).lower():
        raise not_a_series("it holds one mask")
    attrs = {**time.attrs, "calendar": stamps.calendar_name(time.attrs)}
    dated = xr.Coordinates({"time": (("time",) * time.ndim, moments, attrs)}, indexes={})
    return data.assign_coords(dated)


def not_a_series(reason: str) -> GridcastError:
    """The error for a file that has no months in it."""
    return GridcastError(
        f"It is not a time series: {reason}. Use a file with a value for each month or day; "
        "a mask or other fixed map opens with `open_static`."
    )


def _stamps(axis: xr.DataArray | xr.Variable) -> Array | None:
    if axis.attrs.get("stamped"):
        return axis.to_numpy()
    return stamps.decode(axis.to_numpy(), axis.attrs)


def _date_forecasts(data: xr.DataArray) -> xr.DataArray:
    if "issue" not in data.coords and "time" in data.coords:
        data = data.rename(time="issue")
    if "issue" not in data.coords or (issues := _stamps(data["issue"])) is None:
        raise GridcastError("It has forecast leads but no start dates. Add an `issue` axis.")
    data = data.drop_vars("time", errors="ignore")
    if (issues % stamps.MONTH >= stamps.DAY).any():
        raise GridcastError(
            "Some of its forecasts start after the first of the month. "
            "Use a file with one start a month, dated on day 1."
        )
    leads, months = _whole_leads(data["lead"], issues // stamps.MONTH)
    if months > 1:
        data = data.assign_attrs(season_months=months)
    return data.assign_coords(issue=(data["issue"].dims, issues), lead=(data["lead"].dims, leads))


def _whole_leads(axis: xr.DataArray, issues: Array) -> tuple[Array, int]:
    """Months from the start to the last month covered, and how many months each value covers."""
    values, units = axis.to_numpy(), str(axis.attrs.get("units", "")).lower()
    months = round(float(axis.attrs.get("pointwidth", 1)))
    if " since " in units and issues.size == 1:  # NOAA CPC gives the target month itself
        return np.asarray(_stamps(axis)) // stamps.MONTH - issues.item(), 1
    days = {"days": 1, "hours": 24, "minutes": 1440, "seconds": 86400, "nanoseconds": 86400e9}
    if units in days:  # a GRIB step runs to the end of the month
        leads = np.round(values / days[units] / 30.44) - 1
    elif axis.attrs.get("named", "").endswith("month"):  # Copernicus: 1 is the start month
        leads = values - 1
    elif "pointwidth" in axis.attrs or (values % 1 == 0.5).all():  # IRI: the period's middle
        leads = np.ceil(values + months / 2) - 1
    else:
        leads = values
        if (
            values.min() == 1
            and not axis.attrs.get("stamped")
            and axis.attrs.get("named") != "lead"
        ):
            raise GridcastError(
                "Its first lead, 1, may be the start month or the next. Name the axis "
                "`forecastMonth` if 1 is the start month, or `lead` if 0 would be."
            )
    if np.unique(leads).size < leads.size or leads.min() < 0 or " since " in units:
        raise GridcastError("Its leads are not whole months. Use the monthly means of a forecast.")
    return leads.astype(np.int64), months


def slots(labels: dict[str, Array], name: object) -> xr.DataArray:
    """Along an axis for each kind of label, the number of the entry that has them, or -1."""
    axes = {dim: np.unique(values, return_inverse=True) for dim, values in labels.items()}
    order = np.full([axis.size for axis, _ in axes.values()], -1)
    at = tuple(positions for _, positions in axes.values())
    order[at] = entries = np.arange(at[0].size)
    if (lost := np.flatnonzero(order[at] != entries)).size:
        when = stamps.stamp_label(next(iter(labels.values()))[lost[0]])
        raise GridcastError(f"It holds '{name}' twice for {when}. Keep one of the two.")
    marks = {"level": {"units": "hPa"}}
    coords = {dim: (dim, axes[dim][0], marks.get(dim, {"stamped": True})) for dim in axes}
    return xr.DataArray(order, coords, list(axes))


def select_level(data: xr.DataArray, level: float | Sequence[float] | None) -> xr.DataArray:
    """One pressure level (the axis goes), or several."""
    if level is None:
        return data
    levels = np.atleast_1d(data["level"].to_numpy()) if "level" in data.coords else np.array([])
    positions = []
    for wanted in np.atleast_1d(level):
        if not (found := np.flatnonzero(np.isclose(levels, wanted))).size:
            listed = ", ".join(f"{value:g}" for value in levels)
            fix = f"Choose from: {listed}." if listed else "It has no levels; leave `level` out."
            raise GridcastError(f"It has no level {wanted:g}. {fix}")
        positions.append(found[0])
    if "level" not in data.dims:
        return data
    return data.isel(level=positions if np.ndim(level) else positions[0])
