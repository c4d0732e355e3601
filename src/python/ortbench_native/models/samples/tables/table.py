"""A table of any format. Its rows are read when they are asked for."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

Row = Sequence[Any]


class Table(NamedTuple):
    names: Sequence[str]  # without a header, the columns' numbers from 1
    total: int
    row: Callable[[int], Row]
    first_rows: Sequence[Row]  # they show what each column holds
    delimiter: str | None = None  # None where the format has numbers of its own


def rows_to_look_at(columns: int) -> int:
    return min(max(100_000 // max(columns, 1), 3), 1000)


def plain(name: str) -> str:
    """Converters turn each character that an identifier cannot hold into an underscore."""
    return re.sub(r"\W", "_", name.strip()).casefold()


def row_name(row: int) -> str:
    return f"row {row + 1:,}"
