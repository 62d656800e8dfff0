"""A study's observations on one grid and one unbroken time axis."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from gridcast.conventions import FEWEST_YEARS, month_in_words, month_stamps, this_month
from gridcast.errors import GridcastError
from gridcast.grid.boxes import Box
from gridcast.sources.records import Record
from gridcast.study.schema import Study, at
from gridcast.workflow.observed_cells import ObservationReader, Years

NORMAL_PERIOD = (1991, 2020)
_STALE_AFTER = 3  # months


@dataclass(frozen=True)
class Observed:
    data: xr.Dataset
    index_name: str
    calibration: Years
    first: int
    last: int
    records: list[Record]
    notes: list[str]


def load_observed(study: Study, sources: dict[str, Record], outline: Box | None) -> Observed:
    """Open the observations that the study's index needs. `outline` is its boundary's box."""
    reader = ObservationReader(study, sources, outline)
    target = "index" if study.observations.index else "precipitation"
    chains = {target: reader.chain(target)}
    index_name, names = _index_and_variables(study, chains[target][0], reader.notes)
    chains |= {name: reader.chain(name) for name in names if name not in (target, "elevation")}

    first, last = _common_months(study, chains)
    calibration = _calibration(study, first, last, chains[target][0], reader.notes)
    chains = {
        name: _usable(chain, calibration, last, reader.notes) for name, chain in chains.items()
    }
    first, last = _common_months(study, chains)
    if study.forecast.issue is None and study.observations.years is None:
        reader.notes += _why_not_later([chain[-1] for chain in chains.values()])

    for name, chain in chains.items():
        for record in chain:
            reader.screen(name, record, last)

    time = month_stamps(np.arange(first, last + 1))
    like = reader.trimmed(chains[target][0].values).reindex(time=time)
    variables = {
        name: reader.joined(name, chain, like, calibration) for name, chain in chains.items()
    }
    reader.note_lacking(like)
    if "elevation" in names:
        variables["elevation"] = reader.elevation(like)
    data = xr.Dataset(variables)
    if "spei" in (index_name, *study.index.also) and not {"pet", "lat"} & {*data.variables}:
        with at(study, "observations.precipitation"):
            raise GridcastError(
                f"SPEI needs a latitude for PET, and {chains[target][0].title} gives none. "
                "Add it, such as lat = 30.0, or for several stations a lat column to their table."
            )
    if "season_months" in like.attrs:
        data.attrs["season_months"] = int(like.attrs["season_months"])
    records = [record for chain in chains.values() for record in chain]
    return Observed(data, index_name, calibration, first, last, records, reader.notes)


def _index_and_variables(study: Study, target: Record, notes: list[str]) -> tuple[str, list[str]]:
    """The index, and the observations that it uses. An unused one must not shorten the record."""
    given = list(study.observations.sources)
    if given == ["index"]:
        return "index", given
    has_heat = "temperature" in given or "tmin" in given
    name = study.index.name or ("spei" if has_heat or "pet" in given else "spi")
    if target.is_yearly:
        name = study.index.name or "spi"
    with at(study, "index"):
        for asked in (name, *study.index.also):
            if target.is_yearly and asked not in ("spi", "departure"):
                raise GridcastError(f'Seasonal totals give no {asked.upper()}. Set name = "spi".')
            needs = {"spei": ("temperature", "pet"), "spti": ("temperature",)}.get(asked)
            if needs and not has_heat and not set(needs) & set(given):
                raise GridcastError(
                    f"{asked.upper()} needs {' or '.join(needs)} under [observations]. "
                    'Add it, or set name = "spi".'
                )
    used = given if {"spei", "spti"} & {name, *study.index.also} else ["precipitation"]
    if unused := [variable for variable in given if variable not in used]:
        notes.append(f"{name.upper()} does not use {', '.join(unused)}.")
    return name, used


def _common_months(study: Study, chains: dict[str, list[Record]]) -> tuple[int, int]:
    first = max(chain[0].first for chain in chains.values())
    last = min(chain[-1].last for chain in chains.values())
    spans = "; ".join(
        f"{name} ({record.title}) runs from {record.span}"
        for name, chain in chains.items()
        for record in chain
    )
    years = min(
        max(record.years_between(first, last) for record in chain) for chain in chains.values()
    )
    with at(study, "observations"):
        if first > last:
            raise GridcastError(f"The records do not overlap: {spans}. Use records that do.")
        if years < FEWEST_YEARS:
            raise GridcastError(
                f"There are {years} years of data, and {FEWEST_YEARS} are needed: {spans}. "
                "Use longer records."
            )
    return first, last


def _why_not_later(records: list[Record]) -> list[str]:
    """What keeps the issue month back, if another source would not. Rain comes first."""
    slowest = min(records, key=lambda record: record.last)
    successor = slowest.source.successor
    is_stale = successor and slowest.last < this_month() - _STALE_AFTER
    if slowest.last == records[0].last and not is_stale:
        return []
    note = f"The observations end in {month_in_words(slowest.last)} with {slowest.title}."
    if slowest.last < records[0].last:
        note += f" Rain runs to {month_in_words(records[0].last)}, and SPI needs rain alone."
    if is_stale:
        note += f' For a current outlook, add continued_by = {{ source = "{successor}" }} to it.'
    return [note]


def _calibration(study: Study, first: int, last: int, target: Record, notes: list[str]) -> Years:
    whole = first // 12, last // 12
    if study.index.calibration is None:
        slack = 11 if target.is_yearly else 0
        covers = (
            first - slack <= NORMAL_PERIOD[0] * 12 and last + slack >= NORMAL_PERIOD[1] * 12 + 11
        )
        return NORMAL_PERIOD if covers else whole
    asked = study.index.calibration
    held = max(asked[0], whole[0]), min(asked[1], whole[1])
    if (years := max(held[1] - held[0] + 1, 0)) < FEWEST_YEARS:
        with at(study, "index.calibration"):
            raise GridcastError(
                f"{asked[0]}-{asked[1]} holds {years} years of the observations, which cover "
                f"{whole[0]}-{whole[1]}, and {FEWEST_YEARS} are needed. Choose more of those years."
            )
    if held != asked:
        notes.append(
            f"The observations cover only {held[0]}-{held[1]} of the calibration period "
            f"{asked[0]}-{asked[1]}, so the index is fitted on those years."
        )
    return held


def _usable(chain: list[Record], calibration: Years, last: int, notes: list[str]) -> list[Record]:
    """The records to join. One with too few calibration years to be matched is replaced whole."""
    window = calibration[0] * 12, calibration[1] * 12 + 11
    while len(chain) > 1 and chain[0].last < last:
        own = chain[0]
        shared = (max(window[0], *(record.first for record in chain)), min(window[1], own.last))
        if own.years_between(*shared) >= FEWEST_YEARS:
            return chain
        chain = chain[1:]
        notes.append(
            f"{own.title} ends in {month_in_words(own.last)}, and shares under "
            f"{FEWEST_YEARS} calibration years with what would continue it. "
            f"{chain[0].title} is used for the whole record."
        )
    return chain[:1]
