"""The look that every picture shares. Nothing here touches matplotlib's global settings."""

import unicodedata
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

INK = "#1f2933"
MUTED = "#5b6670"
RULE = "#dde1e5"
ALERT = "#a3150f"
TEXT_SIZE = 8.5
SMALL_SIZE = 7.5
DOTS_PER_INCH = 240
SYNTHETIC = "Synthetic data: not a real forecast"
RAW = "Raw, uncalibrated classifiers"

LEGEND: dict[str, Any] = {
    "fontsize": SMALL_SIZE,
    "frameon": False,
    "handlelength": 1.3,
    "handletextpad": 0.5,
}

BASELINES = ("climatology", "persistence", "esp", "trend")
# Okabe and Ito's colours for the models, greys for the baselines.
_MODELS = {
    "blend": ("Blend", "#0b4f8a"),
    "svm": ("SVM", "#d55e00"),
    "ann": ("ANN", "#009e73"),
    "knn": ("KNN", "#cc79a7"),
    "regression": ("Regression", "#56b4e9"),
    "pooled": ("Pooled selection", "#7a4b00"),
    "pcr": ("PCR", "#e69f00"),
    "cca": ("CCA", "#8c6bb1"),
    "trend": ("ESP with trend", "#3d3d3d"),
    "esp": ("ESP", "#7a7a7a"),
    "persistence": ("Persistence", "#a39382"),
    "climatology": ("Climatology", "#b0b0b0"),
    "observed": ("Observed", INK),
}


def model_label(name: str) -> str:
    return _MODELS[name][0] if name in _MODELS else name.upper() if len(name) < 5 else name


def model_colour(name: str) -> str:
    return _MODELS[name][1] if name in _MODELS else "#0072b2"


def drought_colours(count: int) -> list[str]:
    """Orange to dark red, as on drought monitors. Each is darker than the last, so they keep
    their order in grey print and for colour-blind readers."""
    ramp = LinearSegmentedColormap.from_list("drought", ["#fdb863", "#dd5129", "#730000"], 255)
    return [to_hex(ramp(step)) for step in np.linspace(0, 1, count)]


def new_figure(width: float = 5.4, height: float = 3.4) -> Figure:
    """A figure, in inches, that lays itself out and that pyplot does not know of."""
    return Figure((width, height), layout="constrained", facecolor="white")


def given_or_new(ax: Axes | None, height: float = 3.4, **subplot: object) -> Axes:
    """The caller's axes, or new ones that a notebook or `pyplot.show` will display."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(figsize=(6, height), layout="constrained").add_subplot(**subplot)


def tidy(ax: Axes, grid: str = "y") -> Axes:
    """Quiet axes: no box, and faint lines along `grid` ('x', 'y', 'both' or '')."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set(color=MUTED, linewidth=0.6)
    ax.tick_params(labelsize=SMALL_SIZE, colors=MUTED, labelcolor=INK, length=2.5, width=0.6)
    for name, axis in (("x", ax.xaxis), ("y", ax.yaxis)):
        axis.label.set(size=TEXT_SIZE, color=INK)
        if grid in (name, "both"):
            axis.grid(True, color=RULE, linewidth=0.5)
    ax.set_axisbelow(True)
    return ax


def legend_above(ax: Axes) -> None:
    where: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.1}
    ax.legend(ncols=6, columnspacing=1.1, borderpad=0.2, **where, **LEGEND)


def entitle(ax: Axes, title: str, attrs: Mapping[Any, Any], lift: float = 0) -> None:
    """Title a caller's axes, with any warning that the data's attributes call for."""
    warnings = cautions(attrs)
    ax.set_title(
        title, loc="left", size=10, weight="bold", color=INK, pad=lift + (16 if warnings else 6)
    )
    ax.annotate(
        warnings, (0, 1), (0, lift + 4), xycoords="axes fraction", textcoords="offset points",
        size=SMALL_SIZE, weight="bold", color=ALERT,
    )  # fmt: skip


def cautions(attrs: Mapping[Any, Any]) -> str:
    """What a picture must say of synthetic data and of raw runs."""
    said = {"synthetic": SYNTHETIC, "raw": RAW}
    return ". ".join(words for key, words in said.items() if attrs.get(key) in ("yes", True))


def season_title(name: str) -> str:
    """'rabi' as 'Rabi', 'jun-sep' as 'Jun-Sep', and month initials such as 'jjas' as 'JJAS'."""
    if len(name) > 1 and name in "jfmamjjasond" * 2:
        return name.upper()
    return "-".join(part[:1].upper() + part[1:] for part in name.split("-"))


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


@lru_cache(maxsize=4096)
def text_width(text: str, size: float, bold: bool = False) -> float:
    """The width of one line of text, in inches."""
    font = FontProperties(size=size, weight="bold" if bold else "normal")
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] / 72


def wrapped(text: str, width: float, size: float, bold: bool = False) -> list[str]:
    """The lines into which text breaks to fit a width in inches."""
    lines: list[str] = []
    used = 0.0
    for word in text.split():
        needed = text_width(word, size, bold) + 0.42 * size / 72
        if not lines or used + needed > width:
            lines.append(word)
            used = needed
        else:
            lines[-1] += f" {word}"
            used += needed
    return lines


@cache
def _letters() -> frozenset[int]:
    return frozenset(font_manager.get_font(font_manager.findfont(FontProperties())).get_charmap())
