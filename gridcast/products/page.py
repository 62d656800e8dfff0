"""Self-contained HTML pages: the skeleton, and pictures that travel inside them."""

import base64
import io
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import jinja2
from PIL import Image

from gridcast.io.atomic import atomic


class Caption(NamedTuple):
    title: str
    subtitle: str = ""
    notes: str = ""


@dataclass(frozen=True)
class Picture:
    """A PNG file for a page. A `wide` one takes a row, and scrolls sideways on a phone."""

    png: bytes
    size: tuple[int, int]
    caption: Caption
    wide: bool
    hidden: tuple[int, int] = (0, 0)
    """The rows at its top and foot that the page leaves out, since it sets their words itself."""

    @classmethod
    def of(cls, image: Image.Image, dots: float, *shown: Any) -> Self:
        image.save(buffer := io.BytesIO(), "png", dpi=(dots, dots), compress_level=2)
        return cls(buffer.getvalue(), image.size, *shown)

    @property
    def uri(self) -> str:
        return data_uri(self.png, "image/png")


def render_page(template: str, path: Path, *, title: str, synthetic: bool, **context: Any) -> Path:
    """Fill one of the templates and write it. Every value is escaped."""
    page = _templates().get_template(template).render(title=title, synthetic=synthetic, **context)
    with atomic(path) as partial:
        partial.write_text(page, encoding="utf-8")
    return path


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment


def data_uri(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
