from itertools import combinations

import cartopy.crs as ccrs
import numpy as np
import pytest
import shapely
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

from gridcast import Categories, GridcastError
from gridcast.grid.shapes import Boundary, default_zones, load_boundary
from gridcast.products import explorer, scales, style
from gridcast.products.ground import Ground
from gridcast.products.lettering import Words
from gridcast.products.maps import Layer, plot_map, tercile_layer
from gridcast.products.sheet import Press
from gridcast.products.view import View

MODERATE, SEVERE, EXTREME = style.drought_colours(3)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def colours_at(ax, points, reach=0):
    """The set of colours around each longitude and latitude, as drawn."""
    canvas = FigureCanvasAgg(ax.figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())[::-1, :, :3] / 255
    found = []
    for lon, lat in points:
        x, y = ax.transData.transform(ax.projection.transform_point(lon, lat, ccrs.PlateCarree()))
        patch = pixels[int(y) - reach : int(y) + reach + 1, int(x) - reach : int(x) + reach + 1]
        found.append(set(map(to_hex, patch.reshape(-1, 3))))
    return found


def texts(ax):
    return " ".join(text.get_text() for text in ax.texts)


@pytest.mark.parametrize("lon", [[-31, -29], [329, 331], [179, -179]])
@pytest.mark.parametrize("projected", [False, True])
def test_each_cell_is_drawn_where_it_lies_in_its_category(lon, projected):
    data = xr.DataArray([[-1, -1.5], [-2, -0.1]], {"lat": [32, 30], "lon": lon}, name="spi").T
    ax = None
    if projected:
        ax = Figure().add_subplot(projection=ccrs.Orthographic(lon[0], 20))
    found = colours_at(plot_map(data, ax=ax), [(x, y) for y in (32, 30) for x in lon])
    assert found == [{MODERATE}, {SEVERE}, {EXTREME}, {scales.NEUTRAL}]


def test_no_drought_no_skill_not_judged_and_no_data_look_different():
    dims, lon = ("lat", "lon"), [10.5, 11.5, 12.5, 13.5]
    forecast = xr.Dataset(
        {
            "probability_moderate_or_worse": (dims, [[0.16, 0.16, 0.16, np.nan]]),
            "skill_shown": (dims, [[1, 0, 0, 0]]),
            "judged": (dims, [[1, 1, 0, 0]]),
        },
        {"lat": [25.5], "lon": lon},
        {"synthetic": "yes", "raw": "yes"},
    )
    ax = plot_map(forecast, boundary=Boundary(shapely.box(10, 25, 14, 26), "box", "survey.shp"))
    calm, hatched, unjudged, missing = colours_at(ax, [(x, 25.5) for x in lon], reach=8)
    assert (calm, unjudged, missing) == ({scales.NEUTRAL}, {scales.NOT_JUDGED}, {scales.NO_DATA})
    assert hatched > calm
    for words in ("normal: 16%", "Boundary: survey.shp", style.SYNTHETIC, style.RAW):
        assert words in texts(ax)


def test_places_are_zones_points_or_bars():
    zones = default_zones(load_boundary("pakistan"))
    data = xr.DataArray([-2.5, -1.2], {"place": ["punjab", "Sindh"]}, name="spei")
    spots = [(72, 32), (68.5, 27)]
    assert colours_at(plot_map(data, zones=zones), spots) == [{EXTREME}, {MODERATE}]
    located = data.assign_coords(lon=("place", [72, 68.5]), lat=("place", [32, 27]))
    assert colours_at(plot_map(located), spots) == [{EXTREME}, {MODERATE}]
    assert [bar.get_width() for bar in plot_map(data).containers[0]] == [-2.5, -1.2]
    many = xr.DataArray(np.linspace(-2, 2, 500), dims="place", name="spei")
    assert "456 more" in texts(plot_map(many))


def test_text_that_cannot_be_drawn_is_kept_out():
    drawn = [style.plain(text, "other") for text in ("کوئٹہ", "北京", "Tu\u0308rbat", "$1\n$")]
    assert drawn == ["other", "other", "Türbat", r"\$1 \$"]


@given(st.floats(0.0005, 0.9))
def test_the_normal_chance_always_has_the_neutral_colour(normal):
    scale = scales.probability_scale(normal)
    assert scale.colours[scale.classes(normal)] == scales.NEUTRAL
    assert (np.diff(scale.edges) > 0).all()
    assert scale.classes(0.99 * normal) == scale.classes(1.01 * normal)


def test_drier_is_always_darker():
    scale = scales.index_scale(
        Categories.from_limits(dict(zip("abcde", -np.arange(1, 6) / 2, strict=True)))
    )
    dry = scale.colours[: scale.colours.index(scales.NEUTRAL) + 1]
    assert (np.diff([np.dot(to_rgb(colour), (0.21, 0.72, 0.07)) for colour in dry]) > 0.05).all()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda data: data.expand_dims(time=2), {}, "2 along 'time'"),
        (lambda data: data.to_dataset(name="spei_6"), {"variable": "spei6"}, "Did you mean"),
        (lambda data: data * 50, {"kind": "probability"}, "Divide percentages"),
        (lambda data: data.isel(lat=0), {}, "along lat and lon"),
        (lambda data: data, {"kind": "skil"}, "Did you mean 'skill'"),
    ],
)
def test_a_mistake_gives_one_message(change, options, message):
    with pytest.raises(GridcastError, match=message):
        plot_map(change(xr.DataArray(np.ones((2, 2)), {"lat": [0, 1], "lon": [0, 1]})), **options)


def test_a_sheet_comes_in_every_format_with_its_warnings(demo_results, tmp_path):
    with View(demo_results) as results:
        results.facts |= {"raw": True, "bulletin": {"formats": ["svg", "pdf"]}}
        layer = Layer(results.chance(results.outlooks[0]), scales.probability_scale(0.16))
        press = Press(results, tmp_path)
        press.map("map", layer, "Title", "Subtitle")
    assert [path.read_bytes()[:4] for path in press.written] == [b"\x89PNG", b"<?xm", b"%PDF"]
    drawing = (tmp_path / "map.svg").read_text(encoding="utf-8")
    assert f"<!-- {style.SYNTHETIC}. Raw," in drawing and "Natural Earth" in drawing
    assert not pyplot.get_fignums()


def test_a_saved_map_keeps_every_colour_of_its_key(demo_results, tmp_path):
    with View(demo_results) as results:
        layer = tercile_layer(results.outlooks[0].fields)
        Press(results, tmp_path).map("map", layer, "Title", "Subtitle")
    with Image.open(tmp_path / "map.png") as image:
        saved = np.array([colour for n, colour in image.convert("RGB").getcolors() if n > 1000])
    for colour in layer.scale.colours:
        assert np.abs(saved - 255 * np.array(to_rgb(colour))).max(axis=1).min() <= 4


def test_the_page_holds_a_bounded_even_sample_of_a_large_grid():
    coords = {"lat": np.linspace(40, 20, 900), "lon": np.linspace(60, 80, 1000)}
    ground = Ground(xr.DataArray(np.ones((900, 1000)), coords))
    chosen, step = explorer._chosen_cells(ground, 6000)
    assert 5000 < len(chosen) <= 6000
    boxes = np.array(explorer._geometry(ground, chosen, step)["boxes"])
    areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    assert areas.sum() == pytest.approx(np.ptp(boxes[:, ::2]) * np.ptp(boxes[:, 1::2]))


def test_terciles_have_the_forums_colours_and_dry_seasons_are_masked():
    chances = [[0.72, 0.2, 0.08], [0.42, 0.33, 0.25], [0.36, 0.3, 0.34], [0.2, 0.25, 0.55]]
    below, near, above = np.transpose([*chances, [np.nan] * 3])[:, None]
    fields = {"below": below, "near": near, "above": above, "dry": np.isnan(below)}
    forecast = xr.Dataset(
        {f"rain_{name}": (("lat", "lon"), values) for name, values in fields.items()},
        {"lat": [25.5], "lon": 10.5 + np.arange(5)},
    )
    ax = plot_map(forecast, "terciles", boundary=Boundary(shapely.box(10, 25, 15, 26), "", "own"))
    found = [colour.pop() for colour in colours_at(ax, [(x, 25.7) for x in forecast["lon"].values])]
    brown, yellow, white, green, masked = found
    assert (brown, yellow, white, green) == ("#8c3a0b", "#fbf06a", "#ffffff", "#8fd673")
    assert masked == scales.DRY_SEASON and "Dry season" in texts(ax)


@pytest.mark.parametrize("layout", ["none", "constrained"])
def test_nothing_overprints_in_a_figure_of_nine_maps(layout):
    coords = {"lat": [26, 30, 34], "lon": [64, 68, 72]}
    data = xr.DataArray(np.eye(3) - 0.4, coords, name="correlation", attrs={"synthetic": "yes"})
    figure = Figure((8, 8), layout=layout)
    for ax in figure.subplots(3, 3).flat:
        plot_map(data, ax=ax, title="A title that is longer than one panel is wide")
    FigureCanvasAgg(figure).draw()
    boxes = [
        part.get_window_extent().padded(-1.5)
        for ax in figure.axes
        for part in (ax, ax.title, *ax.texts)
    ]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert "negative" in texts(ax) and "drier" not in texts(ax)


def test_stations_in_a_corner_get_a_map_of_that_corner():
    where = {"lon": ("place", [45.0, 48.3]), "lat": ("place", [36.8, 39.6])}
    stations = xr.DataArray([0.0, 1.0], {"place": ["a", "b"]} | where, "place")
    west, east = plot_map(stations, boundary="iran").get_xlim()
    assert 43 < west < 45 and 48.3 < east < 50


@pytest.mark.parametrize("align", ["left", "center", "right"])
def test_quick_lettering_lies_where_matplotlib_sets_it(align):
    def inked(kind):
        figure = Figure((4, 1), 200)
        figure.add_artist(kind(0.5, 0.5, r"Sindh −1.5 \$20%", ha=align, size=12))
        (canvas := FigureCanvasAgg(figure)).draw()
        ink = np.argwhere(np.asarray(canvas.buffer_rgba())[..., 0] < 128)
        return [*ink.min(axis=0), *ink.max(axis=0)]

    assert inked(Words) == pytest.approx(inked(Text), abs=4)
