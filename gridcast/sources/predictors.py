"""A study's predictors as they stand at the issue month, and what to tell of each."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import xarray as xr

from gridcast.conventions import MONTH_NAMES, month_in_words, month_label, month_numbers
from gridcast.errors import GridcastError
from gridcast.forecast.predictors import Predictor, out_of_reach, runs_in_words
from gridcast.grid.boxes import Box
from gridcast.grid.ocean import OCEAN_INDICES, box_difference
from gridcast.models.candidates import FEWEST_VALUES
from gridcast.plausibility.screen import Screen, blanked
from gridcast.seasons import Season
from gridcast.sources import freshness
from gridcast.sources.download import Downloader, UnavailableError
from gridcast.sources.fetch import fetch
from gridcast.sources.records import Record
from gridcast.sources.runs import fetch_runs
from gridcast.study.schema import Study, at

log = logging.getLogger(__name__)

_MOST_SCREENED = 2**22  # values


@dataclass
class Predictors:
    """The predictors of a run. One that is unavailable is left out, if the study allows it."""

    study: Study
    downloader: Downloader
    observed: tuple[int, int]
    """The first and last month of the observations."""
    records: dict[str, Record] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What the user must hear: each is logged and goes into the bulletin."""

    def add(self, record: Record) -> None:
        """Fetch and open one that does not depend on the issue month."""
        with self._unless_unavailable(record, "could not be fetched"):
            fetch(record, self.downloader)
            self._hold(record)

    def add_ensemble(self, record: Record, issue: int, surroundings: Box | None) -> None:
        """Fetch and open the models' newest runs, in the source's box or around the region."""
        source = record.source
        with self._unless_unavailable(record, "could not be fetched"):
            is_global = source.minus or (source.compute and not source.box)
            window = None if is_global else source.box or surroundings
            if not is_global and not window:
                raise GridcastError(
                    "The observations have no latitudes and longitudes to place it by. Add a box."
                )
            absent = fetch_runs(record, issue, window, self.downloader)
            self._hold(record)
            start = max(record.months[record.months <= issue + 1 - (source.delay or 0)])
            self._note_absent(record, absent, start)

    def _hold(self, record: Record) -> None:
        record.hold(_open(record, self.study, self.observed[1]))
        freshness.check_overlap(record, *self.observed)
        self.records[record.name] = record

    def _note_absent(self, record: Record, models: Iterable[object], start: int) -> None:
        if names := ", ".join(map(str, models)):
            self.notes.append(
                f"The predictor '{record.name}' goes without {names}, for lack of a run of "
                f"{month_in_words(start)} or of its hindcasts."
            )

    def at_issue(
        self, issue: int, seasons: Sequence[Season], leads: Sequence[int]
    ) -> dict[str, Predictor]:
        """Each predictor as the forecasts of this issue month read it, and so their hindcasts."""
        found, raised = {}, {}
        coming = [(season, season.upcoming(issue)[1]) for season in seasons]
        runs = [*coming, *((season, lead) for season in seasons for lead in season.leads(leads))]
        for name in filter(self.records.__contains__, self.study.predictors):
            record = self.records[name]
            with self._unless_unavailable(record, f"cannot serve {month_in_words(issue)}'s issue"):
                stated, one = freshness.as_stated(record), freshness.at_issue(record, issue)
                if one.is_dynamical:
                    one = self._dynamical(record, one, issue, coming, runs)
                elif one.delay > stated.delay:
                    raised[name] = one.delay
                if one.windows != stated.windows:
                    gap = record.gaps[record.gaps <= issue - one.delay].max(initial=record.first)
                    self.notes.append(
                        f"The predictor '{name}' lacks {month_in_words(gap)}, so its means over "
                        f"more than {max(one.windows)} month{'s' * (max(one.windows) > 1)} are "
                        "left out, in the hindcasts too."
                    )
                found[name] = one
        self.notes += freshness.delay_notes(raised, issue)
        return found

    def _dynamical(
        self,
        record: Record,
        one: Predictor,
        issue: int,
        coming: list[tuple[Season, int]],
        runs: list[tuple[Season, int]],
    ) -> Predictor:
        name, due = record.name, issue + 1 - (record.source.delay or 0)
        served = {run[0].name: reach[0] for run in coming if (reach := one.reach(*run))}
        if not served and any(freshness.as_stated(record).reach(*run) for run in coming):
            raise freshness.ended(record, int(record.months[record.months < due][-1]), issue)
        # How far a provider's models reach changes from month to month, and is no user's mistake.
        is_idle = record.is_ensemble and not any(one.reach(*run) for run in runs)
        if is_idle and self.study.forecast.skip_unavailable:
            raise UnavailableError("Its runs end before any season.")
        missed = out_of_reach(name, one, runs)
        if served:
            start = issue + 1 - min(served.values())
            if due not in one.starts:
                self.notes.append(
                    f"The predictor '{name}' has no run of {month_in_words(due)}"
                    f"{' with hindcasts' * (due in record.months)}, so the forecast uses that of "
                    f"{month_in_words(start)}, and its hindcasts {MONTH_NAMES[start % 12]}'s runs."
                )
            one = self._current_models(record, one, start)
            record.use = f", run of {month_in_words(start)}"
            if "model" in one.values.dims:
                record.use = f" ({', '.join(map(str, one.values['model'].data))}){record.use}"
            record.use += f", for {', '.join(served)} only" * (len(served) < len(coming))
        else:
            record.use = None
        if missed:
            self.notes.append(
                f"The predictor '{name}' cannot reach {runs_in_words(missed)}, and has no part in "
                "those forecasts or hindcasts."
            )
        return one

    def _current_models(self, record: Record, one: Predictor, start: int) -> Predictor:
        """Only the models that have both this run and its hindcasts."""
        if "model" not in one.values.dims:
            return one
        starts = month_numbers(one.values["issue"])
        alike = starts % 12 == start % 12
        runs = one.values.isel(issue=alike).notnull()
        held = runs.any(set(runs.dims) - {"model", "issue"}).transpose("model", ...).to_numpy()
        current = held[:, starts[alike] == start].any(axis=1) & (held.sum(axis=1) > FEWEST_VALUES)
        if not current.any():
            raise UnavailableError(
                f"No model of {record.title} has both a run of {month_label(start)} and its "
                "hindcasts. Add them, or remove this predictor."
            )
        self._note_absent(record, one.values["model"].data[~current], start)
        return replace(one, values=one.values.isel(model=current))

    @contextmanager
    def _unless_unavailable(self, record: Record, cause: str) -> Iterator[None]:
        with at(self.study, record.key):
            try:
                yield
            except UnavailableError as error:
                if not self.study.forecast.skip_unavailable:
                    raise
                log.info("%s: %s", record.key, error)
                self.records.pop(record.name, None)
                self.notes.append(
                    f"The predictor '{record.name}' ({record.title}) {cause}, so the forecast and "
                    "its hindcasts are made without it."
                )


def _open(record: Record, study: Study, last: int) -> xr.DataArray:
    source = record.source
    if source.compute:
        if study.predictors[record.name].box or source.patterns:
            raise GridcastError(
                f"{source.compute} is one series with its own boxes. Remove box and patterns."
            )
        boxes = OCEAN_INDICES[source.compute]
    elif source.minus or source.mean:
        boxes = (source.box, source.minus) if source.minus else (source.box,)
    else:
        values = record.open(box=source.box)
        if source.patterns and values.size == values.shape[0]:
            raise GridcastError("patterns needs a field, and this is one series. Remove it.")
        return values
    until = (study.forecast.issue or last) - (source.delay or 0)
    screen = Screen(record.title, None, study.observations.confirmed, until)
    return box_difference([(_screened(record, box, screen), box) for box in boxes]).compute()


def _screened(record: Record, box: Box | None, screen: Screen) -> xr.DataArray:
    """A field that is to be averaged, which would hide its holes and its broken cells."""
    field = record.open(box=box)
    if "issue" in field.dims:  # runs are judged by their mean, as members come and go
        return field
    if field.size > _MOST_SCREENED:  # no one of so many cells can move the mean
        screen.examine(Predictor(field).reduced().values)
        return field
    found = screen.examine(field := field.compute())
    record.notes += found.notes
    return blanked(field, found)
