"""The kinds of value in a study file, each taken as people type it."""

import datetime
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    ValidationInfo,
)

from gridcast.conventions import Categories, calendar_month, month_label, parse_month
from gridcast.errors import GridcastError, suggest

Item = TypeVar("Item")
EARLIEST, LATEST = 1700, 2260  # the years that datetime64[ns] holds


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise GridcastError(f"It must be a number, not {str(value).lower()}.")
    return value


def _as_typed(value: Any) -> Any:
    return str(value) if isinstance(value, int | datetime.date | datetime.time) else value


Text = Annotated[str, BeforeValidator(_as_typed)]
"""Text that TOML takes for a number, date or time when it is typed without quotes."""


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise GridcastError(f"{text!r} holds a line break or a control character. Remove it.")
    return text


Line = Annotated[Text, AfterValidator(_one_line)]
Whole = Annotated[int, BeforeValidator(_not_boolean)]
Number = Annotated[float, BeforeValidator(_not_boolean), Field(allow_inf_nan=False)]
Lower = Annotated[str, AfterValidator(str.lower)]
Month = Annotated[int, BeforeValidator(calendar_month)]
IndexLevel = Annotated[Number, Field(ge=-3, le=3)]


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(values))


def _some(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values:
        raise GridcastError("The list is empty. Give at least one value, or leave the key out.")
    return values


Listed = Annotated[tuple[Item, ...], BeforeValidator(_listed), AfterValidator(_distinct)]
"""A list without repeats; one value stands for a list of one."""

Several = Annotated[Listed[Item], AfterValidator(_some)]


def one_of(choices: Iterable[str]) -> BeforeValidator:
    """Accept one of these words, in any letter case."""

    def check(value: Any) -> str:
        word = str(value).strip().lower()
        if word not in choices:
            raise GridcastError(f"'{value}' is not known. {suggest(word, choices)}")
        return word

    return BeforeValidator(check)


def _year_pair(value: Any) -> Any:
    if isinstance(value, str) and (found := re.fullmatch(r"\s*(\d{4})\D+(\d{4})\s*", value)):
        return found.groups()
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise GridcastError("Give the first and the last year, such as [1991, 2020].")
    return value


def _in_order(years: tuple[int, int]) -> tuple[int, int]:
    if years[0] > years[1]:
        raise GridcastError(f"The first year comes first: write [{years[1]}, {years[0]}].")
    return years


Year = Annotated[Whole, Field(ge=EARLIEST, le=LATEST)]
Years = Annotated[tuple[Year, Year], BeforeValidator(_year_pair), AfterValidator(_in_order)]


def _year_and_month(value: Any) -> int:
    month = parse_month(f"{value:%Y-%m}" if isinstance(value, datetime.date) else str(value))
    if not EARLIEST <= month // 12 <= LATEST:
        raise GridcastError(f"The year must lie between {EARLIEST} and {LATEST}.")
    return month


YearMonth = Annotated[int, BeforeValidator(_year_and_month), PlainSerializer(month_label)]

_BOX_ORDER = "A box is [west, east, south, north] in degrees, such as [60, 78, 23, 38]."


def _four(value: Any) -> Any:
    if not isinstance(value, list | tuple) or len(value) != 4:
        raise GridcastError(_BOX_ORDER)
    return value


def _on_earth(box: tuple[float, float, float, float]) -> tuple[float, float, float, float]:
    west, east, south, north = box
    if not -90 <= south < north <= 90:
        raise GridcastError(f"Its latitudes run from {south:g} to {north:g}. {_BOX_ORDER}")
    if west == east or max(abs(west), abs(east), east - west) > 360:
        raise GridcastError(f"Its longitudes run from {west:g} to {east:g}. {_BOX_ORDER}")
    return box


Box = Annotated[
    tuple[Number, Number, Number, Number], BeforeValidator(_four), AfterValidator(_on_earth)
]


def beside_study(value: Any, info: ValidationInfo) -> Path:
    """A path made absolute from the study's folder."""
    if not isinstance(value, str | Path) or not str(value).strip():
        raise GridcastError('It must be the name of a file in quotes, such as "rain.nc".')
    if re.search(r"[\x00-\x1f]", str(value)):
        raise GridcastError(
            f"In {str(value)!r} a backslash was read as an escape. Write the path with /."
        )
    folder: Path = (info.context or {}).get("folder") or Path.cwd()
    typed = os.path.expanduser(str(value).strip().replace("\\", "/"))  # noqa: PTH111 (never raises)
    return (folder / typed).absolute()


File = Annotated[Path, BeforeValidator(beside_study)]


def _name_or_file(value: Any, info: ValidationInfo) -> str | Path:
    path = beside_study(value, info)
    is_name = not re.search(r"[/\\]|\.[A-Za-z]{2,}$", str(value).strip())
    return str(value).strip().lower() if is_name else path


def _outline(value: Any, info: ValidationInfo) -> str | Path | tuple[str, ...]:
    parts = _distinct(tuple(_name_or_file(one, info) for one in _some(tuple(_listed(value)))))
    if len(parts) > 1 and any(isinstance(part, Path) for part in parts):
        raise GridcastError("A list holds countries only. Put several polygons in one file.")
    return parts if len(parts) > 1 else parts[0]


Outline = Annotated[str | Path | tuple[str, ...], PlainValidator(_outline), PlainSerializer(str)]
"""A country, several countries, or a file of polygons."""

MODEL_NAME = r"[A-Za-z0-9][\w.-]{0,60}"


def _model_name(name: str) -> str:
    if not re.fullmatch(MODEL_NAME, name):
        raise GridcastError(
            f"'{name}' is no model's name. Write one such as 'CFSv2' or 'ecmwf-51'."
        )
    return name


ModelName = Annotated[str, AfterValidator(_model_name)]


def _categories(value: Any) -> Categories:
    if isinstance(value, Categories):
        return value
    try:
        limits = TypeAdapter(dict[str, IndexLevel]).validate_python(value)
    except ValueError:
        raise GridcastError(
            "Give each drought's name and its upper limit, from -3 to 3, "
            "such as { moderate = -1, severe = -1.5 }."
        ) from None
    return Categories.from_limits(limits)


CategoryLimits = Annotated[
    Categories,
    PlainValidator(_categories),
    PlainSerializer(lambda kinds: dict(zip(kinds.names[1:], kinds.limits, strict=True))),
]
