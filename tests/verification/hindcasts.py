"""Synthetic hindcasts whose true skill is known."""

import numpy as np
import xarray as xr
from scipy.special import ndtr

from gridcast.conventions import Categories, exact_shares

STANDARD = Categories()


def hindcast_of(correlations, space, years=40, seasons=1, leads=1, categories=STANDARD, seed=0):
    """Each model is calibrated, and its mean has the given correlation with the outcome."""
    random = np.random.default_rng(seed)
    observed = random.standard_normal((seasons, years, *space.values()), dtype=np.float32)
    shape = (seasons, leads, *observed.shape[1:])
    limits = np.float32(categories.limits).reshape(-1, *[1] * len(space))
    probability, expected = [], []
    for r in correlations.values():
        rest = (1 - r * r) ** 0.5
        mean = r * (r * observed[:, None] + rest * random.standard_normal(shape, dtype=np.float32))
        probability.append(exact_shares(ndtr((limits - mean[:, :, :, None]) / rest), axis=3))
        expected.append(mean)
    run = ("model", "season", "lead", "year")
    return xr.Dataset(
        {
            "probability": ((*run, "category", *space), np.array(probability)),
            "expected": ((*run, *space), np.array(expected)),
            "observed": (("season", "year", *space), observed),
        },
        coords={
            "model": list(correlations),
            "season": [f"season {number}" for number in range(seasons)],
            "lead": np.arange(leads) + 3,
            "year": np.arange(years) + 1961,
            "category": list(categories.names),
            **{dim: np.linspace(10, 60, size) for dim, size in space.items()},
        },
        attrs={**categories.attrs, "scheme": "blocks"},
    )


def tile_of(correlations, cells, years, categories=STANDARD):
    """The arrays of one season and lead, as `tally` takes them."""
    run = hindcast_of(correlations, {"place": cells}, years, categories=categories)
    run = run.isel(season=0, lead=0).transpose("model", "category", "year", "place")
    arrays = [run[name].values.copy() for name in ("probability", "expected", "observed")]
    return (*arrays, np.cos(np.deg2rad(run["place"].values)))
