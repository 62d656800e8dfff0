"""What `forecast_series` returns, and the files that it writes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from gridcast.conventions import Categories
from gridcast.io.text import write_table
from gridcast.series.comparison import KEYS

_OPTIONAL_TABLES = (
    "blend",
    "choices",
    "path_scores",
    "rankings",
    "selections",
    "sensitivity",
    "subsets",
)


@dataclass(frozen=True, repr=False)
class SeriesForecast:
    """Tables by name. In each, the columns `series`, `target` and `setup` name the comparison."""

    tables: dict[str, pd.DataFrame]
    categories: Categories
    attrs: dict[str, Any]

    @property
    def forecasts(self) -> pd.DataFrame:
        """By model, horizon and origin: the value, its 80% interval and each category's chance."""
        return self.tables["forecasts"]

    @property
    def scores(self) -> pd.DataFrame:
        """Test-period scores by model and horizon."""
        return self.tables["scores"]

    @property
    def differences(self) -> pd.DataFrame:
        """For each pair of models, whether one's squared error is significantly less."""
        return self.tables["differences"]

    @property
    def problems(self) -> pd.DataFrame:
        """Gaps, and the series and models that could not be forecast."""
        return self.tables.get("problems", pd.DataFrame(columns=[*KEYS, "model", "problem"]))

    def write(self, folder: str | Path) -> Path:
        """Write each table as a CSV file, and report.html, whose path is returned."""
        from gridcast.series.report import write_report  # matplotlib is slow to import

        folder = Path(folder).expanduser()
        for name, table in (self.tables | {"problems": self.problems}).items():
            if "inputs" in table:
                table = table.assign(inputs=["; ".join(map(str, one)) for one in table["inputs"]])
            write_table(table, folder / f"{name}.csv")
        for name in set(_OPTIONAL_TABLES) - self.tables.keys():
            _remove_stale(folder / f"{name}.csv")
        return write_report(self.tables, self.categories, self.attrs, folder / "report.html")

    def __repr__(self) -> str:
        return f"<SeriesForecast: NSE at the shortest horizon>\n{self.summary().round(3)}"

    def summary(self) -> pd.DataFrame:
        """Each model's NSE at the shortest horizon, by target, averaged over the series."""
        shortest = self.scores.groupby(KEYS)["horizon"].transform("min")
        scores = self.scores[self.scores["horizon"] == shortest]
        columns = KEYS[1:] if scores["setup"].nunique() > 1 else "target"
        return scores.pivot_table("nse", "model", columns, sort=False)


def _remove_stale(path: Path) -> None:
    """Remove an earlier run's table, but no other file that has its name."""
    if path.is_file() and path.read_bytes().startswith(",".join(KEYS).encode()):
        path.unlink()
