"""The folder for downloads and for what is remembered of files."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(
        os.environ.get("GRIDCAST_CACHE") or platformdirs.user_cache_dir("gridcast")
    ).expanduser()
