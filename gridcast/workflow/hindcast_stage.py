"""The hindcast stage: forecasts of past years, their scores, and what they say of each zone."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy import sparse

from gridcast.conventions import Array, Arrays, Categories
from gridcast.decisions.areas import AreaTable
from gridcast.decisions.chances import Draws, ZoneOutlook, batches, zone_outlook
from gridcast.decisions.triggers import ZoneRecord, of_run
from gridcast.forecast.engine import ByTile, Engine
from gridcast.forecast.steps import Hindcast
from gridcast.forecast.store import Held
from gridcast.grid.tiles import task
from gridcast.io.results import tile_writer
from gridcast.io.text import write_table
from gridcast.models.chain import HEADLINE
from gridcast.results import File, pick
from gridcast.seasons import SeasonLead
from gridcast.study.schema import at
from gridcast.verification.deterministic import ratio
from gridcast.verification.verify import skill_table, verify_area
from gridcast.workflow.folder import WORK, Folder, part_of
from gridcast.workflow.hindcast_files import Totals, verified, write_files
from gridcast.workflow.index_stage import area_table
from gridcast.workflow.job import Job
from gridcast.workflow.parallel import compute_each
from gridcast.workflow.store import save

RECORD = Path(WORK) / "record.npz"
"""For the forecast stage, by each run's number: its selections, and where rain has shown skill."""
_TRAINING_SCORES = ("rpss", "heidke", "peirce", "hit_rate", "false_alarm_rate", "roc_area")
# Verification's first event is near or below normal, whose scores are those of its opposite.
_RAIN_SCORES = {
    "rpss": "rpss",
    "rpss_esp": "rpss_esp",
    "ignorance": "ignorance",
    **{f"{score}_below": f"{score}_below" for score in ("roc_area", "bss", "reliability_slope")},
    **{score: f"{score}_above" for score in ("roc_area", "bss", "reliability_slope")},
}


def write_hindcast(
    job: Job, engine: Engine, folder: Folder, ends: Mapping[SeasonLead, int], out: Path
) -> None:
    """`ends` gives the last year of each run's record."""
    with at(job.study, "hindcast"):
        tiles = engine.hindcast(job.scheme, ends)
    totals, skill = _scored(job, engine, folder, tiles, out)
    record = {f"selected.{number}": one.selected for number, one in enumerate(totals.values())}
    if job.settings.raw:
        with TemporaryDirectory(dir=out) as scratch:
            _, training = _scored(
                job, engine, folder, engine.training(job.scheme, ends), Path(scratch)
            )
        keys = ["model", "season", "lead"]
        skill = skill.merge(
            training[[*keys, *_TRAINING_SCORES]], "left", keys, suffixes=("", "_training")
        )
    marks = {name: job.labels[name] for name in ("raw", "synthetic")}
    write_table(skill.assign(**marks), out / File.SKILL_TABLE)
    if job.target.rain:
        rain, shown = _rain_skill(job, engine, totals, out)
        write_table(rain.assign(synthetic=marks["synthetic"]), out / File.RAIN_SKILL)
        skill, record = (
            rain if job.event == len(job.target.categories.limits) else skill,
            record | shown,
        )
    save(out / RECORD, record)
    _write_zones(job, engine, folder, tiles, totals, pick(skill, model=HEADLINE), out)


def _years(tiles: ByTile) -> dict[SeasonLead, Array]:
    return {run: next(filter(None, own)).get().years for run, own in tiles.items()}


def _scored(
    job: Job, engine: Engine, folder: Folder, tiles: ByTile, out: Path
) -> tuple[dict[SeasonLead, Totals], pd.DataFrame]:
    """Write the hindcast's files and skill.nc, and return the pooled scores too."""
    years, tables, writer = np.unique(np.concatenate(list(_years(tiles).values()))), [], None
    totals = write_files(job, engine, tiles, years, folder.path / File.OBSERVED, out)
    with ExitStack() as stack:
        for skill, window, whole in verified(job, engine, out / File.HINDCAST):
            if writer is None:
                axes = skill.coords.to_dataset().drop_vars(list(window)).assign_attrs(skill.attrs)
                header = axes.assign_coords({dim: whole[dim] for dim in window})
                writer = stack.enter_context(
                    tile_writer(out / File.SKILL, header, dict.fromkeys(window, 1))
                )
            writer.write(
                {n: one.assign_attrs(job.labels).variable for n, one in skill.items()}, window
            )
            tables.append(skill_table(skill))
    return totals, pd.concat(tables)


def _rain_skill(
    job: Job, engine: Engine, totals: Mapping[SeasonLead, Totals], out: Path
) -> tuple[pd.DataFrame, Arrays]:
    tables, shown = [], {}
    names = {
        f"{old}{end}": f"{new}{end}"
        for old, new in _RAIN_SCORES.items()
        for end in ("", "_low", "_high")
    }
    scores = verified(job, engine, out / File.RAIN_HINDCAST)
    for number, ((skill, _, _), own) in enumerate(zip(scores, totals.values(), strict=True)):
        table = skill_table(skill)
        table = table.loc[:, :"skill_shown_esp"].join(table[list(names)].rename(columns=names))
        tables.append(
            table.assign(coverage=np.where(table["model"] == HEADLINE, ratio(*own.covered), np.nan))
        )
        shown[f"rain_shown.{number}"] = skill["significant"].sel(model=HEADLINE).to_numpy().ravel()
    return pd.concat(tables), shown


def _batch(
    parts: list[tuple[Held[Hindcast], Array, sparse.sparray]], categories: Categories, share: float
) -> ZoneOutlook:
    """Some zones, from the tiles that they touch, each with its scored cells and its weights."""
    tiles = ((held.get(), scored, weights) for held, scored, weights in parts)
    return zone_outlook(
        (
            (Draws.of(one.maps, one.ranks, one.fold, scored, categories), weights)
            for one, scored, weights in tiles
        ),
        share,
    )


def _zone_outlooks(job: Job, engine: Engine, tiles: ByTile) -> Iterator[ZoneOutlook]:
    tasks, groups = [], {}
    for run, own in tiles.items():
        weights = sparse.csr_array(job.region.weights(run.season.name))
        groups[run] = batches(weights)
        filled = [(held, laid) for held, laid in zip(own, engine.cases[run], strict=True) if held]
        for rows in groups[run]:
            matrix = weights[rows].tocsc()
            touched = np.diff(matrix.indptr) > 0
            near = [pair for pair in filled if touched[pair[1].cell].any()] or filled[:1]
            parts = [(held, laid.scored, matrix[:, laid.cell]) for held, laid in near]
            tasks.append(task(_batch, parts, job.target.categories, job.rule.share))
    found = compute_each(tasks, "Adding up the zones")
    for zones in groups.values():
        yield ZoneOutlook.joined([next(found) for _ in zones], zones)
    next(found, None)


def _write_zones(
    job: Job,
    engine: Engine,
    folder: Folder,
    tiles: ByTile,
    totals: Mapping[SeasonLead, Totals],
    skill: pd.DataFrame,
    out: Path,
) -> None:
    """The hindcast's rows of area.csv with their scores, and the record of the trigger's event."""
    scores, records, rule = [], {}, job.rule

    def areas() -> Iterator[pd.DataFrame]:
        outlooks = _zone_outlooks(job, engine, tiles)
        for (run, years), outlook in zip(_years(tiles).items(), outlooks, strict=True):
            records[run] = ZoneRecord.of(
                outlook, job.region.zones, years, job.scheme, job.event, rule.share
            )
            table = area_table(job, folder, run.season, years)
            for rows, observed in _hindcast_rows(job, table, run.lead, outlook, totals[run]):
                scores.append(verify_area(pd.concat([rows, observed])))
                yield rows

    write_table(areas(), out / part_of("hindcast"))
    write_table(scores, out / File.AREA_SKILL)
    yearly = (of_run(one.yearly(rule), run.season.name, run.lead) for run, one in records.items())
    write_table(yearly, out / File.TRIGGER_YEARS)
    by_zone = (
        of_run(
            one.skill(pick(skill, season=season.name, lead=lead)["skill_shown"].any()),
            season.name,
            lead,
        )
        for (season, lead), one in records.items()
    )
    write_table(by_zone, out / File.ZONE_SKILL)


def _hindcast_rows(
    job: Job, table: AreaTable, lead: int, outlook: ZoneOutlook, totals: Totals
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """A few zones' rows at a time, with those of what came about.

    Only the whole region has rows for every model, which keeps the table small.
    """
    labels, judged = {"lead": lead, "kind": "hindcast"}, outlook.observed_judged[..., 0]
    came = (
        np.nan_to_num(outlook.observed[..., : len(table.categories.limits)])
        * judged[..., None]
        / 100
    )
    others = [table.others(totals.judged, totals.affected, job.settings.outputs, **labels)]
    headline = table.headline(outlook, job.rule.share, **labels)
    for rows, observed in zip(headline, table.observed(judged, came), strict=True):
        yield pd.concat([*others, rows]), observed
        others = []
