"""Asking each of a study's addresses for a few bytes."""

from concurrent.futures import ThreadPoolExecutor

import requests

from gridcast.conventions import this_month
from gridcast.errors import GridcastError
from gridcast.grid.shapes import load_boundary
from gridcast.sources import geography
from gridcast.sources.catalog import find_entry, load_catalog
from gridcast.sources.download import WEB_PAGE, Downloader, address, is_web_page, network_cause
from gridcast.sources.fetch import MONTHS_TO_SETTLE
from gridcast.sources.grib import index_address
from gridcast.sources.records import Record, find_records
from gridcast.study.schema import Study, at

BYTES, SECONDS, AT_ONCE = 256, 8, 16


def try_addresses(study: Study) -> tuple[list[tuple[str, str, str]], list[str]]:
    """A source, an answer and an address for each try; and the sources that cannot be fetched."""
    groups = {key: _samples(record) for key, record in find_records(study).items()}
    with at(study, "region"):
        boundary = load_boundary(study.region.boundary) if study.region.boundary else None
        if zones := geography.zones_source(study):
            groups["region.zones"] = [list(geography.addresses(study, boundary, zones).values())]
    for name, layer in study.exposure.items():
        with at(study, key := f"exposure.{name}"):
            catalog = load_catalog(study.path.parent)
            if layer.source and (entry := find_entry(catalog, layer.source, "map")).url:
                groups[key] = [list(geography.addresses(study, boundary, entry).values())]
    asked: dict[str, str] = {}
    for key, own in groups.items():
        asked |= {url: key for urls in own for url in urls if url not in asked}
    if asked and Downloader().offline:
        raise GridcastError("GRIDCAST_OFFLINE is set, so no address may be tried. Unset it.")
    with ThreadPoolExecutor(AT_ONCE) as pool:
        found = dict(zip(asked, pool.map(_ask, asked), strict=True))
    answers = [(key, found[url][1], address(url)) for url, key in asked.items()]
    return answers, [
        key
        for key, own in groups.items()
        if own and not any(all(found[url][0] for url in urls) for urls in own)
    ]


def _samples(record: Record) -> list[list[str]]:
    """Sets of addresses, of which one must answer throughout: an early file and a recent one."""
    source, wanted = record.source, record.wanted
    if not source.url:
        return []
    if source.cds_dataset:
        return [[f"{source.url}/catalogue/v1/collections/{source.cds_dataset}"]]
    if source.kind == "runs":
        start = this_month() - 1
        hindcast = wanted.start + (start - wanted.start) % 12
        return [
            [source.address(one, model=model, release=start // 12) for one in (hindcast, start)]
            for model in source.models or source.known_models
        ]
    recent = min(wanted[-1], this_month() - MONTHS_TO_SETTLE - 1)
    urls = list(dict.fromkeys(map(source.address, (wanted[0], max(recent, wanted[0])))))
    return [[*urls, *map(index_address, urls)] if source.grib_level else urls]


def _ask(url: str) -> tuple[bool, str]:
    headers = {"Range": f"bytes=0-{BYTES - 1}", "User-Agent": "gridcast"}
    try:
        with requests.get(address(url), headers=headers, stream=True, timeout=SECONDS) as response:
            if not response.ok:
                return False, f"HTTP {response.status_code} {response.reason}"
            start = next(response.iter_content(BYTES), b"")
    except requests.RequestException as error:
        return False, network_cause(error)
    if not start or is_web_page(start):
        return False, WEB_PAGE if start else "the file is empty"
    whole = response.headers.get("Content-Range", "").rpartition("/")[2]
    size = whole or response.headers.get("Content-Length", "")
    text = (
        f"answers, {int(size) / 1e6:,.1f} MB" if size.isdecimal() and int(size) > 1e5 else "answers"
    )
    return True, text + f", from {response.url}" * bool(response.history)
