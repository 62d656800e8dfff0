"""Files put together from packed chunks, read back by the NetCDF library."""

import numpy as np
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from gridcast.grid.tiles import Tiling
from gridcast.io.packed import PackedFile, Packer, as_stored, stored_parts


def written(path, values, precision, cells_a_tile=4, years_a_chunk=2):
    dims = ("lead", "year", "lat", "lon")
    data = xr.DataArray(values, {d: np.arange(n) for d, n in zip(dims, values.shape, strict=True)})
    with PackedFile(path, data.coords.to_dataset()) as file:
        for tile in Tiling.of(data, cells_a_tile).tiles:
            pack = Packer(tile, None, {"lead": 1, "year": years_a_chunk})
            file.add({"x": pack.variable(data.isel(tile.window).variable, {}, precision)})
    return xr.load_dataset(path)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.tuples(*[st.integers(1, 7)] * 4), st.integers(1, 30), st.integers(1, 9))
def test_any_shape_reads_back_within_its_precision(tmp_path_factory, shape, cells, years):
    values = np.random.default_rng(0).uniform(-0.2, 1, shape).astype("f4")
    values[values < 0] = np.nan
    for precision, error in {"exact": 0, "fine": 8e-6, "chance": 8e-6}.items():
        found = written(tmp_path_factory.mktemp("p") / "x.nc", values, precision, cells, years)
        np.testing.assert_allclose(found["x"], values, rtol=0, atol=error)
    np.testing.assert_array_equal(found["x"], as_stored(values))


def test_certainty_stays_certain(tmp_path):
    found = written(tmp_path / "x.nc", np.array([[[[0, 0.5, 1]]]], "f4"), "chance")
    assert found["x"].values.ravel().tolist() == [0, 0.5, 1]


def test_chunks_move_to_another_place_without_being_unpacked(tmp_path):
    values = np.random.default_rng(1).normal(size=(3, 5, 3, 4)).astype("f4")
    old = written(tmp_path / "old.nc", values, "exact")
    with PackedFile(tmp_path / "new.nc", old.coords.to_dataset()) as file:
        for parts in stored_parts(tmp_path / "old.nc", {"lead": 2}):
            file.add(parts, {"lead": 1})
    new = xr.load_dataset(tmp_path / "new.nc")["x"]
    np.testing.assert_array_equal(new[1], values[2])
    assert new[[0, 2]].isnull().all()
