"""Cut the bundled outlines from Natural Earth's 1:10 million cultural shapefiles.

python tools/cut_natural_earth.py FOLDER_OF_SHAPEFILES
"""

import sys
from pathlib import Path

import numpy as np
import pyogrio.raw
import shapely

from gridcast.conventions import Array
from gridcast.grid.shapes import BUNDLED, STEPS_PER_DEGREE

TOLERANCE_DEGREES = 0.015
COARSE_DEGREES = 0.15
NAME_FIELDS = ("NAME_LONG", "ADMIN", "NAME", "NAME_EN", "ISO_A3_EH")
PROVINCES = {
    "Azad Jammu and Kashmir": ["Azad Kashmir"],
    "Balochistan": ["Baluchistan"],
    "Gilgit-Baltistan": ["Northern Areas"],
    "Islamabad": ["F.C.T."],
    "Khyber Pakhtunkhwa": ["K.P.", "F.A.T.A."],  # merged in 2018
    "Punjab": ["Punjab"],
    "Sindh": ["Sind"],
}


def read(path: Path, where: str | None = None) -> tuple[Array, dict[str, Array]]:
    meta, _, shapes, columns = pyogrio.raw.read(path, where=where)
    return shapely.from_wkb(shapes), dict(zip(meta["fields"], columns, strict=True))


def save(name: str, names: list[str], shapes: Array) -> None:
    """Store whole-number steps from point to point, which compress well."""
    shapes = shapely.set_precision(shapes, 1 / STEPS_PER_DEGREE)
    kept = ~shapely.is_empty(shapes)
    _, points, (rings, polygons, features) = shapely.to_ragged_array(shapes[kept])
    steps = np.diff(np.rint(points * STEPS_PER_DEGREE), axis=0, prepend=0).astype(np.int32)
    np.savez_compressed(
        BUNDLED / f"{name}.npz",
        names=np.array(names)[kept],
        steps=steps.T.copy(),
        rings=rings,
        polygons=polygons,
        features=features,
    )


def main(folder: Path) -> None:
    shapes, fields = read(folder / "ne_10m_admin_1_states_provinces_lakes.shp", "adm0_a3='PAK'")
    merged = [shapely.union_all(shapes[np.isin(fields["name"], old)]) for old in PROVINCES.values()]
    save("pakistan", list(PROVINCES), np.array(merged))

    shapes, fields = read(folder / "ne_10m_admin_0_countries.shp")
    rows = zip(*(fields[field] for field in NAME_FIELDS), strict=True)
    names = ["|".join(dict.fromkeys(name for name in row if name != "-99")) for row in rows]
    save("countries", names, shapely.coverage_simplify(shapes, TOLERANCE_DEGREES))

    land = shapely.get_parts(shapely.union_all(shapes))
    land = shapely.simplify(land[shapely.area(land) > 4 * COARSE_DEGREES**2], COARSE_DEGREES)
    save("land", ["land"], np.array([shapely.union_all(land)]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
