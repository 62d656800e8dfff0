import gzip
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr

from gridcast.conventions import month_number, month_numbers
from gridcast.errors import GridcastError
from gridcast.io.cache import cache_folder
from gridcast.sources import download
from gridcast.sources.catalog import load_catalog
from gridcast.sources.download import Downloader, cached_path
from gridcast.sources.fetch import fetch as fetch_record
from gridcast.sources.grib import GribField, fetch_field
from gridcast.sources.records import find_records
from gridcast.study.load import load_study
from tests.sources.providers import Core

URL = "https://provider.invalid/data/rain.bin"
BODY = b"DATA" + np.random.default_rng(0).bytes(600_000)
GROWING = float("inf")


def verify(path):
    if not path.read_bytes().startswith(b"DATA"):
        raise GridcastError(f"{path} is no data.")


def fetch(url=URL, settled=GROWING, **options):
    with Downloader(**options) as downloader:
        return downloader.file(url, verify, settled).read_bytes()


def statuses(server):
    return [status for _, status, _ in server.log]


def test_a_cut_download_resumes_where_it_stopped(server):
    server.files[URL], server.faults[URL] = BODY, ["cut", "page", "cut"]
    assert fetch() == BODY
    assert statuses(server) == [200, 200, 206, 206]
    assert sum(size for *_, size in server.log) < 1.25 * len(BODY)


def test_a_later_run_resumes(server):
    server.files[URL], server.faults[URL] = BODY, ["cut", *[503] * 6]
    with pytest.raises(GridcastError, match=r"rain\.bin could not be downloaded: HTTP 503"):
        fetch()
    assert not cached_path(URL).exists()
    assert fetch() == BODY
    assert statuses(server)[-1] == 206


def test_two_versions_are_never_spliced(server):
    server.files[URL], server.faults[URL] = BODY, ["cut", 403]
    with pytest.raises(GridcastError, match="403"):
        fetch()
    server.files[URL] = newer = b"DATA" + BODY[::-1]
    assert fetch() == newer


def test_a_server_that_cannot_resume_starts_again(server):
    server.files[URL], server.faults[URL] = BODY, ["cut", "plain"]
    assert fetch() == BODY


def test_pauses_grow_and_heed_retry_after(server):
    server.files[URL], server.faults[URL] = BODY, ["page", "page", 429, "page", 503]
    assert fetch() == BODY
    assert server.pauses == [2, 7, 8, 7]


def test_a_missing_file_is_asked_for_once(server):
    with pytest.raises(GridcastError, match=r"rain\.bin gave HTTP 404.*catalog"):
        fetch()
    assert statuses(server) == [404]


@pytest.mark.parametrize(
    "body, cause",
    [
        (b"<html>Busy</html>", "web page"),
        (b'{"error": "quota"}', "rain.bin is no data"),
        (b"", "rain.bin is no data"),
        (gzip.compress(BODY)[:-99], "not the data expected"),
    ],
    ids=["page", "json", "empty", "short gzip"],
)
def test_what_is_not_data_is_never_cached(server, body, cause):
    server.files[URL] = body
    with pytest.raises(GridcastError, match=cause):
        fetch()
    assert not [
        file for file in cache_folder().rglob("*") if file.is_file() and file.stat().st_size
    ]


def test_a_growing_file_costs_one_request_until_it_changes(server):
    server.files[URL] = BODY
    fetch()
    fetch()
    assert statuses(server) == [200]
    fetch(refresh=True)
    assert statuses(server) == [200, 304]
    server.files[URL] = BODY + b"one more month"
    assert fetch(refresh=True).endswith(b"one more month")


def test_a_settled_file_is_not_asked_about(server):
    server.files[URL] = BODY
    fetch()
    assert fetch(settled=1e9, refresh=True) == BODY
    assert statuses(server) == [200]


@pytest.mark.parametrize("fault", ["page", 404, 500])
def test_a_failed_refresh_keeps_the_good_copy(server, monkeypatch, fault):
    server.files[URL] = BODY
    fetch()
    monkeypatch.setattr(download, "RECHECK_SECONDS", 0)
    server.faults[URL] = [fault] * 20
    with Downloader() as downloader:
        assert downloader.file(URL, verify, GROWING).read_bytes() == BODY
    assert "could not be refreshed" in downloader.notes[0]
    assert len(server.pauses) <= 1
    with pytest.raises(GridcastError):
        fetch(refresh=True)
    assert fetch(offline=True) == BODY


def test_a_cache_that_cannot_be_written_still_serves(server, monkeypatch):
    server.files[URL] = BODY
    fetch()

    def refuse(path):
        raise PermissionError(path)

    monkeypatch.setattr(download, "RECHECK_SECONDS", 0)
    monkeypatch.setattr(download, "FileLock", refuse)
    assert fetch() == BODY


def test_offline_makes_no_request(server):
    server.files[URL] = BODY
    with pytest.raises(GridcastError, match=r"not in the cache.*gridcast fetch"):
        fetch(offline=True)
    assert server.log == []


def test_files_of_one_name_are_kept_apart(server):
    other = URL.replace("data", "surface")
    server.files |= {URL: BODY, other: b"DATA2"}
    assert (fetch(), fetch(other), fetch()) == (BODY, b"DATA2", BODY)


def test_runs_that_share_a_cache_download_once(server):
    server.files[URL] = BODY
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: fetch(), range(4))) == {BODY}
    assert statuses(server) == [200]


MONTHS = range(month_number(2000, 11), month_number(2001, 3))


@pytest.fixture
def core(server):
    """An archive whose nth field is 100 n, plus the month's position, plus latitude / 10."""
    core = Core()
    slope = np.add.outer(core.lat / 10, 0 * core.lon)
    for step, month in enumerate(MONTHS):
        server.files |= core.files(month, *(100 * n + step + slope for n in range(1, 6)))
    return core


def field(name, level="850 mb", coarsen=1):
    entry = load_catalog()["core-tmp"]
    return GribField(entry.url, name, level, entry.grib_timing, "1", coarsen)


def gather(field, months=MONTHS, **options):
    with Downloader(**options) as downloader:
        return xr.load_dataarray(fetch_field(field, months, downloader))


@pytest.mark.parametrize(
    "name, level, base",
    [
        ("TMP", "850 mb", 200),
        ("UGRD", "850 mb", 300),
        ("VGRD", "850 mb", 400),
        ("MSLET", "mean sea level", 500),
    ],
)
def test_a_grib_field_is_cut_out_by_byte_range(server, core, name, level, base):
    data = gather(field(name, level, coarsen=4))
    assert data.shape == (4, len(core.lat) / 4, len(core.lon) / 4)
    assert list(month_numbers(data.time)) == list(MONTHS)
    expected = base + xr.DataArray(np.arange(4), dims="time") + data.lat / 10
    assert abs(data - expected).max() < 0.01
    ranges = [
        (status, size / len(server.files[url]))
        for url, status, size in server.log
        if url.endswith("grb")
    ]
    assert len(ranges) == 4
    assert all(status == 206 and share < 0.3 for status, share in ranges)


def test_an_archive_is_asked_only_for_what_is_lacking(server, core):
    tmp = field("TMP")
    index = tmp.address(MONTHS[1]).replace(".grb", ".idx")
    server.faults[index] = [404]
    server.faults[tmp.address(MONTHS[2])] = ["cut", "page", 429, "plain"]
    assert list(month_numbers(gather(tmp).time)) == [MONTHS[0], *MONTHS[2:]]
    server.log.clear()
    data = gather(tmp, refresh=True)
    assert [url for url, *_ in server.log] == [index, tmp.address(MONTHS[1])]
    np.testing.assert_allclose(data.mean(["lat", "lon"]), [200, 201, 202, 203], atol=0.01)


def test_an_interrupted_archive_keeps_its_months(server, core):
    tmp = field("TMP")
    server.faults[tmp.address(MONTHS[3])] = [403]
    with pytest.raises(GridcastError, match="403"):
        gather(tmp)
    server.log.clear()
    assert len(gather(tmp)) == 4
    assert [url for url, *_ in server.log] == [tmp.address(MONTHS[3])]


@pytest.mark.parametrize(
    "damage",
    [
        lambda index: index[:60],
        lambda index: index[: index.index(b" max(") + 2],
        lambda index: b"",
        lambda index: index.replace(b"missing=0", b"missing=200"),
        lambda index: re.sub(rb"(?m)^(3:\d+)", rb"\g<1>7", index),
    ],
    ids=["cut", "cut in a maximum's line", "empty", "partial mean", "wrong offset"],
)
def test_a_damaged_index_is_an_absent_month_until_it_is_repaired(server, core, damage):
    tmp = field("TMP")
    index = tmp.address(MONTHS[1]).replace(".grb", ".idx")
    whole, server.files[index] = server.files[index], damage(server.files[index])
    assert list(month_numbers(gather(tmp).time)) == [MONTHS[0], *MONTHS[2:]]
    assert len(server.log) <= 8 and server.pauses == []
    server.files[index] = whole
    data = gather(tmp, refresh=True)
    np.testing.assert_allclose(data.mean(["lat", "lon"]), [200, 201, 202, 203], atol=0.01)


def test_a_message_that_cannot_be_decoded_is_an_absent_month(server, core):
    tmp = field("TMP")
    url = tmp.address(MONTHS[1])
    message = core.message(np.zeros((len(core.lat), len(core.lon))))
    server.files[url] = message[:16] + bytes(len(message) - 20) + b"7777"
    server.files[url.replace(".grb", ".idx")] = b"1:0:d=2000120100:TMP:850 mb:ave:ens mean\n"
    assert list(month_numbers(gather(tmp).time)) == [MONTHS[0], *MONTHS[2:]]


def test_a_month_that_keeps_failing_holds_back_no_later_one(server, core, monkeypatch):
    tmp = field("TMP")
    gather(tmp, MONTHS[:1])
    monkeypatch.setattr(download, "RECHECK_SECONDS", 0)
    server.faults[tmp.address(MONTHS[1])] = [500] * 20
    assert list(month_numbers(gather(tmp).time)) == [MONTHS[0], *MONTHS[2:]]


def test_a_failing_host_is_waited_for_once(server):
    urls = [f"{URL}{number}" for number in range(3)]
    server.faults |= {url: [503] * 20 for url in urls}
    with Downloader() as downloader:
        for url in [*urls, *urls]:
            with pytest.raises(GridcastError, match="503"):
                downloader.file(url)
    assert len(server.log) == 7 + 2 + 2


def test_a_cached_archive_does_not_wait_for_a_failing_server(server, core, monkeypatch):
    tmp = field("TMP")
    gather(tmp, MONTHS[:3])
    monkeypatch.setattr(download, "RECHECK_SECONDS", 0)
    server.faults[tmp.address(MONTHS[3])] = [503] * 20
    assert len(gather(tmp)) == 3
    assert len(server.pauses) == 1


def test_a_field_that_the_archive_lacks_is_named(server, core):
    with pytest.raises(GridcastError, match=r"0 fields SPFH:700 mb.*SPFH:850 mb"):
        gather(field("SPFH", "700 mb"))


def test_an_archive_that_has_moved_is_given_up_quickly(server):
    with pytest.raises(GridcastError, match="not on the server"):
        gather(field("TMP"), range(month_number(1950, 1), month_number(2020, 1)))
    assert len(server.log) <= 24


def test_several_levels_of_an_archive_form_one_predictor(server, core, tmp_path):
    (tmp_path / "study.toml").write_text(
        '[observations]\nprecipitation = { source = "precl" }\nyears = [2003, 2003]\n'
        '[predictors]\nt = { source = "core-tmp", level = [500, 850] }'
    )
    record = find_records(load_study(tmp_path / "study.toml"))["predictors.t"]
    with Downloader() as downloader:
        fetch_record(record, downloader)
    values = record.open()
    assert values.dims == ("time", "level", "lat", "lon")
    np.testing.assert_allclose(values[0].mean(["lat", "lon"]), [250, 200], atol=0.02)
