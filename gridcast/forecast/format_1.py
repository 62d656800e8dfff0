"""Reading a model.nc of format 1 as one of today's format that gives the same forecasts.

Those models had a standard normal for their reference, and bounded a predictor only at four
standard deviations. Inner folds calibrated their classifiers and chose their modes.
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
    rf"({_REGRESSIONS})\.(\w+)": r"shared.states.\1.\2",
    r"calibration\.([\w-]+\.(choice|slope|inflation))": r"shared.calibration.\1",
    r"calibration\.strength": "shared.calibration.selection.strength",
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
    states = {
        f"{name}.projection": old[f"{name}.options"][int(old[f"calibration.{name}.choice"][0])]
        for name in {"pcr", "cca"} & models.keys()
    }
    added = {"features": features, "calibration": calibration, "states": states}
    return _renamed(old, _SHARED_NAMES) | {
        f"shared.{part}.{key}": np.asarray(value)
        for part, values in added.items()
        for key, value in values.items()
    }


def _classifier(calibration: Arrays, strength: Array) -> Arrays:
    """Its slope rose with the strength of the cell's best predictor."""
    size, base, gain = calibration["slope"]
    slope = (base + gain * strength.clip(-2, 2)).clip(min=0)
    return {"centre": 0 * slope, "slope": slope / size, "bound": 3 * slope, "explained": slope**2}


def cells(old: Arrays, categories: Categories, calibration: Mapping[str, Arrays]) -> Arrays:
    found, zeros = _renamed(old, _CELL_NAMES), np.zeros((len(old["cell"]), 2))
    found |= {name: values + zeros for name, values in found.items() if name.endswith(".level")}
    for name, learned in calibration.items():
        own = {}
        if "choice" in learned:
            own = {"coefficients": old["patterns"], "explained": zeros[:, 0] + learned["choice"][1]}
        elif "slope" in learned:
            usual, spread = calibration["selection"]["strength"]
            own = _classifier(learned, (old["learners.strength"] - usual) / spread)
        found |= {f"states.{name}.{key}": values for key, values in own.items()}
    for name in ("states.knn", "states.raw-knn"):
        if (labels := found.get(f"{name}.labels")) is not None:
            shape = labels.shape[:-1]
            found |= {f"{name}.voters": np.full(shape, 7), f"{name}.sharpness": np.zeros(shape)}
    return found | {
        "lines": _unbounded(old["scaling.lines"]),
        "reference.level": zeros,
        "reference.spread": zeros + 1,
        "reference.floor": zeros[:, 0] - np.inf,
        "normal": zeros[..., None] + categories.shares,
        "normal_index": zeros,
    }
