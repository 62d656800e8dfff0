"""Time zone weights and a map beside their peers, and the redrawing of a national bulletin.

python -m benchmarks.bulletin [FOLDER]

The bulletin needs a finished run, which takes some minutes. Give a folder to keep and reuse it.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import cartopy.crs as ccrs
import numpy as np
import shapely
import xarray as xr
from matplotlib.figure import Figure
from PIL import Image

import gridcast
from benchmarks.timing import cpu_seconds
from gridcast.conventions import Categories
from gridcast.demo.synthetic import write_demo
from gridcast.grid.shapes import Zones, bundled, default_zones, load_boundary, write_shapes
from gridcast.grid.zones import zone_weights
from gridcast.products.ground import Ground
from gridcast.products.maps import Layer, plot_map
from gridcast.products.scales import index_scale
from gridcast.products.sheet import Press
from gridcast.products.style import DOTS_PER_INCH
from gridcast.products.view import View

PAKISTAN = load_boundary("pakistan")
RESOLUTION = 0.24  # a little over the 1,437 cells of the national grid


def districts(count: int = 150) -> Zones:
    """Made-up districts that tile Pakistan, with a point every 2 km."""
    points = shapely.points(np.random.default_rng(0).uniform((60, 23), (78, 38), (20 * count, 2)))
    seeds = shapely.multipoints(points[shapely.contains(PAKISTAN.geometry, points)][:count])
    tiles = shapely.get_parts(shapely.voronoi_polygons(seeds, extend_to=PAKISTAN.geometry))
    shapes = shapely.segmentize(shapely.intersection(tiles, PAKISTAN.geometry), 0.02)
    names, provinces = [f"District {n + 1}" for n in range(count)], default_zones(PAKISTAN)
    within = shapely.STRtree(provinces.geometries).nearest(shapely.point_on_surface(shapes))
    groups = {name: provinces.names[n] for name, n in zip(names, within, strict=True)}
    return Zones(names, list(shapes), "made-up districts", groups)


def field(step: float) -> xr.DataArray:
    lat, lon = np.arange(23, 38, step), np.arange(60, 78, step)
    return xr.DataArray(np.sin(lat[:, None]) + np.cos(lon), {"lat": lat, "lon": lon}, name="spi")


def time_weights(zones: Zones, step: float) -> None:
    like = field(step)

    def peer() -> None:
        lon, lat = (axis.ravel() for axis in np.meshgrid(like["lon"], like["lat"]))
        cells = shapely.box(lon - step / 2, lat - step / 2, lon + step / 2, lat + step / 2)
        tree = shapely.STRtree(cells)
        for shape in (PAKISTAN.geometry, *zones.geometries):
            touched, whole = (tree.query(shape, test) for test in ("intersects", "contains"))
            shapely.area(shapely.intersection(cells[np.setdiff1d(touched, whole)], shape))

    ours, theirs = cpu_seconds(lambda: zone_weights(like, PAKISTAN, zones)), cpu_seconds(peer, 1)
    print(f"weights, {like.size:,} cells: {ours:.2f} s; shapely {theirs / ours:.0f}x")


def time_map(zones: Zones, step: float, folder: Path) -> None:
    """A PNG file of one size, by each route. A run's maps share their ground, as Cartopy's do."""
    data, degrees = field(step), ccrs.PlateCarree()
    facts = {"title": "Benchmark", "bulletin": {}}
    press = Press(SimpleNamespace(facts=facts, ground=Ground(data, PAKISTAN, zones)), folder)

    def in_a_run() -> None:
        press.map("map", Layer(data, index_scale(Categories())), "A title", "A subtitle")

    def draw(own: bool) -> None:
        figure = Figure(size)
        ax = figure.add_subplot(projection=degrees)
        if own:
            plot_map(data, ax=ax, boundary=PAKISTAN, zones=zones)
        else:
            data.plot(ax=ax, transform=degrees, levels=9)
            for shapes in (bundled("countries")[1], zones.geometries):
                ax.add_geometries(shapes, degrees, facecolor="none", edgecolor="black")
        figure.savefig(folder / "peer.png", dpi=DOTS_PER_INCH)

    run = cpu_seconds(in_a_run, 7)
    with Image.open(folder / "map.png") as image:
        size = np.divide(image.size, DOTS_PER_INCH)
    alone, theirs = (cpu_seconds(lambda own=own: draw(own), 7) for own in (True, False))
    print(
        f"map, {data.size:,} cells: in a run {run:.3f} s, xarray with Cartopy {theirs / run:.1f}x; "
        f"plot_map and savefig {alone:.3f} s, {theirs / alone:.1f}x"
    )


def time_bulletin(zones: Zones, folder: Path) -> None:
    study, out = folder / "study.toml", folder / "results"
    if not study.exists():
        write_demo(folder, resolution=RESOLUTION)
        write_shapes(folder / "districts.geojson", None, zones)
        setting = '[region]\nzones = { path = "districts.geojson", name = "name", group = "group" }'
        study.write_text(study.read_text().replace("[region]", setting))
    gridcast.run(study, out)
    (out / "bulletin.html").unlink()
    hindcast_written = (out / "hindcast.nc").stat().st_mtime_ns

    command = [sys.executable, "-m", "gridcast", "bulletin", str(study), "--out", str(out)]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    megabytes = (out / "bulletin.html").stat().st_size / 1e6
    recomputed = (out / "hindcast.nc").stat().st_mtime_ns != hindcast_written
    print(
        f"gridcast bulletin, {View(out).facts['cells']:,} cells and {len(zones.names)} zones: "
        f"{seconds:.1f} s with start-up (limit 30), {megabytes:.1f} MB (limit 5)"
    )
    if recomputed or seconds > 30 or megabytes > 5:
        sys.exit("The hindcast was recomputed." if recomputed else "Over the limit.")


if __name__ == "__main__":
    ZONES = districts()
    with tempfile.TemporaryDirectory() as scratch:
        for spacing in (0.25, 0.04):
            time_weights(ZONES, spacing)
            time_map(ZONES, spacing, Path(scratch))
        time_bulletin(ZONES, Path(sys.argv[1] if sys.argv[1:] else scratch))
