"""The demo's inputs, kept beside its results."""

from pathlib import Path

from gridcast.demo.synthetic import write_demo
from gridcast.progress import progress
from gridcast.workflow.folder import Folder
from gridcast.workflow.store import code_digest, digest

INPUTS = "synthetic-inputs"


def demo_study(out: Path, small: bool = False, resolution: float | None = None) -> Path:
    """Write the synthetic inputs into `out`, unless they are there, and return their study."""
    key = digest(code_digest(), small, resolution)
    with Folder(out).locked() as folder:
        folder.set_aside_unrecorded([INPUTS])
        if not folder.is_current("demo", key):
            with progress("Making synthetic data", 1), folder.staged("demo", key) as staging:
                write_demo(staging / INPUTS, small, resolution)
    return folder.path / INPUTS / "study.toml"
