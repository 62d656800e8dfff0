"""The skill table: hindcasts of real studies under default settings.

    python -m benchmarks.skill [STUDY ...]

Without arguments it scores every study in ../shared/studies (or GRIDCAST_STUDIES). Each is run
under the block and the forward scheme, at leads 7, 6, 4 and 3.
"""

import argparse
import os
import re
import tempfile
from pathlib import Path

import pandas as pd

import gridcast
from gridcast.io.text import read_result_table

LEADS = [7, 6, 4, 3]


def variant(study: Path, scheme: str, folder: Path) -> Path:
    """A copy of a study with other leads and another scheme."""
    text = study.read_text(encoding="utf-8")
    text = re.sub(r'path = "(?!/)', f'path = "{study.resolve().parent.as_posix()}/', text)
    text = re.sub(r"(?m)^(leads|scheme) = .*\n", "", text)
    text += "" if "[hindcast]" in text else "\n[hindcast]\n"
    text = text.replace("[hindcast]", f'[hindcast]\nleads = {LEADS}\nscheme = "{scheme}"')
    copy = folder / f"{study.stem}-{scheme}.toml"
    copy.write_text(text, encoding="utf-8")
    return copy


def scores(study: Path, scheme: str, folder: Path) -> pd.DataFrame:
    copy = variant(study, scheme, folder)
    outcome = gridcast.run(copy, folder / copy.stem, stage="hindcast")
    area = read_result_table(outcome.folder / "area_skill.csv")
    area = area[(area["zone"] == "all") & (area["category"] == "moderate")]
    keys = ["model", "season", "lead"]
    table = outcome.skill.merge(area[[*keys, "coverage"]], "left", keys).assign(study=study.stem)
    return table[table["lead"].isin(LEADS)]


def report(table: pd.DataFrame) -> None:
    def show(title: str, figures: pd.DataFrame) -> None:
        print(f"\n{title}\n{(figures.round(3) + 0.0).to_string()}")

    models = table["model"].unique()[1:]
    means = table.pivot_table("rpss", ["scheme", "lead"], "model")[models]
    show("Mean RPSS", means.sort_index(ascending=[True, False]))
    blocks = table[table["scheme"] == "blocks"]
    shown = blocks[blocks["model"].isin(["esp", "trend", "blend"]) & blocks["lead"].isin([6, 3])]
    by_study = shown.pivot_table("rpss", ["study", "season"], ["lead", "model"])
    show("RPSS by study, block scheme", by_study.sort_index(axis=1, ascending=[False, True]))
    each = table.pivot_table("rpss", ["scheme", "lead", "study", "season"], "model")
    margin = (each["blend"] - each["esp"]).groupby(["scheme", "lead"]).agg(["mean", "min"])
    show("Blend less ESP", margin)
    blend = table[table["model"] == "blend"]
    trust = blend.pivot_table(
        ["reliability_slope", "coverage"], ["scheme", "lead"], aggfunc=["mean", "min", "max"]
    )
    show("The blend's reliability slope, and the coverage of its 80% intervals of area", trust)


def main() -> None:
    default = Path(os.environ.get("GRIDCAST_STUDIES", Path(__file__).parents[2] / "shared/studies"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", type=Path, default=sorted(default.glob("*.toml")))
    parser.add_argument("--schemes", nargs="+", default=["blocks", "forward"])
    parser.add_argument("--out", type=Path, help="keep the runs in this folder")
    arguments = parser.parse_args()
    if not arguments.studies:
        parser.error(f"no study was given, and {default} holds none")
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.out or Path(scratch)
        folder.mkdir(exist_ok=True)
        runs = [(study, scheme) for study in arguments.studies for scheme in arguments.schemes]
        report(pd.concat(scores(study, scheme, folder) for study, scheme in runs))


if __name__ == "__main__":
    main()
