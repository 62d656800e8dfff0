"""Reviewing a folder's archived forecasts."""

import os
from pathlib import Path
from typing import Any

from gridcast.io.results import safe_interrupts
from gridcast.products.review import review as draw_review
from gridcast.results import Outcome
from gridcast.workflow.folder import Folder
from gridcast.workflow.run import run


def review(
    out: str | os.PathLike[str], study: str | os.PathLike[str] | None = None, **options: Any
) -> Path:
    """Set the forecasts archived in `out` beside what happened, and return the review's folder.

    With a `study`, the index is first brought up to date; `options` are those of `run`.
    """
    outcome = run(study, out, stage="index", **options) if study else Outcome(Path(out))
    with (
        safe_interrupts(),
        Folder(outcome.folder).locked() as folder,
        folder.staged("review", "") as staging,
    ):
        draw_review(folder.path, staging)
    return folder.path / "review"
