"""Seasons and leads. All their arithmetic lives here."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from gridcast.arguments import explained
from gridcast.conventions import MONTH_NAMES, calendar_month, month_number
from gridcast.errors import GridcastError

LONGEST_LEAD = 12


@explained
@dataclass(frozen=True)
class Season:
    """A named run of calendar months. It belongs to the year in which it ends."""

    name: str
    first: int
    last: int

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

    @property
    def length(self) -> int:
        return (self.last - self.first) % 12 + 1

    @property
    def span(self) -> str:
        """The months in words, such as 'November-April'."""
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
