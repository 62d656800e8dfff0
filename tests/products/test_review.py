import json

import pytest
import xarray as xr

from gridcast import GridcastError
from gridcast.grid.area import affected_area
from gridcast.io.text import read_result_table, write_table
from gridcast.products.review import review


def backdate(folder, year, **changes):
    """Make the archived Rabi forecast one for a year that has been observed."""
    (issue,) = (folder / "archive").iterdir()
    run = json.loads((issue / "run.json").read_bytes()) | changes
    (rabi,) = (one for one in run["forecasts"] if one["season"] == "rabi")
    rabi["year"] = year
    (issue / "run.json").write_text(json.dumps(run))
    write_table(read_result_table(issue / "area.csv").assign(year=year), issue / "area.csv")
    return issue / rabi["file"]


def test_outcomes_by_zone_match_a_count_of_cells(demo_copy):
    area = read_result_table(demo_copy / "area.csv")
    seen = area.query("kind == 'observed' and season == 'rabi' and category == 'moderate'")
    national = seen.query("zone == 'all'").set_index("year")["or_worse"]
    year = int((national - 50).abs().idxmin())
    forecast = xr.load_dataset(path := backdate(demo_copy, year))
    warned = forecast["lon"] > 69
    name = "probability_moderate_or_worse"
    forecast[name] = 0 * forecast[name] + xr.where(warned, 0.28, 0.27)
    forecast.to_netcdf(path)

    written = review(demo_copy)
    assert sorted(path.suffix for path in written) == [".csv", ".html", ".png", ".png", ".png"]
    table = read_result_table(demo_copy / "review" / "review.csv").set_index("zone")
    record = xr.load_dataset(demo_copy / "observed.nc").sel(season="rabi", year=year)
    dry = record["observed"] <= -1
    for outcome, cells in {
        "hit": dry & warned,
        "miss": dry & ~warned,
        "false_alarm": ~dry & warned,
    }.items():
        shares = affected_area((-cells.astype(float)).where(record["scored"] == 1), "pakistan")
        wanted = shares["or_worse"].sel(category="moderate").to_series()
        assert wanted["all"] > 0
        assert table[outcome].to_dict() == pytest.approx(wanted.to_dict(), abs=1e-3)
    stored = seen.query(f"year == {year}").set_index("zone")["or_worse"]
    assert table["observed"].to_dict() == pytest.approx(stored.to_dict(), abs=1e-3)
    page = (demo_copy / "review" / "review.html").read_text(encoding="utf-8")
    assert table.loc["all", "brier"] < 0.95 * table.loc["all", "brier_normal"]
    assert page.index("The forecast beat the normal chance") < page.index("<table")
    assert "Synthetic data" in page and "it needs observations to October" in page


def test_it_says_why_nothing_can_be_reviewed(demo_copy):
    with pytest.raises(GridcastError, match="it needs observations to April"):
        review(demo_copy)
    backdate(demo_copy, 2020, calibration=[1961, 1990])
    with pytest.raises(GridcastError, match="have changed since"):
        review(demo_copy)
