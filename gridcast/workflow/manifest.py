"""run.json and area.csv, which describe a folder's results as a whole."""

import csv
import json
import shutil
from collections.abc import Iterator
from dataclasses import asdict
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import xarray as xr

from gridcast.conventions import month_label, this_month
from gridcast.decisions.chances import event_names
from gridcast.errors import GridcastError
from gridcast.indices.flags import count_flags
from gridcast.io.text import join_tables
from gridcast.models.chain import HEADLINE
from gridcast.results import FORMAT_VERSION
from gridcast.workflow.folder import Folder, part_of
from gridcast.workflow.forecast_stage import forecast_name
from gridcast.workflow.job import Job
from gridcast.workflow.store import versions

_FACTS_OF_THE_INDEX = ("index_to", "seasons", "cells", "flags", "bulletin")
_LONGEST_COMMENTARY_KB = 200
_CSV: dict[str, Any] = {"encoding": "utf-8", "newline": ""}


def _rows(folder: Folder, stage: str) -> Iterator[list[str]]:
    """The header of area.csv, and a stage's rows of it. Its own copy may have been deleted."""
    kind = {"index": "observed"}.get(stage, stage)
    for number, path in enumerate(_parts(folder, stage) or [folder.path / "area.csv"]):
        with path.open(**_CSV) as file:
            rows = csv.reader(file)
            header = next(rows)
            column = header.index("kind")
            yield from [header][number:]
            yield from (row for row in rows if row[column] == kind)


def _parts(folder: Folder, stage: str) -> list[Path]:
    """A stage's own copies of its rows, if they are all there."""
    names = [
        name for name in folder.files(stage) if name.startswith(part_of(stage).as_posix()[:-4])
    ]
    paths = [folder.path / name for name in sorted(names)]
    return paths if all(path.exists() for path in paths) else []


def keeps_areas(folder: Folder, staging: Path, stage: str) -> bool:
    """Whether a stage's new rows of area.csv include all its old ones."""
    if not folder.owns("area.csv"):
        return False
    old = _rows(folder, stage)
    width = len(next(old))  # release 0.1.0 had fewer columns
    with (staging / part_of(stage)).open(**_CSV) as file:
        new = {hash(tuple(row[:width])) for row in csv.reader(file)}
    return all(hash(tuple(row)) in new for row in old)


def continues(folder: Folder, staging: Path) -> bool:
    """Whether a new index only adds to the folder's, so that what rests on that is still true."""
    if not (folder.owns("index.nc") and keeps_areas(folder, staging, "index")):
        return False
    with (
        xr.open_dataset(folder.path / "index.nc", engine="netcdf4") as old,
        xr.open_dataset(staging / "index.nc", engine="netcdf4") as new,
    ):
        # The areas miss a revised month of a season that has not ended; any one scale shows it.
        name = next((name for name in old if name in new), None)
        spans = (slice(start, start + 24) for start in range(0, old.sizes["time"], 24))
        return name is not None and all(
            _same(old[name].isel(time=span), new[name]) for span in spans
        )


def _same(before: xr.DataArray, after: xr.DataArray) -> bool:
    """Whether the months of one index are in the other, to the precision of the file."""
    after = after.reindex(time=before["time"])
    is_close = before.shape == after.shape and np.allclose(before, after, 0, 1e-4, equal_nan=True)
    return is_close and before.identical(after.copy(data=before.data))


def write_manifest(
    job: Job, folder: Folder, current: list[str], notes: list[str], out: Path
) -> None:
    """Describe the folder. The `current` stages match the study as it stands.

    Later stages that an earlier run left, and nothing has made untrue, keep their own description.
    """
    before = folder.facts()
    kept = [one for one in before.get("stages", ()) if one not in current and folder.holds(one)]
    _write_areas(folder, [*current, *kept], out / "area.csv")
    bulletin = job.study.bulletin
    logo = bulletin.logo and shutil.copyfile(
        bulletin.logo, out / f"bulletin-logo{bulletin.logo.suffix}"
    )
    facts = _facts(job, folder, current) | {
        "notes": [*job.inputs.notes, *notes],
        "bulletin": bulletin.model_dump()
        | {"logo": logo and logo.name, "commentary": _commentary(bulletin.commentary)},
    }
    if kept:
        renewed = [*_FACTS_OF_THE_INDEX, *["years"] * ("hindcast" in current)]
        facts = before | {name: facts[name] for name in renewed}
        facts["stages"] = [*current, *kept]
        facts["forecasts"] = before["forecasts"] if "forecast" in kept else []
    text = json.dumps(facts, indent=1, ensure_ascii=False, default=str)
    (out / "run.json").write_text(text, encoding="utf-8")


def _commentary(path: Path | None) -> str | None:
    if path is None:
        return None
    if path.stat().st_size > 1000 * _LONGEST_COMMENTARY_KB:
        raise GridcastError(f"The commentary {path} is over {_LONGEST_COMMENTARY_KB} kB. Cut it.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError as error:
        raise GridcastError(f"The commentary {path} is not text in UTF-8. Save it so.") from error


def _write_areas(folder: Folder, stages: list[str], path: Path) -> None:
    parts: list[Path] = []
    with TemporaryDirectory(dir=folder.work) as scratch:
        for stage in stages:
            if not (own := _parts(folder, stage)):
                own = [Path(scratch) / stage]
                with own[0].open("w", **_CSV) as file:
                    csv.writer(file, lineterminator="\n").writerows(_rows(folder, stage))
            parts += own
        join_tables(parts, path)


def _facts(job: Job, folder: Folder, stages: list[str]) -> dict[str, Any]:
    study, settings, scored = job.study, job.settings, None
    if "hindcast" in stages:
        with xr.open_dataset(folder.path / "hindcast.nc", engine="netcdf4") as hindcast:
            scored = hindcast["year"].to_numpy()[[0, -1]].tolist()
    with xr.open_dataset(folder.path / "observed.nc", engine="netcdf4") as observed:
        flags, inside = observed["flags"].to_numpy(), observed["weight"].to_numpy() > 0
    forecasts = [
        {
            "season": season.name,
            "year": year,
            "lead": lead,
            "file": f"forecast/{forecast_name(season, year)}",
            "over": season.end(year) < this_month(),
        }
        for (season, lead), year in sorted(job.forecasts.items(), key=lambda item: item[0][1])
    ]
    seasons = job.inputs.seasons
    return {
        "format_version": FORMAT_VERSION,
        "title": study.title,
        "synthetic": study.synthetic,
        "version": versions()["gridcast"],
        "made": date.today().isoformat(),
        "stages": stages,
        "index": job.target.index.name,
        "pet_method": job.pet_method,
        "calibration": job.target.calibration,
        "issue": month_label(job.inputs.issue),
        "index_to": month_label(job.inputs.issue),
        "scheme": job.scheme.name,
        "block": job.scheme.block,
        "gap": job.scheme.gap,
        "years": scored,
        "raw": settings.raw,
        "models": settings.outputs,
        "headline": HEADLINE,
        "categories": {
            "names": job.target.categories.names,
            "limits": job.target.categories.limits,
        },
        "seasons": [
            {"name": s.name, "first": s.first, "last": s.last, "span": s.span}
            | {"months": s.length, "ahead": s.ahead}
            for s in seasons
        ],
        "forecasts": forecasts if "forecast" in stages else [],
        "cells": int(inside.any(axis=0).sum()),
        "flags": {s.name: count_flags(flags[n][inside[n]]) for n, s in enumerate(seasons)},
        "triggers": asdict(job.rule)
        | {"category": event_names(job.target.categories, has_rain=True)[job.event]},
        "weights": study.region.weights and study.region.weights.path.name,
        "keep_doubtful_cells": study.region.keep_doubtful_cells,
        "credits": job.inputs.credits,
    }
