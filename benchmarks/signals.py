"""How much of the signal each model finds, under default settings.

    python -m benchmarks.signals [GROUP ...] [--set-aside] [--seeds N]

Made-up worlds are scored as a share of the best possible RPSS, and real seasons by their RPSS.
Steer by the open seeds and regions; `--set-aside` scores the others, once the method is fixed.
Only the public interface is used, so any release can be scored.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr

import gridcast
from benchmarks import regions, worlds

MADE_UP = ("planted", "dynamical", "varied", "noise")
STUDIES = {"eve": "eve/*.toml", "seasons": "*.toml"}
GROUPS = (*MADE_UP, *regions.OPEN, *STUDIES)
FIRST_SET_ASIDE_SEED = 100
BEST = "best"


def with_best(hindcast: xr.Dataset, world: worlds.World) -> xr.Dataset:
    """The hindcast with the best possible forecast as one more model."""
    limits = xr.DataArray([np.inf, *gridcast.Categories().limits, -np.inf], dims="category")
    shares = -ndtr((limits - world.signal) / world.spread).diff("category")
    probability = hindcast["probability"]
    best = (0 * probability.isel(model=[0]) + shares).assign_coords(model=[BEST])
    joined = xr.concat([probability, best], "model")
    return hindcast.drop_dims("model").assign(probability=joined)


def scored(hindcast: xr.Dataset) -> pd.DataFrame:
    return gridcast.skill_table(gridcast.verify(hindcast))


def made_up(group: str, seeds: range, scheme: str) -> Iterator[pd.DataFrame]:
    for name in (name for name, rule in worlds.RULES.items() if rule.group == group):
        for seed in seeds:
            world = worlds.world(name, seed)
            hindcast = gridcast.hindcast(
                world.rain, world.predictors, seasons=world.season, leads=worlds.LEAD, scheme=scheme
            )
            judged = hindcast if group == "noise" else with_best(hindcast, world)
            yield scored(judged).assign(case=name, seed=seed)


def real(chosen: dict[str, regions.Region]) -> Iterator[pd.DataFrame]:
    predictors = {name: worlds.predictor(name) for name in worlds.FILES}
    for name, region in chosen.items():
        rain, season = region.rain(), region.season
        first, last = (int(year) for year in rain["time"].dt.year[[0, -1]])
        years = max(first + 1, regions.FIRST_YEAR), min(last, worlds.LAST_YEAR)
        hindcast = gridcast.hindcast(
            rain, predictors, seasons=season, leads=season.length, years=years, calibration=years
        )
        yield scored(hindcast).assign(case=name)


def studies(pattern: str, folder: Path) -> Iterator[pd.DataFrame]:
    for study in sorted((worlds.DATA.parent / "studies").glob(pattern)):
        skill = gridcast.run(study, folder / study.stem, stage="hindcast").skill
        if skill["season"].nunique() == 1:
            yield skill.assign(case=study.stem)
        else:
            skill = skill[skill["lead"].isin([6, 3])]
            yield skill.assign(case=study.stem + " " + skill["season"])


def report(group: str, table: pd.DataFrame) -> None:
    models = [name for name in table["model"].unique() if name != "climatology"]
    for lead, rows in table.groupby("lead") if group == "seasons" else [(None, table)]:
        rpss = rows.pivot_table("rpss", "case", "model", sort=False)[models]
        mean = rpss.mean()
        rpss.loc["mean"] = mean
        if BEST in mean:
            rpss.loc["share of the best"] = mean / mean[BEST]
        rpss.loc["reliability slope"] = rows.groupby("model")["reliability_slope"].median()
        title = f"{group}, lead {lead}" if lead else group
        title += " (synthetic rain)" * (group in MADE_UP)
        print(f"\nRPSS: {title}\n{(rpss.round(3) + 0.0).to_string()}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--set-aside", action="store_true")
    parser.add_argument("--seeds", type=int, default=3, help="for each made-up world")
    parser.add_argument("--scheme", default="blocks", help="for the made-up worlds")
    parser.add_argument("--out", type=Path, help="keep the runs and scores in this folder")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"{unknown.pop()} is not one of {', '.join(GROUPS)}")
    if not worlds.DATA.is_dir():
        parser.error(f"{worlds.DATA} holds no data. Set GRIDCAST_TEST_DATA.")
    first = FIRST_SET_ASIDE_SEED * arguments.set_aside
    chosen = regions.SET_ASIDE if arguments.set_aside else regions.OPEN
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.out or Path(scratch)
        folder.mkdir(exist_ok=True)
        for group in arguments.groups or GROUPS:
            if group in MADE_UP:
                tables = made_up(group, range(first, first + arguments.seeds), arguments.scheme)
            else:
                tables = real(chosen[group]) if group in chosen else studies(STUDIES[group], folder)
            table = pd.concat(tables)
            table.to_csv(folder / f"{group}.csv", index=False)
            report(group, table)


if __name__ == "__main__":
    main()
