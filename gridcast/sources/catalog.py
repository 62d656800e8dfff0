"""The catalog of data sources: the shipped files, and users' own on top of them."""

import os
import re
from pathlib import Path
from typing import Annotated, Self

import platformdirs
from pydantic import Field, model_validator

from gridcast.conventions import MONTH_NAMES
from gridcast.errors import GridcastError, suggest
from gridcast.study.load import CATALOGS
from gridcast.study.schema import Count, Observed, PredictorSource
from gridcast.study.tables import read_toml
from gridcast.study.values import Listed, Lower, ModelName, Number, YearMonth, one_of

SHARED = "common"
"""The table whose keys hold for every entry of its file."""

_USES = {
    "series": "a series or field, for [observations] or [predictors]",
    "runs": "a model's forecast, for [predictors]",
    "map": "a map without time",
    "zones": "a set of zones, for [region]",
}
_FIELDS = {
    "series": ("year", "month"),
    "runs": ("year", "month", "mon", "release", "model"),
    "map": ("ISO", "iso"),
    "zones": ("ISO", "iso"),
}


class Entry(Observed, PredictorSource):
    """A source with its provider's facts. Without a url or a path it is a recipe for own files."""

    title: str
    licence: str
    citation: str
    kind: Annotated[str, one_of(tuple(_USES))] = "series"
    url: str | None = None
    first: YearMonth | None = None
    last: YearMonth | None = None
    successor: Lower | None = None
    size_mb: Annotated[Number, Field(gt=0)] | None = None
    levels: Listed[Number] = ()
    grib_level: str | None = None
    grib_timing: str = "^(?!.*(max|min))"
    coarsen: Count = 1
    known_models: Listed[ModelName] = ()
    cds_dataset: str | None = None
    quantity: Lower | None = None
    sea: bool = False
    notes: str | None = None
    read_against: str | None = None
    tried_live: bool = False

    @model_validator(mode="after")
    def _located(self) -> Self:
        url, fields = self.url or "", [f"{{{name}}}" for name in _FIELDS[self.kind]]
        allowed = "|".join(map(re.escape, fields))
        if url and not re.fullmatch(rf"https?://\w[^/\s]*/([^{{}}\s]|{allowed})+", url):
            raise GridcastError(
                f"url must be a file's http or https address. It may hold {', '.join(fields)}."
            )
        is_dated = "{year}" in url or "{month}" in url
        if is_dated and (self.first is None or "{year}" not in url):
            raise GridcastError('A url of many files needs {year}, and first = "1981-01" or such.')
        is_listed = "/{model}/" in url and "{month}" in url
        if self.kind == "runs" and url and not (self.first and (is_listed or self.cds_dataset)):
            raise GridcastError("Runs need first, and a url with /{model}/, {year} and {month}.")
        if self.grib_level and not ("{month}" in url and self.variable and self.units):
            raise GridcastError("A GRIB2 archive needs variable, units and {month} in its url.")
        try:
            re.compile(self.grib_timing)
        except re.error as error:
            raise GridcastError(f"grib_timing is no regular expression: {error}.") from None
        return self

    def address(self, month: int, **fields: object) -> str:
        """The url of a month's file."""
        year, number = divmod(month, 12)
        own = {"year": year, "month": f"{number + 1:02d}", "mon": MONTH_NAMES[number][:3].lower()}
        return str(self.url).format_map(own | {"release": year} | fields)


def user_folders(beside: Path | None = None) -> list[Path]:
    """Where users' catalogs are looked for. A later folder's entries win."""
    listed = os.environ.get("GRIDCAST_CATALOGS", "").split(os.pathsep)
    named = [Path(folder).expanduser() for folder in listed if folder]
    if absent := [folder for folder in named if not folder.is_dir()]:
        raise GridcastError(f"GRIDCAST_CATALOGS names {absent[0]}, which is no folder. Correct it.")
    personal = platformdirs.user_config_path("gridcast") / "catalogs"
    return [personal, *named, *([beside / "catalogs"] if beside else [])]


def load_catalog(beside: Path | None = None) -> dict[str, Entry]:
    """Every entry by name, with those in `beside`/catalogs.

    An entry whose name is taken changes only the keys that it gives.
    """
    entries: dict[str, Entry] = {}
    for folder in (CATALOGS, *user_folders(beside)):
        for path in sorted(folder.glob("*.toml")):
            tables = {name.lower(): table for name, table in read_toml(path)[0].items()}
            if loose := [name for name, table in tables.items() if not isinstance(table, dict)]:
                raise GridcastError(f"{path}: '{loose[0]}' must stand under a [name] of an entry.")
            shared = tables.pop(SHARED, {})
            for name, table in tables.items():
                keys = {key.lower(): value for key, value in (shared | table).items()}
                entry = entries.get(name)
                earlier = entry.model_dump(exclude_unset=True) if entry else {}
                entries[name] = Entry.checked(earlier | keys, path.absolute(), (name,))
    return entries


def find_entry(catalog: dict[str, Entry], name: str, *kinds: str) -> Entry:
    """The entry of that name, which must be of one of `kinds` if any are given."""
    if name not in catalog:
        raise GridcastError(
            f"'{name}' is not in the catalog. {suggest(name, catalog)} "
            "`gridcast catalog` lists every source."
        )
    if kinds and catalog[name].kind not in kinds:
        raise GridcastError(f"'{name}' is {_USES[catalog[name].kind]}. Choose another source.")
    return catalog[name]
