"""Seasonal forecasts from the Copernicus Climate Data Store, with the user's own key."""

import logging
import warnings
from pathlib import Path
from typing import Any

import requests

from gridcast.conventions import month_label
from gridcast.errors import GridcastError, require
from gridcast.grid.boxes import Box
from gridcast.sources.catalog import Entry
from gridcast.sources.download import AbsentError, UnavailableError

log = logging.getLogger(__name__)

TRIES, LONGEST_PAUSE = 4, 20


def account() -> tuple[Any, str]:
    """The cdsapi module and the key. No message may hold the key."""
    cdsapi = require("cdsapi", "copernicus", "Fetching Copernicus forecasts")
    require("eccodes", "copernicus", "Reading Copernicus forecasts")
    try:
        key = cdsapi.api.get_url_key_verify(None, None, None)[1]
    except Exception:  # cdsapi raises the base class
        key = ""
    if not key or not (key.isascii() and key.isprintable()) or key != key.strip():
        raise GridcastError(
            "Copernicus needs your own key, and none that can be used was found. Put the url and "
            "key from your Climate Data Store profile in ~/.cdsapirc, or in CDSAPI_URL and "
            "CDSAPI_KEY."
        )
    return cdsapi, key


def retrieve(source: Entry, model: str, starts: list[int], box: Box | None, folder: Path) -> Path:
    """One GRIB file of a model's runs, which all start in one calendar month."""
    cdsapi, key = account()

    def without_key(text: object) -> str:
        return " ".join(str(text).replace(key.rpartition(":")[2], "***").split())

    def tell(message: object, *values: object) -> None:
        log.info("Copernicus: %s", without_key(str(message) % values if values else message))

    centre, _, system = model.lower().rpartition("-")
    request: dict[str, Any] = {
        "originating_centre": centre,
        "system": system,
        "variable": [source.variable],
        "product_type": ["monthly_mean"],
        "year": [str(start // 12) for start in starts],
        "month": [f"{starts[0] % 12 + 1:02d}"],
        "leadtime_month": list("123456"),
        "data_format": "grib",
    }
    if box:
        width = (box[1] - box[0]) % 360
        west = (box[0] + 180) % 360 - 180 if width else -180
        request["area"] = [box[3], west, box[2], west + (width or 360)]
    folder.mkdir(exist_ok=True)
    path = folder / f"{model}-{month_label(starts[0])}.grib"
    log.info("Asking Copernicus for %s. Its queue can take hours.", path.stem)
    try:
        with requests.Session() as session, warnings.catch_warnings(action="ignore"):
            client = cdsapi.Client(
                quiet=True,
                progress=False,
                retry_max=TRIES,
                sleep_max=LONGEST_PAUSE,
                session=session,
                debug_callback=lambda *details: None,  # these hold the key
                **dict.fromkeys(("info_callback", "warning_callback", "error_callback"), tell),
            )
            client.retrieve(source.cds_dataset, request, str(path))
    except Exception as error:  # cdsapi raises the base class
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"Copernicus did not supply {path.stem}: {without_key(error).rstrip('.')}."
    else:
        return path
    # Raised out here, so that no traceback shows the original.
    if status in (401, 403):
        raise GridcastError(f"{cause} Check your key, and accept the data set's terms on its page.")
    raise (AbsentError if status == 400 else UnavailableError)(cause)
