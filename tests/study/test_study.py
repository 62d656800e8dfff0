import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridcast.conventions import Categories, month_number
from gridcast.errors import GridcastError
from gridcast.sources.catalog import Entry
from gridcast.study import schema
from gridcast.study.load import load_study
from gridcast.study.tables import Table

RAIN = '[observations]\nprecipitation = { path = "data/rain.nc" }\n'
STUDY = f"""{RAIN}
[index]
name = "spi"
calibration = [1981, 2010]

[seasons]
rabi = {{ first = "nov", last = "apr" }}

[forecast]
issue = "2020-10"
models = ["svm"]

[hindcast]
leads = [6]
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "s.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_study(tmp_path / "s.toml")

    return load


def test_only_observations_are_required(load, tmp_path):
    study = load(RAIN)
    assert study.observations.precipitation.path == (tmp_path / "data" / "rain.nc",)
    assert {name: (one.first, one.last) for name, one in study.seasons.items()} == {
        "rabi": (11, 4),
        "kharif": (5, 10),
    }
    assert (study.hindcast.leads, study.index.categories, study.text) == (
        (6, 3),
        Categories(),
        RAIN,
    )


def test_values_are_converted(load, tmp_path):
    study = load(
        f'{RAIN}[region]\nboundary = "basin.shp"\n[index]\ncategories = {{bad=-2, dry=-0.5}}\n'
        '[forecast]\nissue = "2020-10"\n'
        '[cluster]\nkind = "SLURM"\nwalltime = 02:30:00\naccount = 42'
    )
    assert study.region.boundary == tmp_path / "basin.shp"
    assert study.index.categories == Categories(("none", "dry", "bad"), (-0.5, -2))
    assert study.forecast.issue == month_number(2020, 10)
    assert (study.cluster.kind, study.cluster.walltime, study.cluster.account) == (
        "slurm",
        "02:30:00",
        "42",
    )


@pytest.mark.parametrize(
    "clean, typed",
    [
        ("\n", "\r\n"),
        ("\n", " \t\n\n"),
        ("[observations]", "\ufeff[Observations]"),
        ("name =", "NAME ="),
        ('"spi"', '" SPI "'),
        ('"svm"', '"SVM", "svm"'),
        ('"nov"', '"November"'),
        ('"apr"', "4"),
        ('"2020-10"', "2020-10-01"),
        ('"2020-10"', '"Oct 2020"'),
        ('"2020-10"', '"10/2020"'),
        ("[1981, 2010]", '"1981-2010"'),
        ("[6]", "6"),
        ('{ path = "data/rain.nc" }', r"'data\rain.nc'"),
    ],
)
def test_other_spellings_give_the_same_study(load, clean, typed):
    assert load(STUDY.replace(clean, typed)).model_dump() == load(STUDY).model_dump()


@pytest.mark.parametrize(
    "clean, typed, message",
    [
        ("[hindcast]", "[hindcats]", "Did you mean 'hindcast'"),
        ("calibration", "calibraton", "at index: 'calibraton' is not a known key.*'calibration'"),
        ("path", "pth", r"observations\.precipitation: .*'path'"),
        ("[observations]", "leads = [6]\n[observations]", r"belongs under \[hindcast\]"),
        ("leads = [6]", 'title = "Mine"', "belongs at the top"),
        ("leads = [6]", 'issue = "2020-10"', r"belongs under \[forecast\]"),
        ('name = "spi"', 'name = "spi"\nName = "edi"', "given twice"),
        (RAIN, "", "at observations: This is required"),
        ("precipitation", "temperature", "Add precipitation"),
        ('"spi"', '"spie"', "Did you mean 'spi'"),
        ("[6]", "[13]", r"hindcast\.leads: .* 12, not 13"),
        ("[6]", "[2.5]", "whole number"),
        ("[6]", "true", "a number, not true"),
        ("[6]", "[]", "empty"),
        ("[1981, 2010]", "[2010, 1981]", r"write \[1981, 2010\]"),
        ("[1981, 2010]", "1981", "first and the last year"),
        ('"apr"', '"ju"', r"seasons\.rabi\.last: 'ju' is not a month"),
        ('"2020-10"', '"01/02/2020"', "Write it as '2026-10'"),
        ('"2020-10"', '"0020-10"', "1700"),
        ('rain.nc"', 'rain.nc", box = [60, 23, 78, 38]', "west, east, south, north"),
        ("data/rain", r"data\rain", "backslash"),
        ("data/rain", r"C:\data", "line 2.*with /"),
        ('"spi"', "\u201cspi\u201d", "straight quotes"),
        ('"spi"', "spi", "line 5.*text in quotes"),
        ("leads = [6]", "train = [1961, 1990]", 'scheme = "split"'),
        ("leads = [6]", 'scheme = "split"\ntrain = [1961, 1990]\nyears = [1990, 2020]', "overlaps"),
        ('name = "spi"', "categories = { dry = -1, drier = -1 }", "must differ"),
        ('name = "spi"', "categories = { dry = nan }", "from -3 to 3"),
        ("[forecast]", "Rabi = { first = 1, last = 2 }\n[forecast]", "one name"),
        ("[forecast]", '[predictors]\na = { path = "a", delay = -1 }\n[forecast]', r"a\.delay"),
        (
            "[forecast]",
            '[predictors]\na = { path = "a", minus = [0, 1, 0, 1] }\n[forecast]',
            "Add box",
        ),
    ],
)
def test_a_mistake_gives_one_message(load, clean, typed, message):
    with pytest.raises(GridcastError, match=rf"s\.toml.*{message}") as caught:
        load(STUDY.replace(clean, typed))
    assert "\n" not in str(caught.value)


def test_a_file_that_is_no_study(load, tmp_path):
    with pytest.raises(GridcastError, match="UTF-8"):
        load(STUDY.encode("utf-16"))
    with pytest.raises(GridcastError, match="over 1 MB"):
        load(b"#" * 2_000_000)
    with pytest.raises(GridcastError, match=r"Did you mean '.*s\.toml'"):
        load_study(tmp_path / "t.toml")
    with pytest.raises(GridcastError, match="Did you mean 'pakistan'"):
        load_study("pakistna")


TABLES = [
    kind for kind in vars(schema).values() if isinstance(kind, type) and issubclass(kind, Table)
]
VALUES = st.recursive(
    st.one_of(
        st.booleans(), st.integers(), st.floats(), st.text(max_size=6), st.dates(), st.just("~no")
    ),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


@given(VALUES)
def test_any_value_is_taken_or_refused_in_words(value):
    for table in TABLES:
        for key in table.model_fields:
            with suppress(GridcastError):
                assert isinstance(table.checked({key: value}, Path("s.toml")), table)


@pytest.mark.parametrize("page, tables", [("study.md", TABLES), ("sources.md", [Entry])])
def test_the_manual_names_every_key(page, tables):
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    named = set(re.findall(r"`\[?(\w+)\]?`", text))
    if tables == [Entry]:
        named |= {key for base in Entry.__bases__ for key in base.model_fields}
    assert {key for table in tables for key in table.model_fields} - named == set()
