"""Finding a run's files."""

import json
from pathlib import Path
from typing import Any

from gridcast.errors import GridcastError


def stored(path: Path) -> Path:
    if not path.is_file():
        raise GridcastError(f"{path} is missing. Give the folder that `gridcast run` wrote.")
    return path


def read_run(folder: Path) -> dict[str, Any]:
    path = stored(folder / "run.json")
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise GridcastError(f"{path} is damaged ({error}). Run the study again.") from error
