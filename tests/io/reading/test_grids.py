"""NetCDF and Zarr: axes, calendars, steps, fills, many files, and laziness."""

import gzip
import itertools
import pickle

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from gridcast.errors import GridcastError
from gridcast.io import record
from gridcast.io.open import open_data, open_static

DAYS = pd.date_range("2000-01-01", "2000-06-30")


def months(data):
    return list(data.time.dt.strftime("%Y-%m").values)


def with_time(data, values, **attrs):
    return data.assign_coords(time=("time", np.array(values), attrs))


@pytest.fixture
def sampled(monkeypatch):
    """Small files are treated as large ones are: sampled, and cut into many chunks."""
    monkeypatch.setattr(record, "SAMPLE_VALUES", 100)
    monkeypatch.setattr(record, "CHUNK_VALUES", 40)
    monkeypatch.setattr(record, "BAND_VALUES", 100)


@pytest.mark.parametrize("order", list(itertools.permutations(("time", "lat", "lon"))))
def test_any_axis_order_name_and_direction_gives_the_same_result(grid, saved, order):
    data = grid()
    stored = data.transpose(*order).isel(lat=slice(None, None, -1), time=slice(None, None, -1))
    stored = stored.rename(lat="Y", lon="longitude", time="valid_time")
    xr.testing.assert_equal(open_data(saved(stored)), data)


def test_a_series_with_only_a_time_axis(grid, saved):
    series = grid().isel(lat=0, lon=0, drop=True)
    xr.testing.assert_equal(open_data(saved(series), quantity="precipitation"), series)


@pytest.mark.parametrize("file_format", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_stations_in_cf_layout_become_places(grid, saved, file_format):
    data = grid().isel(lon=0, drop=True).drop_vars("lat").rename(lat="n")
    data = data.assign_coords(
        name=("n", ["Quetta", "Sibi", "Zhob"], {"cf_role": "timeseries_id"}),
        latitude=("n", [30.2, 29.5, 31.3]),
        longitude=("n", [67.0, 67.9, 69.4]),
    )
    path = saved(data.T, format=file_format)
    opened = open_data(path, box=(67.5, 70, 20, 40))
    assert opened.dims == ("time", "place")
    assert list(opened.place.values) == ["Sibi", "Zhob"]
    assert_array_equal(open_data(path, places="zhob").values[:, 0], data[:, 2])


def test_a_file_with_names_that_is_also_open_in_xarray(grid, saved):
    """HDF5 crashes the process if this goes wrong."""
    data = grid().isel(lon=0, drop=True).rename(lat="place").assign_coords(place=["a", "b", "c"])
    with xr.open_dataarray(path := saved(data)) as held:
        for _ in range(3):
            xr.testing.assert_equal(open_data(path), held)


def test_a_rate_gets_each_months_true_length(grid, saved):
    rain = open_data(saved(xr.ones_like(grid(units="mm/day"))), quantity="precipitation")
    assert rain.sel(time=["2000-02-01", "2001-02-01"])[:, 0, 0].values.tolist() == [29, 28]
    assert rain.attrs["units"] == "mm"


@pytest.mark.parametrize(("units", "offset"), [("K", 0), ("degC", 273.15)])
def test_kelvin_and_celsius_mixed_up_are_refused_with_the_range(grid, saved, units, offset):
    data = grid(units=units, name="tas")
    data[:] = np.linspace(-5, 30, data.size).reshape(data.shape) + offset
    with pytest.raises(GridcastError, match=f"from {-5 + offset:.3g}.* to {30 + offset:.3g}"):
        open_data(saved(data), quantity="temperature")


def test_totals_labelled_as_a_rate_are_refused_until_the_units_are_stated(grid, saved):
    path = saved(grid(units="kg m-2 s-1"))
    with pytest.raises(GridcastError, match="cannot be precipitation"):
        open_data(path, quantity="precipitation")
    assert_array_equal(open_data(path, quantity="precipitation", units="mm"), grid())


@pytest.mark.parametrize(("units", "message"), [("furlongs", "not known"), (None, "not give")])
def test_unknown_and_absent_units_are_refused(grid, saved, units, message):
    with pytest.raises(GridcastError, match=f"data0.nc: .*{message}"):
        open_data(saved(grid(units=units)), quantity="precipitation")


@pytest.mark.parametrize("units", ["mm", "mm/day"])
def test_daily_rain_with_absent_days_is_missing_never_zero(grid, saved, units, sampled):
    data = grid(DAYS, units=units)
    expected = data.resample(time="MS").sum().copy()
    data[100, 0, 0] = np.nan
    data = data.sel(time=(data.time.dt.month != 2) & (data.time != np.datetime64("2000-03-09")))
    expected[1:3] = expected[3, 0, 0] = np.nan
    rain = open_data(saved(data), quantity="precipitation")
    assert len(rain.chunks[0]) > 1
    assert_allclose(rain, expected, rtol=1e-6)
    assert "2000-03" in rain.attrs["notes"][0]


def test_daily_temperature_may_lack_three_days(grid, saved):
    data = grid(DAYS, units="degC", name="tas")
    data[:3] = data[31:35] = np.nan
    opened = open_data(saved(data), quantity="temperature")
    assert_allclose(opened[0], data.values[3:31].mean(axis=0), rtol=1e-6)
    assert np.isnan(opened[1].values).all()


def test_without_a_quantity_rain_adds_up_and_heights_average(grid, saved):
    daily = grid(DAYS).values[:31]
    assert_allclose(open_data(saved(grid(DAYS)))[0], daily.sum(axis=0), rtol=1e-6)
    height = open_data(saved(grid(DAYS, units="m", name="hgt")))
    assert_allclose(height[0], daily.mean(axis=0), rtol=1e-6)


def test_six_hourly_flux_and_dekads(grid, saved):
    hours = pd.date_range("2001-01-01", "2001-02-28 18:00", freq="6h")
    flux = xr.full_like(grid(hours, units="kg m-2 s-1"), 1 / 86400)
    assert_allclose(open_data(saved(flux), quantity="precipitation")[:, 0, 0], [31, 28], rtol=1e-6)
    dekads = grid(DAYS[DAYS.day.isin([1, 11, 21])], units="mm/day")
    rain = open_data(saved(dekads), quantity="precipitation")
    assert_allclose(rain[1, 0, 0], dekads.values[3:6, 0, 0] @ [10, 10, 9], rtol=1e-6)


def test_weeks_are_refused(grid, saved):
    with pytest.raises(GridcastError, match="steps of 7 days"):
        open_data(saved(grid(DAYS[::7])))


@pytest.mark.parametrize(
    ("values", "attrs"),
    [
        ([0.5, 1.5, 2.5], {"units": "months since 1960-01-01", "calendar": "360"}),
        ([3615, 3645, 3675], {"units": "days since 1950-01-01", "calendar": "360_day"}),
        ([40150, 40208, 40209], {"units": "days since 1850-01-01", "calendar": "noleap"}),
        ([17172264, 17173008, 17173704], {"units": "hours since 1-1-1 00:00:0.0"}),
        ([19600101, 19600201, 19600301], {}),
        ([19600116.5, 19600215.5, 19600316.5], {"units": "day as %Y%m%d.%f"}),
        ([1960.0, 1960.08, 1960.17], {}),
    ],
)
def test_months_keep_their_names_in_any_calendar(grid, saved, values, attrs):
    data = with_time(grid(range(3)), values, **attrs)
    assert months(open_data(saved(data))) == ["1960-01", "1960-02", "1960-03"]


def test_days_of_a_360_day_calendar_make_whole_months(grid, saved):
    data = xr.ones_like(grid(range(60), units="mm/day"))
    data = with_time(data, range(60), units="days since 2001-01-01", calendar="360_day")
    assert open_data(saved(data), quantity="precipitation")[:, 0, 0].values.tolist() == [30, 30]


def test_stamps_anywhere_in_the_month_match(grid, saved):
    first = pd.date_range("2000-01-01", periods=24, freq="MS")
    for shift in ("6h", "15D"):
        assert_array_equal(open_data(saved(grid(first + pd.Timedelta(shift)))).time, first)


def test_bounds_date_a_month_that_is_stamped_at_its_end(grid, saved):
    data = with_time(grid(range(2)), [31, 59], units="days since 2001-01-01", bounds="edges")
    file = data.to_dataset().assign(edges=(("time", "nv"), [[0, 31], [31, 59]]))
    assert months(open_data(saved(file))) == ["2001-01", "2001-02"]


def test_absent_months_are_put_in_as_missing(grid, saved):
    opened = open_data(saved(grid().drop_isel(time=[3, 4])))
    assert opened.sizes["time"] == 24
    assert np.flatnonzero(np.isnan(opened.values[:, 0, 0])).tolist() == [3, 4]


@pytest.mark.parametrize("box", [(-10, 100, -5, 5), (350, 100, -5, 5), (170, -170, -5, 5)])
@pytest.mark.parametrize("west", [0, -180])
def test_a_box_across_the_seam_is_one_block(grid, saved, box, west):
    data = grid(lat=[5.0, 0, -5, -10], lon=np.arange(west, west + 360, 10.0))
    opened = open_data(saved(data), box=box)
    assert (np.diff(opened.lon) == 10).all()
    assert (opened.lon[0], opened.lon[-1] % 360) == (box[0], box[1] % 360)
    assert_array_equal(opened, data.sel(lat=[-5, 0, 5], lon=(opened.lon - west) % 360 + west))


def test_a_row_of_sea_stays_on_the_grid(grid, saved):
    data = grid()
    data[:, 0] = np.nan
    xr.testing.assert_equal(open_data(saved(data), quantity="precipitation"), data)


@pytest.mark.parametrize("fill", [-9999, -999.9, -99.99, 9999, 999.9, 1e20, 9.96921e36, -9.97e36])
@pytest.mark.parametrize("declared", [None, -1234.0])
def test_undeclared_fills_are_missing_even_where_no_sample_saw_them(
    grid, saved, sampled, fill, declared
):
    data = grid()
    data[0, 1, 1] = fill
    opened = open_data(saved(data, encoding={"pr": {"_FillValue": declared}}))
    assert np.argwhere(np.isnan(opened.values)).tolist() == [[0, 1, 1]]


def test_a_fill_inside_the_range_shows_by_how_common_it_is(grid, saved):
    data = grid() * 30
    data[:, 0, 0] = 999.9
    data[:, 1:] = data[:, 1:].where(abs(data[:, 1:] - 1000) > 80, 500)
    assert np.isnan(open_data(saved(data)).values).sum() == 24


def test_a_reading_that_looks_like_a_fill_is_kept(grid, saved):
    pressure = (grid(name="slp") + 980).assign_attrs(units="hPa")
    pressure[0, 0, 0] = 999.9
    assert_array_equal(open_data(saved(pressure), quantity="pressure"), pressure)


def test_packed_values_and_their_undeclared_fill(grid, saved):
    raw = (grid() * 100).astype("int16").assign_attrs(units="mm", scale_factor=0.01)
    raw[2, 0, 0] = -32768
    assert_allclose(open_data(saved(raw)), np.where(raw < 0, np.nan, raw / 100), rtol=1e-6)


def test_one_negative_cell_is_blanked_and_named(grid, saved):
    data = grid()
    data[5, 1, 0], data[6, 1, 0] = -48, -1e-5
    rain = open_data(saved(data), quantity="precipitation")
    assert np.isnan(rain[5, 1, 0]) and rain[6, 1, 0] == 0
    assert "-48 in 2000-06, lat 12.0, lon 60.0" in rain.attrs["notes"][0]


def test_anomalies_are_not_rain(grid, saved):
    with pytest.raises(GridcastError, match="anomaly"):
        open_data(saved((grid() - 20).assign_attrs(units="mm")), quantity="precipitation")


def test_era5_rain_is_metres_a_day_and_its_two_streams_merge(grid, saved):
    data = xr.full_like(grid(units="m", name="tp"), 0.002)
    recent = data.time > data.time[20]
    streams = xr.concat([data.where(~recent), data.where(recent)], pd.Index([1, 5], name="expver"))
    rain = open_data(saved(streams.transpose("time", ...)), quantity="precipitation")
    assert_allclose(rain[:, 0, 0], 2 * data.time.dt.days_in_month, rtol=1e-6)


def test_levels(grid, saved):
    levels = xr.DataArray([85000.0, 50000, 20000], dims="plev", attrs={"units": "Pa"})
    data = xr.concat([grid(), grid() + 1, grid() + 2], levels)
    path = saved(data)
    assert open_data(path).dims == ("time", "level", "lat", "lon")
    assert_array_equal(open_data(path, level=500), data[1])
    assert_array_equal(open_data(path, level=[200, 850]).sel(level=200), data[2])
    with pytest.raises(GridcastError, match=r"no level 700. Choose from: 850, 500, 200"):
        open_data(path, level=700)


def test_choosing_a_variable(grid, saved):
    path = saved(xr.merge([grid(), grid(name="tmn", units="degC"), grid(name="stn")]))
    assert open_data(path, quantity="precipitation").name == "pr"
    assert open_data(path, "PR").name == "pr"
    assert open_data(path, "tmin").name == "tmn"
    with pytest.raises(GridcastError, match="several variables: pr, tmn"):
        open_data(path)
    with pytest.raises(GridcastError, match="Did you mean 'pr'"):
        open_data(path, "prr")


def test_many_files_in_any_order_with_scalar_times(grid, saved, tmp_path):
    data = grid()
    saved(data[:10], "c.nc"), saved(data[10], "a.nc"), saved(data[11:].T, "b.nc")
    xr.testing.assert_equal(open_data(tmp_path / "*.nc"), data)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[11:], "2000-12 appears twice, in a.nc and in b.nc"),
        (lambda data: data[12:].assign_coords(lon=[61.0, 63.0]), "differ in their `lon`"),
        (lambda data: data[12:].assign_attrs(units="cm"), "differ in their units"),
        (lambda data: data[12:].rename("pet"), "differ in their variable"),
    ],
)
def test_files_that_do_not_fit_together(grid, saved, change, message):
    with pytest.raises(GridcastError, match=message):
        open_data([saved(grid()[:12], "a.nc"), saved(change(grid()), "b.nc")])


def test_gzip_and_zarr(grid, saved, tmp_path, monkeypatch):
    monkeypatch.setenv("GRIDCAST_CACHE", str(tmp_path / "cache"))
    packed = tmp_path / "pre.dat.nc.gz"
    packed.write_bytes(gzip.compress(saved(grid()).read_bytes()))
    xr.testing.assert_equal(open_data(packed), grid())
    packed.write_bytes(packed.read_bytes()[:-200])
    with pytest.raises(GridcastError, match="cut short"):
        open_data(packed)
    data = grid().where(grid() > 5)
    for version in (2, 3):
        store = tmp_path / f"v{version}.zarr"
        data.to_zarr(store, zarr_format=version, consolidated=False)
        xr.testing.assert_equal(pickle.loads(pickle.dumps(open_data(store))), data)


@pytest.mark.parametrize("file_format", ["NETCDF4", "NETCDF3_CLASSIC", "NETCDF3_64BIT"])
@pytest.mark.parametrize("unlimited", [[], ["time"]])
def test_a_truncated_file_is_refused_not_read_as_zeros(grid, saved, file_format, unlimited):
    path = saved(grid(), format=file_format, unlimited_dims=unlimited)
    assert_array_equal(open_data(path), grid())
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(GridcastError, match="cut short"):
        open_data(path)


def test_files_that_are_no_data(saved, tmp_path):
    for path, message in [
        (saved("<!DOCTYPE html><p>404", "page.nc"), "web page"),
        (saved("", "empty.nc"), "empty"),
        (tmp_path / "pgae.nc", "no such file. Did you mean 'page.nc'"),
        (tmp_path, "folder"),
    ]:
        with pytest.raises(GridcastError, match=message):
            open_data(path)


def test_maps_and_climatologies_are_no_series(grid, saved):
    mask = grid()[0].drop_vars("time")
    with pytest.raises(GridcastError, match="not a time series: it has no time axis"):
        open_data(saved(mask))
    normals = with_time(grid(range(12)), range(15, 360, 30), units="days since 0001-01-01")
    with pytest.raises(GridcastError, match="not a time series: its dates run from 0001"):
        open_data(saved(normals))
    assert_array_equal(open_static(saved(mask.T), box=(59, 61, 11, 15)), mask[1:, :1])
    with pytest.raises(GridcastError, match="several maps"):
        open_static(saved(grid()))


@pytest.mark.parametrize("month", [1, 6, 9, 12])
def test_seasonal_totals_are_stamped_on_their_last_month(grid, saved, month):
    path = saved(grid(pd.to_datetime([f"{year}-{month}-01" for year in (1990, 1991, 1993)])))
    with pytest.raises(GridcastError, match="one value a year"):
        open_data(path)
    rain = open_data(path, quantity="precipitation", season="jun-sep")
    assert months(rain) == ["1990-09", "1991-09", "1992-09", "1993-09"]
    assert rain.attrs["season_months"] == 4


def test_a_seasons_months_come_from_its_name_or_bounds(grid, saved):
    years = pd.to_datetime(["1999-12-01", "2000-12-01"])
    rain = open_data(
        saved(xr.ones_like(grid(years, units="mm/day", name="pr_DJF"))), quantity="precipitation"
    )
    assert months(rain) == ["2000-02", "2001-02"]
    assert rain[:, 0, 0].values.tolist() == [91, 90]
    data = with_time(grid(range(2)), [212, 577], units="days since 2001-01-01", bounds="edges")
    rain = open_data(
        saved(data.to_dataset().assign(edges=(("time", "nv"), [[151, 273], [516, 638]])))
    )
    assert (months(rain), rain.attrs["season_months"]) == (["2001-09", "2002-09"], 4)
    xr.testing.assert_identical(open_data(saved(rain)), rain)


def test_opening_is_lazy_and_reads_only_the_window(grid, saved, sampled, no_compute, monkeypatch):
    data = grid(lat=np.arange(-40.0, 40, 4), lon=np.arange(0.0, 360, 10), units="mm/day")
    path, keys = saved(data), []
    with no_compute():
        rain = open_data(path, quantity="precipitation", box=(-10, 10, 0, 12))
    original = record.Piece.stored
    monkeypatch.setattr(record.Piece, "stored", lambda *a: keys.append(a[-1]) or original(*a))
    rain.compute()
    read = np.zeros(data.shape, bool)
    for key in keys:
        read[np.ix_(*key.values())] = True
    assert read.sum() == rain.size == 24 * 4 * 3


def test_files_stored_as_time_series_are_read_in_whole_series(grid, saved, sampled):
    data = grid(pd.date_range("2000-01-01", periods=36, freq="MS"))
    opened = open_data(saved(data, encoding={"pr": {"chunksizes": (36, 1, 2), "zlib": True}}))
    assert opened.chunks[0] == (36,)
    assert_array_equal(opened, data)


def test_results_travel_to_worker_processes(grid, saved, sampled):
    rain = open_data(saved(grid(DAYS, units="mm/day")), quantity="precipitation")
    assert_array_equal(rain.compute(scheduler="processes", num_workers=1), rain.compute())


def test_a_rewritten_file_is_read_afresh(grid, saved):
    first = open_data(saved(grid(), "rain.nc"))
    first.compute()
    second = open_data(saved(grid() + 1, "rain.nc"))
    assert first.data.name != second.data.name
    assert_array_equal(second, grid() + 1)


def test_threads_read_and_close_files_while_another_is_written(grid, saved, sampled, tmp_path):
    data = grid(lat=np.arange(20.0))
    opened = open_data([saved(data[:12]), saved(data[12:])])
    with dask.config.set(scheduler="threads", num_workers=4):
        opened.to_netcdf(tmp_path / "copy.nc")
    assert_array_equal(xr.load_dataarray(tmp_path / "copy.nc"), data)
    saved(data, "data0.nc")  # no handle is left open
