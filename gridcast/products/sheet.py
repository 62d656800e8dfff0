"""A picture that stands alone in a report: heading, body and small print."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from gridcast.io.atomic import atomic
from gridcast.products import maps, painting, style
from gridcast.products.geotiff import write_geotiff
from gridcast.products.ground import Ground
from gridcast.products.page import Picture, picture
from gridcast.products.view import View

WIDTH = 5.4
MARGIN = 0.12
INNER = WIDTH - 2 * MARGIN


class Sheet:
    """Laid out in inches from the top down, which takes half the time of automatic layout."""

    def __init__(self, title: str, subtitle: str, cautions: str, body: float, notes: str) -> None:
        blocks = [
            (cautions, style.SMALL_SIZE, True, style.ALERT),
            (title, 11, True, style.INK),
            (subtitle, style.TEXT_SIZE, False, style.MUTED),
            (notes, 7, False, style.MUTED),
        ]
        lines, depth = [], MARGIN / 2
        for number, (text, size, bold, colour) in enumerate(blocks):
            if number == len(blocks) - 1:
                self.top = depth + 0.12
                depth = self.top + body + 0.06
            for line in style.wrapped(text, INNER, size, bold):
                depth += 1.36 * size / 72
                lines.append((depth, line, size, bold, colour))
        self.height = round(depth + MARGIN, 1)
        self.figure = Figure((WIDTH, self.height), style.DOTS_PER_INCH, facecolor="white")
        self.title, self.cautions = title, cautions
        self.alt = f"{title}. {subtitle}".replace(r"\$", "$")
        for depth, line, size, bold, colour in lines:
            self.write(
                MARGIN, depth, line, size=size, weight="bold" if bold else None, color=colour
            )

    def write(self, left: float, depth: float, text: str, **look: Any) -> None:
        self.figure.text(left / WIDTH, 1 - depth / self.height, text, **look)

    def axes(self, left: float, down: float, width: float, height: float, **kind: Any) -> Axes:
        """Axes placed in inches from the body's top left corner."""
        bottom = 1 - (self.top + down + height) / self.height
        box = (MARGIN + left) / WIDTH, bottom, width / WIDTH, height / self.height
        return self.figure.add_axes(box, **kind)


class Press:
    """Makes a run's sheets, each with the run's title and warnings, and writes them to a folder."""

    def __init__(self, results: View, folder: Path) -> None:
        self.results, self.folder = results, folder
        self.formats: Sequence[str] = results.facts["bulletin"].get("formats") or ()
        self.written: list[Path] = []
        self.pictures: dict[str, Picture] = {}

    def sheet(self, title: str, subtitle: str, body: float, notes: str) -> Sheet:
        run = self.results.facts
        names = (
            style.plain(name or "") for name in (run["title"], run["bulletin"].get("organisation"))
        )
        subtitle = ". ".join(part.rstrip(".") for part in (next(names), subtitle) if part) + "."
        notes = " ".join(filter(None, (notes, *(f"Issued by {name}." for name in names if name))))
        return Sheet(title, subtitle, style.cautions(run), body, notes)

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
        if ground.kind == "list":
            height = maps.list_height(ground)
            below = painting.KEY_HEIGHT + (0.04 if layer.judged is None else 0.2)
            sheet = self.sheet(title, subtitle, height + below, notes)
            left = max(style.text_width(name, 7) for name in maps.place_labels(ground.names)) + 0.1
            key = sheet.axes(0, 0, INNER, height)
            key.set_axis_off()
            width = INNER - left - 0.1  # room for half of the last tick label
            maps.draw_layer(sheet.axes(left, 0, width, height), ground, layer, key)
        else:
            height = INNER * ground.aspect
            sheet = self.sheet(title, subtitle, height + painting.KEY_HEIGHT + 0.02, notes)
            ax = sheet.axes(0, 0, INNER, height, projection=painting.projection(ground))
            maps.draw_layer(ax, ground, layer)
        self.print(stem, sheet)

    def raster(self, stem: str, field: xr.DataArray, about: str, notes: str) -> None:
        run = self.results.facts
        about = ". ".join(filter(None, (style.cautions(run), about.replace(r"\$", "$"))))
        tags = {key: "yes" if run[key] else "no" for key in ("synthetic", "raw")}
        tags |= {"study": run["title"], "issue": run["issue"], "notes": notes}
        self.written.append(write_geotiff(field, self.folder / f"{stem}.tif", about, tags))

    def print(self, stem: str, sheet: Sheet) -> None:
        """Write a PNG file and any other format of the run's, and keep a copy for the page."""
        canvas = FigureCanvasAgg(sheet.figure)
        canvas.draw()
        size = canvas.get_width_height()
        image = Image.frombuffer("RGBA", size, canvas.buffer_rgba()).convert("RGB")
        for suffix in dict.fromkeys(("png", *self.formats)):
            self.written.append(self.folder / f"{stem}.{suffix}")
            with atomic(self.written[-1]) as partial:
                if suffix == "png":
                    image.save(partial, dpi=(style.DOTS_PER_INCH,) * 2, compress_level=3)
                else:
                    title = ". ".join(filter(None, (sheet.cautions, sheet.title)))
                    sheet.figure.savefig(partial, metadata={"Title": title})
        self.pictures[stem] = Picture(picture(image), sheet.alt, *size)
        sheet.figure.clear()  # frees the drawing now; figures are otherwise kept by their cycles
        del canvas.renderer
