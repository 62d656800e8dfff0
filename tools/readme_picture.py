"""Make docs/images/outlook.png from a finished demo.

python tools/readme_picture.py DEMO_FOLDER
"""

import sys
from pathlib import Path

from PIL import Image

PANELS = ("conditions-spei_6.png", "rabi-*-moderate_or_worse.png", "rabi-*-terciles.png")
TARGET = Path(__file__).parents[1] / "docs" / "images" / "outlook.png"


def main(demo: Path) -> None:
    paths = (max((demo / "maps").glob(pattern)) for pattern in PANELS)
    panels = [Image.open(path).convert("RGB").reduce(2) for path in paths]
    width, height = panels[0].width, max(panel.height for panel in panels)
    picture = Image.new("RGB", (width * len(panels), height), "white")
    for column, panel in enumerate(panels):
        picture.paste(panel, (column * width, 0))
    TARGET.parent.mkdir(exist_ok=True)
    picture.save(TARGET, optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
