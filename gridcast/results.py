"""The files that a run writes, and the reader of its folder."""

from enum import StrEnum
from typing import Self


class File(StrEnum):
    """A name in a run's folder, and the stage that writes it.

    `always` marks a file that every run of its stage writes; the others are optional, or folders.
    `listed` marks what the summary of a run points to.
    """

    stage: str
    always: bool
    listed: bool

    def __new__(cls, name: str, stage: str = "", *marks: str) -> Self:
        file = str.__new__(cls, name)
        file._value_, file.stage = name, stage
        file.always, file.listed = "always" in marks, "listed" in marks
        return file

    INDEX = "index.nc", "index", "always", "listed"
    FLAGS = "flags.nc", "index", "always"
    OBSERVED = "observed.nc", "index", "always"
    CONDITIONS = "conditions.nc", "index", "always"
    CONDITIONS_TABLE = "conditions.csv", "index"
    EVENTS = "events.csv", "index"
    REGION = "region.geojson", "index"
    AREA = "area.csv", "index", "always", "listed"
    RUN = "run.json", "index", "always"
    HINDCAST = "hindcast.nc", "hindcast", "always", "listed"
    SKILL = "skill.nc", "hindcast", "always"
    SKILL_TABLE = "skill.csv", "hindcast", "always", "listed"
    AREA_SKILL = "area_skill.csv", "hindcast", "always"
    MODEL = "model.nc", "forecast", "listed"
    FORECASTS = "forecast", "forecast", "listed"
    DRIVERS = "drivers", "forecast"
    MAPS = "maps", "bulletin", "listed"
    BULLETIN = "bulletin.html", "bulletin", "always", "listed"
    REVIEW = "review", "review"


FILES = tuple(File)
"""Everything that a later run may replace."""

ARCHIVE = "archive"
"""The folder of issued forecasts. It is not among `FILES`, since nothing in it is ever replaced."""
