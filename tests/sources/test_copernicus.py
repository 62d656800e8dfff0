"""The real cdsapi against a mock of the Climate Data Store on loopback."""

import json
import logging
import sys
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import eccodes
import numpy as np
import pytest

from gridcast.cli import main
from gridcast.errors import GridcastError

KEY = "0f3a9c1e-made-up-key"
STUDY = '[predictors]\nc3s = { source = "c3s-prate", models = ["ecmwf-51", "ukmo-604"] }\n'


def grib(request, years):
    """Two members of monthly mean rain rates. Each centre has its own grid."""
    north, west, south, east = request["area"]
    inset = 0.5 * (request["originating_centre"] == "ukmo")
    rows, columns = int(north - south + 1 - 2 * inset), int(east - west + 1 - 2 * inset)
    handle = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib1")
    eccodes.codes_set_key_vals(
        handle,
        {
            "localDefinitionNumber": 16, "stream": "msmm", "table2Version": 172,
            "indicatorOfParameter": 228, "timeRangeIndicator": 10, "Ni": columns, "Nj": rows,
            "latitudeOfFirstGridPointInDegrees": north - inset,
            "latitudeOfLastGridPointInDegrees": south + inset,
            "longitudeOfFirstGridPointInDegrees": west + inset,
            "longitudeOfLastGridPointInDegrees": east - inset,
            "iDirectionIncrementInDegrees": 1.0, "jDirectionIncrementInDegrees": 1.0,
        },
    )  # fmt: skip
    content = b""
    for year in years:
        start = np.datetime64(f"{year}-{request['month'][0]}")
        for lead in map(int, request["leadtime_month"]):
            hours = int(((start + lead).astype("M8[h]") - start.astype("M8[h]")).astype(int))
            for member in (0, 1):
                date = int(f"{year}{request['month'][0]}01")
                keys = {"dataDate": date, "dataTime": 0, "step": hours, "number": member}
                eccodes.codes_set_key_vals(handle, keys | {"forecastMonth": lead})
                rate = (1 + 2 * member + year % 3) * 1e-8
                eccodes.codes_set_values(handle, np.full(rows * columns, rate))
                content += eccodes.codes_get_message(handle)
    return content


class Store(BaseHTTPRequestHandler):
    def do_POST(self):
        store, token = self.server, self.headers["PRIVATE-TOKEN"]
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["inputs"]
        store.requests.append(request)
        if token != store.key:
            return self.reply({"title": "Authentication failed", "detail": f"Bad {token}"}, 401)
        years = [y for y in request["year"] if int(y) in store.years[request["originating_centre"]]]
        if not years:
            return self.reply({"title": "Request has not produced a valid combination"}, 400)
        store.content = grib(request, map(int, years))
        links = [{"rel": "monitor", "href": f"{store.url}/jobs/1"}]
        return self.reply({"links": links, "message": f"Accepted for {token}"})

    def do_GET(self):
        if self.path == "/file":
            return self.reply(self.server.content)
        asset = {"href": "/file", "file:size": len(self.server.content)}
        return self.reply({"status": "successful", "asset": {"value": asset}})

    do_HEAD = do_GET

    def reply(self, body, status=200):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def store(server, monkeypatch, set_month, write):
    store = ThreadingHTTPServer(("127.0.0.1", 0), Store)
    store.url, store.key = f"http://127.0.0.1:{store.server_port}/api", KEY
    store.requests, store.content = [], b""
    store.years = {"ecmwf": range(1993, 2021), "ukmo": [*range(1993, 2017), 2020]}
    threading.Thread(target=store.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("CDSAPI_URL", store.url)
    monkeypatch.setenv("CDSAPI_KEY", KEY)
    set_month("2020-05")
    write("rain", last="2020-04")
    yield store
    store.shutdown()
    store.server_close()


def test_two_centres_become_one_predictor_and_are_asked_once(store, load):
    inputs = load(STUDY)
    runs = inputs.predictors["c3s"].values
    assert runs.dims == ("model", "issue", "lead", "lat", "lon")
    assert inputs.credits[-1]["title"].endswith(
        "(ecmwf-51, ukmo-604), run of May 2020, for kharif only"
    )
    june = runs.sel(issue="2020-05-01", lead=1, lat=30, lon=70)
    np.testing.assert_allclose(june, 3e-8 * 1000 * 86400 * 30, rtol=1e-3)
    assert runs.sel(model="ukmo-604", issue="2018-05-01").isnull().all()
    first = store.requests[0]
    assert (first["system"], first["year"], first["area"]) == ("51", ["2020"], [40, 65, 25, 80])
    load(STUDY)
    assert len(store.requests) == 4


def test_a_centre_that_is_late_is_left_out(store, load):
    store.years["ukmo"] = range(1993, 2017)
    assert "goes without ukmo-604" in load(STUDY).notes[0]


def test_the_key_reaches_no_output_and_no_log(store, load, tmp_path, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    text = STUDY + '[forecast]\nmodels = "regression"\n[hindcast]\nleads = 6\nblock = 15'
    (tmp_path / "study.toml").write_text(f'[observations]\nprecipitation = "rain.nc"\n{text}')
    store.key = "another"
    with pytest.raises(GridcastError, match=r"401.*Check your key") as refusal:
        load(text)
    store.key = KEY
    assert main(["forecast", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out")]) == 0
    shown = caplog.text + "".join([*capfd.readouterr(), *traceback.format_exception(refusal.value)])
    assert "Accepted for ***" in shown and KEY not in shown
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert not [file for file in files if KEY.encode() in file.read_bytes()]


def test_a_missing_key_or_extra_is_reported_before_any_download(store, server, load, monkeypatch):
    text = '[observations]\nprecipitation.source = "precl"\n' + STUDY
    monkeypatch.delenv("CDSAPI_KEY")
    with pytest.raises(GridcastError, match="needs your own key"):
        load(text)
    monkeypatch.setitem(sys.modules, "cdsapi", None)
    with pytest.raises(GridcastError, match="'copernicus' extra"):
        load(text)
    assert server.log == store.requests == []
