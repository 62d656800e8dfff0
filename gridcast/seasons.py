"""Seasons and leads. All their arithmetic lives here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from gridcast.arguments import explained
from gridcast.conventions import MONTH_NAMES, calendar_month, month_number, parse_month
from gridcast.errors import GridcastError

LONGEST_LEAD = 12
LONGEST_WINDOW = 24


@explained
@dataclass(frozen=True)
class Season:
    """A named run of calendar months. It belongs to the year in which it ends.

    Example:
        >>> gridcast.Season.between("monsoon", "jun", "sep")
    """

    name: str
    first: int
    last: int
    years: int = 0
    """Whole years that come before `first`, in a window of more than twelve months."""
    ahead: int | None = None
    """For a rolling season, how many months after the issue month it ends."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise GridcastError("A season's name comes first, as in Season('monsoon', 6, 9).")
        if not all(month in range(1, 13) for month in (self.first, self.last)):
            raise GridcastError(
                f"A season's first and last month are numbers from 1 to 12, not {self.first!r} and "
                f"{self.last!r}. For names, use Season.between('monsoon', 'jun', 'sep')."
            )

    @classmethod
    def between(cls, name: str, first: str | int, last: str | int) -> Self:
        """A season from month names or numbers, such as ('rabi', 'nov', 'apr')."""
        return cls(name, calendar_month(first), calendar_month(last))

    @classmethod
    def ending(cls, name: str, last: str | int, months: int) -> Self:
        """A window of up to 24 months, such as ('two years', 'apr', 24)."""
        if months not in range(1, LONGEST_WINDOW + 1):
            raise GridcastError(f"A season has 1 to {LONGEST_WINDOW} months, not {months!r}.")
        end = calendar_month(last)
        return cls(name, (end - months) % 12 + 1, end, (months - 1) // 12)

    @classmethod
    def rolling(cls, name: str, months: int, ahead: int, issue: str) -> Self:
        """The window that ends `ahead` months after an issue month such as '2026-10'."""
        if ahead not in range(1, LONGEST_LEAD + 1):
            raise GridcastError(f"A season ends 1 to {LONGEST_LEAD} months ahead, not {ahead!r}.")
        return replace(cls.ending(name, (parse_month(issue) + ahead) % 12 + 1, months), ahead=ahead)

    @property
    def length(self) -> int:
        return (self.last - self.first) % 12 + 1 + 12 * self.years

    def leads(self, asked: Sequence[int]) -> Sequence[int]:
        """A rolling season is only ever forecast at its own lead."""
        return (self.ahead,) if self.ahead else asked

    @property
    def span(self) -> str:
        """The months in words, such as 'November-April'."""
        if self.years:
            return f"the {self.length} months to {MONTH_NAMES[self.last - 1]}"
        return "-".join(dict.fromkeys(MONTH_NAMES[month - 1] for month in (self.first, self.last)))

    def end(self, year: Any) -> Any:
        """The month number of the season's last month."""
        return month_number(year, self.last)

    def issue(self, year: Any, lead: int) -> Any:
        """The month number of the last month that a forecast at this lead may use."""
        return self.end(year) - lead

    def observed_months(self, lead: int) -> int:
        """How many of the season's months have passed at this lead."""
        return max(self.length - lead, 0)

    def upcoming(self, issue: int) -> tuple[int, int]:
        """The year and lead of the first season that ends after the issue month."""
        lead = (self.last - 2 - issue) % 12 + 1
        return (issue + lead) // 12, lead


class SeasonLead(NamedTuple):
    season: Season
    lead: int

    def __str__(self) -> str:
        return f"{self.season.name} at lead {self.lead}"


DEFAULT_SEASONS = (Season("rabi", 11, 4), Season("kharif", 5, 10))
