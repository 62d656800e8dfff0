"""The look that every picture shares. Nothing here touches matplotlib's global settings."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.figure import Figure
from PIL import Image

from gridcast.products.lettering import plain as plain
from gridcast.products.lettering import text_width as text_width
from gridcast.products.lettering import wrapped as wrapped

INK = "#1f2933"
MUTED = "#5b6670"
RULE = "#dde1e5"
ALERT = "#a3150f"
TEXT_SIZE = 8.5
SMALL_SIZE = 8.0
NARROW = 3.4
"""Inches: a journal's column, half of A4, and the widest that keeps SMALL_SIZE 11 px on a phone."""
DOTS_PER_INCH = 300
SYNTHETIC = "Synthetic data: not a real forecast"
RAW = "Raw, uncalibrated classifiers"

HATCH: dict[str, Any] = {"hatch": "////", "edgecolor": "#59616999", "linewidth": 0}
LEGEND: dict[str, Any] = {
    "fontsize": SMALL_SIZE,
    "frameon": False,
    "handlelength": 0.9,
    "handletextpad": 0.4,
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


@cache
def drought_colours(count: int) -> tuple[str, ...]:
    """Orange to dark red, as on drought monitors. Each is darker than the last, so they keep
    their order in grey print and for colour-blind readers."""
    ramp = LinearSegmentedColormap.from_list("drought", ["#fdb863", "#dd5129", "#730000"], 255)
    return tuple(to_hex(ramp(step)) for step in np.linspace(0, 1, count))


def new_figure(width: float = 5.4, height: float = 3.4) -> Figure:
    """A figure, in inches, that lays itself out and that pyplot does not know of."""
    return Figure((width, height), layout="constrained", facecolor="white")


def rendered(figure: Figure) -> Image.Image:
    """A figure in 255 colours, which is quicker to save than all of them, and far smaller."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    image = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba()).convert("RGB")
    sample = image.resize((image.width // 3, image.height // 3), Image.Resampling.NEAREST)
    few = sample.quantize(255, Image.Quantize.FASTOCTREE)
    palette = np.reshape(few.getpalette() or [], (-1, 3))
    palette[palette.min(axis=1) > 248] = 255  # the paper, which averaging has tinted
    few.putpalette(palette.ravel().tolist())
    del canvas.renderer  # frees the pixels now; a figure is kept by its cycles
    return image.quantize(palette=few, dither=Image.Dither.NONE)


def given_or_new(ax: Axes | None, height: float = 3.4) -> Axes:
    """The caller's axes, or new ones that a notebook or `pyplot.show` will display."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(figsize=(6, height), layout="constrained").add_subplot()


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
    columns = 6 if ax.figure.bbox.width / ax.figure.dpi > 4 else 2
    where: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.1}
    ax.legend(ncols=columns, columnspacing=0.9, borderpad=0.2, **where, **LEGEND)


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


def thin_hatch(patch: Any) -> None:
    if hasattr(patch, "set_hatch_linewidth"):  # from matplotlib 3.10
        patch.set_hatch_linewidth(0.4)
