"""A finished run: a few sentences about it, and its files."""

from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from gridcast.conventions import WHOLE_REGION, month_in_words, normal_shares, parse_month
from gridcast.errors import GridcastError, suggest
from gridcast.io.text import read_result_table
from gridcast.products.stored import read_run

_SHOWN_FILES = {
    "index": ["index.nc", "area.csv"],
    "hindcast": ["hindcast.nc", "skill.csv"],
    "forecast": ["model.nc", "forecast/", "maps/", "bulletin.html"],
}


class Outcome:
    """The results in a folder. Printing it gives the run's summary."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        if not (self.folder / "run.json").exists():
            raise GridcastError(f"{folder} holds no results. Give the --out folder of a run.")
        self.facts = read_run(self.folder)

    def __fspath__(self) -> str:
        return str(self.folder)

    def open(self, name: str) -> xr.Dataset:
        """One of the NetCDF files, such as "index", "hindcast" or "skill"."""
        return xr.open_dataset(self.folder / f"{name.removesuffix('.nc')}.nc", engine="netcdf4")

    def forecast(self, season: str) -> xr.Dataset:
        files = {one["season"]: one["file"] for one in self.facts["forecasts"]}
        if season not in files:
            raise GridcastError(f"There is no forecast for '{season}'. {suggest(season, files)}")
        return xr.load_dataset(self.folder / files[season], engine="netcdf4")

    @cached_property
    def area(self) -> pd.DataFrame:
        return read_result_table(self.folder / "area.csv")

    @cached_property
    def skill(self) -> pd.DataFrame:
        return read_result_table(self.folder / "skill.csv")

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
            + f"; data to {month_in_words(parse_month(facts['issue']))}.",
        ]
        if facts.get("index_to", facts["issue"]) > facts["issue"]:
            newest = month_in_words(parse_month(facts["index_to"]))
            lines.append(f"The index alone has since been brought up to {newest}.")
        for season, counts in facts["flags"].items():
            if counts:
                reasons = (f"{count} {name.replace('_', ' ')}" for name, count in counts.items())
                lines.append(f"Flagged cells, {season}: {', '.join(reasons)}.")
        return lines + [self._outlook(forecast) for forecast in facts["forecasts"]]

    def _outlook(self, forecast: dict[str, Any]) -> str:
        category = self.facts["categories"]["names"][1]
        wanted = {"zone": WHOLE_REGION, "kind": "forecast", "category": category}
        wanted["season"] = forecast["season"]
        rows = self.area[(self.area[list(wanted)] == list(wanted.values())).all(axis=1)]
        headline = rows[rows["model"] == self.facts["headline"]].iloc[0]
        with self.open(forecast["file"]) as maps:
            normal = 100 * (1 - normal_shares(maps.attrs)[0])
        name = f"{forecast['season']} {forecast['year']}, lead {forecast['lead']}"
        name += " (a past season, not a current outlook)" * forecast["over"]
        if pd.isna(headline["or_worse"]):
            return f"{name}: no forecast, since every cell lacks an observed month."
        return (
            f"{name}: {category} drought or worse expected on {headline['or_worse']:.0f}% of the "
            f"area (80% interval {headline['low']:.0f}-{headline['high']:.0f}%; "
            f"normal {normal:.0f}%). {self._verdict(forecast)}"
        )

    def _verdict(self, forecast: dict[str, Any]) -> str:
        run = self.facts["headline"], forecast["season"], forecast["lead"]
        shown = self.skill.set_index(["model", "season", "lead"]).get("skill_shown", {})
        return "Skill is shown." if shown.get(run) else "No skill is shown."

    def _scores(self) -> tuple[str, pd.DataFrame] | None:
        facts = self.facts
        if "hindcast" not in facts["stages"]:
            return None
        table = self.skill.pivot_table("rpss", ["season", "lead"], "model")
        table = table.sort_index(ascending=False)
        first, last = facts["years"]
        caption = f"Hindcast RPSS, {first}-{last}, {facts['scheme']} scheme (0 is no skill"
        caption += "; the classifiers are uncalibrated)" if facts["raw"] else ")"
        shown = table[facts["models"]].drop(columns="climatology").rename_axis(columns=None)
        shown = shown.round(2) + 0.0
        if "skill_shown" in self.skill:
            own = self.skill[self.skill["model"] == facts["headline"]].set_index(["season", "lead"])
            shown["skill shown"] = own["skill_shown"].map({True: "yes", False: "no"})
        return caption, shown

    def _files(self) -> str:
        names = (name for stage in self.facts["stages"] for name in _SHOWN_FILES[stage])
        return f"In {self.folder}: {', '.join(n for n in names if (self.folder / n).exists())}"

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
