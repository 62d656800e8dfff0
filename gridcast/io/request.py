"""What the caller of `open_data` asked for, and which variable or column that is."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from gridcast.errors import GridcastError, suggest
from gridcast.io.units import Quantity
from gridcast.seasons import Season

logger = logging.getLogger(__name__)

# Patterns over a name's lower-case words. The first that matches decides what it holds.
_TEMPERATURE = r"(t|tas|temp|temp[eé]?r\w+|t2m)"
_USUAL_NAMES = {
    "helper": r"(.* )?((wet|rainy?|dry|of) ?days?|n ?days|days|\w?flags?|qc|q|qual\w*|attributes"
    r"|n ?obs|status|counts?|cnt|r?stn|maea?|num|number|err\w*|uncertainty|spread|std|influence"
    r"|weight\w*|probability|mask|source|range|normals?|clim|climatology|ltm|departure|type"
    r"|period)( .*)?",
    "other": r"(.* )?(anom\w*|dew\w*|d2m|snow\w*|snwd|swe|evap\w{0,7}|aet|flow|discharge|runoff"
    r"|soil\w*|cloud\w*|vap|vpd?|dayl|direction|specific|convective)( .*)?",
    "pet": r"(.* )?(pet|pev|pevr|mper|eto|et0|pevpr|potevap|evspsblpot|evapotranspiration)( .*)?",
    "precipitation": r"p|(.* )?(pr|pre|prec|precip\w*|precs|prec[tl]\w*|prcp|ppt|pcp|prate|rainf?"
    r"|rainfall|rainmm|rainn?c|rf|rr|rrr\d*|tp|m?tpr|tprate|apcp|pluie|lluvia|chuva|chirps)( .*)?",
    "tmin": rf"(tn|tmn|tmmn|{_TEMPERATURE} ?min(imum)?|min(imum)? ?{_TEMPERATURE})( .*)?",
    "tmax": rf"(tx|tmx|tmmx|{_TEMPERATURE} ?max(imum)?|max(imum)? ?{_TEMPERATURE})( .*)?",
    "temperature": r"t|(.* )?(tas|tmp|temp|temp[eé]?r\w+|t2m?|2t|tm|tg"
    r"|tmean|^tavg|tave|tmed|t?air|sst)( .*)?",
    "humidity": r"r|(.* )?(rh|rhum|rh2m|hurs?|humidity)( .*)?",
    "wind": r"(.* )?(wind|windspeed|sfcwind|wspd|ws|ws2m|ws10m|si10|awnd|u2)( .*)?",
    "radiation": r"(.* )?(rs|rsds|ssrd|srad|dswrf|swdown|allsky sfc sw dwn|radiation)( .*)?",
    "sunshine": r"(.* )?(sun|sunshine|sund|sshn|tsun)( .*)?",
    "pressure": r"(.* )?(ps|psl|sp|slp|msl|mslp|pres|pressure)( .*)?",
}


@dataclass
class Request:
    """The options of `open_data`, and the assumptions made while meeting them."""

    source: str
    variable: str | None = None
    quantity: Quantity | None = None
    units: str | None = None
    season: Season | None = None
    start: str | None = None
    places: Sequence[str] | None = None
    sheet: str | None = None
    date_order: str | None = None
    missing: float | None = None
    columns: Sequence[str] | None = None
    trace: float | None = None
    static: bool = False
    one_of_several: bool = False
    """Whether this is one station's file among others, which may then lack values."""
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        """Tell the user of an assumption, once."""
        text = f"{self.source}: {text}"
        if text not in self.notes:
            self.notes.append(text)
            logger.warning("%s", text)


def words(name: object) -> str:
    """A name in lower case, with single spaces in place of its punctuation."""
    return " ".join(re.findall(r"[^\W_]+", str(name).casefold()))


def bare(name: object) -> str:
    """A name without the units or remark in brackets after it."""
    return re.sub(r"[(\[].*", "", str(name), flags=re.DOTALL)


@lru_cache(4096)
def meaning(name: str) -> str:
    """The quantity, "tmin" or "tmax" that usually goes by this name, or "".

    A "helper" is a flag, count or error beside the values; "other" is weather that no index uses.
    """
    text = words(re.sub("(?<=[a-z]{4})(?=[A-Z][a-z])", " ", bare(name)))  # as in randomError
    return next((key for key, usual in _USUAL_NAMES.items() if re.fullmatch(usual, text)), "")


def matching(wanted: str, names: Sequence[str]) -> list[str]:
    """The names that `wanted` stands for: itself, or else what differs only in case or units."""
    return (
        [name for name in names if name == wanted]
        or [name for name in names if words(name) == words(wanted)]
        or [name for name in names if words(bare(name)) == words(wanted)]
        or [name for name in names if wanted and meaning(name) == wanted]
    )


def choose_variable(names: Sequence[str], request: Request, kind: str = "variable") -> str:
    """The name asked for; or the only one; or the only one that is usual for the quantity."""
    if not names:
        raise GridcastError(f"It has no {kind} of numbers. Check that it is the right file.")
    wanted = request.quantity.name if request.quantity else None
    if request.variable is not None:
        if not (found := matching(request.variable, names)):
            advice = suggest(request.variable, names)
            raise GridcastError(f"It has no {kind} '{request.variable}'. {advice}")
    else:
        found = [name for name in names if meaning(name) == wanted]
        found = found or [name for name in names if meaning(name) != "helper"] or list(names)
    if len(found) > 1:
        listed = ", ".join(found[:20]) + (", ..." if len(found) > 20 else "")
        other = ", or name them all in `places` if they are stations" * (kind == "column")
        raise GridcastError(f"It has several {kind}s: {listed}. Name one with `variable`{other}.")
    if request.variable is None and wanted:
        held = re.sub("tmin|tmax", "temperature", meaning(found[0]))
        if held not in ("", wanted) and len(found[0]) > 1:
            like = {"helper": "a flag, count or error", "other": "something else"}.get(held, held)
            raise GridcastError(
                f"Its {kind} '{found[0]}' is named like {like}, not {wanted}. "
                f'Check the file; if it is right, state `variable = "{found[0]}"`.'
            )
        if len(names) > 1 or held != meaning(found[0]):
            request.note(f"the {kind} '{found[0]}' is read as {wanted}.")
    return found[0]


def select_places(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """The position among `names` of each place that is wanted."""
    positions = []
    for place in map(str, wanted):
        if len(found := matching(place, names)) != 1:
            several = f"Several places go by '{place}': {', '.join(found)}. Name one in full."
            raise GridcastError(
                several if found else f"It has no place '{place}'. {suggest(place, names)}"
            )
        positions.append(names.index(found[0]))
    return positions
