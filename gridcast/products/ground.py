"""Where the cells lie, and the land, boundary and zones around them."""

from functools import cached_property
from typing import Literal

import numpy as np
import shapely
import xarray as xr
from shapely import Geometry

from gridcast.conventions import Array, space_dims
from gridcast.grid.boxes import Box
from gridcast.grid.shapes import NATURAL_EARTH, Boundary, Zones, box_around, bundled
from gridcast.grid.zones import grid_axes

_FINEST_DETAIL = 1 / 1000  # of the map's width: less than a dot in print


class Ground:
    """What all maps of one set of cells share, worked out once.

    Places are drawn as the zones that bear their names, else as points, else as a list.
    """

    def __init__(
        self,
        like: xr.DataArray,
        boundary: Boundary | None = None,
        zones: Zones | None = None,
        shape: tuple[float, float] = (0.5, 1.0),
        borders: bool = True,
    ) -> None:
        """`like` is blank where no map will have a value. `shape` bounds height over width."""
        self.like, self.boundary, self.zones, self.shape = like, boundary, zones, shape
        self.borders = borders
        self.dims = space_dims(like)
        self.names = [str(name) for name in np.atleast_1d(like.coords.get("place", ""))]
        by_name = {name.casefold(): n for n, name in enumerate(zones.names)} if zones else {}
        self.zone_of_place = [by_name.get(name.casefold()) for name in self.names]
        located = {"lat", "lon"} <= set(like.coords)
        named = [zone is not None for zone in self.zone_of_place]
        self.kind: Literal["grid", "zones", "points", "list"]
        if self.dims == ("lat", "lon"):
            self.kind = "grid"
            self.lat, self.lon = grid_axes(like)
        elif all(named):
            self.kind = "zones"
        elif located and np.isfinite((like["lat"] + like["lon"]).to_numpy()).all():
            self.kind = "points"
        else:
            self.kind = "list"

    def flat(self, values: xr.DataArray) -> Array:
        """Values in cell order."""
        return values.transpose(*self.dims).to_numpy().ravel()

    def on_grid(self, flat: Array) -> Array:
        """Cells as rows from the south and columns from the west."""
        return flat.reshape(self.lat.order.size, -1)[np.ix_(self.lat.order, self.lon.order)]

    @cached_property
    def points(self) -> tuple[Array, Array]:
        """Each cell's longitude, as the map counts it, and latitude."""
        lon, lat = self._coordinates
        middle = (self.extent[0] + self.extent[1]) / 2
        return (lon - middle + 180) % 360 - 180 + middle, lat

    @cached_property
    def inside(self) -> Array:
        """Which cells would show as gaps if they had no value."""
        if self.kind != "grid" or not self.boundary:
            return np.ones(self.like.size, bool)
        lon, lat = self._coordinates
        return shapely.contains_xy(self.boundary.geometry, (lon + 180) % 360 - 180, lat)

    @cached_property
    def extent(self) -> Box:
        """The map's west, east, south and north."""
        west, east, south, north = self._occupied
        squeeze = self.squeeze
        width, height = (east - west) * squeeze, north - south
        margin = 0.17 if self.kind == "points" else 0.03 * self.borders
        margin = max(width, height) * margin if width or height else 4
        width, height = width + 2 * margin, height + 2 * margin
        width, height = max(width, height / self.shape[1]), max(height, width * self.shape[0])
        half, x, y = min(width / squeeze, 360) / 2, (west + east) / 2, (south + north) / 2
        return x - half, x + half, max(y - height / 2, -90), min(y + height / 2, 90)

    @property
    def squeeze(self) -> float:
        """The length of a degree of longitude over one of latitude, at the map's middle."""
        return max(float(np.cos(np.radians(sum(self._occupied[2:]) / 2))), 0.3)

    @property
    def aspect(self) -> float:
        """The map's height over its width."""
        west, east, south, north = self.extent
        return (north - south) / ((east - west) * self.squeeze)

    @property
    def own_borders(self) -> bool:
        """Whether the user's borders are drawn. Natural Earth's would then contradict them."""
        return any(part and part.source != NATURAL_EARTH for part in (self.boundary, self.zones))

    @property
    def credit(self) -> str:
        """A sentence that names where the drawn borders come from."""
        if self.kind == "list":
            return f"Boundary: {self.boundary.source}." if self.boundary else ""
        if not self.own_borders:
            return f"Boundaries: {NATURAL_EARTH}; they imply no view on any border."
        parts = {"Boundary": self.boundary, "Zones": self.zones}
        named = " ".join(f"{role}: {part.source}." for role, part in parts.items() if part)
        return f"{named} Coasts: {NATURAL_EARTH}."

    @cached_property
    def land(self) -> Array:
        return self._in_view(bundled("countries" if self.borders else "land")[1], join=False)

    @cached_property
    def outline(self) -> Array:
        return self._in_view([self.boundary.geometry] if self.boundary else [], join=False)

    @cached_property
    def zone_shapes(self) -> Array:
        """One shape for each zone, empty if it is out of view."""
        return self._in_view(self.zones.geometries if self.zones else [], join=True)

    @cached_property
    def region(self) -> Array:
        """What a grid is trimmed to: the boundary, and any zones that reach beyond it."""
        beyond = self.boundary and self.zones and self.boundary.source != self.zones.source
        return np.r_[self.outline, self.zone_shapes] if beyond else self.outline

    def _in_view(self, geometries: Array | list[Geometry], join: bool) -> Array:
        west, east, south, north = self.extent
        shapes, pad = np.array(geometries, dtype=object), (east - west) / 6  # for other projections
        left, bottom, right, top = shapely.bounds(shapes).T
        parts, owners = [], []
        for turn in (-360, 0, 360):
            box = (west - pad + turn, south - pad, east + pad + turn, north + pad)
            near = (right >= box[0]) & (top >= box[1]) & (left <= box[2]) & (bottom <= box[3])
            cut = shapely.clip_by_rect(shapes[near], *box)
            simple = shapely.simplify(cut, (east - west) * _FINEST_DETAIL, preserve_topology=False)
            cut = np.where(shapely.is_empty(simple) & join, cut, simple)
            cut = shapely.transform(cut, lambda xy, turn=turn: xy - (turn, 0))
            found, owner = shapely.get_parts(cut, return_index=True)
            parts.append(found[kept := _is_polygon(found)])
            owners.append(np.flatnonzero(near)[owner[kept]])
        found, owner = np.concatenate(parts), np.concatenate(owners)
        if not join:
            return found
        joined, order = np.full(len(shapes), shapely.MultiPolygon()), owner.argsort(kind="stable")
        if found.size:
            shapely.multipolygons(found[order], indices=owner[order], out=joined)
        return joined

    @cached_property
    def _coordinates(self) -> tuple[Array, Array]:
        lon, lat = xr.broadcast(self.like["lon"], self.like["lat"])
        return self.flat(lon).astype(float), self.flat(lat).astype(float)

    @cached_property
    def _occupied(self) -> Box:
        """The box around what must be seen."""
        if self.kind == "grid":
            seen = self.on_grid(np.isfinite(self.flat(self.like)))
            rows, columns = (np.flatnonzero(seen.any(axis) | ~seen.any()) for axis in (1, 0))
            west, east = self.lon.edges[[columns[0], columns[-1] + 1]]
            south, north = self.lat.edges[[rows[0], rows[-1] + 1]]
            if not self.boundary:
                return west, east, south, north
            # Far islands and zones, which the data does not reach, are left off.
            zones = self.zones.geometries if self.zones else []
            parts = shapely.get_parts([self.boundary.geometry, *zones])
            boxes = [shapely.box(west + t, south, east + t, north) for t in (-360, 0, 360)]
            near = parts[shapely.STRtree(parts).query(boxes, "intersects")[1]]
            box = box_around(shapely.multipolygons(near if near.size else parts))
            turn = 360 * round((west + east - box[0] - box[1]) / 720)
            return box[0] + turn, box[1] + turn, box[2], box[3]
        shapes = [self.boundary.geometry] if self.boundary else []
        if self.kind == "zones" and self.zones:
            shapes += self.zones.geometries
        else:
            points = shapely.multipoints(np.column_stack(self._coordinates))
            # Stations in one corner of a country get a map of that corner.
            if not shapes or 3 * points.envelope.area < shapes[0].envelope.area:
                shapes = [points]
        return box_around(shapely.geometrycollections(shapely.get_parts(shapes)))


def same_cells(one: xr.DataArray, other: xr.DataArray) -> bool:
    return set(one.dims) == set(other.dims) and all(
        np.array_equal(one[dim], other[dim]) for dim in one.dims
    )


def polygons(shapes: Array) -> Array:
    """The polygons that some shapes are made of."""
    parts = shapely.get_parts(shapely.get_parts(shapes))
    return parts[_is_polygon(parts)]


def _is_polygon(parts: Array) -> Array:
    return (shapely.get_type_id(parts) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(parts)


def rings(shapes: Array) -> tuple[Array, Array]:
    """The points of every ring, holes running the other way, and which points start a ring."""
    outlines = shapely.get_rings(shapely.orient_polygons(polygons(shapes)))
    points, ring = shapely.get_coordinates(outlines, return_index=True)
    return points, np.diff(ring, prepend=-1) > 0
