"""Run notebooks and keep their outputs, with small pictures. By default it runs them all."""

import base64
import io
import re
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

WIDEST, COLOURS = 720, 128


def shrunk(png: str) -> str:
    picture = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB")
    picture.thumbnail((WIDEST, WIDEST))
    small = io.BytesIO()
    picture.quantize(COLOURS, Image.Quantize.FASTOCTREE).save(small, "png", optimize=True)
    return base64.b64encode(small.getvalue()).decode()


def is_kept(output: nbformat.NotebookNode) -> bool:
    page = output.get("data", {}).get("text/html", "")
    return output.get("name") != "stderr" and not page.startswith("<progress")


def run(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, record_timing=False).execute()
    notebook.metadata.pop("language_info", None)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = list(filter(is_kept, cell.outputs))
            for data in (output.get("data", {}) for output in cell.outputs):
                if "image/png" in data:
                    data["image/png"] = shrunk(data["image/png"])
                if "xr-wrap" in data.get("text/html", ""):  # xarray's page is larger than a picture
                    del data["text/html"]
    scratch = re.escape(tempfile.gettempdir()) + r"/tmp\w+/"
    path.write_text(re.sub(scratch, "", nbformat.writes(notebook)) + "\n", encoding="utf-8")


if __name__ == "__main__":
    folder = Path(__file__).parents[1] / "notebooks"
    for notebook_path in map(Path, sys.argv[1:] or sorted(folder.glob("*.ipynb"))):
        run(notebook_path)
