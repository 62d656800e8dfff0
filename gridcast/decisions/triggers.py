"""When to act in each zone, and how acting so would have gone in the past."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from gridcast.conventions import Array, Categories
from gridcast.decisions.areas import long_table
from gridcast.decisions.chances import BELOW_NORMAL, ZoneOutlook, event_names
from gridcast.errors import GridcastError, suggest
from gridcast.folds import Scheme
from gridcast.io.text import read_result_table
from gridcast.results import File, pick
from gridcast.verification.deterministic import ratio
from gridcast.verification.uncertainty import FEWEST_TO_JUDGE, block_draws, value_and_interval
from gridcast.verification.verify import skill_table, verify

POOLED = "(pooled)"
_EVENT = Categories(("none", "event"), (-1.0,))
_ZONES_AT_ONCE = 500
_DECIMALS = 3  # of a percentage, so that a table's figures compare as they were compared here
_RANGES = {
    "share": (0, 100, "a percentage of the zone, such as 50"),
    "one_year_in": (1, 20, "a number of years, such as 5"),
    "cost_loss": (0, 0.99, "the cost of acting over the loss that it avoids, such as 0.2"),
    "threshold": (0, 100, "a percentage chance, such as 40"),
}


@dataclass(frozen=True)
class Rule:
    """Act when a zone's chance of the event reaches a threshold.

    The event is that at least `share` percent of the zone is in `category` or worse, by default the
    mildest. The threshold is that which acts `one_year_in` so many, unless one is fixed.
    """

    category: str | None = None
    share: float = 50
    one_year_in: float = 5
    cost_loss: float = 0.2
    threshold: float | None = None

    def __post_init__(self) -> None:
        for name, (low, high, meaning) in _RANGES.items():
            value = getattr(self, name)
            is_number = isinstance(value, Real) and not isinstance(value, bool)
            if not (is_number and low < value <= high) and (name, value) != ("threshold", None):
                raise GridcastError(
                    f"{name} is {value!r}. Give {meaning}: above {low}, and at most {high}."
                )

    def event(self, categories: Categories, has_rain: bool) -> int:
        """The number of the rule's event among those of `Draws`."""
        names = event_names(categories, has_rain)
        known = {
            name.lower().replace(" ", "-").replace("_", "-"): n for n, name in enumerate(names)
        }
        wanted = str(self.category or names[0]).lower().replace(" ", "-").replace("_", "-")
        if wanted == BELOW_NORMAL and wanted not in known:
            raise GridcastError(
                "A trigger on below-normal rain needs the forecast of rain. Give precipitation, "
                "and leave `rain` on."
            )
        if wanted not in known:
            raise GridcastError(f"'{self.category}' is not a category. {suggest(wanted, names)}")
        return known[wanted]


def economic_value(
    hits: Array, misses: Array, false_alarms: Array, years: Array, cost: float
) -> Array:
    """The share of a perfect forecast's saving over always or never acting (Richardson 2000).

    Acting costs `cost`, and an event that was not acted on costs 1.
    """
    events = hits + misses
    blind = np.minimum(cost * years, events)
    return ratio(blind - cost * (hits + false_alarms) - misses, blind - cost * events)


def acting_threshold(chances: Array, one_year_in: float) -> Array:
    """The lowest threshold that past chances (..., year) reach one year in so many, or less often.

    It is NaN with too few of them, and never lets a chance of nothing act.
    """
    count = np.isfinite(chances).sum(axis=-1, keepdims=True)
    falling = -np.sort(-np.concatenate([chances, np.full(count.shape, np.nan)], axis=-1))
    # Equal chances act together, so the threshold lies above the highest that must not act.
    allowed = np.minimum(np.rint(count / one_year_in), count - 1).astype(int).clip(min=0)
    barred = np.take_along_axis(falling, allowed, axis=-1)
    lowest = np.fmin.reduce(np.where(falling > barred, falling, np.nan), axis=-1)
    threshold = np.where(np.isnan(lowest), rounded(barred[..., 0] + 10.0**-_DECIMALS), lowest)
    return np.where(count[..., 0] >= FEWEST_TO_JUDGE, threshold, np.nan)


@dataclass(frozen=True)
class ZoneRecord:
    """One season and lead's percentage chances (zone, year) of an event, and whether it came."""

    zones: list[str]
    years: Array
    chance: Array
    normal_chance: Array
    happened: Array
    scheme: Scheme

    @classmethod
    def of(
        cls,
        outlook: ZoneOutlook,
        zones: list[str],
        years: Array,
        scheme: Scheme,
        event: int,
        share: float,
    ) -> Self:
        chances = (rounded(one[..., event]) for one in (outlook.chance, outlook.normal_chance))
        return cls(zones, years, *chances, outlook.reaches(share)[..., event], scheme)  # type: ignore[call-arg, arg-type]

    @classmethod
    def from_rows(cls, rows: pd.DataFrame, scheme: Scheme) -> Self:
        """From one season and lead's rows of `yearly`."""
        zones, years = list(rows["zone"].unique()), rows["year"].unique()
        columns = ("chance", "normal_chance", "happened")
        arrays = (rows[name].to_numpy(float).reshape(len(zones), -1) for name in columns)
        return cls(zones, years, *arrays, scheme)  # type: ignore[call-arg]

    def before(self, year: float) -> Self:
        """A study may score years that had not ended at its issue, and no decision may use them."""
        past = self.years < year
        own = {
            name: getattr(self, name)[:, past] for name in ("chance", "normal_chance", "happened")
        }
        return replace(self, years=self.years[past], **own)

    def thresholds(self, rule: Rule) -> Array:
        """Each year's threshold, without its block and gap. Only `blocks` may use later years."""
        # The next year's chance has seen this year's months, as recent conditions or in its window.
        gap = max(self.scheme.gap, 1)
        found = np.full(self.chance.shape, rule.threshold or np.nan, float)
        for start in range(0, len(self.years) * (not rule.threshold), self.scheme.block):
            block = slice(start, start + self.scheme.block)
            first, last = self.years[block][[0, -1]]
            apart = self.years < first - gap
            apart |= (self.years > last + gap) & (self.scheme.name == "blocks")
            found[:, block] = acting_threshold(self.chance[:, apart], rule.one_year_in)[:, None]
        return found

    def _fired(self, thresholds: Array) -> Array:
        return (self.chance >= thresholds) + 0 * (self.chance + thresholds)

    def yearly(self, rule: Rule) -> pd.DataFrame:
        """The rows of trigger_years.csv."""
        thresholds = self.thresholds(rule)
        columns = {
            "chance": self.chance,
            "normal_chance": self.normal_chance,
            "threshold": thresholds,
        }
        columns |= {"fired": self._fired(thresholds), "happened": self.happened}
        return long_table({"zone": self.zones, "year": self.years}, columns)

    def skill(self, cells_show_skill: bool) -> pd.DataFrame:
        """The rows of zone_skill.csv: the whole region, its zones, and those pooled.

        No zone shows skill unless the forecasts of the cells do.
        """
        whole = self._verified(slice(1))
        pooled = self._verified(slice(1, None)) if len(self.zones) > 1 else whole
        names = {
            "cases": "years",
            "bss": "bss",
            "roc_area": "roc_area",
            "significant": "skill_shown",
        }
        maps = [
            one[list(names)].sel(model="blend").isel(season=0, lead=0) for one in (whole, pooled)
        ]
        rows = pd.concat(one.reset_coords(drop=True).to_dataframe() for one in maps)
        rows = rows.rename(columns=names).iloc[: len(self.zones)].assign(zone=self.zones)
        summary = skill_table(pooled).query("model == 'blend'").assign(zone=POOLED)
        scores = [
            f"{s}{end}"
            for s in ("bss", "roc_area", "reliability_slope")
            for end in ("", "_low", "_high")
        ]
        table = pd.concat([rows, summary[["zone", "years", "skill_shown", *scores]]])
        table["skill_shown"] = (table["skill_shown"] > 0) & cells_show_skill
        return table[["zone", "years", *scores, "skill_shown"]].astype(
            {"years": int, "skill_shown": bool}
        )

    def _verified(self, zones: slice) -> xr.Dataset:
        chances = np.array([self.normal_chance[zones], self.chance[zones]]) / 100
        hindcast = xr.Dataset(
            {
                "probability": (("category", "model", "place", "year"), [1 - chances, chances]),
                "observed": (("place", "year"), -self.happened[zones]),
            },
            {"model": ["climatology", "blend"]},
            _EVENT.attrs | {"scheme": self.scheme.name},
        )
        return verify(hindcast, scheduler="synchronous")

    def triggers(self, rule: Rule, now: Array | None, shown: Array) -> pd.DataFrame:
        """The rows of triggers.csv, given each zone's chance `now` and whether skill is `shown`."""
        fired = self._fired(self.thresholds(rule)) + 0 * self.happened
        acted, came, known = fired == 1, self.happened == 1, np.isfinite(fired)
        cases = np.array([acted & came, known & ~acted & came, acted & ~came, known])
        used = known.any(axis=0)
        draws = block_draws(int(used.sum())).T if used.any() else np.zeros((0, 2))
        values = [
            value_and_interval(economic_value(*part @ draws, rule.cost_loss), len(draws))  # type: ignore[call-arg]
            for part in np.split(
                cases[..., used], range(_ZONES_AT_ONCE, len(known), _ZONES_AT_ONCE), axis=1
            )
        ]
        (value, low, high), (hits, misses, false_alarms, years) = (
            np.vstack(values).T,
            cases.sum(axis=-1),
        )
        threshold = acting_threshold(self.chance, rule.one_year_in)
        threshold = np.full(len(known), float(rule.threshold)) if rule.threshold else threshold
        chance = np.full(len(known), np.nan) if now is None else rounded(now)
        verdict = np.where(low > 0, "has saved money", "skilful, but its saving is not proven")
        return pd.DataFrame(
            {
                "zone": self.zones,
                "threshold": threshold,
                "chance": chance,
                "act": pd.arrays.BooleanArray(chance >= threshold, np.isnan(chance + threshold)),
                "years": years,
                "hits": hits,
                "misses": misses,
                "false_alarms": false_alarms,
                "value": value,
                "years_fired": [" ".join(map(str, self.years[row])) for row in acted],
                "value_low": low,
                "value_high": high,
                "skill_shown": shown,
                "verdict": np.where(shown, verdict, "no better than chance"),
            }
        )


def rounded(percent: Array) -> Array:
    return percent.round(_DECIMALS)


def of_run(rows: pd.DataFrame, season: str, lead: int) -> pd.DataFrame:
    """The rows, with their season and lead after the zone."""
    return rows.assign(season=season, lead=lead)[
        list(dict.fromkeys(["zone", "season", "lead", *rows]))
    ]


def stored_records(
    folder: Path, scheme: Scheme
) -> Iterator[tuple[tuple[str, int], ZoneRecord, Array]]:
    """Each season and lead of a study's folder, with its record and where skill is shown."""
    skill = read_result_table(folder / File.ZONE_SKILL)
    for run, rows in read_result_table(folder / File.TRIGGER_YEARS).groupby(
        ["season", "lead"], sort=False
    ):
        record, shown = ZoneRecord.from_rows(rows, scheme), pick(skill, season=run[0], lead=run[1])
        yield run, record, shown["skill_shown"].to_numpy()[: len(record.zones)]


def stored_triggers(
    folder: Path, scheme: Scheme, rule: Rule, now: Mapping[tuple[str, int], tuple[int, Array]]
) -> Iterator[pd.DataFrame]:
    """The rows of triggers.csv, given each forecast's year and its zones' chances."""
    for run, record, shown in stored_records(folder, scheme):
        year, chances = now.get(run, (np.inf, None))
        yield of_run(record.before(year).triggers(rule, chances, shown), *run)
