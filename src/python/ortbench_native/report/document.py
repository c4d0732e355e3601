"""The parts of a view. Each format renders the same parts in its own way."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple


class Line(NamedTuple):
    text: str
    style: Literal["title", "plain", "note", "advice", "warning", "error"] = "plain"


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    figures_from: int | None = None  # columns from this one on are aligned right
    title: str = ""  # a heading, which the terminal has no room for

    def titled(self, title: str) -> "Table":
        return self._replace(title=title)


class Pairs(NamedTuple):
    rows: Sequence[tuple[str, str]]


class Histogram(NamedTuple):
    bars: Sequence[tuple[str, int]]


class Code(NamedTuple):
    language: str
    text: str


Part = Line | Table | Pairs | Histogram | Code


def table_of(rows: Sequence[Mapping[str, str]], figures_from: int | None = None) -> Table:
    """Builds a table from rows that map column titles to cells.

    The columns follow the order of the row with the most cells. Empty columns are left out.
    """
    titles = dict.fromkeys(title for row in sorted(rows, key=len, reverse=True) for title in row)
    header = [title for title in titles if any(row.get(title) for row in rows)]
    return Table(header, [[row.get(title, "") for title in header] for row in rows], figures_from)
