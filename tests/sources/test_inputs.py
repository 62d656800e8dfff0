import numpy as np
import pytest
import xarray as xr

from gridcast.conventions import month_label, month_numbers
from gridcast.errors import GridcastError
from gridcast.seasons import Season

HEAT = 'temperature = "heat.nc"\n'
SOI = '[predictors]\nsoi = "soi.nc"\n'


def blank_after(month):
    return lambda data: data.where(data.time <= np.datetime64(month))


def test_defaults_follow_the_data(write, load):
    rain = write("rain")
    write("heat", "1985-03", units="degC")
    alone, both = load(), load(HEAT)
    assert (alone.index_name, both.index_name) == ("spi", "spei")
    assert (alone.calibration, month_label(alone.issue)) == ((1991, 2020), "2022-10")
    assert alone.observations.precipitation.chunks
    np.testing.assert_array_equal(alone.observations.precipitation, rain)
    assert month_label(month_numbers(both.observations.time)[0]) == "1985-03"
    assert load("years = [1982, 2010]").calibration == (1982, 2010)


def test_the_last_month_comes_from_the_values(write, load):
    write("rain", edit=blank_after("2021-04"))
    assert month_label(load().issue) == "2021-04"


def test_a_month_that_few_cells_have_reported_is_not_the_last(write, load):
    write("rain", edit=lambda data: data.where((data.time < data.time[-1]) | (data.lon == 70)))
    inputs = load()
    assert month_label(inputs.issue) == "2022-09"
    assert "most cells have no value after 2022-09" in inputs.notes[0]


def test_late_temperature_holds_back_spei_and_not_spi(write, load):
    write("rain")
    write("heat", last="2022-08", units="degC")
    spei = load(HEAT)
    assert month_label(spei.issue) == "2022-08"
    assert "heat.nc. Rain runs to October 2022" in spei.notes[0]
    assert month_label(load(HEAT + '[index]\nname = "spi"').issue) == "2022-10"


def test_temperature_is_put_on_the_rains_grid(write, load):
    write("rain", lon=(-1, 0, 1))
    write("heat", units="degC", lat=(28, 33), lon=(2.5, 357.5), edit=lambda t: 0 * t + t.lat - 10)
    heat = load(HEAT).observations.temperature
    assert list(heat.lon) == [-1, 0, 1]
    np.testing.assert_allclose(heat[0, :, 0], [20, 21], rtol=1e-6)


def test_a_boundary_keeps_every_cell_that_reaches_its_box(write, load):
    write("rain", lat=np.arange(10, 50, 2.0), lon=np.arange(50, 90, 2.0))
    inputs = load('[region]\nboundary = "Pakistan"')
    west, south, east, north = inputs.boundary.geometry.bounds
    lat, lon = inputs.observations.lat, inputs.observations.lon
    assert lon[0] - 1 <= west < lon[0] + 1 and lon[-1] - 1 < east <= lon[-1] + 1
    assert lat[0] - 1 <= south < lat[0] + 1 and lat[-1] - 1 < north <= lat[-1] + 1
    assert "Sindh" in inputs.zones.names


def test_a_series_takes_its_latitude_from_the_study(write, load):
    write("rain", lat=None)
    write("heat", lat=None, units="degC")
    text = '[observations]\nprecipitation = { path = "rain.nc", lat = 30 }\n' + HEAT
    assert load(text + '[region]\nboundary = "pakistan"').observations.lat == 30
    with pytest.raises(GridcastError, match=r"needs a latitude.*lat = 30"):
        load(HEAT)


@pytest.mark.parametrize(
    "text, message",
    [
        ('temperature = "heta.nc"', r"observations\.temperature: .*heta\.nc.*'heat\.nc'"),
        ('temperature = { path = "heat.nc", variable = "tas" }', r"heat\.nc.*tas"),
        ('temperature = { path = "heat.nc", units = "furlongs" }', r"heat\.nc.*furlongs"),
        ('temperature = "early.nc"', r"do not overlap.*early\.nc\) runs from 1950-01 to 1975-12"),
        ("years = [2001, 2003]", "3 years of data, and 20 are needed"),
        ("years = [1901, 1930]", "covers 1981-2022"),
        ('[index]\nname = "spei"', "SPEI needs temperature or pet"),
        ("[index]\ncalibration = [1961, 1990]", r"index\.calibration: 1961-1990 holds 10 years"),
        ('[predictors]\nold = "early.nc"', r"predictors\.old: .*do not overlap"),
        ('[predictors]\nsst = { source = "erst" }', "Did you mean 'ersst'"),
        ('[predictors]\nq = { source = "core-spfh" }', "level = 850"),
        ('[predictors]\nq = { source = "ncep-r1-rhum", level = 200 }', "no level 200.*850"),
        ('[predictors]\nt = { source = "era5-t2m" }', "Add their path"),
        ('[predictors]\nsst = { source = "ersst" }', "gridcast fetch"),
        ('[predictors]\nn = { path = "heat.nc", compute = "nino34" }', r"predictors\.n: .*box"),
        ('[forecast]\nissue = "2023-01"', 'Set issue = "2022-10"'),
        ('[forecast]\nissue = "1990-10"', "leaves 9 years"),
        ("[hindcast]\nyears = [1950, 1970]", r"hindcast\.years: .*1981-2022"),
        ('[region]\nboundary = "pakistna"', "Did you mean 'Pakistan'"),
        ('[region]\nboundary = "peru"', r"rain\.nc.*holds none of the data"),
        ('[region]\nweights = "crops.tif"', r"region\.weights: .*crops\.tif does not exist"),
    ],
)
def test_a_mistake_names_the_study_and_the_cause(write, load, text, message):
    write("rain")
    write("heat", units="degC")
    write("early", "1950-01", "1975-12", units="degC")
    with pytest.raises(GridcastError, match=rf"study\.toml, at .*{message}"):
        load(text)


@pytest.mark.parametrize(
    "last, stated, delay",
    [
        ("2023-05", "", 0),
        ("2022-09", "", 1),
        ("2022-08", "", 2),
        ("2022-10", ", delay = 3", 3),
        ("2022-05", ", delay = 4", 5),
    ],
)
def test_a_late_predictor_gets_a_delay_and_holds_nothing_back(write, load, last, stated, delay):
    write("rain")
    write("soi", last="2023-12", lat=None, units="1", edit=blank_after(last))
    inputs = load(f'[predictors]\nsoi = {{ path = "soi.nc"{stated} }}')
    assert (month_label(inputs.issue), inputs.predictors["soi"].delay) == ("2022-10", delay)
    assert any("delay" in note for note in inputs.notes) == (delay in (1, 2, 5))


@pytest.mark.parametrize("gap, windows", [("09", (1,)), ("06", (1, 3)), ("04", (1, 3, 6))])
def test_means_across_a_recent_gap_are_left_out_of_hindcasts_too(write, load, gap, windows):
    write("rain")
    write("soi", lat=None, units="1", edit=lambda soi: soi.drop_sel(time=f"2022-{gap}-01"))
    inputs = load(SOI)
    assert (inputs.predictors["soi"].windows, inputs.predictors["soi"].delay) == (windows, 0)
    assert any("in the hindcasts too" in note for note in inputs.notes) == (gap != "04")


def test_a_study_may_go_without_a_predictor_that_is_too_late(write, load):
    write("rain")
    write("soi", last="2022-07", lat=None, units="1")
    inputs = load(SOI + "[forecast]\nskip_unavailable = true")
    assert (inputs.predictors, len(inputs.credits)) == ({}, 1)
    assert "'soi' (soi.nc) cannot serve October 2022's issue" in inputs.notes[0]


def test_a_predictor_that_has_ended_stops_only_a_later_forecast(write, load):
    write("rain")
    write("soi", last="2022-07", lat=None, units="1")
    with pytest.raises(GridcastError, match=r'soi\.nc ended in July 2022.*issue = "2022-07"'):
        load(SOI)
    assert load(SOI + '[forecast]\nissue = "2022-07"').predictors["soi"].delay == 0
    assert month_label(load(SOI, stage="hindcast").issue) == "2022-07"
    assert load(SOI, stage="index").predictors == {}


def test_reanalysis_1_names_its_successor_as_soon_as_it_has_ended(write, load):
    write("rain", last="2026-03")
    write("slp", last="2026-02", units="hPa")
    with pytest.raises(GridcastError, match=r'ended in February 2026.*source = "core-mslet"'):
        load('[predictors]\nslp = { source = "ncep-r1-slp", path = "slp.nc" }')


def test_box_means_and_ocean_indices(write, load):
    write("rain")
    sst = write("sst", units="degC", lat=np.arange(-19, 20, 2.0), lon=np.arange(-179, 180, 2.0))
    sst = sst.assign_coords(lon=sst.lon % 360).sortby("lon")

    def mean(west, east, south, north):
        box = sst.sel(lon=slice(west, east), lat=slice(south, north))
        return box.weighted(np.cos(np.radians(box.lat))).mean(["lat", "lon"])

    cases = {
        'compute = "nino34"': mean(190, 240, -5, 5),
        'compute = "dmi"': mean(50, 70, -10, 10) - mean(90, 110, -10, 0),
        'compute = "wpg"': mean(160, 210, -5, 5) - mean(130, 150, 0, 10),
        "box = [170, -170, 0, 18], mean = true": mean(170, 190, 0, 18),
        "box = [0, 9, 0, 9], minus = [20, 30, -8, 0]": mean(0, 9, 0, 9) - mean(20, 30, -8, 0),
    }
    lines = (f'p{n} = {{ path = "sst.nc", {keys} }}\n' for n, keys in enumerate(cases))
    predictors = load("[predictors]\n" + "".join(lines)).predictors
    for predictor, expected in zip(predictors.values(), cases.values(), strict=True):
        np.testing.assert_allclose(predictor.values, expected, atol=1e-4)


TOTALS = '[observations]\nprecipitation = { path = "rain.nc", season = "jun-sep" }\n'


@pytest.fixture
def totals(write):
    return write("rain", last="2019-12", edit=lambda data: data[8::12])


@pytest.mark.parametrize(
    "reach, issue, lead",
    [
        ("2024-01", "2020-05", 4),
        ("2020-03", "2020-03", 6),
        ("2019-07", "2019-05", 4),
        ("2015-04", "2014-05", 4),
    ],
)
def test_seasonal_totals_are_issued_on_the_eve_that_predictors_reach(
    totals, write, load, reach, issue, lead
):
    write("soi", last=reach, lat=None, units="1")
    inputs = load(TOTALS + SOI)
    assert inputs.seasons == (Season("jun-sep", 6, 9),)
    assert (month_label(inputs.issue), inputs.leads) == (issue, (lead,))
    assert inputs.observations.attrs["season_months"] == 4
    np.testing.assert_array_equal(inputs.observations.precipitation.dropna("time"), totals)


def test_seasonal_totals_serve_only_their_own_season(totals, load):
    named = load(TOTALS + '[seasons]\nmonsoon = { first = "jun", last = "sep" }')
    assert named.seasons == (Season("monsoon", 6, 9),)
    with pytest.raises(GridcastError, match="totals for June-September, so May-October"):
        load(TOTALS + '[seasons]\nkharif = { first = "may", last = "oct" }')


CONTINUED = '[observations]\nprecipitation = { path = "rain.nc", continued_by = "coarse.nc" }\n'


def stopped_fine_grid(write, last, change=lambda coarse: coarse):
    """A coarse grid, and the truth on a fine grid with three times its rain, written to `last`."""
    grid = {"lat": (30.5, 32.5), "lon": (70.5, 72.5)}
    coarse = write("coarse", **grid)
    truth = 3 * coarse.reindex(lat=[30, 31], lon=[70, 71, 72], method="nearest").rename("rain")
    write("rain", edit=lambda _: blank_after(last)(truth))
    write("coarse", **grid, edit=change)
    return truth


def test_a_stopped_grid_is_continued_in_its_own_climate(write, load):
    truth = stopped_fine_grid(write, "2012-06")
    inputs = load(CONTINUED)
    rain, own, later = inputs.observations.precipitation, slice("2012-06"), slice("2012-07", None)
    assert month_label(inputs.issue) == "2022-10"
    np.testing.assert_array_equal(rain.sel(time=own), truth.sel(time=own))
    assert np.isclose(rain, truth, rtol=1e-4)[-124:].mean() > 0.9
    assert rain.sel(time=later).mean() / truth.sel(time=later).mean() == pytest.approx(1, abs=0.03)
    assert "rain.nc ends in June 2012. Later months come from coarse.nc" in inputs.notes[0]
    assert [credit["title"] for credit in inputs.credits] == ["rain.nc", "coarse.nc"]


@pytest.mark.parametrize("year", [1985, 2016])
def test_continuing_carries_nothing_between_years_outside_the_calibration(write, load, year):
    stopped_fine_grid(write, "2012-06")
    before = load(CONTINUED).observations.precipitation.compute()
    stopped_fine_grid(
        write, "2012-06", lambda rain: rain.where(rain.time.dt.year != year, 9 * rain)
    )
    confirmed = f"[observations]\nconfirmed = {[f'{year}-{month}' for month in range(1, 13)]}"
    after = load(CONTINUED.replace("[observations]", confirmed)).observations.precipitation
    others = before.time.dt.year != year
    xr.testing.assert_equal(after[others], before[others])
    assert after.equals(before) == (year == 1985)


def test_a_grid_that_stopped_too_early_to_be_matched_is_replaced_whole(write, load):
    stopped_fine_grid(write, "2003-12")
    inputs = load(CONTINUED)
    assert list(inputs.observations.lat) == [30.5, 32.5]
    assert "coarse.nc is used for the whole record" in inputs.notes[0]


def test_a_current_grid_is_not_continued(write, load):
    truth = stopped_fine_grid(write, "2022-10")
    inputs = load(CONTINUED)
    np.testing.assert_array_equal(inputs.observations.precipitation, truth)
    assert inputs.notes == []


def test_fingerprints_follow_contents(write, load, tmp_path, monkeypatch):
    monkeypatch.setattr("gridcast.io.fingerprint.REMEMBERED_ABOVE", 0)
    write("rain")
    first = load().fingerprints
    (tmp_path / "rain.nc").touch()
    assert load().fingerprints == first
    write("rain", edit=lambda rain: rain + 1)
    assert load().fingerprints != first


def test_pakistans_real_monsoon_totals(real_data, load):
    rain = real_data / "observations" / "pakistan_jjas.nc"
    model = next((real_data / "formats" / "cpt").glob("*CANCM4I*"))
    oni = real_data / "predictors" / "indices" / "oni.ascii.txt"
    inputs = load(
        f"[observations]\nprecipitation = '{rain}'\n[predictors]\nm = '{model}'\no = '{oni}'"
    )
    assert (inputs.index_name, inputs.calibration) == ("spi", (1982, 2019))
    assert (month_label(inputs.issue), inputs.leads) == ("2020-05", (4,))
    assert "season_months" not in inputs.predictors["o"].values.attrs
