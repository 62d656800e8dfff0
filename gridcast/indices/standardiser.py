"""One index at one scale on one time axis: fitting and scoring blocks of bare cells."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from gridcast.conventions import FEWEST_YEARS, Array
from gridcast.errors import GridcastError
from gridcast.indices import fitting
from gridcast.indices.definitions import Index, checked_scale
from gridcast.indices.record import Record, Years

_LEAST_COVER = 0.8


def pet_attrs(amount: Mapping[Any, Any]) -> dict[str, str]:
    return {key: amount[key] for key in ("pet_method", "pet_inputs") if key in amount}


def fewest_windows(record: Record, years: Years, scale: int) -> int:
    """How many calibration windows a cell needs: 20, or four fifths of a shorter period."""
    found = record.years_within(years)
    fewest = min(FEWEST_YEARS, math.ceil(_LEAST_COVER * found))
    if (windows := record.spanned(scale)[record.year_rows(years)].sum(axis=0).max()) < fewest:
        raise GridcastError(
            f"{found} years give {windows} windows of {scale} months, but at least {fewest} are "
            "needed. Supply a longer record or choose a shorter scale."
        )
    return fewest


@dataclass(frozen=True)
class Standardiser:
    """Amounts and index values are (time, cell); a fit is (row, month, cell)."""

    index: Index
    scale: int
    distribution: str
    calibration: Years
    record: Record

    @classmethod
    def of(
        cls,
        record: Record,
        index: Index,
        scale: int,
        calibration: Years | None,
        distribution: str | None,
    ) -> Self:
        """Check the choices. Too short a record is refused now, not when results are computed."""
        method = fitting.distribution_for(index, distribution)
        plan = cls(index, checked_scale(scale), method, record.calibration(calibration), record)
        _ = plan.fewest
        return plan

    @property
    def attrs(self) -> dict[str, Any]:
        return {
            "index": self.index.name,
            "scale": self.scale,
            "distribution": self.distribution,
            "calibration": list(self.calibration),
        }

    def described(self, amount: Mapping[Any, Any]) -> dict[str, Any]:
        """The attributes of the index's values, given those of the amount."""
        name = f"{self.scale}-month {self.index.long_name}"
        return {"long_name": name, "units": "1"} | self.attrs | pet_attrs(amount)

    @property
    def fit_rows(self) -> int:
        years = self.calibration[1] - self.calibration[0] + 1
        return fitting.COEFFICIENTS + fitting.coefficient_count(self.distribution, years)

    @cached_property
    def fewest(self) -> int:
        return fewest_windows(self.record, self.calibration, self.scale)

    @cached_property
    def _expected(self) -> Array:
        return self.record.spanned(self.scale)[self.record.year_rows(self.calibration)].sum(axis=0)

    def _fit_totals(self, totals: Array) -> Array:
        return fitting.fit_totals(
            totals[self.record.year_rows(self.calibration)],
            self.distribution,
            never_negative=self.index.never_negative,
            fewest=self.fewest,
            expected=self._expected,
        )

    def fit(self, amounts: Array) -> Array:
        fit = np.empty((self.fit_rows, 12, amounts.shape[1]))
        with np.errstate(all="ignore"):
            for cells, totals in self.record.totals(amounts, self.index.weights(self.scale)):
                fit[..., cells] = self._fit_totals(totals).reshape(len(fit), 12, -1)
        return fit

    def score(self, amounts: Array, less: Array | None = None, fit: Array | None = None) -> Array:
        """The index of `amounts` - `less`. Without a `fit`, cells are fitted on the way."""
        single = all(part is None or part.dtype == np.float32 for part in (amounts, less))
        values = np.empty(amounts.shape, np.float32 if single else float)
        with np.errstate(all="ignore"):
            for cells, totals in self.record.totals(amounts, self.index.weights(self.scale), less):
                own = (
                    self._fit_totals(totals)
                    if fit is None
                    else fit[..., cells].reshape(len(fit), -1)
                )
                scores = fitting.score_totals(totals, own, never_negative=self.index.never_negative)
                values[:, cells] = self.record.on_time_axis(scores)
        return values
