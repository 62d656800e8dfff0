"""run.json and area.csv, which describe a folder's results as a whole."""

import json
import shutil
from datetime import date
from pathlib import Path
from typing import Any

import xarray as xr

from gridcast.conventions import month_label, this_month
from gridcast.forecast.settings import HEADLINE
from gridcast.indices.flags import count_flags
from gridcast.workflow.areas import part_of
from gridcast.workflow.folder import Folder
from gridcast.workflow.forecast_stage import forecast_name
from gridcast.workflow.job import Job
from gridcast.workflow.store import versions

FORMAT_VERSION = 1


def write_manifest(
    job: Job, folder: Folder, stages: list[str], notes: list[str], out: Path
) -> None:
    """Describe the results of `stages`, which are those that match the study as it stands."""
    with (out / "area.csv").open("wb") as whole:
        for stage in stages:
            with (folder.path / part_of(stage)).open("rb") as rows:
                if stage != stages[0]:
                    rows.readline()
                shutil.copyfileobj(rows, whole)
    bulletin = job.study.bulletin
    logo = bulletin.logo and shutil.copyfile(
        bulletin.logo, out / f"bulletin-logo{bulletin.logo.suffix}"
    )
    facts = _facts(job, folder, stages) | {
        "notes": [*job.inputs.notes, *notes],
        "bulletin": bulletin.model_dump() | {"logo": logo and logo.name},
    }
    text = json.dumps(facts, indent=1, ensure_ascii=False, default=str)
    (out / "run.json").write_text(text, encoding="utf-8")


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
        "index": job.target.index,
        "pet_method": job.pet_method,
        "calibration": job.target.calibration,
        "issue": month_label(job.inputs.issue),
        "scheme": job.scheme.name,
        "block": job.scheme.block,
        "gap": job.scheme.gap,
        "years": scored,
        "raw": settings.raw,
        "models": settings.outputs,
        "headline": HEADLINE,
        "categories": {"names": settings.categories.names, "limits": settings.categories.limits},
        "seasons": [
            {"name": s.name, "first": s.first, "last": s.last, "span": s.span} for s in seasons
        ],
        "forecasts": forecasts if "forecast" in stages else [],
        "cells": int(inside.any(axis=0).sum()),
        "flags": {s.name: count_flags(flags[n][inside[n]]) for n, s in enumerate(seasons)},
        "weights": study.region.weights and study.region.weights.path.name,
        "credits": job.inputs.credits,
    }
