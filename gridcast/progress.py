"""Progress bars in a terminal or a notebook, and plain lines elsewhere."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

log = logging.getLogger(__name__)


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[..., None]]:
    """Show one step of a run. Call what this yields for each of `total` parts, or with a count."""
    console = Console(stderr=True)
    if not console.is_terminal and not console.is_jupyter:
        log.info("%s", label)
        yield lambda parts=1: None
        return
    if console.is_jupyter:  # rich's live bars would need ipywidgets
        yield from _notebook_bar(label, total)
        return
    text = TextColumn("{task.description:<28}", markup=False)
    with Progress(
        text, BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), console=console
    ) as bars:
        bar = bars.add_task(label, total=total or None)
        yield lambda parts=1: bars.advance(bar, parts)
        bars.update(bar, total=1, completed=1)


def _notebook_bar(label: str, total: int) -> Iterator[Callable[..., None]]:
    from html import escape

    from IPython.display import HTML, display  # present wherever there is a notebook

    done = 0

    def bar(percent: int) -> HTML:
        return HTML(f"<progress value='{percent}' max='100'></progress> {escape(label)}")

    def advance(parts: int = 1) -> None:
        nonlocal done
        before, done = done, done + parts
        if total and 100 * done // total > 100 * before // total:
            update(bar(100 * done // total))

    handle = display(bar(0), display_id=True)
    assert handle is not None
    update = handle.update
    yield advance
    update(bar(100))
