import json

import numpy as np
import pytest
import rasterio
import shapely
from rasterio.transform import from_origin

from gridcast.cli import main
from gridcast.errors import GridcastError
from gridcast.grid.shapes import countries_in, load_boundary, region_shape
from gridcast.io.open import open_static
from gridcast.sources.catalog import load_catalog
from gridcast.sources.download import Downloader
from gridcast.sources.geography import fetch_map
from gridcast.study.load import load_study

DISTRICTS = {
    "KEN": [("Lake", 35, -1), ("Central", 37, 0), ("Lake", 38, 2)],
    "UGA": [("Central", 31, 0), ("North", 32, 2)],
}
ZONES = 'zones = { source = "geoboundaries" }\n'


@pytest.fixture
def districts(server, write):
    write("rain", lat=np.arange(-5.0, 6), lon=np.arange(29.0, 43))
    for code, rows in DISTRICTS.items():
        url = f"https://files.invalid/{code}.geojson"
        facts = {"gjDownloadURL": url, "boundaryLicense": f"Licence of {code}"}
        features = [
            {
                "properties": {"shapeName": name},
                "geometry": shapely.geometry.mapping(shapely.box(x, y, x + 1, y + 1)),
            }
            for name, x, y in rows
        ]
        server.files[f"https://www.geoboundaries.org/api/current/gbOpen/{code}/ADM2/"] = json.dumps(
            facts
        ).encode()
        server.files[url] = json.dumps({"features": features}).encode()


def test_districts_of_several_countries_stay_apart_and_are_credited(districts, server, load):
    inputs = load(f'[region]\nboundary = ["Kenya", "uga", "kenya"]\n{ZONES}')
    assert inputs.boundary.name == "Kenya and Uganda"
    assert inputs.zones.names == ["Lake (1)", "Lake (2)", "Central (KEN)", "Central (UGA)", "North"]
    assert inputs.credits[-1]["licence"] == "KEN: Licence of KEN; UGA: Licence of UGA"
    server.log.clear()
    assert len(load(f'[region]\nboundary = "kenya"\n{ZONES}').zones.names) == 3
    assert server.log == []


def test_a_box_gets_the_districts_that_lie_in_it(districts, load):
    zones = load(f"[region]\nbox = [31.8, 36, -0.9, 3]\n{ZONES}").zones
    assert zones.names == ["Lake", "North"]


@pytest.mark.parametrize(
    "text, message",
    [
        (f'boundary = "tanzania"\n{ZONES}', "nothing for TZA.*geoboundaries-adm1"),
        (ZONES, "Give a boundary or a box"),
        ('boundary = "kenya"\nzones.source = "worldpop"', "is a map without time"),
        ('zones = { source = "geoboundaries", path = "a.geojson" }', "either a path or a source"),
        ('boundary = ["kenya", "ugnda"]', "Did you mean 'Uganda'"),
        ('boundary = ["kenya", "a.geojson"]', "countries only"),
        ("boundary = []", "empty"),
        ('[predictors]\np.source = "cropland"', "is a map without time"),
    ],
)
def test_a_mistake_is_named(districts, load, text, message):
    with pytest.raises(GridcastError, match=message):
        load(f"[region]\n{text}")


def test_init_gives_a_study_by_district_with_nmme(tmp_path):
    assert main(["init", "kenya", "--out", str(tmp_path / "kenya.toml")]) == 0
    study = load_study(tmp_path / "kenya.toml")
    assert (study.region.zones.source, study.predictors["nmme"].source) == (
        "geoboundaries",
        "nmme-prate",
    )
    assert study.forecast.skip_unavailable


def test_countries_are_found_across_the_date_line():
    assert countries_in(region_shape(None, (177, -179, -19, -16))) == ("FJI",)
    assert countries_in(region_shape(load_boundary("kenya"), None)) == ("KEN",)


def test_the_people_of_several_countries_are_added_up(server, tmp_path):
    source = load_catalog()["worldpop"]
    for code, west, people in (("KEN", 34, 5), ("UGA", 31, 2)):
        values = np.full((1, 4, 4), people, "f4")
        values[0, 0] = -99999
        grid = {"width": 4, "height": 4, "transform": from_origin(west, 2, 1, 1), "crs": 4326}
        with rasterio.open(
            tmp_path / "a.tif", "w", count=1, dtype="float32", nodata=-99999, **grid
        ) as f:
            f.write(values)
        server.files[source.address(0, ISO=code, iso=code.lower())] = (
            tmp_path / "a.tif"
        ).read_bytes()

    def people_of(countries):
        with Downloader() as downloader:
            path = fetch_map(load_study("pakistan"), load_boundary(countries), source, downloader)
        return float(open_static(path).sum())

    assert (people_of(["kenya"]), people_of(["kenya", "uganda"])) == (60, 84)
    assert len(server.log) == 2
