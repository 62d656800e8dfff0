"""Downloading and continuing a record, each beside its plain peer: python -m benchmarks.sources."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import requests
import xarray as xr

from benchmarks.timing import cpu_seconds
from gridcast.conventions import month_stamps
from gridcast.grid.continuation import continue_record
from gridcast.sources.download import Downloader, cached_path

URL = "https://provider.invalid/file.bin"
SERVER = """
from http.server import HTTPServer, SimpleHTTPRequestHandler
server = HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler)
print(server.server_port, flush=True)
server.serve_forever()
"""


def download(folder: Path, megabytes: int) -> tuple[float, float]:
    """From a server in another process, on loopback."""
    served = folder / URL.partition("://")[2]
    served.parent.mkdir(exist_ok=True)
    served.write_bytes(b"DATA" * 250_000 * megabytes)
    command = [sys.executable, "-c", SERVER]
    server = subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    assert server.stdout
    mirror = f"http://127.0.0.1:{int(server.stdout.readline())}"
    os.environ.update(
        GRIDCAST_MIRROR=mirror,
        GRIDCAST_CACHE=str(folder),
        GRIDCAST_OFFLINE="0",
        no_proxy="127.0.0.1",
    )

    def ours() -> None:
        cached_path(URL).unlink(missing_ok=True)
        with Downloader() as downloader:
            downloader.file(URL, Path.stat)

    def peer() -> None:
        address = f"{mirror}/{served.relative_to(folder)}"
        with requests.get(address, stream=True) as response, (folder / "copy").open("wb") as file:
            file.writelines(response.iter_content(2**20))

    try:
        return cpu_seconds(ours), cpu_seconds(peer)
    finally:
        server.terminate()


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
    with tempfile.TemporaryDirectory() as folder:
        rows = {f"download {size} MB / requests": download(Path(folder), size) for size in (5, 300)}
    rows |= {f"continue {n} cells / np.interp loop": continuation(n) for n in (1000, 10_000)}
    for name, (ours, peer) in rows.items():
        print(f"{name:40} {ours:7.3f} s {peer:7.3f} s  {peer / ours:5.2f} times the peer's speed")


if __name__ == "__main__":
    main()
