"""Why a cell's index is blank or doubtful."""

from enum import IntFlag
from typing import Any

import numpy as np


class Flag(IntFlag):
    """Reasons, for one cell and the windows that end in one calendar month. Several may hold."""

    NO_DATA = 1
    """No complete window in the calibration years, as over the sea. Blank."""
    TOO_FEW_YEARS = 2
    """Too few complete windows in the calibration years. Blank."""
    GAPS = 4
    """Some windows lack a month. Those are blank, and the others are sound."""
    TOO_DRY = 8
    """Even a window without rain scores above -1, so the index cannot show drought."""
    RAINLESS = 16
    """Under 1 mm of rain in three quarters of the calibration windows, or more."""
    FROZEN = 32
    """No calendar month has a mean temperature above freezing."""
    TOO_COLD = 64
    """Some windows hold a month at -10 degC or below, where SPTI is undefined. Those are blank."""
    FAILED_FIT = 128
    """The distribution could not be fitted, as when every year has the same total. Blank."""


FLAG_DTYPE = np.int16

_LEFT_OUT = int(~(Flag.GAPS | Flag.TOO_COLD))


def flag_attrs() -> dict[str, Any]:
    """The CF attributes of a variable of flags."""
    return {
        "long_name": "reasons why the index is blank or doubtful",
        "flag_masks": np.array(list(Flag), FLAG_DTYPE),
        "flag_meanings": " ".join(str(flag.name).lower() for flag in Flag),
    }


def judged(flag: Any) -> Any:
    """True for the cells that count in affected area and scores: those with gaps at worst."""
    return (flag.astype(FLAG_DTYPE) & _LEFT_OUT) == 0


def count_flags(flag: Any) -> dict[str, int]:
    """How many entries carry each reason, for the reasons that occur."""
    values = np.asarray(flag).astype(FLAG_DTYPE)
    counts = {str(one.name).lower(): int(np.count_nonzero(values & int(one))) for one in Flag}
    return {reason: count for reason, count in counts.items() if count}
