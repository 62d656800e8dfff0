"""Progress bars in a terminal or a notebook, and plain lines elsewhere."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

log = logging.getLogger(__name__)


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[], None]]:
    """Show one step of a run. Call what this yields once for each of its `total` parts."""
    console = Console(stderr=True)
    if not console.is_terminal and not console.is_jupyter:
        log.info("%s", label)
        yield lambda: None
        return
    if console.is_jupyter:  # rich's live bars would need ipywidgets
        yield from _notebook_bar(label, total)
        return
    columns = (TextColumn(f"{label:<28}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console) as bars:
        bar = bars.add_task(label, total=total)
        yield lambda: bars.advance(bar)
        bars.update(bar, completed=total)


def _notebook_bar(label: str, total: int) -> Iterator[Callable[[], None]]:
    from IPython.display import HTML, display  # present wherever there is a notebook

    def bar(done: int) -> HTML:
        return HTML(f"<progress value='{done}' max='{total}'></progress> {label}")

    handle, counts = display(bar(0), display_id=True), iter(range(1, total + 1))
    assert handle is not None
    yield lambda: handle.update(bar(next(counts, total)))
    handle.update(bar(total))
