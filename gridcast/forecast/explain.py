"""Why a forecast says what it does."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import xarray as xr
from scipy.ndimage import convolve
from scipy.special import stdtr

from gridcast.conventions import Array, variable_name
from gridcast.forecast.cases import RECENT_WINDOWS
from gridcast.forecast.design import RECENT
from gridcast.forecast.predictors import Predictor
from gridcast.kernels.anomalies import apply_lines, fit_lines
from gridcast.models.candidates import FEWEST_VALUES, Block, Candidates
from gridcast.models.features import CONSENSUS, Features, pool_owners
from gridcast.models.offers import offers
from gridcast.models.priors import DRIVER_CHANCE, DRIVERS
from gridcast.models.protocol import State
from gridcast.models.regression import REGRESSION
from gridcast.verification.uncertainty import FALSE_DISCOVERY_RATE, adjusted_p_values

ANALOGUES = 5
_DRIEST_SHARE = 0.2
_DRIVES = "probability that it drives the region"
_SELECTED = "share of all selections"


def _correlation(anomalies: Array, present: Array, series: Array) -> tuple[Array, Array]:
    """Each row's correlation with a series, and whether it stands out under FDR control."""
    count = present.sum(axis=1, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        x, y = (
            np.where(present, v - (v * present).sum(axis=1, keepdims=True) / count, 0)
            for v in (anomalies, series)
        )
        r = (x * y).sum(axis=1) / np.sqrt((x * x).sum(axis=1) * (y * y).sum(axis=1))
        freedom = count[:, 0] - 3  # a mean, a trend and a slope
        p_values = 2 * stdtr(freedom, -abs(r) * np.sqrt(freedom / (1 - r**2)))
    return r, (adjusted_p_values(p_values) <= FALSE_DISCOVERY_RATE).astype(np.int8)


def _maps(features: Features, block: Block, index: Array) -> dict[str, tuple[Array, str]]:
    """Several dynamical models are mapped by their mean."""
    anomalies, values = (
        one[block.rows][:, features.near].reshape(block.models, -1, len(index))
        for one in (features.anomalies, features.table.values)
    )
    anomalies = anomalies.mean(axis=0)
    present = np.isfinite(values).any(axis=0) & np.isfinite(index)
    years = features.fit.near
    detrended = apply_lines(index, years, fit_lines(index, years, FEWEST_VALUES))
    driest = detrended <= np.quantile(detrended[np.isfinite(index)], _DRIEST_SHARE)
    correlation, correlated = _correlation(anomalies, present, detrended)
    # The correlation with a yes-or-no series has the same test as a difference of two means.
    _, different = _correlation(anomalies, present, driest.astype(float))
    counts = (present & driest).sum(axis=1)
    composite = (anomalies * driest).sum(axis=1) / np.where(counts > 0, counts, np.nan)
    return {
        "correlation": (correlation, "correlation with the region's index, both detrended"),
        "correlation_significant": (correlated, "significant, false discoveries controlled"),
        "composite": (composite, "standardised anomaly before the driest fifth of seasons"),
        "composite_significant": (different, "significant, false discoveries controlled"),
    }


def _analogues(features: Features, index: Array, year: int) -> tuple[Array, Array]:
    """The training years whose predictors and recent conditions were most like this year's."""
    terms = replace(REGRESSION, trend=False).terms(features)
    usable = np.isin(features.near, features.covered) & np.isfinite(index)
    distance = ((terms[:, features.near] - terms[:, features.columns((year,))]) ** 2).sum(axis=0)
    nearest = np.argsort(np.where(usable, distance, np.inf), kind="stable")[:ANALOGUES]
    return features.fit.near[nearest], index[nearest]


def _owners(table: Candidates) -> Array:
    """The predictor behind each row of the pool, and then of a cell's own predictors."""
    regional = [block.name for block in table.blocks if block.kind == "regional"]
    own = [RECENT] * len(regional) * len(RECENT_WINDOWS)
    own += [block.name for block in table.overhead_blocks for _ in range(block.models)]
    owners = np.append(pool_owners(table), own)
    return np.where(np.isin(owners, regional), RECENT, owners)


def _any_driver(chances: Array) -> Array:
    """The chance that something is one of the drivers, from its chance (driver, ...) of each."""
    return 1 - np.prod(1 - chances.clip(max=1), axis=0)


def _nearby(table: Candidates, block: Block, totals: Array) -> Array:
    """Totals (..., point) over each point of a map and the eight around it."""
    maps = totals.reshape(-1, *table.maps(block))
    return convolve(maps, np.ones((1, 3, 3)), mode="constant").reshape(totals.shape)


def explain(
    features: Features,
    drivers: State,
    predictors: Mapping[str, Predictor],
    regional_index: Array,
    year: int,
    selected: Array,
    importance: Array,
) -> xr.DataTree:
    """Maps by predictor, and at the root what drives the region, what was selected, what mattered
    and the analogue years.

    `drivers` is the shared state of pooled selection, and `regional_index` runs over the table's
    years. `selected` and `importance` are `row_totals` of the pool and then of the cells' own
    predictors.
    """
    table, index, names = features.table, regional_index[features.near], [*predictors, RECENT]
    owners = _owners(table)
    selected, importance = (
        np.pad(one, (0, len(owners) - len(one))) for one in (selected, importance)
    )
    selected, importance = (one / (one.sum() or np.nan) for one in (selected, importance))
    chances = np.array(
        [
            np.bincount(rows, probability, len(owners))
            for rows, probability in zip(drivers["rows"], drivers["probability"], strict=True)
        ]
    )
    models = np.isin(names, [block.name for block in table.blocks if block.kind == "dynamical"])
    owned = (owners[:, None] == np.array(names, object)).astype(float)
    owned[owners == CONSENSUS] = models / max(models.sum(), 1)
    offered, chance = offers(features)
    before = np.outer(DRIVER_CHANCE ** np.arange(1, DRIVERS + 1), chance @ owned[offered.rows])
    years, values = _analogues(features, index, year)
    root = xr.Dataset(
        {
            "probability": ("predictor", _any_driver(chances @ owned), {"long_name": _DRIVES}),
            "prior": ("predictor", _any_driver(before), {"long_name": f"prior {_DRIVES}"}),
            "selected": ("predictor", selected @ owned, {"long_name": _SELECTED}),
            "importance": ("predictor", importance @ owned, {"long_name": "Garson importance"}),
            "analogue_year": ("rank", years.astype(np.int32), {"long_name": "similar year"}),
            "analogue_index": ("rank", values, {"long_name": "the region's index in that year"}),
        },
        coords={"predictor": names},
    )
    groups = {"/": root}
    for number, block in enumerate(table.main_blocks()):
        if block.kind == "regional":
            continue
        windows = [b.rows for b in table.blocks if (b.name, b.kind) == (block.name, block.kind)]
        chosen, likely = (
            np.sum([one[..., rows] for rows in windows], axis=0)
            .reshape(*one.shape[:-1], block.models, -1)
            .sum(axis=-2)
            for one in (selected, chances)
        )
        maps = _maps(features, block, index) | {
            "selected": (chosen, _SELECTED),
            "probability": (
                _any_driver(_nearby(table, block, likely)),
                f"{_DRIVES}, from here or a neighbouring point",
            ),
        }
        points = predictors[block.name].points.isel(model=0, drop=True, missing_dims="ignore")
        group = variable_name(block.name)
        taken = group in groups or group in root.variables or group in root.dims
        groups[f"{group}_{number}" if taken else group] = xr.Dataset(
            {
                name: (points.dims, values.reshape(points.shape), {"long_name": meaning})
                for name, (values, meaning) in maps.items()
            },
            coords=points.coords,
            attrs={"predictor": block.name, "window_months": np.int32(block.window)},
        )
    return xr.DataTree.from_dict(groups)


def row_totals(rows: Array, before: Array, weights: Array | None = None) -> Array:
    """The totals `before`, with how often, or with what weight, each row was kept added."""
    kept = rows >= 0
    chosen = None if weights is None else np.nan_to_num(weights[kept])
    totals = np.bincount(rows[kept], chosen, len(before)).astype(float)
    totals[: len(before)] += before
    return totals
