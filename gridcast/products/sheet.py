"""A picture that stands alone in a report: heading, body and small print."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gridcast.io.atomic import atomic
from gridcast.products import maps, style
from gridcast.products.geotiff import write_geotiff
from gridcast.products.ground import Ground
from gridcast.products.lettering import Words, unescaped
from gridcast.products.page import Caption, Picture
from gridcast.products.view import View

MARGIN = 0.06
INNER = 5.28
"""The inches inside a wide sheet. A phone scrolls it sideways."""
COLUMN = style.NARROW - 2 * MARGIN
"""The inches inside a narrow sheet, which a phone shows whole."""

_SMALL_PRINT = 7
_WIDE_DOTS_PER_INCH = 200


class Sheet:
    """Laid out in inches from the top down, which takes half the time of automatic layout.

    A page shows the part from the warnings to the body's foot, and sets the rest as its own text.
    """

    def __init__(self, caption: Caption, cautions: str, body: float, inner: float) -> None:
        self.caption, self.cautions, self.width = caption, cautions, inner + 2 * MARGIN
        lines, depth = [], 0.0

        def add(text: str, size: float, colour: str, weight: str = "normal") -> float:
            nonlocal depth
            for line in style.wrapped(text, inner, size, weight == "bold"):
                depth += 1.32 * size / 72
                lines.append((depth, line, {"size": size, "color": colour, "weight": weight}))
            return depth

        add(caption.title, 9.5, style.INK, "bold")
        first = add(caption.subtitle, _SMALL_PRINT, style.MUTED) + 0.03
        self.top = add(cautions, style.SMALL_SIZE, style.ALERT, "bold") + 0.08
        depth = self.top + body + 0.02
        self.shown = first, depth
        self.height = round(add(caption.notes, _SMALL_PRINT, style.MUTED) + 1.5 * MARGIN, 2)
        self.wide = inner > COLUMN
        dots = _WIDE_DOTS_PER_INCH if self.wide else style.DOTS_PER_INCH
        self.figure = Figure((self.width, self.height), dots, facecolor="white")
        for down, line, look in lines:
            self.write(MARGIN, down, line, **look)

    def write(self, left: float, depth: float, text: str, **look: Any) -> None:
        self.figure.add_artist(Words(left / self.width, 1 - depth / self.height, text, **look))

    def axes(self, left: float, down: float, width: float, height: float, **kind: Any) -> Axes:
        """Axes placed in inches from the body's top left corner."""
        bottom = 1 - (self.top + down + height) / self.height
        box = (MARGIN + left) / self.width, bottom, width / self.width, height / self.height
        ax = self.figure.add_axes(box, **kind)
        ax.set_title("", y=1)  # so that matplotlib measures no ticks to place one
        return ax


class Press:
    """Makes a run's sheets, each with the run's title and warnings, and writes them to a folder."""

    def __init__(self, results: View, folder: Path) -> None:
        self.results, self.folder = results, folder
        self.formats: Sequence[str] = results.facts["bulletin"].get("formats") or ()
        self.written: list[Path] = []
        self.pictures: dict[str, Picture] = {}

    def sheet(
        self, title: str, subtitle: str, body: float, notes: str, inner: float = INNER
    ) -> Sheet:
        run = self.results.facts
        issuer = style.plain(run["bulletin"].get("organisation") or "")
        parts = notes, style.plain(run["title"]), issuer and f"Issued by {issuer}"
        small_print = " ".join(f"{part.strip().rstrip('.')}." for part in parts if part.strip())
        return Sheet(Caption(title, subtitle, small_print), style.cautions(run), body, inner)

    def map(
        self,
        stem: str,
        layer: maps.Layer,
        title: str,
        subtitle: str,
        notes: str = "",
        ground: Ground | None = None,
    ) -> None:
        ground = ground or self.results.ground
        notes = f"{notes} {style.plain(ground.credit, maps.OWN_BOUNDARIES, 200)}"
        key, left, drop = layer.key(ground, COLUMN), 0.0, 0.0
        if ground.kind == "list":
            labels = maps.place_labels(ground.names)
            left = max(style.text_width(name, style.SMALL_SIZE) for name in labels) + 0.08
            height, drop = maps.list_height(ground), maps.BAR_AXIS
        else:
            height = COLUMN * ground.aspect
        sheet = self.sheet(title, subtitle, height + drop + key.height, notes, COLUMN)
        layer.paint(ax := sheet.axes(left, 0, COLUMN - left, height), ground)
        key.paint(ax, drop, left / 2)
        self.print(stem, sheet)

    def raster(self, stem: str, field: xr.DataArray, about: str, notes: str) -> None:
        run = self.results.facts
        about = ". ".join(filter(None, (style.cautions(run), unescaped(about))))
        tags = {key: "yes" if run[key] else "no" for key in ("synthetic", "raw")}
        tags |= {"study": run["title"], "issue": run["issue"], "notes": notes}
        self.written.append(write_geotiff(field, self.folder / f"{stem}.tif", about, tags))

    def print(self, stem: str, sheet: Sheet) -> None:
        """Write a PNG file and any other format of the run's, and keep a copy for the page."""
        image, dots = style.rendered(sheet.figure), sheet.figure.dpi
        top, foot = (round(dots * depth) for depth in sheet.shown)
        caption = Caption(*map(unescaped, sheet.caption))
        self.pictures[stem] = Picture.of(
            image, dots, caption, sheet.wide, (top, image.height - foot)
        )
        for suffix in dict.fromkeys(("png", *self.formats)):
            self.written.append(self.folder / f"{stem}.{suffix}")
            with atomic(self.written[-1]) as partial:
                if suffix == "png":
                    partial.write_bytes(self.pictures[stem].png)
                else:
                    title = ". ".join(filter(None, (sheet.cautions, caption.title)))
                    sheet.figure.savefig(partial, metadata={"Title": title})
