import numpy as np
import pytest
import xarray as xr

from gridcast.cli import main
from gridcast.conventions import month_number, this_month
from gridcast.errors import GridcastError
from gridcast.io.open import open_data
from gridcast.io.units import QUANTITIES, parse_units
from gridcast.sources.catalog import load_catalog
from gridcast.sources.records import find_records
from gridcast.study.load import load_study, ready_studies
from tests.sources.providers import psl_file

OWN = 'title = "Ours"\nlicence = "Ours"\ncitation = "Us"\n'


@pytest.fixture
def own_catalog(tmp_path):
    (tmp_path / "catalogs").mkdir()
    return (tmp_path / "catalogs" / "own.toml").write_text


def test_shipped_entries_are_complete():
    catalog = load_catalog()
    for name, entry in catalog.items():
        assert entry.first or entry.kind in ("map", "zones"), name
        assert entry.read_against and not entry.tried_live, name
        assert not entry.url or (entry.size_mb and entry.url.startswith("https://")), name
        assert entry.successor in (None, *catalog), name
        for word, quantity in (("rain", "precipitation"), ("temperature", "temperature")):
            if word in entry.title:
                assert parse_units(entry.units, QUANTITIES[quantity]), name


def test_the_live_study_uses_no_source_that_has_ended():
    assert set(ready_studies()) == {"pakistan", "pakistan-ncep"}
    assert not any(one.source.last for one in find_records(load_study("Pakistan")).values())


def test_an_own_entry_changes_only_the_keys_that_it_gives(own_catalog, tmp_path):
    own_catalog('[GPCC]\nURL = "https://moved.invalid/gpcc.nc"')
    entry, shipped = load_catalog(tmp_path)["gpcc"], load_catalog()["gpcc"]
    assert entry == shipped.model_copy(update={"url": "https://moved.invalid/gpcc.nc"})


def test_an_own_entry_can_name_local_files(own_catalog, write, load):
    rain = write("rain")
    own_catalog(f'[ours]\n{OWN}path = "../rain.nc"\nunits = "cm"')
    inputs = load('[observations]\nprecipitation = { source = "ours" }')
    np.testing.assert_allclose(inputs.observations.precipitation, 10 * rain, rtol=1e-6)
    assert inputs.credits[0]["citation"] == "Us"


@pytest.mark.parametrize(
    "text, message",
    [
        (f'[ours]\n{OWN}unit = "mm"', "Did you mean 'units'"),
        ('[ours]\ntitle = "Ours"', r"ours\.licence: This is required"),
        (f'[ours]\n{OWN}url = "file:///rain.nc"', "http or https"),
        (f'[ours]\n{OWN}url = "https://a.invalid/{{day}}.nc"', "may hold"),
        (f'[ours]\n{OWN}url = "https://a.invalid/{{year}}.nc"', "first ="),
        (OWN, "under a"),
    ],
)
def test_a_wrong_entry_is_named(own_catalog, tmp_path, text, message):
    own_catalog(text)
    with pytest.raises(GridcastError, match=rf"own\.toml.*{message}"):
        load_catalog(tmp_path)


def test_a_file_a_year_is_fetched_for_the_studys_years_only(server, load, tmp_path):
    year, grid = this_month() // 12, (np.array([30.0, 31]), np.array([70.0, 71]))
    for one in range(year - 30, year + 1):
        months = np.arange(month_number(one, 1), min(month_number(one + 1, 1), this_month() - 2))
        if months.size:
            rain = np.random.default_rng(one).gamma(4, 10, (months.size, 2, 2))
            url = load_catalog()["chirps"].url.format(year=one)
            server.files[url] = psl_file("precip", "mm/month", rain, months, *grid)
    text = f'[observations]\nprecipitation = {{ source = "chirps" }}\nyears = [{year - 21}, {year}]'
    assert load(text).issue == this_month() - 3
    assert len(server.log) <= 22
    server.log.clear()
    assert main(["fetch", str(tmp_path / "study.toml")]) == 0
    assert 1 <= len(server.log) <= 2, "only the files that may still grow"


def test_a_sequel_that_cannot_be_fetched_is_left_out(server, write, load):
    write("rain")
    text = '[observations]\nprecipitation = { path = "rain.nc", continued_by.source = "precl" }'
    assert "could not be fetched" in load(text).notes[0]


@pytest.mark.parametrize(
    "name, file, low, high",
    [
        ("oni", "predictors/indices/oni.ascii.txt", -3, 3),
        ("nino34-psl", "predictors/indices/nino34.long.anom.csv", -3, 3),
        ("dmi-psl", "predictors/indices/dmi.had.long.csv", -2, 2),
        ("soi", "predictors/indices/soi.data", -7, 7),
        ("nao", "predictors/indices/nao.data", -4, 4),
        ("pdo-v5", "predictors/indices/ersst.v5.pdo.dat", -5, 5),
        ("ncep-r1-slp", "predictors/ncep_slp_indopacific_1963-2024.nc", 950, 1060),
        ("cru-tmp", "formats/cru/cru_ts4.04.1901.2019.tmp.dat.nc", -60, 45),
    ],
)
def test_entries_read_the_providers_real_files(
    real_data, server, write, load, name, file, low, high
):
    write("rain", last="2019-10")
    server.files[load_catalog()[name].url] = (real_data / file).read_bytes()
    values = load(f'[predictors]\none = {{ source = "{name}" }}').predictors["one"].values.compute()
    assert low < values.min() < values.max() < high


def test_the_era5_recipe_reads_metres_a_day(real_data):
    entry, path = load_catalog()["era5-tp"], next((real_data / "formats" / "era5").glob("*avgad*"))
    rain = open_data(path, entry.variable, "precipitation", units=entry.units)[0]
    stored = xr.load_dataset(path).tp[0]
    days = stored.valid_time.dt.days_in_month
    assert float(rain.mean()) == pytest.approx(float(1000 * days * stored.mean()), rel=1e-4)


def test_fetch_gets_what_it_can_and_the_month_in_progress_is_not_used(
    server, load, tmp_path, capsys
):
    months, grid = np.arange(this_month() - 300, this_month() + 1), np.array([30.0, 31])
    rain = np.random.default_rng(0).gamma(2, 1, (months.size, 2, 2))
    server.files[load_catalog()["precl"].url] = psl_file(
        "precip", "mm/day", rain, months, grid, grid
    )
    text = '[observations]\nprecipitation = { source = "precl", continued_by.source = "gpcc" }'
    assert load(text).issue == this_month() - 1
    assert main(["fetch", str(tmp_path / "study.toml")]) == 2
    assert "1 of 2 sources are up to date" in capsys.readouterr().err
