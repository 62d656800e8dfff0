"""What the caller of `open_data` asked for, as the readers see it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

from gridcast.io.units import Quantity
from gridcast.seasons import Season

logger = logging.getLogger(__name__)


@dataclass
class Request:
    """The options of `open_data`, and the assumptions made while meeting them."""

    source: str
    variable: str | None = None
    quantity: Quantity | None = None
    units: str | None = None
    season: Season | None = None
    start: str | None = None
    places: Sequence[str] | None = None
    sheet: str | None = None
    date_order: str | None = None
    missing: float | None = None
    static: bool = False
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        """Tell the user of an assumption, once."""
        text = f"{self.source}: {text}"
        if text not in self.notes:
            self.notes.append(text)
            logger.warning("%s", text)
