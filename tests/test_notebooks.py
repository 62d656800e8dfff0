import json
import re
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb")), ids=lambda path: path.stem
)
def test_a_notebook_keeps_its_pictures_and_stays_small(path):
    """`python tools/run_notebooks.py` renews them."""
    for cell in json.loads(path.read_bytes())["cells"]:
        if cell["cell_type"] == "code" and re.search(r"\.plot\w*[.(]", "".join(cell["source"])):
            assert any("image/png" in output.get("data", {}) for output in cell["outputs"])
    assert path.stat().st_size < 200_000
