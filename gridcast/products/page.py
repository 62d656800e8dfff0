"""Self-contained HTML pages: the skeleton, and pictures that travel inside them."""

import base64
import io
import mimetypes
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from gridcast.io.atomic import atomic

TEMPLATES = Path(__file__).with_name("templates")


@dataclass(frozen=True)
class Picture:
    """A picture as a page shows it."""

    uri: str
    alt: str
    width: int
    height: int


def render_page(
    template: str | Path, path: Path, *, title: str, synthetic: bool = False, **context: Any
) -> Path:
    """Fill a Jinja template, given as text or a file, and write it. Every value is escaped.

    A template extends "page.html" and fills its `body` block. Tables of class `sortable` sort
    by each cell's `data-value`, or else by its text.
    """
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    source = template.read_text(encoding="utf-8") if isinstance(template, Path) else template
    page = environment.from_string(source).render(title=title, synthetic=synthetic, **context)
    with atomic(path) as partial:
        partial.write_text(page, encoding="utf-8")
    return path


def picture(source: Path | Image.Image) -> str:
    """A chart or map as a data URI, in few enough colours to keep the page small."""
    if isinstance(source, Path):
        if source.suffix.lower() != ".png":
            return data_uri(source.read_bytes(), mimetypes.guess_type(source)[0] or "image/png")
        with Image.open(source) as opened:
            source = opened.convert("RGB")
    buffer = io.BytesIO()
    few = source.quantize(255, Image.Quantize.FASTOCTREE)
    palette = np.reshape(few.getpalette() or [], (-1, 3))
    palette[palette.min(axis=1) > 248] = 255  # the paper, which averaging has tinted
    few.putpalette(palette.ravel().tolist())
    few.save(buffer, "png", compress_level=5)
    return data_uri(buffer.getvalue(), "image/png")


def data_uri(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
