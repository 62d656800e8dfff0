"""The key beneath a map, laid out in inches so that it fits whatever width it is given."""

from itertools import groupby
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Polygon
from matplotlib.transforms import Affine2D, ScaledTranslation

from gridcast.products.lettering import Words, plain, text_width, wrapped
from gridcast.products.scales import Scale
from gridcast.products.style import HATCH, INK, MUTED, SMALL_SIZE, thin_hatch

_ROOMY = 3.0  # inches; a narrower key has smaller text
_MARKS = {"slash": "/", "dot": "\N{BULLET}"}


class Key:
    """A label, the colour bar, and further swatches: a colour, or 'hatch', 'slash' or 'dot'."""

    def __init__(self, scale: Scale | None, extras: dict[str, str], width: float) -> None:
        self.width, self.size = width, SMALL_SIZE * float(np.clip(width / _ROOMY, 0.7, 1))
        self.height, self._line = 0.04, 1.3 * self.size / 72
        self._words: list[tuple[float, float, str, dict[str, Any]]] = []
        self._boxes: list[tuple[float, float, float, str]] = []
        if scale:
            self.note(plain(scale.label, "Value", 120))
            self._add_bar(scale)
        left = np.inf
        for label, look in extras.items():
            needed = 0.21 + text_width(label, self.size)
            if left + needed > width:
                left, self.height = 0, self.height + 1.15 * self._line
            self._boxes.append((left, left + 0.16, self.height + 0.015, look))
            self._write(left + 0.08, _MARKS.get(look, ""), ha="center")
            self._write(left + 0.21, label)
            left += needed + 0.12
        self.height += 0.03

    def note(self, text: str, colour: str = INK, bold: bool = False) -> None:
        """Add lines at the foot."""
        for line in wrapped(text, self.width, self.size, bold):
            self.height += self._line
            self._write(0, line, color=colour, weight="bold" if bold else "normal")

    def paint(self, ax: Axes, drop: float = 0, leftward: float = 0) -> None:
        """Draw it centred under the axes, or moved from there by some inches."""
        inches = Affine2D().scale(1, -1).translate(-self.width / 2 - leftward, -drop)
        foot = ScaledTranslation(0.5, 0, cast(Affine2D, ax.transAxes))
        at = inches + ax.figure.dpi_scale_trans + foot
        outlines, looks = [], [look for *_, look in self._boxes]
        for left, right, bottom, _ in self._boxes:
            top = bottom - 0.75 * self._line
            outlines.append([(left, top), (right, top), (right, bottom), (left, bottom)])
        shared: dict[str, Any] = {"transform": at, "clip_on": False, "in_layout": False}
        colours = [look if look[0] == "#" else "white" for look in looks]
        ax.add_artist(PolyCollection(outlines, fc=colours, ec=MUTED, lw=0.4, **shared))
        if "hatch" in looks:
            swatch = Polygon(outlines[looks.index("hatch")], fc="none", **shared, **HATCH)
            thin_hatch(ax.add_artist(swatch))
        for x, y, text, style in self._words:
            ax.add_artist(Words(x, y, text, size=self.size, transform=at, **style))

    def _write(self, x: float, text: str, **style: Any) -> None:
        if text:
            self._words.append((x, self.height, text, {"color": INK} | style))

    def _add_bar(self, scale: Scale) -> None:
        """A class widens for its caption, and neighbours of one caption share it."""
        captions = [plain(text, longest=14) for text in scale.captions] or [""] * len(scale.colours)
        runs = [(caption, len(list(same))) for caption, same in groupby(captions)]
        least = max(text_width(text, self.size) for text in (*scale.tick_labels, "00")) + 0.03
        widths = np.repeat(
            [max(least, (text_width(text, self.size) + 0.06) / count) for text, count in runs],
            counts := [count for _, count in runs],
        )
        stops = np.r_[0, widths.cumsum()] * self.width / widths.sum()
        ends = stops[np.r_[0, np.cumsum(counts)]]
        self._add_row((ends[1:] + ends[:-1]) / 2, [caption for caption, _ in runs], MUTED)
        self.height += self._line
        for left, right, colour in zip(stops, stops[1:], scale.colours, strict=False):
            self._boxes.append((left, right, self.height, colour))
        self._add_row(stops[1:-1], scale.tick_labels, INK)
        self._add_row((stops[1:] + stops[:-1]) / 2, scale.steps, INK)

    def _add_row(self, places: Any, texts: Any, colour: str) -> None:
        """Centred labels, without any that would touch the one before."""
        self.height += self._line * any(texts)
        reached = -np.inf
        for x, text in zip(places, texts, strict=False):
            half = text_width(text, self.size) / 2
            if text and x - half > reached:
                self._write(x, text, ha="center", color=colour)
                reached = x + half + 0.015
