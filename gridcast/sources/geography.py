"""Sources without time, which come by country: districts, and maps of people or crops."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from gridcast.errors import GridcastError
from gridcast.grid.shapes import Boundary, Zones, countries_in, load_zones, region_shape
from gridcast.io.atomic import atomic
from gridcast.io.open import open_static
from gridcast.sources.catalog import Entry, find_entry, load_catalog
from gridcast.sources.download import AbsentError, Downloader, cached_path
from gridcast.study.schema import Study


def addresses(study: Study, boundary: Boundary | None, source: Entry) -> dict[str, str]:
    """The address for each of the region's countries, or the one for the whole world."""
    if "{iso}" not in str(source.url).lower():
        return {"": str(source.url)}
    box = study.region.box
    named = boundary.countries if boundary and not box else ()
    codes = named or (countries_in(region_shape(boundary, box)) if boundary or box else ())
    if not codes:
        raise GridcastError(
            f"{source.title} comes by country, and the region lies in none that has an ISO code. "
            "Give a boundary or a box under [region], or a file of your own."
        )
    return {code: source.address(0, ISO=code, iso=code.lower()) for code in codes}


def zones_source(study: Study) -> Entry | None:
    zones = study.region.zones
    if not zones or not zones.source:
        return None
    return find_entry(load_catalog(study.path.parent), zones.source, "zones")


def fetch_map(study: Study, boundary: Boundary | None, source: Entry, via: Downloader) -> Path:
    """The cached file of a map such as `worldpop`. Several countries' counts are added up."""
    if source.path:
        return source.path[0]
    urls = addresses(study, boundary, source).values()
    files = [via.file(url, lambda path: open_static(path, source.variable)) for url in urls]
    if len(files) == 1:
        return files[0]
    path = cached_path(f"{'+'.join(urls)}/countries.tif")
    if not path.exists():
        from rasterio.merge import merge  # slow to import

        with atomic(path) as partial:
            options = {"compress": "deflate", "tiled": True, "blockxsize": 256, "blockysize": 256}
            merge(files, method="sum", dst_path=partial, dst_kwds=options)
    return path


def fetch_zones(
    study: Study, boundary: Boundary | None, source: Entry, via: Downloader
) -> tuple[Zones, list[Path], dict[str, Any]]:
    """The region's zones, their files and their credit."""
    assert study.region.zones
    field = study.region.zones.name or source.variable
    found, files, licences = [], [], []
    for code, url in addresses(study, boundary, source).items():
        try:
            facts = _facts(via.file(url, _facts, quiet=True))
        except AbsentError as error:
            hint = f' Try source = "{source.successor}".' if source.successor else ""
            raise AbsentError(f"{source.title} has nothing for {code}.{hint} {error}") from None
        files.append(via.file(facts["gjDownloadURL"], lambda path: load_zones(path, field)))
        licences.append(f"{code}: {facts.get('boundaryLicense') or source.licence}")
        own = load_zones(files[-1], field, merge=False)
        found += [(code, *zone) for zone in zip(own.names, own.geometries, strict=True)]
    if study.region.box or not (boundary and boundary.countries):
        region = region_shape(boundary, study.region.box)
        shapes = np.array([shape for *_, shape in found])
        shared = shapely.area(shapely.intersection(shapes, region))
        inside = 2 * shared > np.minimum(shapely.area(shapes), region.area)
        found = [zone for zone, kept in zip(found, inside, strict=True) if kept]
    if not found:
        raise GridcastError(f"No zone of {source.title} lies mostly in the region. Remove zones.")
    names = _told_apart([name for _, name, _ in found], [code for code, *_ in found])
    credit = {"role": "zones", "title": source.title, "citation": source.citation}
    credit |= {"licence": "; ".join(licences), "first": "", "last": ""}
    zones = Zones(names, [shape for *_, shape in found], source.title)
    return zones, files, credit | {"files": [source.url]}


def _facts(path: Path) -> dict[str, Any]:
    """geoBoundaries' description of one country's zones."""
    try:
        facts = json.loads(path.read_bytes())
        if facts["gjDownloadURL"].startswith(("https://", "http://")):
            return dict(facts)
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise GridcastError(f"{path} gives no gjDownloadURL.")


def _told_apart(names: list[str], countries: list[str]) -> list[str]:
    """Districts that share a name get their country's code and, within a country, a number."""
    pairs = list(zip(names, countries, strict=True))
    everywhere, at_home, seen, told = Counter(names), Counter(pairs), Counter[object](), []
    for name, code in pairs:
        seen[name, code] += 1
        marks = [code] * (everywhere[name] > at_home[name, code])
        marks += [str(seen[name, code])] * (at_home[name, code] > 1)
        told.append(f"{name} ({' '.join(marks)})" if marks else name)
    return told
