"""How often pure noise is said to have skill. All data is synthetic.

    python -m benchmarks.noise [--studies 120] [--seed 0]

Studies differ in their index, record, calibration years, cells and scheme. Each forecasts one
season on its eve, from predictors that have nothing to do with the rain.
"""

import argparse
import itertools

import numpy as np
import pandas as pd
import xarray as xr
from scipy.signal import lfilter

import gridcast

INDICES = ("spi", "spei", "edi", "index")
CHANCE = {"roc_area": 0.5, "correlation": 0.0}


def noise_study(number: int, seed: int = 0, side: int = 16, **settings: object) -> pd.DataFrame:
    """The skill table of one study. A grid has `side` cells each way."""
    random = np.random.default_rng([seed, number])
    index, years = INDICES[number % 4], int(random.integers(30, 71))
    shape = [(side, side), (1, 1), (side // 2, side // 2)][number % 3]
    together = random.choice([0, 0.5]) if number % 3 else 0
    first = 2025 - years
    periods = [(1991, 2020), (first, 2024), (first, first + 29), (first + 5, first + 24)]
    calibration = periods[random.integers(first > 1991, 4)]
    scheme = random.choice(["blocks", "forward", "split"], p=[0.7, 0.2, 0.1])
    time = pd.date_range(f"{first}-01-01", periods=12 * years, freq="MS")

    def field() -> xr.DataArray:
        common, own = random.normal(size=(len(time), 1, 1)), random.normal(size=(len(time), *shape))
        coords = {"time": time, "lat": np.arange(shape[0]) + 20.0, "lon": np.arange(shape[1]) + 0.0}
        return xr.DataArray(np.sqrt(together) * common + np.sqrt(1 - together) * own, coords)

    if index == "index":
        observations = (random.choice([0.6, 1, 1.3]) * field()).to_dataset(name="index")
    else:
        rain = 40 * np.exp(random.uniform(0.4, 0.9) * field())
        observations = rain.assign_attrs(units="mm").to_dataset(name="precipitation")
    if index == "spei":
        observations["temperature"] = (20 + field()).assign_attrs(units="degC")
    slow = lfilter([0.4], [1, -0.9], random.normal(size=(42, len(time)))).T
    coords = {"time": time, "lat": np.arange(5) * 5.0, "lon": np.arange(8) * 5.0}
    predictors = {
        "ocean": xr.DataArray(slow[:, 0], {"time": time}),
        "dipole": xr.DataArray(slow[:, 1], {"time": time}),
        "field": xr.DataArray(slow[:, 2:].reshape(-1, 5, 8), coords),
    }
    hindcast = gridcast.hindcast(
        observations,
        predictors,
        seasons=["rabi", "kharif"][number // 12 % 2],
        leads=6,
        index=None if index == "index" else index,
        calibration=calibration,
        scheme=str(scheme),
        confirmed=list(time.strftime("%Y-%m")),  # log-normal rain has freaks that weather lacks
        **settings,
    )
    table = gridcast.skill_table(gridcast.verify(hindcast))
    return table.assign(study=number, index=index, cells=np.prod(shape))


def false_claims(table: pd.DataFrame) -> pd.DataFrame:
    """For each row, whether skill is claimed, and whether each interval leaves chance out."""
    claims = table[["study", "model", "index", "cells", "scheme", "rpss", "skill_shown"]].copy()
    claims["rpss above"] = table["rpss_low"] > 0
    for (score, chance), end in itertools.product(CHANCE.items(), ("above", "below")):
        bound = table[f"{score}_low"] if end == "above" else table[f"{score}_high"]
        claims[f"{score} {end}"] = bound > chance if end == "above" else bound < chance
    return claims


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=120)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--models", nargs="*")
    arguments = parser.parse_args()
    settings = {} if arguments.models is None else {"models": arguments.models}
    studies = (noise_study(n, arguments.seed, **settings) for n in range(arguments.studies))
    claims = false_claims(pd.concat(studies, ignore_index=True))
    shares = claims.columns[5:]
    print(f"Mean RPSS, and shares of {arguments.studies} studies")
    print(claims.groupby("model", sort=False)[shares].mean().round(3).to_string())
    for kind in ("index", "cells", "scheme"):
        print(claims[claims["model"] == "blend"].groupby(kind)[shares].mean().round(3).to_string())
    print(f"Any model claims skill in {claims.groupby('study')['skill_shown'].any().mean():.1%}")


if __name__ == "__main__":
    main()
