"""Physical quantities, the units that files give them in, and conversion to gridcast's own."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import xarray as xr

from gridcast.conventions import Array, month_numbers
from gridcast.errors import GridcastError, suggest

MEAN_MONTH_DAYS = 365.25 / 12


@dataclass(frozen=True)
class Conversion:
    """Standard value = value * scale + offset, over the period `per`.

    "step" is a total over whatever the file's time step is; None is a state, such as temperature.
    """

    scale: float = 1.0
    offset: float = 0.0
    per: Literal["step", "day", "month"] | None = None
    running: bool = False
    """Whether each value is the total since midnight."""


@dataclass(frozen=True)
class Quantity:
    """What gridcast knows of a quantity. Spellings are patterns over `_compact` text."""

    name: str
    units: str
    possible: tuple[float, float]
    """No month anywhere on Earth lies outside this range, in `units`."""
    spellings: dict[str, Conversion]
    examples: str
    per: Literal["day", "month"] | None = None


_DEPTHS = {
    "mm|millimet(er|re)s?|kg/?m-?2|l/?m-?2": Conversion(per="step"),
    "cm|centimet(er|re)s?": Conversion(10, per="step"),
    "m|met(er|re)s?": Conversion(1000, per="step"),
    "in|inch(es)?": Conversion(25.4, per="step"),
}
# Evaporation as a flux of latent heat, at FAO-56's 2.45 MJ a kilogram.
_EVAPORATION = {**_DEPTHS, "w/?m-?2": Conversion(0.0864 / 2.45, per="day")}
_TEMPERATURES = {
    "(deg(rees?)?)?(c|cel[cs]ius|centigrade)": Conversion(),
    "(deg(rees?)?)?(k|kelvins?(scale)?)": Conversion(offset=-273.15),
    "(deg(rees?)?)?(f|fahrenheit)": Conversion(5 / 9, -160 / 9),
}
_HUMIDITIES = {"%|percent(age)?|pct": Conversion(), r"1|fraction|\(?0-1\)?": Conversion(100)}
_SPEEDS = {
    "m/s(ec)?|ms-1|met(er|re)s?/second": Conversion(),
    "km/hr?|kmh(-1)?|kph": Conversion(1 / 3.6),
    "km/d(ay)?|kmd(ay)?-1": Conversion(1 / 86.4),
    "knots?|kts?|kn": Conversion(1852 / 3600),
    "mph": Conversion(0.44704),
}
_ENERGIES = {
    "mj/?m-?2": Conversion(per="step"),
    "kj/?m-?2": Conversion(1e-3, per="step"),
    "j/?m-?2": Conversion(1e-6, per="step"),
    "kw-?hr?/?m-?2": Conversion(3.6, per="step"),
    "w(atts?)?/?m-?2": Conversion(0.0864, per="day"),
}
_DURATIONS = {
    "h|hrs?|hours?": Conversion(per="step"),
    "min(utes)?": Conversion(1 / 60, per="step"),
    "s|seconds": Conversion(1 / 3600, per="step"),
}
_PRESSURES = {
    "hpa|mb|mbars?|millibars?|hectopascals?": Conversion(),
    "pa|pascals?": Conversion(0.01),
    "kpa": Conversion(10),
}
_DEPTH_EXAMPLES = "mm, cm, inches, mm/day, m/day, kg m-2 s-1"

QUANTITIES = {
    quantity.name: quantity
    for quantity in (
        # The wettest month on record is 9,300 mm, at Cherrapunji.
        Quantity("precipitation", "mm", (0, 9500), _DEPTHS, _DEPTH_EXAMPLES, "month"),
        # Dew makes Penman-Monteith PET slightly negative in cold months.
        Quantity("pet", "mm", (-50, 900), _EVAPORATION, _DEPTH_EXAMPLES, "month"),
        Quantity("temperature", "degC", (-95, 65), _TEMPERATURES, "degC, K, degF"),
        Quantity("humidity", "%", (0, 150), _HUMIDITIES, "%, fraction"),
        Quantity("wind", "m/s", (-150, 150), _SPEEDS, "m/s, km/h, knots"),
        Quantity("radiation", "MJ m-2 d-1", (0, 50), _ENERGIES, "MJ m-2 d-1, W m-2", "day"),
        Quantity("sunshine", "h/day", (0, 24), _DURATIONS, "h/day, h/month", "day"),
        Quantity("pressure", "hPa", (250, 1150), _PRESSURES, "hPa, Pa, kPa"),
    )
}

_PERIODS = {
    "s|sec|second": Conversion(86400, per="day"),
    "min|minute": Conversion(1440, per="day"),
    "h|hr|hour": Conversion(24, per="day"),
    "d|day": Conversion(per="day"),
    "mo|mon|mth|month": Conversion(per="month"),
    "yr|year": Conversion(1 / 12, per="month"),
    "pentad|dekad|season": Conversion(per="step"),
}
_FRACTIONS = {
    r"^0[.,]1|^tenths?(of)?(an?)?|^1/10(?!0)|/10$": 0.1,
    r"^0[.,]01|^hundredths?(of)?(an?)?|^1/100|/100$": 0.01,
    r"^0[.,]001": 0.001,
}


def find_quantity(name: str) -> Quantity:
    """The entry of QUANTITIES with this name."""
    if name not in QUANTITIES:
        raise GridcastError(f"'{name}' is not a known quantity. {suggest(name, QUANTITIES)}")
    return QUANTITIES[name]


def parse_units(units: str, quantity: Quantity) -> Conversion | None:
    """How to convert from these units, or None if they are not units of the quantity."""
    sign, times, rest = re.findall(r"(?s)^\s*(-?)(?:([1-9]\d*\.?\d*|0\.\d*[1-9]) \* )?(.*)", units)[
        0
    ]
    scale = float(f"{sign}{times or 1}")
    text, running = re.subn("since(00:00|midnight)$", "", _compact(rest))
    for spelling, fraction in _FRACTIONS.items():
        text, found = re.subn(spelling, "", text, count=1)
        scale *= fraction**found
    for spelling, conversion in quantity.spellings.items():
        scaled = replace(conversion, scale=scale * conversion.scale, running=bool(running))
        if re.fullmatch(spelling, text):
            return scaled
        for period, rate in _PERIODS.items() if conversion.per == "step" else ():
            over = rf"(?P<count>[1-9]\d*)?-?({period})(s(?<!ss))?"
            if match := re.fullmatch(f"({spelling})(?P<by>/)?{over}(?(by)|-1)", text):
                periods = int(match["count"] or 1)
                return replace(rate, scale=rate.scale * scaled.scale / periods)
    return None


def find_conversion(units: str, quantity: Quantity) -> Conversion:
    """As `parse_units`, but unknown units are an error."""
    if conversion := parse_units(units, quantity):
        return conversion
    raise GridcastError(
        f"'{units}' are not known units of {quantity.name}. Check that the variable is the right "
        f"one, or state its `units`, such as {quantity.examples}."
    )


def factor(conversion: Conversion, quantity: Quantity, days: Any, months: Any = 1) -> Any:
    """What multiplies a value that covers so many days and months to give standard units."""
    if quantity.per is None:
        return conversion.scale
    periods = {"day": days, "month": months}.get(conversion.per or "", 1)
    return conversion.scale * periods / (days if quantity.per == "day" else 1)


def days_in(last_months: Array, months: int = 1) -> Array:
    """The true length of each run of months that ends with one of these month numbers."""
    after = (last_months + 1 - 1970 * 12).astype("datetime64[M]")
    return (after.astype("datetime64[D]") - (after - months).astype("datetime64[D]")).astype(int)


def apply_conversion(
    data: xr.DataArray, conversion: Conversion, quantity: Quantity, days: Any = None
) -> xr.DataArray:
    """Convert monthly or seasonal values. `days` overrides the true length of their periods."""
    months = int(data.attrs.get("season_months", 1))
    if days is None and (conversion.per == "day") != (quantity.per == "day"):
        days = _days_covered(data, months)
    multiplier = factor(conversion, quantity, 1 if days is None else days, months)
    converted = data.copy(deep=False)
    if np.any(multiplier != 1):
        precision = np.result_type(data.dtype, np.float32)
        converted = converted * xr.DataArray(multiplier).astype(precision)
    if conversion.offset:
        converted = converted + conversion.offset
    converted.name, converted.attrs = data.name, {**data.attrs, "units": quantity.units}
    return converted


def _days_covered(data: xr.DataArray, months: int) -> xr.DataArray:
    if "issue" in data.dims and "lead" in data.dims:
        last = month_numbers(data["issue"])[:, None] + data["lead"].to_numpy()
        return xr.DataArray(days_in(last, months), dims=("issue", "lead"))
    if "time" not in data.coords or data["time"].dtype.kind not in "MO":
        raise GridcastError(
            f"Converting from '{data.attrs.get('units')}' needs the length of each month. "
            "Give the data a `time` coordinate of dates."
        )
    if months == 1:  # in the data's own calendar
        return data["time"].dt.days_in_month.reset_coords(drop=True)
    return xr.DataArray(days_in(month_numbers(data["time"]), months), dims=data["time"].dims)


def _compact(units: str) -> str:
    text = units.lower().translate(str.maketrans("²¹⁻\N{MINUS SIGN}", "21--", "°º^*{}·"))
    text = re.sub(r"[ _](per|a)[ _]", "/", text.replace("℃", "c").replace("℉", "f"))
    return re.sub(r"of water( equivalent)?|[\s_]|(?<!\d)\.|\.(?!\d)", "", text)
