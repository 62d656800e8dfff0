"""Predictors, and the table of candidates that they give for one season and lead."""

from dataclasses import dataclass

import xarray as xr


@dataclass(frozen=True)
class Predictor:
    """A monthly series or field, or a dynamical forecast with `issue` and `lead` axes."""

    values: xr.DataArray
    delay: int = 0
    windows: tuple[int, ...] = (1, 3, 6)
    patterns: int | None = None
