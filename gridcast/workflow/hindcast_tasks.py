"""What the hindcast stage has its workers do: to each tile, to each run, and to each file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from gridcast.conventions import TERCILES, Array, Arrays, or_worse, space_dims
from gridcast.decisions.areas import AreaTable
from gridcast.decisions.chances import Draws, ZoneOutlook, batches, zone_outlook
from gridcast.decisions.triggers import Rule, ZoneRecord, of_run
from gridcast.folds import Scheme
from gridcast.forecast.explain import row_totals
from gridcast.forecast.predict import described
from gridcast.forecast.rain import RAIN_MODELS
from gridcast.forecast.steps import Hindcast, Laid, on_years
from gridcast.forecast.target import Target
from gridcast.grid.area import area_sums
from gridcast.grid.tiles import Tile, Tiling
from gridcast.io.packed import Chunks, PackedFile, Packer, Part, Parts, as_stored, stored_parts
from gridcast.io.text import write_table
from gridcast.models.chain import HEADLINE
from gridcast.results import File
from gridcast.seasons import SeasonLead
from gridcast.verification.deterministic import ratio
from gridcast.verification.tally import Question, added, tally
from gridcast.verification.verify import question_for, skill_of_run, skill_table, verify_area
from gridcast.workflow.store import DiskStore, OnDisk

YEARS_A_CHUNK = 16  # so that a chunk stays as it is when a year is added
_RAIN_OBSERVED = {"observed": "rain_total", "observed_tercile": "rain_tercile"}
# Verification's first event is near or below normal, whose scores are those of its opposite.
_RAIN_SCORES = {
    **{score: score for score in ("rpss", "rpss_esp", "ignorance")},
    **{f"{score}_below": f"{score}_below" for score in ("roc_area", "bss", "reliability_slope")},
    **{score: f"{score}_above" for score in ("roc_area", "bss", "reliability_slope")},
}


@dataclass(frozen=True)
class Tally:
    maps: Arrays
    by_year: Arrays


@dataclass(frozen=True)
class Totals:
    """What some cells add up to over the whole region."""

    judged: Array
    """(1, model, year)"""
    affected: Array
    selected: Array
    """How often each row of the pool was kept."""
    covered: Array
    """The weight of the seasons whose rain fell in its 10-90% range, and of them all."""

    def __add__(self, other: "Totals") -> "Totals":
        selected = row_totals(np.arange(len(other.selected)), self.selected, other.selected)
        areas = self.judged + other.judged, self.affected + other.affected
        return Totals(*areas, selected, self.covered + other.covered)


@dataclass(frozen=True)
class Digest:
    """All that is wanted of a tile's hindcast. Each later task reads only its own field."""

    cell: Array
    chunks: dict[str, Parts]
    """By file."""
    tallies: dict[str, Tally]
    """Of the `index`, and of the `rain`."""
    observed: Arrays
    draws: Draws
    totals: Totals


@dataclass(frozen=True)
class Digester:
    """Turns a tile's hindcast into its `Digest`, on the files' `years`."""

    years: tuple[int, ...]
    target: Target
    models: tuple[str, ...]
    scheme: Scheme
    labels: dict[str, object]
    kind = Digest

    def __call__(self, found: Hindcast, laid: Laid, tile: Tile) -> Digest:
        maps, weight, covered = found.maps, laid.weight * laid.scored, np.zeros(2)
        if self.target.rain:
            total, low, high = (maps[f"rain_{n}"] for n in ("total", "quantile_10", "quantile_90"))
            judged = np.isfinite(maps["rain_tercile"] + low)
            covered = np.array([judged & (low <= total) & (total <= high), judged]).sum(1) @ weight
        areas = area_sums(or_worse(maps["probability"], axis=2), weight[None])
        draws = Draws.of(maps, found.ranks, found.fold, laid.scored, self.target.categories)
        whole = on_years(found, np.array(self.years))
        return Digest(
            found.cell,
            self._chunks(whole, Packer(tile, found.cell, {"model": 1, "year": YEARS_A_CHUNK})),
            self._tallies(maps, laid),
            {name: whole[name] for name in ("observed", *_RAIN_OBSERVED.values()) if name in whole},
            draws,
            Totals(*areas, row_totals(found.selected[..., laid.scored], np.zeros(0)), covered),
        )

    def _chunks(self, maps: Arrays, pack: Packer) -> dict[str, Parts]:
        def part(name: str, values: Array, before: Sequence[str], *after: str) -> Part:
            """With a season and a lead before its years."""
            values = np.expand_dims(values, (len(before), len(before) + 1))
            dims, attrs = (*before, "season", "lead", "year", *after), described(name, self.target)
            return pack(values, dims, attrs | self.labels, "chance" if after else "fine")

        found: dict[str, Parts] = {
            File.HINDCAST: {
                "probability": part("probability", maps["probability"], ["model"], "category"),
                "expected": part("expected", maps["expected"], ["model"]),
            }
        }
        if self.target.rain:
            chances = maps[name := "rain_probability"]
            found[File.RAIN_HINDCAST] = {
                "probability": part(name, chances[-1], [], "tercile"),
                "baseline_probability": part(name, chances[:-1], ["baseline"], "tercile"),
            }
        return found

    def _tallies(self, maps: Arrays, laid: Laid) -> dict[str, Tally]:
        """Of the probabilities as they are stored, so that `verify` finds the same in the file."""
        cases = {"index": (maps["probability"], maps["expected"], maps["observed"])}
        if self.target.rain:
            chances = maps["rain_probability"][:, :, ::-1]
            cases["rain"] = (
                chances,
                np.full_like(chances[:, :, 0], np.nan),
                maps["rain_tercile"] - 1,
            )
        found = {}
        for kind, (chances, expected, observed) in cases.items():
            seen = np.where(laid.scored, observed, np.nan)
            forecasts = as_stored(chances).swapaxes(1, 2), expected
            found[kind] = Tally(*tally(*forecasts, seen, laid.weight, self.question(kind)))
        return found

    def question(self, kind: str) -> Question:
        if kind == "rain":
            return question_for(TERCILES, RAIN_MODELS, self.scheme.name)
        return question_for(self.target.categories, self.models, self.scheme.name)


@dataclass(frozen=True)
class Scores:
    """One run's pooled scores; for the index, its part of skill.nc too."""

    table: pd.DataFrame
    shown: Array
    """The cells in which the blend has shown skill."""
    selected: Array
    axes: xr.Dataset
    chunks: OnDisk[Chunks] | None


def score(
    tiles: Sequence[OnDisk[Digest]],
    kind: str,
    run: SeasonLead,
    digester: Digester,
    like: xr.DataArray,
    store: DiskStore,
) -> Scores:
    """Verify the `index` or the `rain`. `like` is a blank map with the file's attributes."""
    maps: Arrays = {}

    def sums() -> Iterator[Arrays]:
        for held in tiles:
            own, cells = held.field("tallies", kind), held.field("cell")
            for name, values in own.maps.items():
                if name not in maps:
                    maps[name] = np.full(
                        (len(values), like.size), 0 if name == "cases" else np.nan, "f4"
                    )
                maps[name][:, cells] = values
            yield own.by_year

    by_year, totals = added(sums()), _totals(tiles)
    labelled = like.assign_coords(season=run.season.name, lead=run.lead)
    skill = skill_of_run(maps, by_year, digester.question(kind), labelled)
    table, shown = skill_table(skill), skill["significant"].sel(model=HEADLINE).to_numpy().ravel()
    if kind == "rain":
        ends = ("", "_low", "_high")
        names = {old + end: new + end for old, new in _RAIN_SCORES.items() for end in ends}
        table = table.loc[:, :"skill_shown_esp"].join(table[list(names)].rename(columns=names))
        coverage = np.where(table["model"] == HEADLINE, ratio(*totals.covered), np.nan)
        return Scores(table.assign(coverage=coverage), shown, totals.selected, xr.Dataset(), None)
    parts = {
        str(name): packed(one.variable, digester.labels, {"model": 1})
        for name, one in skill.items()
    }
    axes = skill.coords.to_dataset().drop_vars(["season", "lead"]).assign_attrs(skill.attrs)
    return Scores(table, shown, totals.selected, axes, store.hold(Chunks(parts)))


def packed(variable: xr.Variable, labels: Mapping[str, object], sizes: Mapping[str, int]) -> Part:
    """A whole variable, with any map as one chunk."""
    space = {dim: variable.sizes[dim] for dim in space_dims(variable)}  # type: ignore[arg-type]
    pack = Packer(Tiling(space, space).tiles[0], None, sizes) if space else Packer()
    return pack.variable(variable, labels)


def _totals(tiles: Sequence[OnDisk[Digest]]) -> Totals:
    first, *others = (held.field("totals") for held in tiles)
    return sum(others, first)


@dataclass(frozen=True)
class Zoning:
    """What one run's zones need."""

    run: SeasonLead
    table: AreaTable
    weights: sparse.csr_array
    rule: Rule
    event: int
    cells_show_skill: bool


def sum_zones(
    tiles: Sequence[OnDisk[Digest]], zoning: Zoning, digester: Digester, path: Path
) -> dict[File, pd.DataFrame]:
    """Write a run's rows of area.csv to `path`, and return its rows of the zones' other tables."""
    (season, lead), table, share = zoning.run, zoning.table, zoning.rule.share
    cells, groups, found = [held.field("cell") for held in tiles], batches(zoning.weights), []
    for rows in groups:
        weights = zoning.weights[rows].tocsc()
        touched = np.diff(weights.indptr) > 0
        near = [number for number, own in enumerate(cells) if touched[own].any()] or [0]
        found.append(
            zone_outlook(((tiles[n].field("draws"), weights[:, cells[n]]) for n in near), share)
        )
    outlook, totals, scores = ZoneOutlook.joined(found, groups), _totals(tiles), []
    found.clear()

    def areas() -> Iterator[pd.DataFrame]:
        """Only the whole region has rows for every model, which keeps the table small."""
        labels, judged = {"lead": lead, "kind": "hindcast"}, outlook.observed_judged[..., 0]
        came = np.nan_to_num(outlook.observed[..., : len(table.categories.limits)])
        others = [table.others(totals.judged, totals.affected, digester.models, **labels)]
        seen = table.observed(judged, came * judged[..., None] / 100)
        for rows, observed in zip(table.headline(outlook, share, **labels), seen, strict=True):
            rows, others = pd.concat([*others, rows]), []
            scores.append(verify_area(pd.concat([rows, observed])))
            yield rows

    write_table(areas(), path)
    record = ZoneRecord.of(outlook, table.zones, table.years, digester.scheme, zoning.event, share)
    return {
        File.AREA_SKILL: pd.concat(scores),
        File.TRIGGER_YEARS: of_run(record.yearly(zoning.rule), season.name, lead),
        File.ZONE_SKILL: of_run(record.skill(zoning.cells_show_skill), season.name, lead),
    }


def place_of(data: xr.Dataset, run: SeasonLead) -> dict[str, int]:
    """Where a season and lead lie in a file."""
    labels = {"season": run.season.name, "lead": run.lead}
    return {dim: int(data.get_index(dim).get_loc(label)) for dim, label in labels.items()}


@dataclass(frozen=True)
class Assembly:
    """One file: the runs that have been made anew, and those `carried` from the folder's own."""

    file: File
    header: xr.Dataset
    folder: Path
    carried: list[SeasonLead]

    def write_skill(self, made: Mapping[SeasonLead, OnDisk[Chunks]], out: Path) -> None:
        with PackedFile(out / self.file, self.header) as file:
            for run, held in made.items():
                file.add(held.field("parts"), place_of(self.header, run))
            self._carry(file)

    def write_hindcast(
        self, made: Mapping[SeasonLead, Sequence[OnDisk[Digest]]], out: Path
    ) -> None:
        with PackedFile(out / self.file, self.header) as file:
            for run, tiles in made.items():
                for held in tiles:
                    file.add(held.field("chunks", self.file), place_of(self.header, run))
            self._carry(file)
            with xr.open_dataset(self.folder / File.OBSERVED, engine="netcdf4") as record:
                found = (
                    record[["observed", "scored", "weight"]].sel(year=self.header["year"]).load()
                )
            like, sources = found["observed"], _RAIN_OBSERVED
            if self.file == File.HINDCAST:  # under `forward`, the index is defined anew
                sources = {"observed": "observed"} if self.header.scheme == "forward" else {}
            for name, source in sources.items():
                found[name] = self._observed(like, name, source, made)
            file.add(
                {
                    str(n): packed(one.variable, {}, {"season": 1, "year": 1})
                    for n, one in found.items()
                }
            )

    def _carry(self, file: PackedFile) -> None:
        for run in self.carried:
            with xr.open_dataset(self.folder / self.file, engine="netcdf4") as old:
                was = place_of(old, run)
            for parts in stored_parts(self.folder / self.file, was):
                file.add(parts, place_of(self.header, run))

    def _observed(
        self,
        like: xr.DataArray,
        name: str,
        source: str,
        made: Mapping[SeasonLead, Sequence[OnDisk[Digest]]],
    ) -> xr.DataArray:
        """What came about, in the years that any lead has scored."""
        found = xr.full_like(like, np.nan).assign_attrs(described(source))
        for season in {run.season.name for run in self.carried}:
            with xr.open_dataset(self.folder / self.file, engine="netcdf4") as old:
                found.loc[season] = old[name].sel(season=season).reindex(year=like["year"]).values
        for run, tiles in made.items():
            own = found.sel(season=run.season.name).values.reshape(like.sizes["year"], -1)
            for held in tiles:
                cells = held.field("cell")
                own[:, cells] = np.fmax(own[:, cells], held.field("observed", source))
        return found
