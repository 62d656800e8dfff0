"""Drawing everything that a run hands on, from its stored files alone.

Only the jobs import matplotlib, so a caller that sends them to other processes never loads it.
"""

import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gridcast.products.page import Picture
from gridcast.results import File, Results

if TYPE_CHECKING:
    from gridcast.products.view import View

Spread = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

_PARTS = ("outlook", "record", "drivers", "composites", "skill")  # of each forecast, slowest first


@dataclass(frozen=True)
class _Order:
    """One call of `publish`. Its token keeps a process from reusing an earlier call's reading."""

    folder: Path
    into: Path
    previous: Path | None
    token: str = field(default_factory=lambda: uuid.uuid4().hex)


_opened: dict[_Order, "View"] = {}


def publish(
    folder: Path, into: Path | None = None, previous: Path | None = None, spread: Spread = map
) -> list[Path]:
    """Write maps/ and the pages under `into`, by default `folder`, and list the files.

    `previous` is the archive folder of the issue before this one. `spread` maps a function over
    independent jobs, as a process pool's `map` does. Threads will not do: matplotlib is not safe
    in them.
    """
    earlier = previous.absolute() if previous else None
    order = _Order(folder.absolute(), (into or folder).absolute(), earlier)
    forecasts = range(len(Results(order.folder).facts["forecasts"]))
    jobs = [("conditions", 0), *((part, number) for part in _PARTS for number in forecasts)]
    written: list[Path] = []
    pictures: dict[str, Picture] = {}
    try:
        for paths, drawn in spread(partial(_draw, order), jobs):
            written += paths
            pictures |= drawn
        return [*written, *chain(*spread(partial(_write_pages, order), [pictures]))]
    finally:
        _opened.clear()


def _results(order: _Order) -> "View":
    """The tables and outlines, read once in each process. Leaving a `with` closes the files."""
    from gridcast.products.view import View

    if order not in _opened:
        _opened.clear()
        _opened[order] = View(order.folder, order.previous)
    return _opened[order]


def _draw(order: _Order, job: tuple[str, int]) -> tuple[list[Path], dict[str, Picture]]:
    from gridcast.products import atlas, drivers
    from gridcast.products.sheet import Press

    part, number = job
    drawings = {
        "outlook": (atlas.draw_outlook, atlas.draw_change),
        "record": (atlas.draw_history, atlas.draw_track_record),
        "drivers": (drivers.draw_drivers,),
        "composites": (drivers.draw_composites,),
        "skill": (atlas.draw_skill,),
    }
    with _results(order) as results:
        press = Press(results, order.into / File.MAPS)
        if part == "conditions":
            atlas.draw_conditions(press)
        for draw in drawings.get(part, ()):
            draw(press, results.outlooks[number])
    return press.written, press.pictures


def _write_pages(order: _Order, pictures: dict[str, Picture]) -> list[Path]:
    from gridcast.products.bulletin import write_pages

    with _results(order) as results:
        return write_pages(results, order.into, pictures)
