"""Each cell's seasons at one lead, split into the observed months and the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gridcast.conventions import Array

_BY_YEAR = ("known", "remainder", "index", "recent", "current", "needed")
_BY_CELL = (*_BY_YEAR, "ladder", "usual", "flag", "cell", "lat", "lon")

RECENT_WINDOWS = (1, 3, 6)


@dataclass(frozen=True)
class Cases:
    """Bare arrays for some cells. The index is at or below a level exactly when
    `known + remainder` is at or below that level's entry in `ladder`.
    """

    years: Array
    known: Array
    """(cell, year): the total of the season's observed months."""
    remainder: Array
    """(cell, year): the total of its other months."""
    index: Array
    """(cell, year): the index that came about."""
    recent: Array
    """(cell, quantity x window, year): conditions over `RECENT_WINDOWS` up to the issue month."""
    current: Array
    """(cell, year): the index at the season's scale in the issue month."""
    needed: Array
    """(cell, year): the rain that must still fall to stay out of drought."""
    usual: Array
    """The mean total of the calibration years."""
    ladder: Array
    """(cell, level)"""
    flag: Array
    cell: Array
    """Each cell's position in the flattened grid."""
    lat: Array
    lon: Array
    nonnegative: bool
    """Whether totals, like rain, cannot fall below zero."""
    normal: bool
    """Whether the index is standard normal over its calibration years, by construction."""
    begun: bool
    """Whether any month of the season has been observed."""
    months: int
    rain: "Cases | None" = None
    """The same seasons' rain, if it is forecast too."""

    @property
    def standard(self) -> bool:
        """Whether the index itself is the normal score."""
        return self.normal and not self.begun

    @property
    def unseen(self) -> Self:
        """The same seasons, as if none of their months had been observed."""
        nothing = np.zeros(self.known.shape)
        return replace(self, known=nothing, remainder=self.known + self.remainder, begun=False)

    def take(self, rows: Array) -> Self:
        taken = {name: getattr(self, name)[rows] for name in _BY_CELL}
        return replace(self, rain=self.rain and self.rain.take(rows), **taken)

    def until(self, year: int) -> Self:
        kept = self.years <= year
        cut = {name: getattr(self, name)[..., kept] for name in _BY_YEAR}
        return replace(
            self, years=self.years[kept], rain=self.rain and self.rain.until(year), **cut
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        whole = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _BY_CELL}
        rains = [part.rain for part in parts if part.rain]
        rain = Cases.joined(rains) if rains else None
        return replace(parts[0], rain=rain, **whole)  # type: ignore[arg-type]
