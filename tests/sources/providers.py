"""A server on loopback, and small synthetic files in the providers' layouts for it to serve."""

import calendar
import gzip
import re
import threading
import zlib
from collections import Counter, defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import eccodes
import numpy as np
import xarray as xr

from gridcast.conventions import month_number, month_stamps, this_month
from gridcast.demo.climate import SyntheticClimate
from gridcast.sources.catalog import load_catalog

ERROR_PAGE = b"\n<!DOCTYPE html><html><body>The service is down for maintenance.</body></html>"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = "https:/" + self.path
        if url.split("/")[2] in self.server.dead:
            self.close_connection = True
            return None
        faults, body = self.server.faults[url], self.server.files.get(url)
        fault = faults.pop(0) if faults else None
        if isinstance(fault, int) or body is None:
            return self.send(url, fault or 404, ERROR_PAGE, {"Retry-After": "7"})
        if fault == "page":
            return self.send(url, 200, ERROR_PAGE, {"Content-Type": "text/html"})
        headers = {"ETag": f'"{zlib.crc32(body)}"'}
        if self.headers["If-None-Match"] == headers["ETag"] and fault != "plain":
            return self.send(url, 304, b"", headers)
        status, wanted = 200, re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")
        if wanted and fault != "plain" and self.headers["If-Range"] in (None, headers["ETag"]):
            start, end = int(wanted[1]), int(wanted[2] or len(body) - 1)
            headers["Content-Range"] = f"bytes {start}-{end}/{len(body)}"
            status, body = 206 if start < len(body) else 416, body[start : end + 1]
        self.send(url, status, body, headers, cut=fault == "cut")

    def send(self, url, status, body, headers, cut=False):
        sent = body[: len(body) // 2] if cut else body
        self.server.log.append((url, status, len(sent)))
        if status in (200, 206) and not url.endswith("/"):
            self.server.sent[url, zlib.crc32(sent)] += 1
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(sent)
        self.close_connection = cut

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    """Serves `files` by their providers' addresses, after each address's `faults`.

    A fault is an HTTP status, "cut" (half the body), "page" (HTML with status 200) or "plain"
    (ranges and conditions are ignored). Hosts in `dead` hang up without a word.
    """

    block_on_close = False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.faults, self.log = {}, defaultdict(list), []
        self.dead, self.sent = set(), Counter()
        self.address = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        pass  # clients hang up on bodies that they do not want

    def stop(self):
        self.shutdown()
        self.server_close()


def psl_file(name, units, values, months, lat, lon, levels=None):
    """NetCDF as NOAA PSL writes it: north first, hours since 1800, its own missing value."""
    coords = {"time": month_stamps(months), "lat": lat.astype("f4"), "lon": lon.astype("f4")}
    data = xr.DataArray(values.astype("f4"), coords, attrs={"units": units}).sortby("lat", False)
    if levels:
        level = xr.DataArray(np.array(levels, "f4"), dims="level", attrs={"units": "millibar"})
        data = (data * (level / 850)).assign_coords(level=level).transpose("time", "level", ...)
    encoding = {
        name: {"_FillValue": None, "missing_value": np.float32(-9.96921e36)},
        "time": {"units": "hours since 1800-01-01 00:00:0.0", "dtype": "f8"},
    }
    dataset = data.assign_attrs(units=units).to_dataset(name=name)
    return bytes(dataset.to_netcdf(engine="netcdf4", format="NETCDF4_CLASSIC", encoding=encoding))


def cru_file(name, units, values, months, lat, lon):
    """Gzipped classic NetCDF, stamped mid-month, with a count of stations beside the values."""
    coords = {"time": month_stamps(months) + np.timedelta64(15, "D"), "lat": lat, "lon": lon}
    data = xr.DataArray(values.astype("f4"), coords, attrs={"units": units})
    dataset = xr.Dataset({name: data, "stn": xr.ones_like(data, "i4").drop_attrs()})
    encoding = {name: {"_FillValue": 9.96921e36}, "time": {"units": "days since 1900-1-1"}}
    return gzip.compress(bytes(dataset.to_netcdf(engine="scipy", encoding=encoding)), 1)


class Core:
    """CORe's monthly GRIB2 files and their indexes, on a coarser Gaussian grid."""

    def __init__(self):
        self.handle = eccodes.codes_grib_new_from_samples("regular_gg_pl_grib2")
        eccodes.codes_set(self.handle, "bitsPerValue", 12)
        self.lat = eccodes.codes_get_array(self.handle, "distinctLatitudes")
        self.lat = np.sort(self.lat)[::-1]
        self.lon = eccodes.codes_get_array(self.handle, "distinctLongitudes")

    def message(self, values):
        eccodes.codes_set_values(self.handle, values.ravel())
        return eccodes.codes_get_message(self.handle)

    def pair(self, first, second):
        """Two fields in one message, as NCEP packs the winds."""
        whole, other = self.message(first), self.message(second)
        body = whole[16:-4] + other[eccodes.codes_get(self.handle, "offsetSection4") :]
        return whole[:8] + (16 + len(body)).to_bytes(8, "big") + body

    def files(self, month, spfh, tmp, ugrd, vgrd, mslet):
        mean, stamp = "248@3 hour ave(anl),missing=0", f"{month // 12}{month % 12 + 1:02d}"
        decoy = self.message(tmp + 50)
        records = [
            ([f"TMP:500 mb:{mean}"], decoy),
            (["TMP:850 mb:248@3 hour max(anl),missing=0"], decoy),
            ([f"TMP:850 mb:{mean}"], self.message(tmp)),
            ([f"SPFH:850 mb:{mean}"], self.message(spfh)),
            ([f"UGRD:850 mb:{mean}", f"VGRD:850 mb:{mean}"], self.pair(ugrd, vgrd)),
            ([f"MSLET:mean sea level:{mean}"], self.message(mslet)),
        ]
        index, content = "", b""
        for number, (fields, message) in enumerate(records, start=1):
            for part, field in enumerate(fields, start=1):
                label = f"{number}.{part}" if len(fields) > 1 else number
                index += f"{label}:{len(content)}:d={stamp}0100:{field}:ens mean\n"
            content += message
        stem = "https://storage.googleapis.com/noaa-nws-ncep-core/grib/month/pgb"
        stem += f"/{month // 12}/pgb.{stamp}"
        return {f"{stem}.grb": content, f"{stem}.idx": index.encode()}


CPC = "https://ftp.cpc.ncep.noaa.gov/International/nmme/netcdf"
GLOBE = np.arange(90.0, -91, -5), np.arange(0.0, 360, 5)


def nmme_file(start, values, units="mm/s"):
    """An ensemble mean as CPC writes it: its start is on an axis that the values do not have."""
    months = {"units": "months since 1960-01-01 12:00:00"}
    first = start - 1960 * 12
    coords = {
        "target": ("target", np.arange(first, first + len(values), dtype="f4"), months),
        "lat": ("lat", GLOBE[0].astype("f4"), {"units": "degrees_north"}),
        "lon": ("lon", GLOBE[1].astype("f4"), {"units": "degrees_east"}),
        "initial_time": ("initial_time", np.array([first], "f4"), months),
    }
    fcst = (("target", "lat", "lon"), values.astype("f4"), {"units": units})
    return bytes(xr.Dataset({"fcst": fcst}, coords).to_netcdf(engine="scipy"))


def nmme_url(release, model, year, variable="prate"):
    month = release % 12 + 1
    folder = f"{calendar.month_abbr[month].lower()}{release // 12}ic"
    return f"{CPC}/{folder}/{model}/{model}.{variable}.{year}{month:02d}.ENSMEAN.fcst.nc"


def nmme_release(release, models, variable="prate", units="mm/s", level=3e-5):
    """One month's folder and its listing. `models` gives the years that each model has."""
    files = {}
    for model, years in models.items():
        for year in years:
            random = np.random.default_rng([*model.encode(), year, release % 12])
            values = level * random.uniform(0.9, 1.1, (9, *map(len, GLOBE)))
            start = year * 12 + release % 12
            files[nmme_url(release, model, year, variable)] = nmme_file(start, values, units)
    links = "".join(f'<a href="{name}/">{name}/</a>\n' for name in ("/International", *models))
    folder = nmme_url(release, "\0", 0).partition("\0")[0]
    return files | {folder: f'<html><a href="?C=N;O=D">Name</a>\n{links}</html>'.encode()}


def _land(step):
    return np.arange(20 + step / 2, 42, step), np.arange(56 + step / 2, 82, step)


def _sst(climate, out=slice(None)):
    lat, lon = np.arange(-30.0, 31, 10), np.arange(0.0, 360, 10)
    values = climate.sea_surface(lat, np.minimum(lon, 290))
    return psl_file("sst", "degC", values[out], climate.months[out], lat, lon)


def live_files(now):
    """What `pakistan` reads from PSL in month `now`. The finer rains end in 2012 and 2020."""
    catalog, months = load_catalog(), np.arange(month_number(1988, 1), this_month())
    climate, out = SyntheticClimate(months, 1), months < now
    days = xr.DataArray(month_stamps(months)).dt.days_in_month.to_numpy()[:, None, None]
    files = {catalog["ersst"].url: _sst(climate, out)}
    for name, step, end in (("precl", 3, 2012), ("precl-1deg", 4, 2020), ("precl-coarse", 5, 9999)):
        rain = climate.rain(*_land(step)) / days
        rain[months // 12 > end] = np.nan  # the time axis runs on
        known = out & (months // 12 <= end + 3)
        content = psl_file("precip", "mm/day", rain[known], months[known], *_land(step))
        files[catalog[name].url] = content
    heat = climate.temperature(*_land(3)) + 273.15
    files[catalog["ghcn-cams"].url] = psl_file("air", "degK", heat[out], months[out], *_land(3))
    return files


def core_files(first, last):
    core, files = Core(), {}
    recent = SyntheticClimate(np.arange(first, last + 1), 1)
    air = recent.atmosphere(core.lat.clip(-40, 60), np.minimum(core.lon, 290))
    for step, month in enumerate(recent.months):
        humidity, heat, east, north, pressure = (field[step] for field in air.values())
        files |= core.files(month, humidity / 1e4, heat + 273.15, east, north, pressure * 100)
    return files


def historical_files():
    """What `pakistan-ncep` reads."""
    catalog, months = load_catalog(), np.arange(month_number(1948, 1), month_number(2020, 1))
    climate = SyntheticClimate(months, 2)
    files = {
        "ersst": _sst(climate),
        "gpcc": psl_file("precip", "mm", climate.rain(*_land(3)), months, *_land(3)),
        "cru-tmp": cru_file(
            "tmp", "degrees Celsius", climate.temperature(*_land(4)), months, *_land(4)
        ),
    }
    lat, lon = np.arange(-20.0, 61, 20), np.arange(0.0, 360, 20)
    fields = climate.atmosphere(lat, np.minimum(lon, 290)).values()
    units = {"rhum": "%", "air": "degC", "uwnd": "m/s", "vwnd": "m/s", "slp": "millibars"}
    for (name, unit), values in zip(units.items(), fields, strict=True):
        levels = None if name == "slp" else [850, 500]
        files[f"ncep-r1-{name}"] = psl_file(name, unit, values, months, lat, lon, levels)
    return {catalog[name].url: content for name, content in files.items()}
