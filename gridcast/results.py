"""The files that a run writes, and the reader of its folder."""

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from enum import StrEnum
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any, Self

import pandas as pd
import xarray as xr

from gridcast.conventions import (
    NORMAL,
    WHOLE_REGION,
    Categories,
    month_in_words,
    normal_shares,
    parse_month,
)
from gridcast.errors import GridcastError, suggest
from gridcast.io.text import read_result_table, result_pieces
from gridcast.seasons import Season
from gridcast.verification.uncertainty import VERDICTS, stored_verdicts

FORMAT_VERSION = 1
"""That of run.json."""

_LARGE_UNJUDGED_PERCENT = 5
_ZONES_NAMED = 4


class File(StrEnum):
    """A name in a run's folder, and the stage that writes it.

    `always` marks a file that every run of its stage writes; the others are optional, or folders.
    `listed` marks what the summary of a run points to.
    """

    stage: str
    always: bool
    listed: bool

    def __new__(cls, name: str, stage: str = "", *marks: str) -> Self:
        file = str.__new__(cls, name)
        file._value_, file.stage = name, stage
        file.always, file.listed = "always" in marks, "listed" in marks
        return file

    INDEX = "index.nc", "index", "always", "listed"
    FLAGS = "flags.nc", "index", "always"
    OBSERVED = "observed.nc", "index", "always"
    CONDITIONS = "conditions.nc", "index", "always"
    CONDITIONS_TABLE = "conditions.csv", "index"
    EVENTS = "events.csv", "index"
    REGION = "region.geojson", "index"
    AREA = "area.csv", "index", "always", "listed"
    RUN = "run.json", "index", "always"
    HINDCAST = "hindcast.nc", "hindcast", "always", "listed"
    SKILL = "skill.nc", "hindcast", "always"
    SKILL_TABLE = "skill.csv", "hindcast", "always", "listed"
    AREA_SKILL = "area_skill.csv", "hindcast", "always"
    RAIN_HINDCAST = "rain_hindcast.nc", "hindcast"
    RAIN_SKILL = "rain_skill.csv", "hindcast"
    ZONE_SKILL = "zone_skill.csv", "hindcast"
    TRIGGER_YEARS = "trigger_years.csv", "hindcast"
    TRIGGERS = "triggers.csv", "forecast", "listed"
    EXPOSURE = "exposure.csv", "forecast", "listed"
    CPT = "cpt", "forecast"
    MODEL = "model.nc", "forecast", "listed"
    FORECASTS = "forecast", "forecast", "listed"
    DRIVERS = "drivers", "forecast"
    MAPS = "maps", "bulletin", "listed"
    BULLETIN = "bulletin.html", "bulletin", "always", "listed"
    BRIEF = "brief.html", "bulletin", "always", "listed"
    REVIEW = "review", "review"


FILES = tuple(File)
"""Everything that a later run may replace."""

ARCHIVE = "archive"
"""The folder of issued forecasts. It is not among `FILES`, since nothing in it is ever replaced."""


class Results:
    """The folder that a run wrote, or one issue of its archive.

    What an earlier release stored is read in today's form. The files are never changed.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        if not (
            isinstance(folder, str | os.PathLike) and Path(folder, File.RUN).expanduser().is_file()
        ):
            raise GridcastError(
                f"{folder} holds no results: {File.RUN} is missing. Give the --out folder of a run."
            )
        self.folder = Path(folder).expanduser()
        self._tables: dict[str, pd.DataFrame] = {}
        try:
            facts = json.loads(self.path(File.RUN).read_bytes())
            if facts["format_version"] > FORMAT_VERSION:
                raise GridcastError(f"{folder} was written by a later release. Upgrade gridcast.")
            self.facts: dict[str, Any] = self._migrated(File.RUN, facts)
            self.issue = parse_month(facts["issue"])
            self.headline: str = facts["headline"]
            self.categories = Categories(
                *(tuple(facts["categories"][key]) for key in ("names", "limits"))
            )
            self.seasons = {
                one["name"]: replace(
                    Season.between(one["name"], one["first"], one["last"]),
                    years=(one.get("months", 1) - 1) // 12,
                    ahead=one.get("ahead"),
                )
                for one in facts["seasons"]
            }
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
            raise GridcastError(
                f"{self.folder / File.RUN} is damaged ({error}). Run the study again."
            ) from error

    def __fspath__(self) -> str:
        return str(self.folder)

    def holds(self, name: str) -> bool:
        return (self.folder / name).exists()

    def path(self, name: str) -> Path:
        """The path of a file that must be there."""
        if not self.holds(name):
            known = [file for file in FILES if file.endswith(Path(name).suffix)]
            fix = "`gridcast run` writes it." if name in FILES else suggest(name, known)
            raise GridcastError(f"{self.folder / name} is missing. {fix}")
        return self.folder / name

    def open(self, name: str, cache: bool = True) -> xr.Dataset:
        """One of the NetCDF files, such as "index", "hindcast" or "skill".

        Without `cache`, values are read each time that they are used, and never kept.
        """
        name = f"{str(name).removesuffix('.nc')}.nc"
        stored = xr.open_dataset(
            self.path(name), engine="netcdf4", cache=cache, decode_timedelta=False
        )
        return self._migrated(name, stored)

    def forecast(self, season: str) -> xr.Dataset:
        """The maps of a season's forecast."""
        files = {one["season"]: one["file"] for one in self.facts["forecasts"]}
        if str(season) not in files:
            fix = suggest(str(season), files) if files else "`gridcast forecast` makes one."
            raise GridcastError(f"There is no forecast for '{season}'. {fix}")
        with self.open(files[season]) as maps:
            return maps.load()

    def table(self, name: str, optional: bool = False) -> pd.DataFrame:
        """One of the CSV files. An `optional` one is empty where the run has none."""
        if optional and not self.holds(name):
            return pd.DataFrame()
        if name not in self._tables:
            self._tables[name] = self._migrated(name, read_result_table(self.path(name)))
        return self._tables[name]

    def rows(self, name: str, **wanted: object) -> pd.DataFrame:
        """`pick` from a CSV file, which is never all in memory."""
        return pd.concat(pick(piece, **wanted) for piece in self.pieces(name))

    def pieces(self, name: str) -> Iterator[pd.DataFrame]:
        return (self._migrated(name, piece) for piece in result_pieces(self.path(name)))

    @property
    def area(self) -> pd.DataFrame:
        return self.table(File.AREA)

    @property
    def skill(self) -> pd.DataFrame:
        return self.table(File.SKILL_TABLE)

    def _migrated(self, name: str, stored: Any) -> Any:
        """A file's contents, with what release 0.1.0 did not store."""
        if name == File.RUN:
            stored.setdefault("index_to", stored["issue"])
        elif name == File.SKILL and "skill_shown" not in stored:
            stored.update(stored_verdicts(stored))
        elif name == File.SKILL_TABLE and "skill_shown" not in stored:
            with self.open(File.SKILL) as skill:
                verdicts = skill[list(VERDICTS)].astype(bool).to_dataframe()
            rows = pd.MultiIndex.from_frame(stored[verdicts.index.names])
            return stored.join(verdicts.loc[rows].reset_index(drop=True))
        elif Path(name).parent.name == File.FORECASTS and NORMAL not in stored.attrs:
            stored.attrs[NORMAL] = self.categories.shares  # it took every index as standard normal
        return stored


def pick(table: pd.DataFrame, **wanted: object) -> pd.DataFrame:
    """The rows whose columns have these values."""
    for column, value in wanted.items():
        table = table[table[column] == value]
    return table


def _unjudged(row: pd.Series) -> str:
    if not (percent := row["unjudged_percent"]) >= _LARGE_UNJUDGED_PERCENT:
        return ""
    return f" {percent:.0f}% of the region cannot be judged, and is left out of the shares of area."


def _rounded(count: float) -> str:
    count = float(f"{count:.2g}")
    return f"{count / 1e6:,g} million" if count >= 1e6 else f"{count:,g}"


class Outcome(Results):
    """The results in a folder. Printing it gives the run's summary.

    Example:
        >>> outcome = gridcast.Outcome("out")
        >>> outcome.forecast("rabi"), outcome.area, outcome.skill, outcome.open("index")
    """

    def _heading(self) -> list[str]:
        facts = self.facts
        first, last = facts["calibration"]
        index = f"{facts['index'].upper()} calibrated on {first}-{last}"
        unlabelled = facts["synthetic"] and "synthetic" not in facts["title"].lower()
        lines = [
            facts["title"] + " (synthetic data)" * unlabelled,
            f"{facts['cells']:,} cell{'s' * (facts['cells'] != 1)}; "
            + ("a ready-made index" if facts["index"] == "index" else index)
            + (f" (PET: {facts['pet_method']})" if facts["pet_method"] else "")
            + f"; data to {month_in_words(self.issue)}.",
        ]
        if facts["index_to"] > facts["issue"]:
            newest = month_in_words(parse_month(facts["index_to"]))
            lines.append(f"The index alone has since been brought up to {newest}.")
        for season, counts in facts["flags"].items():
            if counts:
                reasons = (f"{count} {name.replace('_', ' ')}" for name, count in counts.items())
                lines.append(f"Flagged cells, {season}: {', '.join(reasons)}.")
        if not facts["forecasts"]:
            lines += filter(None, map(self._unjudged_lately, facts["flags"]))
        lines += map(self._outlook, facts["forecasts"])
        return [*lines, *filter(None, (self._triggers(), self._exposure()))]

    def _triggers(self) -> str:
        if not (self.facts["forecasts"] and self.holds(File.TRIGGERS)):
            return ""
        table = self.table(File.TRIGGERS).dropna(subset="act")
        met, parts = table[table["act"].astype(bool)], []
        for season, rows in met.groupby("season", sort=False):
            zones = ["the whole region" if one == WHOLE_REGION else one for one in rows["zone"]]
            named = ", ".join(zones[:_ZONES_NAMED])
            named += f" and {len(zones) - _ZONES_NAMED} more" * (len(zones) > _ZONES_NAMED)
            blind = len(rows) - rows["skill_shown"].sum()
            which = "" if blind == len(rows) else f" in {blind} of them"
            parts.append(f"{season}, in {named}" + f" (no better than chance{which})" * bool(blind))
        if parts:
            return f"Triggers met: {'; '.join(parts)}."
        return "No trigger is met." * bool(len(table))

    def _exposure(self) -> str:
        if not (self.facts["forecasts"] and self.holds(File.EXPOSURE)):
            return ""
        category, parts = self.categories.names[1], []
        table = self.rows(File.EXPOSURE, zone=WHOLE_REGION, category=category)
        for season, rows in table.dropna(subset="expected").groupby("season", sort=False):
            layers = (
                f"{row.layer} {_rounded(row.expected)} of {_rounded(row.total)}"
                + f" {row.units}" * (pd.notna(row.units) and row.units != row.layer)
                for row in rows.itertuples()
            )
            parts.append(f"{season}, {' and '.join(layers)}")
        return f"Expected in {category} drought or worse: {'; '.join(parts)}." * bool(parts)

    @cached_property
    def _regional(self) -> pd.DataFrame:
        return self.rows(File.AREA, zone=WHOLE_REGION)

    def _unjudged_lately(self, season: str) -> str:
        rows = pick(self._regional, kind="observed", season=season)
        words = _unjudged(rows.iloc[-1]) if len(rows) else ""
        return words and f"{season} {rows['year'].iloc[-1]}:{words}"

    def _outlook(self, forecast: dict[str, Any]) -> str:
        category, season = self.categories.names[1], forecast["season"]
        rows = pick(self._regional, kind="forecast", season=season)
        headline = pick(rows, model=self.headline, category=category).iloc[0]
        with self.open(forecast["file"]) as maps:
            normal = 100 * (1 - normal_shares(maps.attrs)[0])
        name = f"{forecast['season']} {forecast['year']}, lead {forecast['lead']}"
        name += " (a past season, not a current outlook)" * forecast["over"]
        if pd.isna(headline["or_worse"]):
            return f"{name}: no forecast, since every cell lacks an observed month."
        if self.facts["cells"] == 1:
            return (
                f"{name}: the chance of {category} drought or worse is {headline['or_worse']:.0f}% "
                f"(normal {normal:.0f}%). {self._verdict(forecast)}"
            )
        return (
            f"{name}: {category} drought or worse expected on {headline['or_worse']:.0f}% of the "
            f"area (80% interval {headline['low']:.0f}-{headline['high']:.0f}%; "
            f"normal {normal:.0f}%).{_unjudged(headline)} {self._verdict(forecast)}"
        )

    def _verdict(self, forecast: dict[str, Any]) -> str:
        if not self.holds(File.SKILL_TABLE):  # the archive keeps no scores
            return ""
        own = pick(
            self.skill, model=self.headline, season=forecast["season"], lead=forecast["lead"]
        )
        return "Skill is shown." if own["skill_shown"].any() else "No skill is shown."

    def _scores(self) -> tuple[str, pd.DataFrame] | None:
        facts = self.facts
        if "hindcast" not in facts["stages"] or not self.holds(File.SKILL_TABLE):
            return None
        table = self.skill.pivot_table("rpss", ["season", "lead"], "model")
        table = table.sort_index(ascending=False)
        first, last = facts["years"]
        caption = f"Hindcast RPSS, {first}-{last}, {facts['scheme']} scheme (0 is no skill"
        caption += "; the classifiers are uncalibrated)" if facts["raw"] else ")"
        shown = table[facts["models"]].drop(columns="climatology").rename_axis(columns=None)
        shown = shown.round(2) + 0.0
        own = pick(self.skill, model=self.headline).set_index(["season", "lead"])
        shown["skill shown"] = own["skill_shown"].map({True: "yes", False: "no"})
        return caption, shown

    def _files(self) -> str:
        names = (
            file + "/" * ("." not in file) for file in FILES if file.listed and self.holds(file)
        )
        return f"In {self.folder}: {', '.join(names)}"

    def __repr__(self) -> str:
        lines = self._heading()
        if scores := self._scores():
            lines += ["", f"{scores[0]}:", scores[1].reset_index().to_string(index=False)]
        return "\n".join([*lines, "", self._files()])

    def _repr_html_(self) -> str:
        title, *lines = map(escape, self._heading())
        parts = [f"<h3>{title}</h3>", *(f"<p>{line}</p>" for line in lines)]
        if scores := self._scores():
            parts += [f"<p>{escape(scores[0])}</p>", scores[1].to_html()]
        return "".join([*parts, f"<p>{escape(self._files())}</p>"])
