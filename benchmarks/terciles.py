"""Terciles beside africas2s, and whether ranges in mm and zones' chances hold, on real data.

    python -m benchmarks.terciles [peer] [studies]

It needs `pip install africas2s`, and the data and studies in ../shared (or GRIDCAST_SHARED).
"""

import argparse
import json
import os
import re
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import shapely
import xarray as xr

import gridcast
from benchmarks.timing import cpu_seconds
from gridcast.folds import Fold, Scheme

SHARED = Path(os.environ.get("GRIDCAST_SHARED", Path(__file__).parents[2] / "shared"))
CASES = {
    "Pakistan box, June-September": (
        "south_asia_chirps_jjas",
        {"lat": slice(23, 35), "lon": slice(60, 78)},
        gridcast.Season("rains", 6, 9),
        ["ccsm4_may_jjas", "cansipsic3_may_jjas"],
    ),
    "South Asia, October-December": (
        "south_asia_ond",
        {"time": slice("2014")},
        gridcast.Season("rains", 10, 12),
        ["cansipsv2_sep_ond", "cfsv2_sep_ond", "ccsm4_sep_ond", "geoss2s_sep_ond"],
    ),
}
BLOCKS_A_SIDE = 5


def by_year(data: xr.DataArray, dim: str) -> xr.DataArray:
    return data.assign_coords({dim: data[dim].dt.year}).rename({dim: "year"})


def peer_inputs(runs: dict[str, xr.DataArray], rain: xr.DataArray) -> list[xr.DataArray]:
    means = (one.mean(set(one.dims) & {"lead", "member"}) for one in runs.values())
    return [by_year(one, "issue").sel(year=rain["year"]) for one in means]


def ensemble_regression(
    runs: dict[str, xr.DataArray], rain: xr.DataArray, folds: list[Fold]
) -> xr.DataArray:
    """One fit to a fold and model, which is cheaper than the peer's own loop over years."""
    from africas2s.methods.ensemble_regression import EnsembleRegressionMethod

    found = []
    for run in peer_inputs(runs, rain):
        run, years = run.interp(lat=rain["lat"], lon=rain["lon"]), []
        for fold in folds:
            train = {"year": list(fold.train)}
            model = EnsembleRegressionMethod().fit(run.sel(train), rain.sel(train))
            climate = rain.sel(train)
            years += [model.predict_tercile(run.sel(year=[y]), climate) for y in fold.test]
        found.append(xr.concat(years, "year"))
    return xr.concat(found, "model").mean("model")


def cca(runs: dict[str, xr.DataArray], rain: xr.DataArray, folds: list[Fold]) -> xr.DataArray:
    """The peer's CCA, with CPT's probabilities from the variance of all its held-out errors."""
    from africas2s.methods.cca import CCAMethod
    from africas2s.tercile import cpt_tercile_forecast

    found = []
    for run in peer_inputs(runs, rain):
        run, means, leverages, limits = run.expand_dims(member=[0]), [], [], []
        for fold in folds:
            train, model = {"year": list(fold.train)}, CCAMethod()
            model.fit(run.sel(train), rain.sel(train))
            means += [model.predict(run.sel(year=y)).isel(member=0) for y in fold.test]
            leverages += [model.leverage(run.sel(year=y)) for y in fold.test]
            climate = rain.sel(train)
            terciles = climate.quantile([1 / 3, 2 / 3], "year", skipna=False)
            limits += [terciles] * len(fold.test)
        freedom = rain.sizes["year"] - model.n_modes - 1
        variance = ((xr.concat(means, "year") - rain) ** 2).sum("year") / freedom
        years = [
            cpt_tercile_forecast(mean, *terciles, variance, freedom, leverage)
            for mean, terciles, leverage in zip(means, limits, leverages, strict=True)
        ]
        found.append(xr.concat(years, "year"))
    return xr.concat(found, "model").mean("model")


def rpss(probability: xr.DataArray, tercile: xr.DataArray, counted: xr.DataArray) -> float:
    """Against equal thirds, with cells weighed by area. It uses neither package's scores."""
    forecast = probability.transpose("tercile", *tercile.dims).to_numpy().cumsum(axis=0)[:2]
    came = tercile.to_numpy() <= np.arange(2).reshape(2, 1, 1, 1)
    thirds = np.reshape([1 / 3, 2 / 3], (2, 1, 1, 1))
    weight = (counted * np.cos(np.radians(tercile["lat"]))).transpose(*tercile.dims).to_numpy()
    own, blind = (np.nansum(weight * (one - came) ** 2) for one in (forecast, thirds))
    return float(1 - own / blind)


def beside_the_peer(
    observed: str, window: dict, season: gridcast.Season, models: list[str]
) -> None:
    data = SHARED / "data"
    rain = gridcast.open_data(data / f"observations/{observed}.nc", quantity="precipitation")
    rain = rain.sel(window).load()
    runs = {name: gridcast.open_data(data / f"hindcasts/{name}.nc").load() for name in models}
    totals = by_year(rain, "time").dropna("year", how="all")
    years = totals["year"].to_numpy()
    folds = Scheme().folds(years, years)

    def ours(**options: object) -> xr.Dataset:
        with dask.config.set(scheduler="synchronous"):
            past = gridcast.hindcast(rain, runs, seasons=season, leads=season.length, **options)
        return past.isel(season=0, lead=0)

    methods = {
        "gridcast, models=[]": partial(ours, models=[]),
        "gridcast, default": ours,
        "africas2s ensemble regression": partial(ensemble_regression, runs, totals, folds),
        "africas2s CCA": partial(cca, runs, totals, folds),
    }
    found = {name: method() for name, method in methods.items()}
    past = found["gridcast, default"]
    for name in list(methods)[:2]:
        found[name] = found[name]["rain_probability"].sel(rain_model="blend")
    tercile = past["rain_tercile"].transpose("year", "lat", "lon")
    counted = tercile.notnull().to_numpy() & (past["scored"] > 0).to_numpy()
    for one in found.values():
        counted &= one.notnull().all("tercile").transpose(*tercile.dims).to_numpy()
    counted = tercile.copy(data=counted)
    table = pd.DataFrame({"rpss": {n: rpss(one, tercile, counted) for n, one in found.items()}})
    table["cpu_seconds"] = pd.Series({n: cpu_seconds(one, 2) for n, one in methods.items()})
    table["over_regression"] = (
        table["cpu_seconds"] / table["cpu_seconds"]["africas2s ensemble regression"]
    )
    print(f"{int(counted.any('year').sum()):,} cells, {len(years)} years, {len(folds)} folds")
    print(table.round(4).to_string(na_rep=""))


def with_zones(study: Path, folder: Path) -> Path:
    """A copy of a study, with a grid that has no zones cut into equal blocks."""
    text = study.read_text(encoding="utf-8")
    text = text.replace('path = "', f'path = "{study.resolve().parent.as_posix()}/')
    path = re.search(r'precipitation = \{ path = "([^"]+)"', text)[1]
    with xr.open_dataset(path) as data:
        if "lat" in data.dims and "[region]" not in text:
            y, x = (
                np.linspace(float(data[n].min()), float(data[n].max()), BLOCKS_A_SIDE + 1)
                for n in ("lat", "lon")
            )
            features = [
                {
                    "properties": {"name": f"block {i} {j}"},
                    "geometry": shapely.box(x[j], y[i], x[j + 1], y[i + 1]).__geo_interface__,
                }
                for i, j in product(range(BLOCKS_A_SIDE), repeat=2)
            ]
            (folder / f"{study.stem}.geojson").write_text(json.dumps({"features": features}))
            text += f'\n[region]\nzones = {{ path = "{study.stem}.geojson", name = "name" }}\n'
    (folder / study.name).write_text(text, encoding="utf-8")
    return folder / study.name


def on_studies(folder: Path) -> None:
    rows, chances = [], []
    for study in sorted((SHARED / "studies").rglob("*.toml")):
        run = gridcast.run(with_zones(study, folder), folder / study.stem, stage="hindcast")
        rain = run.table("rain_skill.csv").query("model == 'blend'")
        zones = run.table("zone_skill.csv").query("zone == '(pooled)'")
        both = rain[["season", "lead", "rpss", "coverage"]].merge(zones).assign(study=study.stem)
        rows.append(both[both["lead"].isin([6, 4, 3])])
        if study.parent.name != "eve":
            years = run.table("trigger_years.csv").query("lead == 3").dropna(subset="happened")
            years = years if years["zone"].nunique() == 1 else years.query("zone != 'all'")
            chances.append(years.assign(study=study.stem))
    columns = ["study", "season", "lead", "rpss", "coverage", "bss", "reliability_slope"]
    columns += ["reliability_slope_low", "reliability_slope_high"]
    print("Terciles and the 10-90% range in mm; then zones' chances, pooled")
    print(pd.concat(rows)[columns].round(3).to_string(index=False))
    print("\nHalf-way through the season: the slope of outcomes on zones' chances, both seasons")
    pooled = pd.concat(chances).dropna(subset="chance")
    for name, own in [*pooled.groupby("study"), ("all of them", pooled)]:
        slope = np.polyfit(own["chance"] / 100, own["happened"], 1)[0]
        said, came = own["chance"].mean(), 100 * own["happened"].mean()
        print(f"{name}: {slope:.2f}; {len(own):,} cases, {said:.1f}% forecast, {came:.1f}% came")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["peer", "studies"])
    parser.add_argument("--out", type=Path, help="keep the studies' runs in this folder")
    arguments = parser.parse_args()
    if "peer" in arguments.parts:
        for name, case in CASES.items():
            print(f"\n{name}")
            beside_the_peer(*case)
    if "studies" in arguments.parts:
        with tempfile.TemporaryDirectory() as scratch:
            (folder := arguments.out or Path(scratch)).mkdir(exist_ok=True)
            on_studies(folder)


if __name__ == "__main__":
    main()
