"""What was understood of a study and of the catalog, in words."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import xarray as xr

from gridcast.conventions import month_in_words, month_label, this_month
from gridcast.decisions.chances import BELOW_NORMAL, event_names
from gridcast.errors import GridcastError
from gridcast.seasons import Season
from gridcast.sources.catalog import Entry
from gridcast.sources.fetch import uncached, whole_files
from gridcast.sources.records import Record
from gridcast.study.schema import Study
from gridcast.workflow.gauges import DRY_SHARE, FEWEST_SEASONS, compare_gauges
from gridcast.workflow.inputs import Inputs
from gridcast.workflow.job import Job

Facts = list[tuple[str, str]]


def describe_inputs(study: Study, inputs: Inputs) -> Facts:
    """The study's region, index, seasons and issue month, and then each source."""
    first, last = inputs.calibration
    index = "ready-made" if inputs.index_name == "index" else inputs.index_name.upper()
    facts = [("Study", study.title)]
    if study.synthetic:
        facts.append(("Data", "synthetic: it says nothing about real droughts"))
    region = (
        f"{inputs.boundary.name} ({inputs.boundary.source})"
        if inputs.boundary
        else "every cell with data"
    )
    facts += [
        ("Region", region + (f", {len(inputs.zones.names)} zones" if inputs.zones else "")),
        ("Index", index if index == "ready-made" else f"{index}, calibrated on {first}-{last}"),
        ("Issue month", month_in_words(inputs.issue)),
        *((f"Season {season.name}", _outlook(season, inputs.issue)) for season in inputs.seasons),
    ]
    for record in inputs.records:
        kind, _, name = record.key.partition(".")
        text = _describe_record(record)
        if kind == "predictors" and (delay := inputs.predictors[name].delay):
            text += f"; used with a delay of {delay}"
        label = name.partition(".")[0] if kind == "observations" else name
        facts.append((f"{'Predictor' if kind == 'predictors' else 'Observed'} {label}", text))
    return facts


def describe_answers(job: Job) -> Facts:
    """The trigger, and how much of each layer lies in the region."""
    rule, event = job.rule, event_names(job.target.categories, job.target.rain)[job.event]
    when = f"one year in {rule.one_year_in:g}"
    when = f"at a chance of {rule.threshold:g}%" if rule.threshold else when
    what = "below-normal rain" if event == BELOW_NORMAL else f"{event} drought or worse"
    facts = [("Trigger", f"{what} in {rule.share:g}% of a zone; acts {when}")]
    for name, counts in job.layers.items():
        amount = f"{counts.total[0]:,.0f} {counts.units}".strip()
        lacking = int(np.isnan(counts.total).sum())
        missed = f"; it misses {lacking} of the zones" * bool(lacking)
        facts.append((f"Exposure {name}", f"{amount} in the region{missed}"))
    return facts


def _outlook(season: Season, issue: int) -> str:
    year, lead = season.upcoming(issue)
    over = "; it is already over, so this is no current outlook" * (season.end(year) < this_month())
    return f"{season.span}; next ends in {year}, at lead {lead}{over}"


def _describe_record(record: Record) -> str:
    values, gaps = record.values, record.gaps
    step = "monthly"
    if record.is_dynamical:
        step = f"model forecasts at leads {', '.join(map(str, values['lead'].to_numpy()))}"
        if "model" in values.dims:
            step += f" from {', '.join(map(str, values['model'].to_numpy()))}"
    elif record.is_yearly:
        step = "one value a year"
    space = "one series"
    if "lat" in values.dims:
        spacing = np.diff(values["lon"].to_numpy()[:2])
        space = f"{record.cells:,} cells" + "".join(f" of {one:.3g} degrees" for one in spacing)
    elif values.sizes.get("place", 1) > 1:
        space = f"{values.sizes['place']:,} places"
    if "level" in values.coords:
        space += f" at {', '.join(f'{one:g}' for one in np.atleast_1d(values['level']))} hPa"
    holes = "no gaps"
    if gaps.size:
        listed = ", ".join(map(month_label, gaps[:4])) + ", ..." * (gaps.size > 4)
        holes = f"no values in {gaps.size} month{'s' * (gaps.size > 1)} ({listed})"
    elif record.missing > 0:
        holes = f"{100 * record.missing:.2g}% of values missing"
    units = values.attrs.get("units") or "no stated units"
    held = f"'{values.name}' in {units}; {space}"
    return f"{record.title}: {held}\n{step}, {record.span}; {holes}"


def describe_gauges(
    inputs: Inputs, gauges: xr.DataArray, path: Path
) -> tuple[list[list[str]], str]:
    """A header and a row for each gauge and season, and a summary."""
    if "precipitation" not in inputs.observations:
        raise GridcastError(f"The study has no rain to compare with {path}. Leave --gauges out.")
    try:
        table = compare_gauges(inputs.observations["precipitation"], gauges, inputs.seasons)
    except GridcastError as error:
        raise GridcastError(f"{path}: {error}") from None
    rows = [["Gauge", "Season", "Years", "Gauge mm", "Grid mm", "Correlation", "Dry years found"]]
    formats = (".0f", ".0f", ".0f", ".2f", ".0%")
    for gauge, season, *numbers in table.itertuples(index=False):
        pairs = zip(numbers, formats, strict=True)
        rows.append([gauge, season, *("-" if np.isnan(n) else format(n, how) for n, how in pairs)])
    lines = [
        f"{season}: at the median of {len(scored)} gauges, season totals correlate at "
        f"{scored['correlation'].median():.2f}, the grid has "
        f"{(scored['grid_mm'] / scored['gauge_mm']).median():.0%} of the gauge's rain, and it "
        f"finds {scored['dry_found'].median():.0%} of the driest fifth of years "
        f"(chance: {DRY_SHARE:.0%})."
        for season, scored in table.dropna().groupby("season", sort=False)
    ] or [f"No gauge shares the {FEWEST_SEASONS} years with the grid that scores need."]
    lines.append("A gauge that went into the grid agrees with it better than one that did not.")
    return rows, "\n".join(["", *lines])


def describe_downloads(records: Iterable[Record]) -> Facts:
    """The sources that are not in the cache yet, and their total size."""
    facts: Facts = []
    sizes: dict[Path, float] = {}
    for record in records:
        if files := uncached(record):
            source = record.source
            whole = source.size_mb or 0
            if "{" in (source.url or "") and source.first and not record.is_ensemble:
                whole *= len(record.wanted) / ((source.last or this_month()) - source.first + 1)
            each = whole / (len(whole_files(record)) or 1)
            sizes |= dict.fromkeys(files, each)
            facts.append((record.key, f"{record.title}, {size_in_words(each * len(files))}"))
    return [*facts, ("In all", size_in_words(sum(sizes.values())))] if facts else []


def size_in_words(megabytes: float | None) -> str:
    if not megabytes:
        return "size unknown"
    if megabytes < 1:
        return "under 1 MB"
    rounded = float(f"{megabytes:.2g}")
    return f"about {rounded / 1000:g} GB" if rounded >= 1000 else f"about {rounded:g} MB"


def period(entry: Entry) -> str:
    if entry.kind in ("map", "zones"):
        return ""
    first = month_label(entry.first) if entry.first else "?"
    return f"{first} to {month_label(entry.last) if entry.last else 'now'}"


def download(entry: Entry) -> str:
    return size_in_words(entry.size_mb) if entry.url and not entry.path else "local files"


def describe_entry(name: str, entry: Entry) -> Facts:
    """Everything that the catalog says of a source, and how a study names it."""
    keys = [f'source = "{name}"']
    keys += [f"level = {850 if 850 in entry.levels else entry.levels[0]:g}"] if entry.levels else []
    keys += [] if entry.url or entry.path else ['path = "data/*.nc"']
    tried = "" if entry.tried_live else "\n(not tried against the live server)"
    facts = {
        "Source": entry.title,
        "In a study": "zones = " * (entry.kind == "zones") + f"{{ {', '.join(keys)} }}",
        "Address": entry.url and entry.url + tried,
        "Files": entry.path and ", ".join(map(str, entry.path)),
        "Variable": entry.variable,
        "Units": entry.units,
        "Levels (hPa)": ", ".join(f"{level:g}" for level in entry.levels),
        "Models": ", ".join(entry.known_models),
        "Period": period(entry),
        "Successor": entry.successor,
        "Download": download(entry),
        "Licence": entry.licence,
        "Citation": entry.citation,
        "Notes": entry.notes,
        "Read against": entry.read_against,
    }
    return [(label, text) for label, text in facts.items() if text]
