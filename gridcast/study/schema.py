"""The tables and keys of a study file. docs/study.md describes each."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, model_validator

from gridcast.conventions import Categories, month_label
from gridcast.errors import GridcastError
from gridcast.seasons import DEFAULT_SEASONS, LONGEST_LEAD, LONGEST_WINDOW, Season
from gridcast.study.tables import Table
from gridcast.study.values import (
    Box,
    CategoryLimits,
    File,
    IndexLevel,
    Line,
    Listed,
    Lower,
    ModelName,
    Month,
    Number,
    Outline,
    Several,
    Text,
    Whole,
    YearMonth,
    Years,
    one_of,
)

IndexName = Literal["spei", "spi", "edi", "spti"]
Scheme = Literal["blocks", "forward", "split"]
Kernel = Literal["rbf", "linear", "poly"]
OceanIndex = Literal["nino34", "dmi", "wpg"]
Count = Annotated[Whole, Field(ge=1)]


class Section(Table):
    """The study, or one of its [tables]."""

    @classmethod
    def advice(cls, key: str) -> str:
        if key in Study.model_fields:
            return "It belongs at the top of the file, before any [table]."
        for name, field in Study.model_fields.items():
            for kind in (field.annotation, *get_args(field.annotation)):
                if (
                    isinstance(kind, type)
                    and issubclass(kind, Section)
                    and key in kind.model_fields
                ):
                    return f"It belongs under [{name}]."
        return super().advice(key)


class Source(Table):
    """Where one variable comes from: files, a catalog entry, or files read by a recipe."""

    shorthand = "path"

    path: Several[File] | None = None
    source: Lower | None = None
    variable: str | None = None
    units: str | None = None
    level: Several[Number] | None = None
    box: Box | None = None
    season: Several[Text] | None = None
    start: Text | None = None
    places: Several[Text] | None = None
    sheet: Text | None = None
    date_order: Annotated[str, one_of(("dmy", "mdy"))] | None = None
    missing: Number | None = None
    columns: tuple[Text, ...] | None = None
    trace: Number | None = None

    @model_validator(mode="after")
    def _located(self) -> Self:
        if not self.path and not self.source:
            raise GridcastError(
                'Give a path, such as path = "rain.nc", or a source from `gridcast catalog`.'
            )
        return self


class Observed(Source):
    continued_by: Listed[Source] = ()
    lat: Annotated[Number, Field(ge=-90, le=90)] | None = None
    lon: Annotated[Number, Field(ge=-180, le=360)] | None = None
    height: Annotated[Number, Field(ge=0.5, le=100)] | None = None


class PredictorSource(Source):
    delay: Annotated[Whole, Field(ge=0, le=24)] | None = None
    windows: Several[Annotated[Count, Field(le=24)]] = (1, 3, 6)
    models: Several[ModelName] | None = None
    mean: bool = False
    minus: Box | None = None
    compute: Annotated[OceanIndex, one_of(get_args(OceanIndex))] | None = None
    patterns: Annotated[Count, Field(le=20)] | None = None

    @model_validator(mode="after")
    def _one_summary(self) -> Self:
        if self.minus and not self.box:
            raise GridcastError("minus subtracts one box's mean from another's. Add box.")
        if self.compute and (self.box or self.minus):
            raise GridcastError(f"{self.compute} has its own boxes. Remove box and minus.")
        if self.patterns and (self.mean or self.minus or self.compute):
            raise GridcastError("patterns needs a field. Remove it, or mean, minus and compute.")
        return self


class Zones(Table):
    shorthand = "path"

    path: File | None = None
    source: Lower | None = None
    name: str | None = None
    group: str | None = None

    @model_validator(mode="after")
    def _located(self) -> Self:
        if bool(self.path) == bool(self.source):
            raise GridcastError('Give either a path or a source, such as source = "geoboundaries".')
        if self.group and self.source:
            raise GridcastError("group names a field of your own file. Give a path, or remove it.")
        return self


class Weights(Table):
    shorthand = "path"

    path: File
    variable: str | None = None


class Region(Section):
    boundary: Outline | None = None
    zones: Zones | None = None
    box: Box | None = None
    weights: Weights | None = None
    keep_doubtful_cells: bool = False


class Observations(Section):
    precipitation: Observed | None = None
    temperature: Observed | None = None
    tmin: Observed | None = None
    tmax: Observed | None = None
    pet: Observed | None = None
    humidity: Observed | None = None
    wind: Observed | None = None
    radiation: Observed | None = None
    sunshine: Observed | None = None
    elevation: Source | None = None
    index: Source | None = None
    confirmed: Listed[YearMonth] = ()
    years: Years | None = None

    @property
    def sources(self) -> dict[str, Source]:
        """The variables that are given, by name."""
        return {name: value for name, value in self if isinstance(value, Source)}

    @model_validator(mode="after")
    def _has_target(self) -> Self:
        if not self.precipitation and not self.index:
            raise GridcastError('Add precipitation = { path = "rain.nc" }, or a ready-made index.')
        if self.index and len(self.sources) > 1:
            raise GridcastError("A ready-made index stands alone. Remove it, or the others.")
        if bool(self.tmin) != bool(self.tmax):
            raise GridcastError("tmin and tmax go together. Give both, or temperature.")
        return self


class Index(Section):
    name: Annotated[IndexName, one_of(get_args(IndexName))] | None = None
    also: Listed[Annotated[str, one_of((*get_args(IndexName), "departure"))]] = ()
    calibration: Years | None = None
    scales: Several[Annotated[Count, Field(le=72)]] = (1, 2, 3, 4, 5, 6)
    distribution: Lower | None = None
    pet: Lower | None = None
    categories: CategoryLimits = Categories()


class SeasonMonths(Table):
    first: Month | None = None
    last: Month | None = None
    months: Annotated[Count, Field(le=LONGEST_WINDOW)] | None = None
    ahead: Annotated[Count, Field(le=LONGEST_LEAD)] | None = None
    mask: File | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        given = self.model_fields_set - {"mask"}
        if given not in ({"first", "last"}, {"months", "ahead"}, {"months", "last"}):
            raise GridcastError(
                'Give first and last, as in { first = "nov", last = "apr" }; or months and last; '
                "or, for a rolling outlook, { months = 3, ahead = 3 }."
            )
        return self

    def season(self, name: str, issue: int) -> Season:
        if self.months and self.ahead:
            return Season.rolling(name, self.months, self.ahead, month_label(issue))
        assert self.last
        if self.first:
            return Season(name, self.first, self.last)
        return Season.ending(name, self.last, self.months or 1)


class Triggers(Section):
    category: Text | None = None
    share: Annotated[Number, Field(gt=0, le=100)] = 50
    one_year_in: Annotated[Number, Field(gt=1, le=20)] = 5
    cost_loss: Annotated[Number, Field(gt=0, le=0.99)] = 0.2
    threshold: Annotated[Number, Field(gt=0, le=100)] | None = None

    @model_validator(mode="after")
    def _one_threshold(self) -> Self:
        if {"threshold", "one_year_in"} <= self.model_fields_set:
            raise GridcastError("threshold takes the place of one_year_in. Keep one of them.")
        return self


class Layer(Table):
    shorthand = "path"

    path: File | None = None
    source: Lower | None = None
    variable: str | None = None
    units: str | None = None

    @model_validator(mode="after")
    def _located(self) -> Self:
        if bool(self.path) == bool(self.source):
            raise GridcastError('Give either a path or a source, such as source = "worldpop".')
        return self


class Selection(Section):
    method: Lower = "svm-rfe"
    candidates: Annotated[Count, Field(le=500)] = 60
    keep: Annotated[Count, Field(le=30)] = 6
    c: Annotated[Number, Field(gt=0, le=1000)] | None = None

    @model_validator(mode="after")
    def _keeps_fewer(self) -> Self:
        if self.keep > self.candidates:
            raise GridcastError(f"keep ({self.keep}) cannot exceed candidates ({self.candidates}).")
        return self


class Forecast(Section):
    models: Several[Lower] | None = None
    issue: YearMonth | None = None
    raw: bool = False
    skip_unavailable: bool = False
    thresholds: Listed[IndexLevel] = ()
    rain: bool = True
    amounts: Listed[Annotated[Number, Field(gt=0, le=30_000)]] = ()
    kernel: Annotated[Kernel, one_of(get_args(Kernel))] = "rbf"

    @model_validator(mode="after")
    def _amounts_of_rain(self) -> Self:
        if self.amounts and not self.rain:
            raise GridcastError("amounts need the forecast of rain. Remove them, or rain = false.")
        return self


class Hindcast(Section):
    years: Years | None = None
    leads: Several[Annotated[Count, Field(le=LONGEST_LEAD)]] = (6, 3)
    scheme: Annotated[Scheme, one_of(get_args(Scheme))] = "blocks"
    block: Annotated[Count, Field(le=50)] = 5
    gap: Annotated[Whole, Field(ge=0, le=10)] = 1
    train: Years | None = None

    @model_validator(mode="after")
    def _trains_apart(self) -> Self:
        if self.train and self.scheme != "split":
            raise GridcastError('train belongs to scheme = "split". Set that, or remove train.')
        if self.train and self.years:
            (first, last), (start, end) = self.train, self.years
            if first <= end and start <= last:
                raise GridcastError(
                    f"train ({first}-{last}) overlaps the scored years ({start}-{end}). "
                    "Keep them apart."
                )
        return self


class Bulletin(Section):
    title: str | None = None
    organisation: str | None = None
    logo: File | None = None
    commentary: File | None = None
    formats: Several[Annotated[str, one_of(("png", "pdf", "svg"))]] = ("png",)


class Cluster(Section):
    kind: Annotated[Literal["slurm", "pbs"], one_of(("slurm", "pbs"))]
    jobs: Annotated[Count, Field(le=1000)] = 2
    cores: Count = 8
    memory: Line = "16GB"
    walltime: Line = "01:00:00"
    queue: Line | None = None
    account: Line | None = None
    interface: Line | None = None
    directives: Listed[Line] = ()
    prologue: Annotated[
        tuple[str, ...], BeforeValidator(lambda lines: [lines] if isinstance(lines, str) else lines)
    ] = ()


def _distinct_names(named: dict[str, Any]) -> dict[str, Any]:
    # Names become file names, and some file systems ignore letter case.
    seen: dict[str, str] = {}
    for name in named:
        if not name:
            raise GridcastError("A name is empty. Give each entry a name.")
        if seen.setdefault(name.lower(), name) != name:
            raise GridcastError(f"'{name}' and '{seen[name.lower()]}' are one name. Keep one.")
    return named


class Study(Section):
    """What to forecast, where, and from what. Paths are absolute."""

    title: Annotated[Text, Field(min_length=1)] = "Drought outlook"
    synthetic: bool = False
    region: Region = Region()
    observations: Observations
    index: Index = Index()
    seasons: Annotated[dict[str, SeasonMonths], AfterValidator(_distinct_names)] = Field(
        default={one.name: SeasonMonths(first=one.first, last=one.last) for one in DEFAULT_SEASONS}
    )
    predictors: Annotated[dict[str, PredictorSource], AfterValidator(_distinct_names)] = Field({})
    selection: Selection = Selection()
    forecast: Forecast = Forecast()
    hindcast: Hindcast = Hindcast()
    triggers: Triggers = Triggers()
    exposure: Annotated[dict[str, Layer], AfterValidator(_distinct_names)] = Field({})
    bulletin: Bulletin = Bulletin()
    cluster: Cluster | None = None

    _text: str = PrivateAttr("")
    _path: Path = PrivateAttr(Path("study.toml"))

    @property
    def text(self) -> str:
        """The TOML as it was written."""
        return self._text

    @property
    def path(self) -> Path:
        """The file that the study was read from."""
        return self._path

    @classmethod
    def from_file(cls, tables: dict[str, Any], text: str, path: Path) -> Self:
        study = cls.checked(tables, path)
        study._text, study._path = text, path
        return study

    @model_validator(mode="after")
    def _has_seasons(self) -> Self:
        if not self.seasons:
            raise GridcastError(
                '[seasons] is empty. Add one, such as rabi = { first = "nov", last = "apr" }, '
                "or remove the table."
            )
        return self


@contextmanager
def at(study: Study, key: str) -> Iterator[None]:
    """Put the study file and the key before any complaint."""
    try:
        yield
    except GridcastError as error:
        raise GridcastError(f"{study.path}, at {key}: {error}") from error.__cause__
