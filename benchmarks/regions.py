"""Real seasons to score on their eve. Half are set aside until a method is fixed."""

from dataclasses import dataclass

import xarray as xr

import gridcast
from benchmarks.worlds import DATA

FIRST_YEAR = 1965


@dataclass(frozen=True)
class Region:
    file: str
    places: tuple[str, ...]
    season: gridcast.Season

    def rain(self) -> xr.DataArray:
        path = DATA / "observations" / self.file
        if self.places:
            return xr.load_dataset(path)["pr"].sel(place=list(self.places))
        return gridcast.open_data(path, "pr", "precipitation").load()


_FILES = {
    "australia": "australia.nc",
    "bali": "bali.nc",
    "india": "india_subdivisions.nc",
    "southern-africa": "southern_africa_chirps_points_1981-2020.nc",
    "ethiopia": "ethiopia_stations_1990-2023.nc",
}


def _regions(listed: str) -> dict[str, Region]:
    """Entries such as `SOM:oct-dec`: countries by their codes, or a name from `_FILES`."""
    found = {}
    for entry in listed.split():
        where, months = entry.split(":")
        places = () if where in _FILES else tuple(where.split("+"))
        season = gridcast.Season.between("rains", *months.split("-"))
        found[entry] = Region(_FILES.get(where, "countries.nc"), places, season)
    return found


# Seasons with a known link to El Nino, and some without.
OPEN = {
    "countries": _regions(
        """BRN:jan-mar PLW:jan-apr TZA:oct-dec MOZ:dec-mar VEN:dec-feb URY:oct-dec TON:dec-mar
        AFG:jan-apr LKA:oct-dec NIC:jul-sep PNG:sep-nov CUB:jan-mar ETH:jul-sep THA:mar-may
        SEN:jul-sep IND:jun-sep DEU:jun-aug ESP:dec-feb JPN:jun-aug TUR:mar-may"""
    ),
    "regions": _regions(
        """SOM+TZA+UGA+RWA+BDI:oct-dec COL+VEN+SUR+GUF+PAN+TTO:dec-feb
        THA+VNM+KHM+LAO+MMR+MYS:feb-apr MLI+NER+TCD+BFA+SEN+SDN+MRT:jul-sep
        TON+VUT+NCL+WSM+KIR+TUV+SLB:nov-jan
        australia:jun-aug india:oct-dec bali:jun-aug southern-africa:oct-dec"""
    ),
}
SET_ASIDE = {
    "countries": _regions(
        """TLS:sep-nov MYS:jan-mar SOM:oct-dec BWA:dec-mar SUR:sep-nov PRY:oct-dec VUT:oct-dec
        IRN:oct-dec MEX:dec-mar CRI:jul-sep COL:dec-feb ZAF:nov-feb VNM:feb-apr FSM:jan-apr
        NER:jul-sep NPL:jun-sep POL:jun-aug MAR:dec-feb KOR:jun-aug CHL:jun-aug"""
    ),
    "regions": _regions(
        """ZAF+BWA+NAM+MOZ+ZMB+LSO+SWZ:jan-mar IRN+AFG+TJK+UZB+TKM+KGZ+IRQ:nov-apr
        GTM+HND+NIC+SLV+CRI+PAN+JAM+HTI:jul-oct PNG+TLS+BRN+SGP+MYS:jul-oct
        ARG+URY+PRY+BOL+CHL:oct-dec
        australia:nov-jan india:jun-sep bali:oct-dec ethiopia:mar-may"""
    ),
}
