"""Downloading and continuing a record, each beside its plain peer: python -m benchmarks.sources."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import requests
import xarray as xr

from benchmarks.timing import cpu_seconds
from gridcast.conventions import month_stamps, this_month
from gridcast.grid.continuation import continue_record
from gridcast.sources.catalog import load_catalog
from gridcast.sources.download import Downloader, cached_path
from gridcast.sources.records import Record
from gridcast.sources.runs import fetch_runs, home

URL = "https://provider.invalid/file.bin"
SERVER = """
from http.server import HTTPServer, SimpleHTTPRequestHandler
server = HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler)
print(server.server_port, flush=True)
server.serve_forever()
"""


@contextmanager
def mirror_of(folder: Path) -> Iterator[str]:
    """A server in another process, on loopback, in place of every provider."""
    command = [sys.executable, "-c", SERVER]
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        assert server.stdout
        mirror = f"http://127.0.0.1:{int(server.stdout.readline())}"
        os.environ.update(
            GRIDCAST_MIRROR=mirror,
            GRIDCAST_CACHE=str(folder / "cache"),
            GRIDCAST_OFFLINE="0",
            no_proxy="127.0.0.1",
        )
        try:
            yield mirror
        finally:
            server.terminate()


def download(folder: Path, mirror: str, megabytes: int) -> tuple[float, float]:
    served = folder / URL.partition("://")[2]
    served.parent.mkdir(exist_ok=True)
    served.write_bytes(b"DATA" * 250_000 * megabytes)

    def ours() -> None:
        cached_path(URL).unlink(missing_ok=True)
        with Downloader() as downloader:
            downloader.file(URL, Path.stat)

    def peer() -> None:
        address = f"{mirror}/{served.relative_to(folder)}"
        with requests.get(address, stream=True) as response, (folder / "copy").open("wb") as file:
            file.writelines(response.iter_content(2**20))

    return cpu_seconds(ours), cpu_seconds(peer)


def nmme(folder: Path, mirror: str) -> tuple[float, float]:
    """One model's hindcasts and forecast in CPC's layout and size, cut to Pakistan's window."""
    source = load_catalog()["nmme-prate"].model_copy(update={"models": ("CFSv2",)})
    now, paths = this_month(), []
    rates = np.random.default_rng(0).gamma(2, 2e-5, (9, 181, 360)).astype("f4")
    for start in range(now - 35 * 12, now + 1, 12):
        url = source.address(start, model="CFSv2", release=now // 12)
        paths.append(url.partition("://")[2])
        months, units = start - 1960 * 12 + np.arange(9.0), {"units": "months since 1960-01-01"}
        coords = {"target": ("target", months, units), "lat": np.arange(90.0, -91, -1)}
        coords |= {"lon": np.arange(360.0), "initial_time": ("initial_time", months[:1], units)}
        data = xr.Dataset({"fcst": (("target", "lat", "lon"), rates, {"units": "mm/s"})}, coords)
        (folder / paths[-1]).parent.mkdir(parents=True, exist_ok=True)
        data.to_netcdf(folder / paths[-1], engine="scipy")

    def ours() -> None:
        shutil.rmtree(home(source), ignore_errors=True)
        record = Record("predictors.nmme", source, range(now - 35 * 12, now))
        with Downloader() as downloader:
            fetch_runs(record, now - 1, (55, 85, 15, 45), downloader)

    def peer() -> None:
        runs = []
        for path in paths:
            (folder / "copy.nc").write_bytes(requests.get(f"{mirror}/{path}").content)
            with xr.open_dataset(folder / "copy.nc", decode_times=False) as data:
                window = data["fcst"].sel(lat=slice(45, 15), lon=slice(55, 85))
                runs.append(window.drop_vars("target").load())
        xr.concat(runs, "issue").to_netcdf(folder / "runs.nc")

    return cpu_seconds(ours), cpu_seconds(peer)


def continuation(cells: int) -> tuple[float, float]:
    """79 years, of which the last 14 are continued from 22 shared ones."""
    months = np.arange(1948 * 12, 2027 * 12)
    own, other = np.random.default_rng(0).gamma(2, 20, (2, len(months), cells)).astype("f4")
    arrays = [
        xr.DataArray(one, {"time": month_stamps(months)}, ("time", "place")) for one in (own, other)
    ]
    start, end = (1991 - 1948) * 12, (2013 - 1948) * 12

    def peer() -> None:
        result = own.copy()
        for month in range(12):
            known, later = slice(start + month, end, 12), slice(end + month, None, 12)
            source, target = np.sort(other[known].T), np.sort(own[known].T)
            for cell in range(cells):
                result[later, cell] = np.interp(other[later, cell], source[cell], target[cell])

    return cpu_seconds(
        lambda: continue_record(*arrays, 2013 * 12 - 1, (1991, 2012), True)
    ), cpu_seconds(peer)


def main() -> None:
    with tempfile.TemporaryDirectory() as name, mirror_of(folder := Path(name)) as mirror:
        rows = {f"download {mb} MB / requests": download(folder, mirror, mb) for mb in (5, 300)}
        rows["one NMME model / requests and xarray"] = nmme(folder, mirror)
    rows |= {f"continue {n} cells / np.interp loop": continuation(n) for n in (1000, 10_000)}
    for name, (ours, peer) in rows.items():
        print(f"{name:40} {ours:7.3f} s {peer:7.3f} s  {peer / ours:5.2f} times the peer's speed")


if __name__ == "__main__":
    main()
