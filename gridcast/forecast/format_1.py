"""Reading a model.nc of format 1 as one of today's format that gives the same forecasts.

Those models had a standard normal for their reference, and bounded a predictor only at four
standard deviations.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from gridcast.conventions import Array, Arrays, Categories

_REGRESSIONS = "trend|persistence|regression"
_SHARED_NAMES = {
    r"frame\.joint\.(\w+)": r"shared.features.joint_\1",
    r"frame\.test": "shared.test",
    r"frame\.(.+)": r"shared.features.\1",
    r"reference": "shared.features.calibration",
    rf"({_REGRESSIONS}|pcr|cca)\.(\w+)": r"shared.states.\1.\2",
    r"calibration\.([\w-]+\.(choice|inflation))": r"shared.calibration.\1",
    r"sample\.cell": "sample",
    r"table\.(\w+)": r"\1",
}
_CELL_NAMES = {
    r"scaling\.climate": "reference.climate",
    r"(cell|ladder|ranks)": r"\1",
    rf"({_REGRESSIONS})\.(\w+)": r"states.\1.\2",
    r"learners\.([\w-]+)\.signs": r"states.\1.y",
    r"learners\.([\w-]+\.\w+)": r"states.\1",
    r"learners\.(\w+)": r"states.selection.\1",
    r"raw\.([\w-]+)\.signs": r"states.raw-\1.y",
    r"raw\.([\w-]+\.\w+)": r"states.raw-\1",
    r"raw\.rows": "states.raw-selection.rows",
}


def _renamed(arrays: Arrays, names: Mapping[str, str]) -> Arrays:
    found = {}
    for old, values in arrays.items():
        matches = ((re.fullmatch(pattern, old), new) for pattern, new in names.items())
        if name := next((match.expand(new) for match, new in matches if match), None):
            found[name] = values
    return found


def _unbounded(lines: Array) -> Array:
    return np.concatenate([lines, np.full_like(lines[..., :2], np.inf) * [-1, 1]], axis=-1)


def facts(old: dict[str, Any]) -> dict[str, Any]:
    settings = dict(old["settings"])
    moved = {name: settings.pop(name) for name in ("categories", "thresholds")}
    return old | {"settings": settings, "target": old["target"] | moved, "given": []}


def shared(old: Arrays, facts: dict[str, Any]) -> Arrays:
    features = {
        "lines": _unbounded(old["frame.lines"]),
        "joint_rows": old.get("frame.joint.rows", np.zeros(0, int)),
        "joint_loadings": old.get("frame.joint.loadings", np.zeros((0, 0))),
        "reach": np.inf,
        "trend_reach": 10,
    }
    models = dict.fromkeys(facts["settings"]["models"])
    learners = [name for name in models if f"calibration.{name}.slope" in old]
    # The blend's weights were stored by position.
    members = ["regression", "trend", "persistence", "esp", *learners, *{"pcr"} & models.keys()]
    weights = zip(members, old["calibration.weights"], strict=True)
    calibration = {f"{name}.weight": weight for name, weight in weights}
    calibration["blend.least_variance"] = 0.15
    for name in learners:
        size, *slopes = old[f"calibration.{name}.slope"]
        own = {
            "size": size,
            "slopes": slopes,
            "strength": [*old["calibration.strength"], 2],
            "bound": 3,
        }
        calibration |= {f"{name}.{key}": value for key, value in own.items()}
    added = {"features": features, "calibration": calibration}
    return _renamed(old, _SHARED_NAMES) | {
        f"shared.{part}.{key}": np.asarray(value)
        for part, values in added.items()
        for key, value in values.items()
    }


def cells(old: Arrays, categories: Categories) -> Arrays:
    found, zeros = _renamed(old, _CELL_NAMES), np.zeros((len(old["cell"]), 2))
    found |= {name: values + zeros for name, values in found.items() if name.endswith(".level")}
    if "patterns" in old:
        found |= {f"states.{name}.coefficients": old["patterns"] for name in ("pcr", "cca")}
    return found | {
        "lines": _unbounded(old["scaling.lines"]),
        "reference.level": zeros,
        "reference.spread": zeros + 1,
        "reference.floor": zeros[:, 0] - np.inf,
        "normal": zeros[..., None] + categories.shares,
        "normal_index": zeros,
    }
