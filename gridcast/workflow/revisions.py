"""Noticing where a provider has changed past data between two runs."""

import json
import logging
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from gridcast.conventions import Array, month_label
from gridcast.io.atomic import atomic

log = logging.getLogger(__name__)


def revisions(
    folder: Path, name: str, identity: str, months: Array, values: Iterable[Array]
) -> None:
    """Compare each month's field with the last run's that had the same `identity`."""
    sums = {
        str(month): zlib.crc32(np.where(np.isnan(field), np.inf, field).tobytes())
        for month, field in zip(months, values, strict=True)
        if np.isfinite(field).any()
    }
    path = folder / f"{identity}.json"
    before = json.loads(path.read_bytes())["sums"] if path.exists() else {}
    if sums == before:
        return
    changed = [int(month) for month, old in before.items() if sums.get(month, old) != old]
    notes = []
    if changed:
        span = " to ".join(dict.fromkeys(map(month_label, (min(changed), max(changed)))))
        count = f"{len(changed)} months" if len(changed) > 1 else "one month"
        notes.append(f"Past {name} data has been revised since the previous run: {count}, {span}.")
        log.warning("%s", notes[0])
    with atomic(path) as partial:
        partial.write_text(json.dumps({"sums": sums, "notes": notes}), encoding="utf-8")


def noted(folder: Path, identities: Mapping[str, str]) -> list[str]:
    """What `revisions` found when each input last changed."""
    paths = (folder / f"{identity}.json" for identity in identities.values())
    return [
        note for path in paths if path.exists() for note in json.loads(path.read_bytes())["notes"]
    ]
