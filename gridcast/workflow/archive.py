"""The archive of issued forecasts. Nothing in it is ever replaced."""

import filecmp
import itertools
import json
import shutil
from pathlib import Path

from gridcast.results import File
from gridcast.workflow.folder import Folder, part_of


def _versions(issue: Path) -> list[Path]:
    """An issue's folder, then those of its revisions."""
    revisions = (issue / f"revision-{number}" for number in itertools.count(2))
    return list(itertools.takewhile(Path.exists, itertools.chain([issue], revisions)))


def _commentary(folder: Path) -> str | None:
    return json.loads((folder / "run.json").read_bytes())["bulletin"].get("commentary")


def archive_forecast(folder: Folder) -> Path:
    """File the folder's forecast under its issue month, and return where.

    A second forecast for the same month, with other figures or commentary, is filed beside it.
    """
    facts = json.loads((folder.path / "run.json").read_bytes())
    issue, areas = folder.path / "archive" / facts["issue"], folder.path / part_of("forecast")
    filed, commentary = _versions(issue), _commentary(folder.path)
    if (
        filed
        and (filed[-1] / "area.csv").exists()
        and filecmp.cmp(filed[-1] / "area.csv", areas, False)
        and commentary == _commentary(filed[-1])
    ):
        return filed[-1]
    place, draft = issue / f"revision-{len(filed) + 1}" if filed else issue, folder.work / "filing"
    shutil.rmtree(draft, ignore_errors=True)
    (draft / "forecast").mkdir(parents=True)
    shutil.copyfile(areas, draft / "area.csv")
    for name in ("run.json", *(forecast["file"] for forecast in facts["forecasts"])):
        shutil.copyfile(folder.path / name, draft / name)
    if commentary:
        (draft / "commentary.md").write_text(commentary, encoding="utf-8")
    place.parent.mkdir(exist_ok=True)
    return draft.rename(place)


def archive_bulletin(folder: Folder, place: Path) -> None:
    for page in (File.BULLETIN, File.BRIEF):
        if not (place / page).exists():
            shutil.copyfile(folder.path / page, folder.work / "filing.html")
            (folder.work / "filing.html").rename(place / page)


def previous_issue(folder: Folder, issue: str) -> Path | None:
    """The last version of the latest issue before this one."""
    months = (folder.path / "archive").glob("[0-9][0-9][0-9][0-9]-[0-9][0-9]/run.json")
    earlier = sorted(path.parent for path in months if path.parent.name < issue)
    return _versions(earlier[-1])[-1] if earlier else None
