"""What to forecast and with which models, and the four papers' choices."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from sklearn.base import BaseEstimator, clone

from gridcast.arguments import is_lone_pair
from gridcast.errors import GridcastError, suggest
from gridcast.estimators.given import as_regressor, named_estimator
from gridcast.estimators.table import ESTIMATORS, make_estimator
from gridcast.indices.definitions import INDICES, checked_scale
from gridcast.seasons import LONGEST_LEAD, Season
from gridcast.series.lags import LagRule

LONGEST_HORIZON = 36
GIVEN = "given"
"""The "index" of a series that is an index already."""

ALWAYS = ("persistence", "climatology", "esp", "blend")
MODELS = (*ESTIMATORS, "sarima", "two-point-trend", *ALWAYS)
_RESERVED = (*(name for name in MODELS if name not in ESTIMATORS), "all", "observed")
_OTHER_KERNELS = ("nu-svr-linear", "nu-svr-poly", "nu-svr-sigmoid")


@dataclass(frozen=True)
class Setup:
    """With `seasons`, their rainfall is forecast once a year; otherwise an index, every month.

    The test period is by default the last `test_years`, or else the last `test_share` of the years.
    """

    index: str = "spi"
    scales: tuple[int, ...] = ()
    seasons: tuple[Season, ...] = ()
    models: tuple[str, ...] = tuple(name for name in MODELS if name not in _OTHER_KERNELS)
    horizon: int | None = None
    lags: tuple[LagRule, ...] = (LagRule("subset", None),)
    test_share: float = 0.2
    test_years: int | None = None
    own: Mapping[str, BaseEstimator] = field(default_factory=dict)
    """The user's estimators among `models`."""

    @classmethod
    def of(cls, preset: str | None, models: Any = None, **changes: Any) -> "Setup":
        """A preset, or the defaults, with those `changes` that are not None; checked."""
        setup = cls() if preset is None else PRESETS[_known(preset, PRESETS, "a preset")]
        readers = {
            "index": lambda name: _known(name, [*INDICES, GIVEN], "an index"),
            "scales": lambda values: _each(values, checked_scale),
            "seasons": lambda values: _each(values, _season),
            "lags": lambda values: _each(values, LagRule.parse),
            "horizon": lambda value: value,
        }
        given = {name: readers[name](value) for name, value in changes.items() if value is not None}
        if given.get("seasons") and given.keys() & {"scales", "lags"}:
            raise GridcastError("A season's rainfall has no scale or lags. Leave them out.")
        if models is not None:
            given["models"], given["own"] = _models(models)
        return replace(setup, **given)._completed()

    def _completed(self) -> Self:
        longest = LONGEST_LEAD if self.seasons else LONGEST_HORIZON
        if self.horizon not in (None, *range(1, longest + 1)):
            raise GridcastError(f"The horizon is 1 to {longest} months, not {self.horizon!r}.")
        if self.seasons and self.index != "spi":
            raise GridcastError("Seasons forecast rainfall, not an index. Leave out the index.")
        if self.index == GIVEN and self.scales not in ((), (1,)):
            raise GridcastError("A given index is forecast as it is. Leave out the scale.")
        others = tuple(name for name in self.models if name not in ALWAYS)
        usual = {"edi": 12, GIVEN: 1}.get(self.index, 6)
        return replace(self, models=others + ALWAYS, scales=self.scales or (usual,))

    def regressor(self, name: str) -> BaseEstimator:
        """A new, unfitted learner."""
        return as_regressor(clone(self.own[name])) if name in self.own else make_estimator(name)

    def first_test_year(self, first: int, last: int) -> int:
        return last + 1 - (self.test_years or max(round(self.test_share * (last + 1 - first)), 1))


def _known(name: object, choices: Iterable[str], what: str) -> str:
    if (key := str(name).strip().lower().replace("_", "-")) not in choices:
        raise GridcastError(f"'{name}' is not {what}. {suggest(key, choices)}")
    return key


def _listed(values: Any) -> list[Any]:
    """One value or several. Text may list several, with commas between."""
    several = isinstance(values, Iterable) and not isinstance(values, str | BaseEstimator)
    listed = values if several else [values]
    parts = [part for one in listed for part in (one.split(",") if isinstance(one, str) else [one])]
    if not parts:
        raise GridcastError("A list of settings is empty. Give a value, or leave the setting out.")
    return parts


def _each(values: Any, read: Any) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(map(read, _listed(values))))


def _models(entries: Any) -> tuple[tuple[str, ...], dict[str, BaseEstimator]]:
    """Every model's name, and the user's own estimators, which follow ours."""
    entries = [entries] if is_lone_pair(entries, MODELS) else _listed(entries)
    ours = dict.fromkeys(_known(one, MODELS, "a model") for one in entries if isinstance(one, str))
    own: dict[str, BaseEstimator] = {}
    for entry in (one for one in entries if not isinstance(one, str)):
        name, estimator = named_estimator(entry, [*ours, *own, *_RESERVED])
        own[name] = estimator
    return (*ours, *own), own


def _season(value: Season | str) -> Season:
    if isinstance(value, Season):
        return value
    first, _, last = str(value).strip().partition("-")
    season = Season.between("", first, last or first)
    return replace(season, name=season.span)


PRESETS = {
    "raza": Setup(
        index="spti",
        scales=(1, 3, 6, 9, 12),
        models=("elm", "mlp", "sarima"),
        horizon=LONGEST_HORIZON,
        lags=(LagRule("", 23),),
        test_years=3,
    ),
    "jodhpur": Setup(
        index="edi",
        models=("ga-anfis", "pso-anfis", "grnn"),
        horizon=1,
        lags=tuple(LagRule("pacf", inputs) for inputs in (2, 3, 5)),
        test_share=0.3,
    ),
    "godavari": Setup(
        scales=(3, 6),
        models=("regression", "robust", "bagged-trees", "boosted-trees", "svr", "gpr"),
        horizon=1,
        lags=(LagRule("subset", 10),),
    ),
    "aharchay": Setup(
        seasons=(Season("wet season", 12, 5), Season("dry season", 6, 11)),
        models=("nu-svr", *_OTHER_KERNELS, "regression", "two-point-trend"),
    ),
}
