"""Opening each observed variable, and bringing it to the rain's cells."""

import numpy as np
import xarray as xr

from gridcast.conventions import month_in_words, month_label, month_numbers
from gridcast.errors import GridcastError
from gridcast.grid.boxes import Box, cell_edges, cut_box
from gridcast.grid.continuation import continue_record
from gridcast.grid.regrid import regrid
from gridcast.io.open import open_static
from gridcast.plausibility.screen import Screen, blanked, cell_name, quantity_of
from gridcast.sources.records import Record
from gridcast.study.schema import Study, at

_MARGIN = 3.0
"""Degrees read around a region, which takes in every cell that touches it on grids up to 6."""

_MOST_NAMED = 10
_TARGETS = ("observations.precipitation", "observations.index")
_AMOUNTS = ("precipitation", "pet")

Years = tuple[int, int]


class ObservationReader:
    """Reads only the window around the region, and gathers notes for the user."""

    def __init__(self, study: Study, sources: dict[str, Record], outline: Box | None) -> None:
        self.study, self.sources, self.outline = study, sources, outline
        self.notes: list[str] = []
        self._held: dict[str, xr.DataArray] = {}
        self.window = _padded(study.region.box or outline)

    def chain(self, name: str) -> list[Record]:
        """A variable's record, and those that each run on beyond the one before."""
        key = f"observations.{name}"
        chain: list[Record] = []
        for record in self.sources.values():
            if (record.key == key or record.key.startswith(f"{key}.")) and record.files:
                with at(self.study, record.key):
                    values = self._open(name, record)
                    if record.key in _TARGETS:
                        values = self.trimmed(values)
                        self.window = self.window or _padded(_extent(values))
                    record.hold(values)
                    self._check_end(name, record)
                if not chain or record.last > chain[-1].last:
                    chain.append(record)
        return chain

    def _check_end(self, name: str, record: Record) -> None:
        """Refuse a record that ends early because its last months were read as impossible."""
        values, issue = record.values, self.study.forecast.issue
        after = month_numbers(values["time"]) > record.last
        if name == "index" or not after.any() or (issue and issue <= record.last):
            return
        stored = record.open(None, record.source.box or self.window, str(values.name))
        month = values.isel(time=int(after.argmax()))
        stored = stored.reindex_like(values).sel(time=month["time"])
        # Negative codes do stand for months that are yet to come.
        lost = stored.where((stored > 0) & month.isnull()).to_numpy()
        if 2 * np.isfinite(lost).sum() >= record.cells:
            usual = values.isel(time=slice(int(after.argmax()) % 12, after.argmax(), 12))
            number = int(month_numbers(values["time"])[after][0])
            raise GridcastError(
                f"{record.title} in {month_in_words(number)} ({month_label(number)}) is beyond "
                f"what any place on Earth has: {np.nanmedian(lost):.4g}. The usual range for that "
                f"month is {float(usual.min()):.4g} to {float(usual.max()):.4g} "
                f"{values.attrs['units']}. Look for a change of units or a code for missing values "
                "(name that as `missing`), and correct or remove what is wrong."
            )

    def screen(self, name: str, record: Record, last: int) -> None:
        """Stop at a month that cannot be weather, and blank lone values that cannot."""
        confirmed, issue = self.study.observations.confirmed, self.study.forecast.issue
        screen = Screen(f"The {name} of {record.title}", quantity_of(name), confirmed, last, issue)
        with at(self.study, record.key):
            found = screen.examine(record.values)
        record.values = blanked(record.values, found)
        self.notes += found.notes
        self._held.setdefault(name, found.held)

    def note_lacking(self, like: xr.DataArray) -> None:
        """Name the cells that have rain and nothing of another variable."""
        like = like.isel(time=[0])
        held = {
            name: self._on_cells(one.where(one), like, name in _AMOUNTS, name, False).notnull()
            for name, one in self._held.items()
        }
        rain = held.pop(next(iter(held)))
        for name, has in held.items():
            lacking = rain & ~has
            if cells := np.flatnonzero(lacking.to_numpy()).tolist():
                is_places = "place" in like.dims
                names = "; ".join(cell_name(lacking, cell) for cell in cells[:_MOST_NAMED])
                self.notes.append(
                    f"{len(cells):,} of the {int(np.sum(rain)):,} "
                    f"{'places' if is_places else 'cells'} with rain "
                    f"{'have' if len(cells) > 1 else 'has'} no {name}, and cannot be judged: "
                    f"{names}{'; ...' * (len(cells) > _MOST_NAMED)}. "
                    f"{'Spell the names alike' if is_places else 'Use a grid that covers them'}, "
                    'or set name = "spi" under [index].'
                )

    def _open(self, name: str, record: Record) -> xr.DataArray:
        quantity = None if name == "index" else quantity_of(name)
        usual_name = name if name in ("tmin", "tmax") else None
        try:
            values = record.open(quantity, record.source.box or self.window, usual_name)
        except GridcastError:
            if self.window is None or self.study.region.box:
                raise
            values = record.open(quantity, record.source.box, usual_name)
            if "lon" in values.coords:
                raise  # only places without coordinates may ignore the boundary
        if "issue" in values.dims:
            raise GridcastError("This is a model's forecast. Move it to [predictors].")
        if "level" in values.dims:
            raise GridcastError("It has several levels. Choose one, such as level = 1000.")
        for axis, degrees in record.source.model_dump(
            include={"lat", "lon"}, exclude_none=True
        ).items():
            if "lat" in values.dims or values.sizes.get("place", 1) > 1:
                raise GridcastError(f"{axis} is for one series, and this has several. Remove it.")
            is_place = "place" in values.dims
            values = values.assign_coords({axis: ("place", [degrees]) if is_place else degrees})
        if record.source.height:
            if name != "wind":
                raise GridcastError("height is for wind. Remove it.")
            values = values.assign_attrs(height=record.source.height)
        if years := self.study.observations.years:
            held = month_numbers(values["time"]) // 12
            if held[-1] < years[0] or held[0] > years[1]:
                raise GridcastError(
                    f"{record.title} covers {held[0]}-{held[-1]}, and observations.years is "
                    f"{years[0]}-{years[1]}. Change the years."
                )
            values = values.sel(time=slice(str(years[0]), str(years[1])))
        return values

    def trimmed(self, values: xr.DataArray) -> xr.DataArray:
        """Only the cells in the region's box, or those that reach into its boundary's box."""
        if self.study.region.box:
            return cut_box(values, self.study.region.box)
        if self.outline is None or "lat" not in values.dims:
            return values
        widths = (np.diff(cell_edges(values[axis].to_numpy())).max() for axis in ("lon", "lat"))
        return cut_box(values, _padded(self.outline, *(width / 2 - 1e-3 for width in widths)))

    def joined(
        self, name: str, chain: list[Record], like: xr.DataArray, calibration: Years
    ) -> xr.DataArray:
        parts: list[xr.DataArray] = []
        for record in chain:
            with at(self.study, record.key):
                if record.values.attrs.get("season_months") != like.attrs.get("season_months"):
                    raise GridcastError(
                        f"{record.title} and the rain must both be monthly, or both be "
                        "of one season. Use such files."
                    )
                values = record.values.reindex(time=like["time"])
                title = record.title
                parts.append(self._on_cells(values, like, name in _AMOUNTS, title, tell=not parts))
        values, own = parts[0], chain[0]
        years = calibration[0], min(calibration[1], own.last // 12)
        for before, record, sequel in zip(chain, chain[1:], parts[1:], strict=False):
            values = continue_record(values, sequel, before.last, years, name in _AMOUNTS)
            self.notes.append(
                f"{before.title} ends in {month_in_words(before.last)}. Later months come "
                f"from {record.title}, matched to each cell's climate of "
                f"{years[0]}-{years[1]}. They hold no detail finer than that source's, and scores "
                "for those years are measured against them."
            )
        values.attrs = {key: value for key, value in own.values.attrs.items() if key != "notes"}
        return values

    def elevation(self, like: xr.DataArray) -> xr.DataArray:
        record = self.sources["observations.elevation"]
        with at(self.study, record.key):
            values = open_static(record.files, record.source.variable, self.window)
            return self._on_cells(values, like, True, record.title)

    def _on_cells(
        self,
        values: xr.DataArray,
        like: xr.DataArray,
        conservative: bool,
        title: str,
        tell: bool = True,
    ) -> xr.DataArray:
        """`values` at the cells of `like`, with the coordinates of `like`."""
        if "lat" in values.dims and _holds_grid(values, like):
            values = values.sel(lat=like["lat"], lon=like["lon"], method="nearest")
        else:
            if "lat" in values.dims and tell:
                method = "by area" if conservative else "by interpolation"
                self.notes.append(f"{title} is put on the rain's cells {method}.")
            values = regrid(values.rename(title), like, conservative)
        return values.assign_coords(like.drop_vars("time").coords)


def _holds_grid(values: xr.DataArray, like: xr.DataArray) -> bool:
    """Whether the cells of `like` are a block of the cells of `values`."""
    if "lat" not in like.dims:
        return False
    for axis in ("lat", "lon"):
        own, wanted = values[axis].to_numpy(), like[axis].to_numpy()
        start = np.abs(own - wanted[0]).argmin()
        block = own[start : start + len(wanted)]
        if len(block) < len(wanted) or np.abs(block - wanted).max() > 1e-4:
            return False
    return True


def surroundings(values: xr.Dataset) -> Box | None:
    """5 to 10 degrees around the cells, on round numbers so that one more gauge moves no edge."""
    if not (box := _extent(values)):
        return None
    west, south = np.floor(np.array(box)[::2] / 5) * 5
    east, north = np.ceil(np.array(box)[1::2] / 5) * 5
    return _padded((west, east, south, north), 5, 5)


def _extent(values: xr.DataArray | xr.Dataset) -> Box | None:
    if "lat" not in values.coords or "lon" not in values.coords:
        return None
    box = [
        float(end) for axis in ("lon", "lat") for end in (values[axis].min(), values[axis].max())
    ]
    return box if np.isfinite(box).all() else None


def _padded(box: Box | None, across: float = _MARGIN, up: float = _MARGIN) -> Box | None:
    if box is None:
        return None
    west, east, south, north = map(float, box)
    east += 360 * (east < west)
    across = min(across, (360 - east + west) / 2)
    return west - across, east + across, max(south - up, -90), min(north + up, 90)
