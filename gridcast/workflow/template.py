"""A commented study to start from, for any country, polygon file or box."""

import json
import math
import os
from collections.abc import Sequence
from pathlib import Path

from gridcast.errors import GridcastError
from gridcast.grid.shapes import (
    box_around,
    countries_in,
    default_zones,
    load_boundary,
    region_shape,
)
from gridcast.io.atomic import atomic
from gridcast.study.load import ready_studies
from gridcast.study.schema import Region

_RABI_AND_KHARIF = ("Pakistan", "India", "Bangladesh")
_REACH = (50, 25)
"""Degrees of longitude and latitude around the region in which predictors are sought."""

_TEMPLATE = """\
# `gridcast fetch` downloads this study's data, `gridcast check` shows what was understood, and
# `gridcast run` forecasts. Paths start at this file's folder. Only [observations] is required.
title = {title}

[region]
{region}
{zones}zones = {{ source = "geoboundaries" }}  # districts; "geoboundaries-adm1" gives provinces
# zones = {{ path = "districts.geojson", name = "DISTRICT" }}  # or your own
# weights = {{ path = "cropland.tif" }}  # count cropland or people in place of land

[observations]
# `gridcast catalog` lists the sources. Where the 0.5 degree rain has stopped being updated,
# coarser grids of the same analysis carry it on, and the results say so.
precipitation = {{ source = "precl", continued_by = [
    {{ source = "precl-1deg" }},
    {{ source = "precl-coarse" }},
] }}
temperature = {{ source = "ghcn-cams" }}
# For your own grids or station tables, write instead:
# precipitation = {{ path = "rain.nc", variable = "pr" }}

[index]
name = "spei"  # or "spi", which needs rain alone; "edi"; "spti"
calibration = [1991, 2020]  # the years that define normal
# categories = {{ moderate = -1.0, severe = -1.5, extreme = -2.0 }}

[seasons]
# Set these to the region's rainy or growing seasons. A season belongs to the year in which it ends.
{seasons[0]} = {{ first = "nov", last = "apr" }}
{seasons[1]} = {{ first = "may", last = "oct" }}
# coming = {{ months = 3, ahead = 3 }}  # rolling: the three months after the issue month

[predictors]
# Boxes are [west, east, south, north], and levels are in hPa.
nmme = {{ source = "nmme-prate" }}  # the rain forecast by every current NMME model
humidity = {{ source = "core-spfh", level = 850, box = {domain} }}
temperature = {{ source = "core-tmp", level = 850, box = {domain} }}
eastward_wind = {{ source = "core-ugrd", level = 850, box = {domain} }}
northward_wind = {{ source = "core-vgrd", level = 850, box = {domain} }}
pressure = {{ source = "core-mslet", box = {domain} }}
sst = {{ source = "ersst", box = [0, 360, -30, 30] }}
nino34 = {{ source = "nino34" }}
dipole = {{ source = "dmi" }}
west_pacific_gradient = {{ source = "wpg" }}
# soil = {{ source = "cpc-soil", box = {domain} }}
# nao = {{ source = "nao", delay = 1 }}  # arrives a month late; hindcasts honour that too

[selection]
method = "svm-rfe"  # or "gamma", "svm-rfe+gamma", "correlation", "transinformation"
candidates = 60  # on each cell's short list
keep = 6

[forecast]
skip_unavailable = true  # go without a predictor that is unreachable or too late, and say so
# models = ["svm", "ann", "knn"]  # default: all; the baselines always run
# amounts = [150]  # also map the chance of this many mm or less in a season
# issue = "2020-10"  # the last month that may be used; default: the last month observed

[hindcast]
leads = [6, 3]  # months from the issue month to the season's end
scheme = "blocks"  # or "forward", which trains on earlier years only
# years = [1981, 2020]  # the years scored; default: all

[triggers]
# category = "moderate"  # or "below-normal", for rain in its lowest tercile
# share = 50  # a zone is in drought when this percentage of it is in that category or worse
# one_year_in = 5  # how often to act; or a fixed chance, as in threshold = 50
# cost_loss = 0.2  # the cost of acting, over the loss that it avoids

[exposure]
{people}people = {{ source = "worldpop" }}
cropland = {{ source = "cropland" }}
# livestock = {{ path = "cattle.tif", units = "head/km2" }}  # or any map of your own

[bulletin]
# organisation = "Your service"
# logo = "logo.png"
# commentary = "notes.md"  # your own words, in Markdown
"""


def write_template(
    path: Path, regions: Sequence[str] = (), box: tuple[float, float, float, float] | None = None
) -> None:
    """Write a study for countries, a polygon file or a box. An existing file is left alone."""
    if path.exists():
        raise GridcastError(f"{path} exists already. Name another file with --out.")
    if not regions and not box:
        raise GridcastError(
            "Name a country, as in `gridcast init kenya`, or give --box WEST EAST SOUTH NORTH."
        )
    name = " ".join(regions).lower()
    if "-" in name and not box and (ready := ready_studies().get(name)):
        text = ready.read_text(encoding="utf-8")
    else:
        text = _filled(path, regions, box)
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def _filled(path: Path, regions: Sequence[str], box: tuple[float, ...] | None) -> str:
    lines, name, by_district, boundary = [], "", False, None
    if regions:
        boundary = load_boundary(regions[0] if len(regions) == 1 else regions)
        name, by_district = boundary.name, bool(boundary.countries) and not default_zones(boundary)
        written = _quoted(name)
        if len(regions) > 1:
            written = f"[{', '.join(_quoted(load_boundary([one]).name) for one in regions)}]"
        elif Path(regions[0]).is_file():
            written = _quoted(Path(os.path.relpath(regions[0], path.parent)).as_posix())
        lines.append(f"boundary = {written}  # a country, a list of them, or a file of polygons")
    if box:
        Region.checked({"box": box}, Path("--box"))
        lines.append(f"box = {list(box)}  # west, east, south, north")
    west, east, south, north = box or box_around(boundary.geometry)  # type: ignore[union-attr]
    width = min((east - west) % 360 or 360, 360 - 2 * _REACH[0] - 2) + 2 * _REACH[0]
    west = (math.floor(west - _REACH[0]) + 180) % 360 - 180
    west -= 360 * (west + width > 359)
    domain = [
        west,
        west + math.ceil(width) + 1,
        max(math.floor(south - _REACH[1]), -85),
        min(math.ceil(north + _REACH[1]), 85),
    ]
    return _TEMPLATE.format(
        title=_quoted(f"{name} drought outlook" if name else "Drought outlook"),
        region="\n".join(lines),
        seasons=("rabi", "kharif") if name in _RABI_AND_KHARIF else ("nov-apr", "may-oct"),
        domain=domain,
        people="" if countries_in(region_shape(boundary, box)) else "# ",
        zones="" if by_district else "# ",
    )


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # TOML's strings take JSON's escapes
