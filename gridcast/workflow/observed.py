"""A study's observations on one grid and one unbroken time axis."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from gridcast.conventions import FEWEST_YEARS, month_in_words, month_numbers, month_stamps
from gridcast.errors import GridcastError
from gridcast.grid.boxes import Box, cell_edges, cut_box
from gridcast.grid.continuation import continue_record
from gridcast.grid.regrid import regrid
from gridcast.io.open import open_static
from gridcast.study.schema import Study
from gridcast.workflow.records import Record
from gridcast.workflow.sources import Supply, at

NORMAL_PERIOD = (1991, 2020)
_MARGIN = 3.0
"""Degrees read around a region, which takes in every cell that touches it on grids up to 6."""

_AMOUNTS = ("precipitation", "pet")
_QUANTITY = {"tmin": "temperature", "tmax": "temperature", "index": None}

Years = tuple[int, int]


@dataclass(frozen=True)
class Observed:
    data: xr.Dataset
    index_name: str
    calibration: Years
    first: int
    last: int
    records: list[Record]
    notes: list[str]


def load_observed(study: Study, supplies: dict[str, Supply], outline: Box | None) -> Observed:
    """Open the observations that the study's index needs. `outline` is its boundary's box."""
    reader = _Reader(study, supplies, outline)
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
    if (freshest := chains[target][-1].last) > last:
        slowest = min((chain[-1] for chain in chains.values()), key=lambda record: record.last)
        reader.notes.append(
            f"The observations end in {month_in_words(last)} with {slowest.supply.title}, though "
            f"rain runs to {month_in_words(freshest)}. SPI needs rain alone."
        )

    time = month_stamps(np.arange(first, last + 1))
    like = reader.trimmed(chains[target][0].values).reindex(time=time)
    variables = {
        name: reader.joined(name, chain, like, calibration) for name, chain in chains.items()
    }
    if "elevation" in names:
        variables["elevation"] = reader.elevation(like)
    data = xr.Dataset(variables)
    if "season_months" in like.attrs:
        data.attrs["season_months"] = int(like.attrs["season_months"])
    records = [record for chain in chains.values() for record in chain]
    return Observed(data, index_name, calibration, first, last, records, reader.notes)


class _Reader:
    def __init__(self, study: Study, supplies: dict[str, Supply], outline: Box | None) -> None:
        self.study, self.supplies, self.outline = study, supplies, outline
        self.notes: list[str] = []
        self.window = _padded(study.region.box or outline)

    def chain(self, name: str) -> list[Record]:
        """A variable's record, and those that each run on beyond the one before."""
        key = f"observations.{name}"
        chain: list[Record] = []
        for supply in self.supplies.values():
            if (supply.key == key or supply.key.startswith(f"{key}.")) and supply.files:
                with at(self.study, supply.key):
                    record = Record.of(supply, self._open(name, supply))
                if not chain or record.last > chain[-1].last:
                    chain.append(record)
        if self.window is None and "lat" in (values := chain[0].values).dims:
            lat, lon = values["lat"].to_numpy(), values["lon"].to_numpy()
            self.window = _padded((lon[0], lon[-1], lat[0], lat[-1]))
        return chain

    def _open(self, name: str, supply: Supply) -> xr.DataArray:
        quantity = _QUANTITY.get(name, name)
        usual_name = name if name in ("tmin", "tmax") else None
        try:
            values = supply.open(quantity, supply.source.box or self.window, usual_name)
        except GridcastError:
            if self.window is None or self.study.region.box:
                raise
            values = supply.open(quantity, supply.source.box, usual_name)
            if "lon" in values.coords:
                raise  # only places without coordinates may ignore the boundary
        if "issue" in values.dims:
            raise GridcastError("This is a model's forecast. Move it to [predictors].")
        if "level" in values.dims:
            raise GridcastError("It has several levels. Choose one, such as level = 1000.")
        if (lat := getattr(supply.source, "lat", None)) is not None:
            if "lat" in values.dims or values.sizes.get("place", 1) > 1:
                raise GridcastError("lat is for a single series, and this has several. Remove it.")
            values = values.assign_coords(lat=("place", [lat]) if "place" in values.dims else lat)
        if years := self.study.observations.years:
            held = month_numbers(values["time"]) // 12
            if held[-1] < years[0] or held[0] > years[1]:
                raise GridcastError(
                    f"{supply.title} covers {held[0]}-{held[-1]}, and observations.years is "
                    f"{years[0]}-{years[1]}. Change the years."
                )
            values = values.sel(time=slice(str(years[0]), str(years[1])))
        return values

    def trimmed(self, values: xr.DataArray) -> xr.DataArray:
        """Only the cells in the region's box, or those that reach into its boundary's box."""
        with at(self.study, "region"):
            if self.study.region.box:
                return cut_box(values, self.study.region.box)
            if self.outline is None or "lat" not in values.dims:
                return values
            half = [
                np.diff(cell_edges(values[axis].to_numpy())).max() / 2 for axis in ("lon", "lat")
            ]
            return cut_box(values, _padded(self.outline, half[0] - 1e-3, half[1] - 1e-3))

    def joined(
        self, name: str, chain: list[Record], like: xr.DataArray, calibration: Years
    ) -> xr.DataArray:
        parts = []
        for record in chain:
            with at(self.study, record.supply.key):
                if record.values.attrs.get("season_months") != like.attrs.get("season_months"):
                    raise GridcastError(
                        f"{record.supply.title} and the rain must both be monthly, or both be "
                        "of one season. Use such files."
                    )
                values = record.values.reindex(time=like["time"])
                parts.append(self._on_cells(values, like, name in _AMOUNTS, record.supply.title))
        values, own = parts[0], chain[0]
        years = calibration[0], min(calibration[1], own.last // 12)
        for before, record, sequel in zip(chain, chain[1:], parts[1:], strict=False):
            values = continue_record(values, sequel, before.last, years, name in _AMOUNTS)
            self.notes.append(
                f"{before.supply.title} ends in {month_in_words(before.last)}. Later months come "
                f"from {record.supply.title}, matched to each cell's climate of "
                f"{years[0]}-{years[1]}. They hold no detail finer than that source's, and scores "
                "for those years are measured against them."
            )
        values.attrs = {key: value for key, value in own.values.attrs.items() if key != "notes"}
        return values

    def elevation(self, like: xr.DataArray) -> xr.DataArray:
        supply = self.supplies["observations.elevation"]
        with at(self.study, supply.key):
            values = open_static(supply.files, supply.setting("variable"), self.window)
            return self._on_cells(values, like, True, supply.title)

    def _on_cells(
        self, values: xr.DataArray, like: xr.DataArray, conservative: bool, title: str
    ) -> xr.DataArray:
        """`values` at the cells of `like`, with the coordinates of `like`."""
        if "lat" in values.dims and _holds_grid(values, like):
            values = values.sel(lat=like["lat"], lon=like["lon"], method="nearest")
        else:
            if "lat" in values.dims:
                method = "by area" if conservative else "by interpolation"
                self.notes.append(f"{title} is put on the rain's cells {method}.")
            values = regrid(values.rename(title), like, conservative)
        return values.assign_coords(like.drop_vars("time").coords)


def _holds_grid(values: xr.DataArray, like: xr.DataArray) -> bool:
    """Whether the cells of `like` are a block of the cells of `values`."""
    if "lat" not in like.dims:
        return False
    for axis in ("lat", "lon"):
        own, wanted = values[axis].to_numpy(), like[axis].to_numpy()
        start = np.abs(own - wanted[0]).argmin()
        block = own[start : start + len(wanted)]
        if len(block) < len(wanted) or np.abs(block - wanted).max() > 1e-4:
            return False
    return True


def _padded(box: Box | None, across: float = _MARGIN, up: float = _MARGIN) -> Box | None:
    if box is None:
        return None
    west, east, south, north = map(float, box)
    east += 360 * (east < west)
    across = min(across, (360 - east + west) / 2)
    return west - across, east + across, max(south - up, -90), min(north + up, 90)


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
        f"{name} ({record.supply.title}) runs from {record.span}"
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
            f"{own.supply.title} ends in {month_in_words(own.last)}, and shares under "
            f"{FEWEST_YEARS} calibration years with what would continue it. "
            f"{chain[0].supply.title} is used for the whole record."
        )
    return chain[:1]
