"""Choosing a variable or column by its name."""

import re
from collections.abc import Sequence

from gridcast.errors import GridcastError, suggest
from gridcast.io.request import Request

# Patterns over a name's lower-case words. The first that matches decides what it holds.
_TEMPERATURE = r"(t|tas|temp|temp[eé]?r\w+|t2m)"
_USUAL_NAMES = {
    "": r".*\b(days?|flags?|qc|quality|count|anom\w*|err\w*|range|attributes|dew\w*|normal)\b.*",
    "pet": r"(.* )?(pet|pev|eto|et0|pevpr|evspsblpot|evapotranspiration)( .*)?",
    "precipitation": r"p|(.* )?(pr|pre|prec\w*|prcp|ppt|pcp|prate|rain\w*|rf|rr|rrr\d*|tp|tprate"
    r"|apcp|pluie|lluvia|chuva|chirps)( .*)?",
    "tmin": rf"(tn|tmn|{_TEMPERATURE} ?min(imum)?|min(imum)? ?{_TEMPERATURE})( .*)?",
    "tmax": rf"(tx|tmx|{_TEMPERATURE} ?max(imum)?|max(imum)? ?{_TEMPERATURE})( .*)?",
    "temperature": r"t|(.* )?(tas|tmp|temp|temp[eé]?r\w+|t2m|2t|tm|tg"
    r"|tmean|tavg|tave|tmed|air|sst)( .*)?",
    "humidity": r"r|(.* )?(rh|rhum|rh2m|hurs?|humidity)( .*)?",
    "wind": r"(.* )?(wind|windspeed|sfcwind|wspd|ws|ws2m|ws10m|si10|awnd|u2)( .*)?",
    "radiation": r"(.* )?(rs|rsds|ssrd|srad|dswrf|allsky sfc sw dwn|radiation)( .*)?",
    "sunshine": r"(.* )?(sun|sunshine|sund|sshn|tsun)( .*)?",
    "pressure": r"(.* )?(ps|psl|sp|slp|msl|mslp|pres|pressure)( .*)?",
}


def words(name: object) -> str:
    """A name in lower case, with single spaces in place of its punctuation."""
    return " ".join(re.findall(r"[^\W_]+", str(name).casefold()))


def bare(name: object) -> str:
    """A name without the units or remark in brackets after it."""
    return re.sub(r"[(\[].*", "", str(name), flags=re.DOTALL)


def meaning(name: object) -> str:
    """The quantity (or "tmin" or "tmax") that usually goes by this name, or ""."""
    text = words(bare(name))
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
        found = matching(request.variable, names)
        if not found:
            advice = suggest(request.variable, names)
            raise GridcastError(f"It has no {kind} '{request.variable}'. {advice}")
    elif len(names) == 1:
        held = re.sub("tmin|tmax", "temperature", meaning(names[0]))
        if wanted and held not in ("", wanted) and len(names[0]) > 1:
            raise GridcastError(
                f"Its only {kind}, '{names[0]}', is named like {held}, not {wanted}. "
                "Check the file; if it is right, name that with `variable`."
            )
        return names[0]
    else:
        found = [name for name in names if meaning(name) == wanted] or list(names)
    if len(found) > 1:
        listed = ", ".join(found[:20]) + (", ..." if len(found) > 20 else "")
        raise GridcastError(f"It has several {kind}s: {listed}. Name one with `variable`.")
    if request.variable is None:
        request.note(f"the {kind} '{found[0]}' is read as {wanted}.")
    return found[0]


def select_places(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """The position among `names` of each place that is wanted."""
    positions = []
    for place in map(str, wanted):
        if not (found := matching(place, names)):
            raise GridcastError(f"It has no place '{place}'. {suggest(place, names)}")
        positions.append(names.index(found[0]))
    return positions
