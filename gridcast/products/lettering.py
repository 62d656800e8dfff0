"""Text on pictures: what can be set, how wide it is, and a quick way to draw it."""

import unicodedata
from functools import cache, lru_cache
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.patheffects import withStroke
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D

from gridcast.conventions import Array

_HALO, _HALO_POINTS = "#ffffffd8", 1.8


class Words(Text):
    """One line on its baseline. As pixels, it is drawn from letters that are outlined only once,
    since setting each line anew takes a third of a map's time."""

    def __init__(self, x: float, y: float, text: str, halo: bool = False, **look: Any) -> None:
        super().__init__(x, y, text, clip_on=False, **look)
        self.halo = halo
        if halo:
            self.set_path_effects([withStroke(linewidth=_HALO_POINTS, foreground=_HALO)])

    def draw(self, renderer: RendererBase) -> None:
        if not (isinstance(renderer, RendererAgg) and self.get_text() and self.get_visible()):
            return super().draw(renderer)
        path, width = _line(self.get_text(), self.get_fontweight() == "bold")
        pixels = renderer.points_to_pixels(float(self.get_fontsize()))
        x, y = self.get_transform().transform(self.get_position())
        x -= pixels * width * {"left": 0, "center": 0.5, "right": 1}[self.get_horizontalalignment()]
        placed, pen = Affine2D().scale(pixels).translate(x, round(y)), renderer.new_gc()
        pen.set_snap(False)
        if self.halo:
            pen.set_foreground(_HALO)
            pen.set_linewidth(_HALO_POINTS)
            renderer.draw_path(pen, path, placed)
        pen.set_linewidth(0)
        renderer.draw_path(pen, path, placed, to_rgba(self.get_color()))
        return pen.restore()


def plain(text: object, fallback: str = "", longest: int = 90) -> str:
    """Users' text made safe to draw, or `fallback` if it would not be legible.

    The font lacks many scripts, and older matplotlib neither joins nor reorders Urdu's letters.
    """
    words = unicodedata.normalize("NFC", " ".join(str(text).split()))
    if any(
        ord(letter) not in _letters() or unicodedata.bidirectional(letter) in ("R", "AL")
        for letter in words
    ):
        return fallback
    words = words if len(words) <= longest else f"{words[: longest - 1]}…"
    return words.replace("$", r"\$")


def unescaped(text: str) -> str:
    return text.replace(r"\$", "$")


def text_width(text: str, size: float, bold: bool = False) -> float:
    """The width of one line of text, in inches."""
    return sum(_letter(letter, bold)[2] for letter in unescaped(text)) * size / 72


def wrapped(text: str, width: float, size: float, bold: bool = False) -> list[str]:
    """The lines into which text breaks to fit a width in inches."""
    lines: list[str] = []
    for word in text.split():
        if lines and text_width(f"{lines[-1]} {word}", size, bold) <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


@lru_cache(maxsize=512)
def _line(text: str, bold: bool) -> tuple[Path, float]:
    points, codes, widths = zip(*(_letter(letter, bold) for letter in unescaped(text)), strict=True)
    outline = np.concatenate(points)
    outline[:, 0] += np.repeat(np.cumsum(widths) - widths, list(map(len, codes)))
    return Path(outline, np.concatenate(codes)), sum(widths)


@cache
def _letter(letter: str, bold: bool) -> tuple[Array, Array, float]:
    """A letter's outline and its advance, at a size of 1."""
    font = FontProperties(weight="bold" if bold else "normal")
    points, codes = text_to_path.get_text_path(font, letter)
    face = font_manager.get_font(font_manager.findfont(font))
    face.set_size(text_to_path.FONT_SCALE, text_to_path.DPI)
    advance = face.load_char(ord(letter)).linearHoriAdvance / 65536 / text_to_path.FONT_SCALE
    return np.reshape(points, (-1, 2)) / text_to_path.FONT_SCALE, np.array(codes, np.uint8), advance


@cache
def _letters() -> frozenset[int]:
    return frozenset(font_manager.get_font(font_manager.findfont(FontProperties())).get_charmap())
