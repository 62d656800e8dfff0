"""Where downloads are kept, and what is known of each."""

import hashlib
import json
import re
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from gridcast.io.atomic import atomic
from gridcast.io.cache import cache_folder


def cached_path(url: str) -> Path:
    """Where an address is kept. Providers reuse file names, so the whole address counts."""
    parts = urlsplit(url)
    texts = (parts.netloc, Path(parts.path).name[-100:].removesuffix(".gz"))
    host, name = (re.sub(r"[^\w.-]", "_", text).strip(".") or "file" for text in texts)
    return (
        cache_folder() / "downloads" / host / hashlib.sha256(url.encode()).hexdigest()[:16] / name
    )


def beside(path: Path, kind: str) -> Path:
    """The hidden file that holds a cached file's lock, record or unfinished part."""
    return path.with_name(f".{kind}-{path.name}")


def recall(path: Path) -> dict[str, Any]:
    """What is known of a file: when it was last checked, and the server's marks of its version."""
    record = beside(path, "about")
    return json.loads(record.read_bytes()) if path.exists() and record.exists() else {}


def remember(path: Path, version: dict[str, Any]) -> None:
    with atomic(beside(path, "about")) as record:
        record.write_text(json.dumps(version | {"checked": time.time()}))
