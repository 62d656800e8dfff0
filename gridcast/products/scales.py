"""Colour scales. Dry is warm and wet is teal throughout; none sets red against green."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit

from gridcast.conventions import Array, Categories, normal_shares
from gridcast.products.style import drought_colours

NEUTRAL = "#fffcee"
NO_DATA = "#c4c4c4"
NOT_JUDGED = "#b9b0cc"
DRY_SEASON = "#f1dbe4"
_DRY = "#fee391"
_TEALS = ("#d5efea", "#8fd0c6", "#3f9e95", "#01665e")
WETTER = ("#e89b45", "#fbdfb0", NEUTRAL, *_TEALS)
"""For the chance of something that is not drought."""
LEAN_COLOURS = (*_TEALS[1::-1], NEUTRAL, _DRY, *drought_colours(3))
NORMAL_LEAN = LEAN_COLOURS.index(NEUTRAL)
OUTCOMES = {
    "correct_none": ("rightly quiet", "#e9e6d8"),
    "false_alarm": ("false alarm", "#f5c242"),
    "miss": ("miss", "#8f1d14"),
    "hit": ("hit", "#2f7fbf"),
}
"""Numbered as 2 x event + warning."""
_ROUND_PERCENTS = np.array(
    [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 3, 5, 10, 12, 15, 20, 25, 30, 40, 50, 60, 70, 80, 90]
)
_NEAR_ZERO = ("dry", "normal", "wet", "wet", "wet")
_LEANS = (0.4, 0.5, 0.6, 0.7)
_LEAST_LEAN = np.log(1.2)  # of the odds, that rounded edges may call a departure from normal
_RAREST = 1e-3
_ODDS_RATIOS = np.array([0.3, 0.72, 1.35, 2.3, 5, 12])


@dataclass(frozen=True)
class Scale:
    """Classes of value, each closed at its upper edge, and how their key reads."""

    label: str
    edges: tuple[float, ...]
    colours: tuple[str, ...]
    captions: tuple[str, ...] = ()
    ticks: tuple[str, ...] | None = None
    normal: float | None = None  # set for probabilities
    largest_first: bool = True  # in a list of places
    decimals: int = 2
    steps: tuple[str, ...] = ()  # written under the classes themselves

    def classes(self, values: ArrayLike) -> Array:
        """The class of each value, or -1 where it is missing."""
        values = np.asarray(values, dtype=float)
        return np.where(np.isnan(values), -1, np.digitize(values, self.edges, right=True))

    def written(self, value: float) -> str:
        if self.is_named:
            step = self.steps and self.steps[int(value)]
            return self.captions[int(value)] + f", {step}%+" * bool(step) or "no lean"
        return chance(value) if self.normal else number(value, self.decimals)

    @property
    def is_named(self) -> bool:
        """Whether the values are only the numbers of classes."""
        return self.ticks == ()

    @property
    def tick_labels(self) -> tuple[str, ...]:
        if self.ticks is not None:
            return self.ticks
        return tuple(with_minus(f"{edge:.3g}") for edge in self.edges)


def with_minus(figures: str) -> str:
    return figures.replace("-", "\N{MINUS SIGN}")


def number(value: float, decimals: int = 0, sign: str = "") -> str:
    """A number as it is printed: a true minus, no sign on zero, and a dash if it is missing."""
    if not math.isfinite(value):
        return "\N{EN DASH}"
    return with_minus(f"{value:{sign if round(value, decimals) else ''}z,.{decimals}f}")


def months(length: int) -> str:
    return f"{length} month{'s' * int(length != 1)}"


def chance(probability: float) -> str:
    """A probability in whole percent. A forecast is never rounded to certainty."""
    if not math.isfinite(probability):
        return number(probability)
    whole = round(100 * float(probability))
    return "<1%" if whole < 1 else ">99%" if whole > 99 else f"{whole}%"


def normal_chance(attrs: Mapping[Any, Any], category: str) -> float:
    """The chance of a category or worse in a normal year, by a result's attributes."""
    first = Categories.from_attrs(attrs).names.index(category)
    return max(float(normal_shares(attrs)[first:].sum()), _RAREST)


def index_scale(categories: Categories, label: str = "Index", fine: bool = False) -> Scale:
    """A drought index. `fine` adds classes near zero, where most expected values lie."""
    limits, mildest = categories.limits[::-1], categories.limits[0]
    colours = drought_colours(len(limits))[::-1]
    names = categories.names[:0:-1]
    if mildest >= 0:
        return Scale(label, limits, (*colours, NEUTRAL), (*names, "none"), largest_first=False)
    shares = (0.5, 0.2, -0.2, -0.5, -1) if fine else (0.5, -0.5, -1, -1.5)
    captions = ("", "normal", "normal", "normal", "wet", "wet") if fine else _NEAR_ZERO
    others = (_DRY, "#fff2bd", NEUTRAL, *_TEALS[:3]) if fine else (_DRY, NEUTRAL, *_TEALS[1:])
    edges = (*limits, *(mildest * share for share in shares))
    return Scale(label, edges, (*colours, *others), (*names, *captions), largest_first=False)


def category_scale(categories: Categories) -> Scale:
    colours = (NEUTRAL, *drought_colours(len(categories.limits)))
    return named_scale("Drought category", dict(zip(categories.names, colours, strict=True)))


def named_scale(label: str, colours: dict[str, str]) -> Scale:
    """Classes numbered from zero, known by name."""
    edges = tuple(step + 0.5 for step in range(len(colours) - 1))
    return Scale(label, edges, tuple(colours.values()), tuple(colours), ticks=())


def tercile_scale() -> Scale:
    """The classes of `tercile_classes`, in the colours of the regional outlook forums."""
    below = ("#8c3a0b", "#d97a1e", "#f5b93a", "#fbf06a")
    above = ("#cdf0b8", "#8fd673", "#3fa847", "#14692e")
    steps = tuple(f"{100 * step:.0f}" for step in _LEANS)
    return Scale(
        "Likeliest third of the season's rain; its least chance in %",
        tuple(step + 0.5 for step in range(10)),
        (*below, "#ffffff", "#c9f1f5", "#7fd6e3", *above),
        (*["below normal"] * 4, "", *["near"] * 2, *["above normal"] * 4),
        ticks=(),
        largest_first=False,
        steps=(*steps[::-1], "", *steps[:2], *steps),
    )


def tercile_classes(chances: Array) -> Array:
    """From chances (below|near|above, ...). Where none reaches 40%, the forecast has no lean."""
    likeliest, step = np.nan_to_num(chances).argmax(axis=0), np.digitize(chances.max(0), _LEANS)
    classes = np.choose(likeliest, [4 - step, 4 + step.clip(max=2), np.where(step, 6 + step, 4)])
    return np.where(np.isnan(chances).any(axis=0), np.nan, classes)


@lru_cache(maxsize=256)
def probability_scale(normal: float, label: str = "Chance") -> Scale:
    """A probability, with the neutral colour around its normal value."""
    wanted = logit(normal) + np.log(_ODDS_RATIOS)
    nearest = np.abs(logit(_ROUND_PERCENTS / 100) - wanted[:, None]).argmin(axis=1)
    edges = _ROUND_PERCENTS[nearest] / 100
    room = np.diff(logit([edges[1], normal, edges[2]]))
    if (np.diff(edges) <= 0).any() or room.min() < _LEAST_LEAN:
        edges = 1 / (1 + np.exp(-wanted))
    return Scale(
        f"{label} (normal: {chance(normal)})",
        tuple(edges.tolist()),
        LEAN_COLOURS,
        ("lower", "lower", "normal", *["higher"] * 4),
        tuple(f"{100 * edge:.2g}%" for edge in edges),
        normal=normal,
    )


def leans(chances: ArrayLike, normals: ArrayLike) -> Array:
    """The class of each percentage against its own normal, or -1. Words and colours both use it."""
    chances, normals = np.broadcast_arrays(np.asarray(chances, float), np.asarray(normals, float))
    normals, found = normals.clip(100 * _RAREST, 95), np.full(chances.shape, -1)
    for normal in np.unique(normals[np.isfinite(normals)]):
        own = normals == normal
        found[own] = probability_scale(float(normal) / 100).classes(chances[own] / 100)
    return found


def skill_scale(label: str = "Ranked probability skill score") -> Scale:
    colours = ("#d8b365", "#f3e7c6", NEUTRAL, "#c6dbef", "#7fb4d9", "#3182bd", "#08468b")
    captions = ("worse", "worse", "", *["better"] * 4)
    return Scale(label, (-0.1, 0, 0.05, 0.1, 0.2, 0.4), colours, captions)


def diverging_scale(label: str, edges: tuple[float, float, float], dry_above: bool) -> Scale:
    """Three steps to either side of zero."""
    colours = ("#a6480a", "#e89b45", "#fbdfb0", NEUTRAL, *_TEALS[:2], _TEALS[3])
    both = (*(-edge for edge in edges[::-1]), *edges)
    captions, way = (*["drier"] * 3, "", *["wetter"] * 3), -1 if dry_above else 1
    return Scale(label, both, colours[::way], captions[::way], largest_first=dry_above)


def correlation_scale(label: str = "Correlation") -> Scale:
    scale = diverging_scale(label, (0.15, 0.3, 0.5), dry_above=False)
    return replace(scale, captions=(*["negative"] * 3, "", *["positive"] * 3))


def anomaly_scale(label: str) -> Scale:
    """Blue to red, since a predictor's anomaly is neither wet nor dry."""
    colours = ("#2166ac", "#67a9cf", "#d1e5f0", NEUTRAL, "#fddbc7", "#ef8a62", "#b2182b")
    return Scale(label, (-0.9, -0.6, -0.3, 0.3, 0.6, 0.9), colours, ("low", *[""] * 5, "high"))


def any_scale(values: ArrayLike, label: str) -> Scale:
    """Round classes over the range of any other quantity."""
    from matplotlib import colormaps, colors, ticker

    finite = np.asarray(values, dtype=float)[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    edges = np.asarray(ticker.MaxNLocator(8).tick_values(low, high + (high == low)))[1:-1]
    ramp = colormaps["YlGnBu"](np.linspace(0.05, 0.9, edges.size + 1))
    return Scale(label, tuple(edges.round(12).tolist()), tuple(map(colors.to_hex, ramp)))
