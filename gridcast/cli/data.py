"""The commands that come before a run: init, catalog, fetch and check."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gridcast.errors import GridcastError

if TYPE_CHECKING:
    from gridcast.study.schema import Study


def init(
    *region: str,
    box: tuple[float, float, float, float] | None = None,
    out: Path = Path("study.toml"),
) -> None:
    """Write a commented study to start from.

    Args:
        region: One or more countries, a file of polygons, or a ready study to copy.
        box: West, east, south and north, in degrees.
        out: The file to write.
    """
    from gridcast.workflow.template import write_template

    write_template(out, region, box)
    print(f"Wrote {out}. Set its seasons, then run `gridcast check {out}`.")


def catalog(name: str | None = None, /) -> None:
    """List the data sources and ready studies, or describe one.

    Args:
        name: A source or a ready study.
    """
    from gridcast.sources.catalog import find_entry, load_catalog, user_folders
    from gridcast.study.load import load_study, ready_studies
    from gridcast.workflow.check import describe_entry, download, period

    entries, studies = load_catalog(Path.cwd()), ready_studies()
    if name and name.lower() in studies and name.lower() not in entries:
        print(load_study(studies[name.lower()]).text, end="")
    elif name:
        _show(describe_entry(name.lower(), find_entry(entries, name.lower())))
    else:
        rows = [
            (key, entry.title, period(entry), download(entry)) for key, entry in entries.items()
        ]
        _show(rows, ("Source", "Holds", "Period", "Download"))
        print()
        rows_of_studies = [(key, load_study(path).title) for key, path in studies.items()]
        _show(rows_of_studies, ("Ready study", "Title"))
        print(
            "\n`gridcast catalog NAME` describes one. No shipped address has been tried live.\n"
            f"Add or correct entries in {user_folders()[0]}, or in catalogs/ beside a study."
        )


def fetch(study: str, /) -> None:
    """Download or refresh a study's data, so that it can then run with --offline.

    Args:
        study: A study file, or the name of a ready study.
    """
    from gridcast.io.cache import cache_folder
    from gridcast.study.load import load_study
    from gridcast.workflow.inputs import fetch_inputs

    if files := fetch_inputs(load_study(study)):
        megabytes = sum(file.stat().st_size for file in files) / 1e6
        print(f"Up to date: {len(files)} files, {megabytes:,.0f} MB, in {cache_folder()}.")
    else:
        print("Every source of this study is local, so there is nothing to fetch.")


def check(
    study: str,
    /,
    *,
    live: bool = False,
    gauges: Path | None = None,
    gauge_variable: str | None = None,
    gauge_units: str | None = None,
    gauge_date_order: str | None = None,
) -> None:
    """Show what is understood of a study and how large the job is. Downloads nothing.

    Args:
        study: A study file, or the name of a ready study.
        live: Instead, ask each of the study's addresses for a few bytes and show what answers.
        gauges: A table of rain gauges, with their latitudes and longitudes, to compare with.
        gauge_variable: The table's rain column, where it leaves doubt.
        gauge_units: The units of that column, if they are not mm.
        gauge_date_order: dmy or mdy, where the table's dates leave doubt.
    """
    from gridcast.io.open import open_data
    from gridcast.sources.fetch import check_extras, uncached
    from gridcast.sources.records import find_records
    from gridcast.study.load import load_study
    from gridcast.workflow.check import (
        describe_answers,
        describe_downloads,
        describe_gauges,
        describe_inputs,
    )
    from gridcast.workflow.inputs import load_inputs
    from gridcast.workflow.job import Job

    loaded = load_study(study)
    if live:
        return _check_live(loaded)
    records = find_records(loaded).values()
    if lacking := [record for record in records if uncached(record) and not record.is_sequel]:
        check_extras(loaded, records)
        _show(describe_downloads(records), ("Not downloaded yet", ""))
        print(f"\nThe keys are in order. Run `gridcast fetch {study}`, then check the data.")
        observed = any(record.key.startswith("observations") for record in lacking)
        if observed or not loaded.forecast.skip_unavailable:
            return
    inputs = load_inputs(loaded, offline=True)
    job = Job(loaded, inputs)
    _show([*describe_inputs(loaded, inputs), *describe_answers(job), ("Job", job.size.describe())])
    if gauges:
        table = open_data(
            gauges,
            gauge_variable,
            "precipitation",
            units=gauge_units,
            date_order=gauge_date_order,
        )
        rows, summary = describe_gauges(inputs, table, gauges)
        print()
        _show(rows[1:], rows[0])
        print(summary)


def _check_live(study: "Study") -> None:
    from gridcast.sources.live import try_addresses

    answers, failed = try_addresses(study)
    if not answers:
        return print("Every source of this study is local, so there is no address to try.")
    _show(answers, ("Source", "Result", "Address"))
    if failed:
        raise GridcastError(
            f"{', '.join(failed)} cannot be fetched now. If a file has moved, correct its url in "
            "a catalog of your own (`gridcast catalog` says where)."
        )
    print("\nEvery source answers.")


def _show(rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, box=None, show_header=bool(header), pad_edge=False)
    for row in rows:
        table.add_row(*row)
    for column in table.columns:
        column.overflow = "fold"
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    with console.capture() as shown:
        console.print(table)
    print("\n".join(line.rstrip() for line in shown.get().splitlines()))


COMMANDS: tuple[Callable[..., None], ...] = (init, catalog, fetch, check)
