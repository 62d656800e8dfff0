"""A run's results as pages and pictures show them: by outlook, on the ground, since last issue."""

import datetime
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from gridcast.conventions import (
    WHOLE_REGION,
    month_in_words,
    month_number,
    space_dims,
    variable_name,
)
from gridcast.grid.shapes import Boundary, Zones, read_shapes
from gridcast.grid.zones import ZoneWeights, zone_weights
from gridcast.io.text import file_stem
from gridcast.products.ground import Ground, same_cells
from gridcast.products.scales import leans, normal_chance
from gridcast.products.style import plain, season_title
from gridcast.results import File, Results, pick
from gridcast.seasons import Season

RECENT_YEARS = 10
_USUAL_NAMES = {
    "air": "Air temperature",
    "dmi": "Indian Ocean dipole",
    "hgt": "Height of a pressure level",
    "nao": "North Atlantic Oscillation",
    "nino34": "El Niño (Niño 3.4)",
    "nmme": "Climate models' forecasts (NMME)",
    "pdo": "Pacific Decadal Oscillation",
    "pet": "Evaporative demand",
    "rhum": "Humidity",
    "slp": "Sea level pressure",
    "sst": "Sea surface temperature",
    "tmax": "Day temperature",
    "tmin": "Night temperature",
    "uwnd": "Eastward wind",
    "vwnd": "Northward wind",
    "wpg": "West Pacific gradient",
}


@dataclass(frozen=True, eq=False)
class Outlook:
    """One season's forecast. `over` is true once the season has ended."""

    season: Season
    year: int
    lead: int
    over: bool
    file: str
    results: Results

    @property
    def name(self) -> str:
        return season_title(self.season.name) + self._date

    @property
    def drawn_season(self) -> str:
        """The season's name, or its months where the name cannot be drawn."""
        return plain(season_title(self.season.name), self.season.span, 30)

    @property
    def drawn_name(self) -> str:
        return self.drawn_season + self._date

    @property
    def _date(self) -> str:
        return f" (to {month_in_words(self.end)})" if self.season.ahead else f" {self.year}"

    @property
    def stem(self) -> str:
        return f"{file_stem(self.season.name)}-{self.year}"

    @property
    def end(self) -> int:
        return self.season.end(self.year)

    @property
    def drivers(self) -> str:
        return f"{File.DRIVERS}/{Path(self.file).name}"

    @property
    def has_rain(self) -> bool:
        return "rain_below" in self.fields

    @cached_property
    def fields(self) -> xr.Dataset:
        """The forecast file, whose maps are read one at a time and not kept."""
        return self.results.open(self.file, cache=False)

    def close(self) -> None:
        if "fields" in vars(self):
            self.fields.close()


@dataclass(frozen=True)
class Change:
    """The earlier issue's month, outlook and `zones`, and the change in chance by cell."""

    since: int
    earlier: Outlook
    before: pd.DataFrame
    field: xr.DataArray | None


class _Areas(NamedTuple):
    """The little of area.csv that is shown."""

    regional: pd.DataFrame
    forecast: pd.DataFrame
    """The headline's rows."""
    observed: pd.Series
    """The share in the mildest drought or worse, by season, year and zone."""


class View(Results):
    """Results to be drawn, beside those of the `previous` issue. Use it in a `with`."""

    def __init__(self, folder: Path | str, previous: Path | None = None) -> None:
        super().__init__(folder)
        self.previous = View(previous) if previous else None
        self.drought = self.categories.names[1]
        self.index = "Index" if self.facts["index"] == "index" else str(self.facts["index"]).upper()
        self.rule: dict[str, Any] = self.facts.get("triggers") or {}
        self._zones: dict[Outlook, pd.DataFrame] = {}
        self.outlooks = sorted(map(self._outlook, self.facts["forecasts"]), key=lambda one: one.end)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for outlook in self.outlooks:
            outlook.close()
        if "skill_maps" in vars(self):
            self.skill_maps.close()
        if self.previous:
            self.previous.__exit__()

    def _outlook(self, entry: dict[str, Any]) -> Outlook:
        season, today = self.seasons[entry["season"]], datetime.date.today()
        over = entry["over"] or season.end(entry["year"]) < month_number(today.year, today.month)
        file = f"{File.FORECASTS}/{Path(entry['file']).name}"
        return Outlook(season, int(entry["year"]), int(entry["lead"]), bool(over), file, self)

    @cached_property
    def skill_maps(self) -> xr.Dataset:
        return self.open(File.SKILL, cache=False)

    @cached_property
    def conditions(self) -> xr.Dataset:
        if not self.holds(File.CONDITIONS):
            return xr.Dataset()
        with self.open(File.CONDITIONS) as conditions:
            return conditions.load()

    @cached_property
    def shapes(self) -> tuple[Boundary | None, Zones | None]:
        return read_shapes(self.folder / File.REGION)

    @cached_property
    def ground(self) -> Ground:
        """Maps take in every cell with a record or a forecast, so that gaps show as gaps."""
        with self.open(File.OBSERVED) as record:
            scored = record["scored"].transpose("season", *space_dims(record)).load()
        seen = (scored.to_numpy() > 0).any(axis=0)
        for field in map(self.chance, self.outlooks):
            seen |= np.isfinite(field.transpose(*space_dims(scored)).to_numpy())
        cells = scored.isel(season=0, drop=True).copy(data=np.where(seen, 1.0, np.nan))
        return Ground(cells if space_dims(cells) else cells.expand_dims(place=[""]), *self.shapes)

    @cached_property
    def weights(self) -> ZoneWeights:
        """The cells of each zone that area.csv names."""
        boundary, zones = self.shapes
        if zones and not set(zones.names) & set(self.zone_names):
            zones = None
        return zone_weights(self.ground.like, boundary, zones)

    @property
    def single(self) -> bool:
        """Whether there is one place only, so that no map can be drawn and no area shared out."""
        return self.ground.like.size == 1

    @property
    def places_are_zones(self) -> bool:
        """Whether each zone is one place, so that its figure is a chance and not an area."""
        places = set(self.ground.names) if self.ground.kind != "grid" else set()
        return self.single or (bool(places) and set(self.zone_names[1:]) <= places)

    @property
    def whole(self) -> str:
        """What the percentages in area.csv are shares of."""
        if self.facts.get("weights"):
            return "weighted area"
        return (
            "area" if self.ground.kind == "grid" or "area" in self.ground.like.coords else "places"
        )

    @property
    def trigger_category(self) -> str | None:
        """None for a trigger on rain."""
        wanted = variable_name(self.rule.get("category") or self.drought).lower()
        return next((n for n in self.categories.names if variable_name(n).lower() == wanted), None)

    @property
    def groups(self) -> dict[str, str]:
        return self.shapes[1].groups if self.shapes[1] else {}

    @property
    def part(self) -> str:
        """What a zone is called."""
        zones = self.shapes[1]
        if zones and (zones.groups or "geoboundaries" in zones.source.lower()):
            return "district"
        return "place" if self.places_are_zones else "zone"

    def predictor_label(self, name: str) -> str:
        """An input's name in words."""
        return _USUAL_NAMES.get(name.lower(), name[:1].upper() + name[1:].replace("_", " "))

    def has_predictors(self, outlook: Outlook) -> bool:
        """Whether the forecast drew on anything beyond the region's own record."""
        if not self.holds(outlook.drivers):
            return False
        with self.open(outlook.drivers) as root:
            return root.sizes.get("predictor", 0) > 1

    def analogues(self, outlook: Outlook) -> list[tuple[int, float]]:
        """The past years most like this one, with the index that followed."""
        if not self.has_predictors(outlook):
            return []
        with self.open(outlook.drivers) as root:
            pairs = zip(root["analogue_year"].values, root["analogue_index"].values, strict=True)
        return [(int(year), float(index)) for year, index in pairs if np.isfinite(index)]

    def drivers(self, outlook: Outlook) -> Path:
        return self.path(outlook.drivers)

    def chance(self, outlook: Outlook, category: str = "", model: str = "") -> xr.DataArray:
        """The probability of a category or worse; by default the mildest, by the headline."""
        prefix = f"{variable_name(model)}_" if model else ""
        name = variable_name(category or self.drought)
        return outlook.fields[f"{prefix}probability_{name}_or_worse"]

    def normal(self, outlook: Outlook, category: str = "") -> float:
        """The chance of a category or worse in a normal year; by default, of the mildest."""
        return normal_chance(outlook.fields.attrs, category or self.drought)

    def scores(self, outlook: Outlook) -> pd.DataFrame:
        """The pooled scores of an outlook's season and lead, by model."""
        return pick(self.skill, season=outlook.season.name, lead=outlook.lead).set_index("model")

    def own_rows(self, name: str, outlook: Outlook) -> pd.DataFrame | None:
        """An outlook's rows of a small table, if the run has it."""
        if not self.holds(name):
            return None
        table, own = self.table(name), {"year": outlook.year, "lead": outlook.lead}
        rows = pick(table, season=outlook.season.name, **{k: own[k] for k in own if k in table})
        return rows if len(rows) else None

    def by_zone(self, name: str, outlook: Outlook) -> pd.DataFrame | None:
        rows = self.own_rows(name, outlook)
        return None if rows is None else rows.set_index("zone").reindex(self.zone_names)

    def exposure(self, outlook: Outlook) -> dict[str, pd.DataFrame]:
        """Each layer's exposure to the mildest drought or worse, by zone."""
        if (rows := self.own_rows(File.EXPOSURE, outlook)) is None:
            return {}
        layers = pick(rows, category=self.drought).groupby("layer", sort=False)
        return {str(name): own.set_index("zone").reindex(self.zone_names) for name, own in layers}

    def expected_area(self, outlook: Outlook, category: str = "") -> pd.DataFrame:
        """The headline forecast's rows of area.csv, by zone."""
        rows = pick(self._areas.forecast, season=outlook.season.name, year=outlook.year)
        return pick(rows, category=category or self.drought).set_index("zone")

    @property
    def has_zone_chances(self) -> bool:
        """If not, a zone's headline is the mean chance of its cells: its expected area."""
        return "chance" in self._areas.forecast and not self.places_are_zones

    def zones(self, outlook: Outlook) -> pd.DataFrame:
        """`expected_area` with each zone's `headline`, its `normal`, and its class, `lean`."""
        if outlook not in self._zones:
            rows = self.expected_area(outlook).reindex(self.zone_names)
            if self.has_zone_chances:
                rows = rows.assign(headline=rows["chance"], normal=rows["normal_chance"])
            else:
                rows = rows.assign(headline=rows["or_worse"], normal=100 * self.normal(outlook))
            self._zones[outlook] = rows.assign(lean=leans(rows["headline"], rows["normal"]))
        return self._zones[outlook]

    def zone_means(self, field: xr.DataArray) -> pd.Series:
        """Each zone's mean over the cells that have a value."""
        values, weights = self.ground.flat(field).astype(float), self.weights
        sums = pd.Series(weights.matrix @ np.nan_to_num(values), weights.names)
        return (sums / (weights.matrix @ np.isfinite(values))).reindex(self.zone_names)

    def regional_rows(self, outlook: Outlook) -> pd.DataFrame:
        """The whole region's rows of a season, without outcomes later than the issue month."""
        rows = pick(self._areas.regional, season=outlook.season.name)
        return rows[(rows["kind"] == "forecast") | (outlook.season.end(rows["year"]) <= self.issue)]

    def observed_area(self, season: Season) -> pd.DataFrame:
        """The percentage in the mildest drought or worse to the issue month, as years by zones."""
        seen = self._areas.observed
        seen = seen[seen.index.get_level_values("season") == season.name].droplevel("season")
        table = seen.unstack().reindex(columns=self.zone_names).dropna(how="all")
        return table[season.end(table.index) <= self.issue]

    @cached_property
    def zone_names(self) -> list[str]:
        names = self._areas.forecast["zone"], self._areas.observed.index.unique("zone")
        return list(dict.fromkeys([WHOLE_REGION, *names[0], *names[1]]))

    @cached_property
    def _areas(self) -> _Areas:
        kept = [
            (
                pick(piece, zone=WHOLE_REGION),
                pick(piece, kind="forecast", model=self.headline),
                pick(piece, kind="observed", category=self.drought)
                .set_index(["season", "year", "zone"])["or_worse"],
            )
            for piece in self.pieces(File.AREA)
        ]  # fmt: skip
        return _Areas(*map(pd.concat, zip(*kept, strict=True)))


def change_since(results: View, outlook: Outlook) -> Change | None:
    """None unless the earlier issue asked the same of the same season, or of one that rolls."""
    previous = results.previous
    if previous is None or not same_question(previous, results):
        return None
    for earlier in previous.outlooks:
        same = (earlier.season, earlier.year) == (outlook.season, outlook.year)
        if same or rolls_into(earlier.season, outlook.season):
            now, then = results.chance(outlook), previous.chance(earlier)
            before = previous.expected_area(earlier).reindex(results.zone_names)
            if not results.has_zone_chances:
                before["chance"] = before["or_worse"]
            elif previous.rule.get("share") != results.rule.get("share"):
                before["chance"] = np.nan
            field = now - then if same_cells(now, then) else None
            return Change(previous.issue, earlier, before, field)
    return None


def rolls_into(earlier: Season, later: Season | None) -> bool:
    """Whether both are one rolling season, wherever its months lie."""
    if later is None or not later.ahead:
        return False
    return all(getattr(earlier, key) == getattr(later, key) for key in ("name", "length", "ahead"))


def same_question(one: Results, other: Results) -> bool:
    """Whether drought means the same in both."""
    keys = ("index", "pet_method", "calibration", "categories", "synthetic")
    return all(one.facts.get(key) == other.facts.get(key) for key in keys)
