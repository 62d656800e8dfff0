"""Joining the tiles of a hindcast into hindcast.nc and rain_hindcast.nc, and scoring those."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr

from gridcast.conventions import Array, Arrays, or_worse
from gridcast.forecast.engine import ByTile, Engine
from gridcast.forecast.explain import row_totals
from gridcast.forecast.predict import described, dims_of, labels
from gridcast.forecast.steps import Hindcast, Laid, hindcast_maps
from gridcast.forecast.store import Held
from gridcast.grid.area import area_sums
from gridcast.grid.tiles import Tile, task
from gridcast.io.results import TileWriter, tile_writer
from gridcast.results import File
from gridcast.seasons import SeasonLead
from gridcast.verification.verify import verify
from gridcast.workflow.job import Job
from gridcast.workflow.parallel import compute_each


@dataclass(frozen=True)
class Totals:
    """What some tiles add up to over the whole region."""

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


def _laid_out(held: Held[Hindcast], laid: Laid, tile: Tile, years: Array) -> tuple[Arrays, Totals]:
    found, weight, covered = held.get(), laid.weight * laid.scored, np.zeros(2)
    maps = found.maps
    if "rain_total" in maps:
        total, low, high = (
            maps[f"rain_{name}"] for name in ("total", "quantile_10", "quantile_90")
        )
        judged = np.isfinite(maps["rain_tercile"] + low)
        covered = np.array([judged & (low <= total) & (total <= high), judged]).sum(axis=1) @ weight
    areas = area_sums(or_worse(maps["probability"], axis=2), weight[None])
    selected = row_totals(found.selected[..., laid.scored], np.zeros(0))
    return hindcast_maps(held, tile, years), Totals(*areas, selected, covered)


def _window(data: xr.Dataset, run: SeasonLead) -> dict[str, slice]:
    """Where a season and lead lie in a file."""
    places = {"season": run.season.name, "lead": run.lead}
    starts = {dim: data.get_index(dim).get_loc(value) for dim, value in places.items()}
    return {dim: slice(start, start + 1) for dim, start in starts.items()}


def _headers(job: Job, years: Array) -> dict[File, xr.Dataset]:
    names, scheme = labels(job.target, job.settings), job.scheme
    header = job.header(
        season=[season.name for season in job.inputs.seasons],
        lead=sorted({lead for _, lead in job.runs}, reverse=True),
        year=years,
    ).assign_attrs(scheme=scheme.name, block=np.int32(scheme.block), gap=np.int32(scheme.gap))
    found = {File.HINDCAST: header.assign_coords(model=names["model"], category=names["category"])}
    if job.target.rain:
        baselines = names["rain_model"][:-1]
        found[File.RAIN_HINDCAST] = header.assign_coords(
            tercile=names["tercile"], baseline=baselines
        )
    return found


def write_files(
    job: Job, engine: Engine, tiles: ByTile, years: Array, observed: Path, out: Path
) -> dict[SeasonLead, Totals]:
    """Write the hindcast's files on `years` into `out`. `observed` is the path of observed.nc."""
    filled = [
        (run, tile, task(_laid_out, held, laid, tile, years))
        for run, own in tiles.items()
        for held, laid, tile in zip(own, engine.cases[run], engine.tiles, strict=True)
        if held
    ]
    headers, totals = _headers(job, years), dict[SeasonLead, Totals]()
    chunks = engine.tiling.chunks | {"season": 1, "lead": 1}
    with ExitStack() as stack:
        # Probabilities hardly compress, and packing them would keep every worker waiting.
        writers = {
            file: stack.enter_context(tile_writer(out / file, header, chunks, packed=False))
            for file, header in headers.items()
        }
        _write_observed(job, engine, observed, writers, years)
        results = compute_each([one for _, _, one in filled], "Writing the hindcast")
        for (run, tile, _), (maps, own) in zip(
            filled, stack.enter_context(closing(results)), strict=True
        ):
            _write_tile(job, writers, maps, tile, _window(headers[File.HINDCAST], run))
            totals[run] = totals[run] + own if run in totals else own
    return totals


def _write_observed(
    job: Job, engine: Engine, path: Path, writers: dict[File, TileWriter], years: Array
) -> None:
    with xr.open_dataset(path, engine="netcdf4") as whole:
        for tile in engine.tiling.tiles:
            part = whole[["observed", "scored", "weight"]].isel(tile.window).sel(year=years)
            found = {name: values.variable for name, values in part.items()}
            blank = xr.full_like(found["observed"], np.nan)
            if job.scheme.name == "forward":  # whose index is defined anew as the years pass
                found["observed"] = blank
            writers[File.HINDCAST].write(found, tile.window)
            if File.RAIN_HINDCAST in writers:
                for name, source in _RAIN_OBSERVED.items():
                    found[name] = xr.Variable(
                        blank.dims, blank.data, blank.attrs | described(source)
                    )
                writers[File.RAIN_HINDCAST].write(found, tile.window)


_RAIN_OBSERVED = {"observed": "rain_total", "observed_tercile": "rain_tercile"}


def _write_tile(
    job: Job, writers: dict[File, TileWriter], maps: Arrays, tile: Tile, run: dict[str, slice]
) -> None:
    window = tile.window | run

    def variable(name: str, values: Array, *lead_in: str) -> xr.Variable:
        """With a season and a lead before its years."""
        dims = dims_of(name)[dims_of(name).index("year") :]
        values = np.expand_dims(values, (len(lead_in), len(lead_in) + 1))
        attrs = described(name, job.target) | job.labels
        return xr.Variable((*lead_in, *run, *dims, *tile.window), values, attrs)

    index = {name: variable(name, maps[name], "model") for name in ("probability", "expected")}
    writers[File.HINDCAST].write(index, window)
    if job.scheme.name == "forward":
        writers[File.HINDCAST].fill("observed", maps["observed"][None], window)
    if writer := writers.get(File.RAIN_HINDCAST):
        *baselines, blend = maps[name := "rain_probability"]
        rain = {
            f"quantile_{q}": variable(f"rain_quantile_{q}", maps[f"rain_quantile_{q}"])
            for q in (10, 90)
        }
        rain["probability"] = variable(name, blend)
        rain["baseline_probability"] = variable(name, np.array(baselines), "baseline")
        writer.write(rain, window)
        for name, source in _RAIN_OBSERVED.items():
            writer.fill(name, maps[source][None], window)


def _verified(hindcast: xr.Dataset, chunks: dict[str, int]) -> xr.Dataset:
    return verify(hindcast.chunk(chunks), scheduler="synchronous")


def verified(
    job: Job, engine: Engine, path: Path
) -> Iterator[tuple[xr.Dataset, dict[str, slice], xr.Dataset]]:
    """The scores of each season and lead on its own, with its place in the open file."""
    with xr.open_dataset(path, engine="netcdf4") as whole:
        windows = [_window(whole, run) for run in job.runs]
        chunks = {dim: 2 * size for dim, size in engine.tiling.chunks.items()}
        tasks = [task(_verified, whole.isel(window), chunks) for window in windows]
        for window, skill in zip(windows, compute_each(tasks, "Verifying", 1), strict=True):
            yield skill, window, whole
