"""Why a forecast says what it does."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from scipy.special import stdtr

from gridcast.conventions import Array, variable_name
from gridcast.forecast.frame import FEWEST_VALUES, Frame, pool_owners
from gridcast.forecast.predictors import Block, Predictor
from gridcast.forecast.problem import RECENT
from gridcast.forecast.regression import Regression
from gridcast.kernels.anomalies import apply_lines, fit_lines
from gridcast.verification.uncertainty import FALSE_DISCOVERY_RATE, adjusted_p_values

ANALOGUES = 5
_DRIEST_SHARE = 0.2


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


def _maps(frame: Frame, block: Block, index: Array) -> dict[str, tuple[Array, str]]:
    anomalies = frame.anomalies[block.rows][:, frame.near]
    present = np.isfinite(frame.table.values[block.rows][:, frame.near]) & np.isfinite(index)
    years = frame.fitted["near"]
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


def _analogues(frame: Frame, index: Array, year: int) -> tuple[Array, Array]:
    """The training years whose predictors and recent conditions were most like this year's."""
    features = Regression(trend=False).features(frame)
    usable = np.isin(frame.near, frame.covered) & np.isfinite(index)
    distance = ((features[:, frame.near] - features[:, frame.columns((year,))]) ** 2).sum(axis=0)
    nearest = np.argsort(np.where(usable, distance, np.inf), kind="stable")[:ANALOGUES]
    return frame.fitted["near"][nearest], index[nearest]


def explain(
    frame: Frame,
    predictors: Mapping[str, Predictor],
    regional_index: Array,
    year: int,
    selected: Array,
    importance: Array,
) -> xr.DataTree:
    """Maps by predictor, and at the root what was selected, what mattered and the analogue years.

    `regional_index` runs over the table's years. `selected` and `importance` hold a total for each
    row of the pool, and one more for the cells' own predictors.
    """
    index = regional_index[frame.near]
    owners = np.append(pool_owners(frame.table), RECENT)
    owners[~np.isin(owners, list(predictors))] = RECENT
    names = [*predictors, RECENT]

    def shares(totals: Array) -> Array:
        return np.array([totals[owners == name].sum() for name in names]) / (totals.sum() or np.nan)

    years, values = _analogues(frame, index, year)
    root = xr.Dataset(
        {
            "selected": ("predictor", shares(selected), {"long_name": "share of all selections"}),
            "importance": ("predictor", shares(importance), {"long_name": "Garson importance"}),
            "analogue_year": ("rank", years.astype(np.int32), {"long_name": "similar year"}),
            "analogue_index": ("rank", values, {"long_name": "the region's index in that year"}),
        },
        coords={"predictor": names},
    )
    groups = {"/": root}
    for number, block in enumerate(frame.table.main_blocks()):
        if block.kind == "regional":
            continue
        windows = [
            b.rows for b in frame.table.blocks if (b.name, b.kind) == (block.name, block.kind)
        ]
        chosen = np.sum([selected[rows] for rows in windows], axis=0) / (selected.sum() or np.nan)
        maps = _maps(frame, block, index) | {"selected": (chosen, "share of all selections")}
        points = predictors[block.name].points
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


def row_totals(rows: Array, pool_size: int, weights: Array | None = None) -> Array:
    """How often, or with what weight, each row of the pool was kept; the last is for local rows."""
    kept = rows >= 0
    chosen = None if weights is None else np.nan_to_num(weights[kept])
    return np.bincount(rows[kept].clip(max=pool_size), chosen, pool_size + 1).astype(float)
