"""Drawing everything that a run hands on, from its stored files alone."""

from contextlib import ExitStack
from pathlib import Path

import rasterio

from gridcast.products import atlas, charts
from gridcast.products.bulletin import write_bulletin
from gridcast.products.changes import change_since
from gridcast.products.drivers import draw_drivers
from gridcast.products.results import Results
from gridcast.products.sheet import Press


def publish(folder: Path, into: Path | None = None, previous: Path | None = None) -> list[Path]:
    """Write maps/ and bulletin.html under `into`, by default `folder`, and list the files.

    `previous` is the archive folder of the issue before this one.
    """
    into = Path(into or folder)
    with ExitStack() as stack:
        results = stack.enter_context(Results(folder))
        earlier = stack.enter_context(Results(previous)) if previous else None
        stack.enter_context(rasterio.Env())
        press = Press(results, into / "maps")
        atlas.draw_conditions(press)
        changes, analogues = {}, {}
        for outlook in results.outlooks:
            atlas.draw_outlook(press, outlook)
            changes[outlook] = change = change_since(earlier, results, outlook) if earlier else None
            if change:
                atlas.draw_change(press, outlook, change)
            charts.draw_history(press, outlook)
            charts.draw_track_record(press, outlook)
            analogues[outlook] = draw_drivers(press, outlook)
        page = into / "bulletin.html"
        write_bulletin(results, page, press.pictures, changes, analogues, earlier)
    return [*press.written, page]
