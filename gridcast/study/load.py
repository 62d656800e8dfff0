"""Finding and reading a study."""

from pathlib import Path

from gridcast.errors import GridcastError, suggest
from gridcast.study.schema import Study
from gridcast.study.tables import read_toml

_PACKAGE = Path(__file__).parents[1]

# A wheel holds catalogs/ inside the package, and a checkout holds it beside the package.
CATALOGS = (_PACKAGE if (_PACKAGE / "catalogs").is_dir() else _PACKAGE.parent) / "catalogs"


def ready_studies() -> dict[str, Path]:
    """The studies that ship with gridcast, by name."""
    return {path.stem: path for path in sorted((CATALOGS / "studies").glob("*.toml"))}


def load_study(study: str | Path | Study) -> Study:
    """Read a study file, or a ready study by its name, and check its keys and values."""
    if isinstance(study, Study):
        return study
    path = Path(study).expanduser()
    if not path.is_file():
        ready = ready_studies()
        if str(study).lower() in ready:
            path = ready[str(study).lower()]
        else:
            folder = path if path.is_dir() else path.parent
            nearby = [str(file) for file in sorted(folder.glob("*.toml"))]
            raise GridcastError(
                f"{study} is neither a study file nor a ready study. "
                f"{suggest(str(study), [*nearby, *ready])} `gridcast init` writes a new study."
            )
    return Study.from_file(*read_toml(path), path.absolute())
