"""A table of any format. Its rows are read when they are asked for."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

Row = Sequence[Any]


class Table(NamedTuple):
    names: Sequence[str]  # without a header, the columns' numbers from 1
    total: int
    row: Callable[[int], Row]
    first_rows: Sequence[Row]  # used to infer what each column holds
    delimiter: str | None = None  # None for formats that store numbers as numbers


def rows_to_look_at(columns: int) -> int:
    return min(max(100_000 // max(columns, 1), 3), 1000)


def plain(name: str) -> str:
    """Normalises a column's or an input's name for matching.

    Model converters replace each character that is invalid in an identifier with an underscore.
    """
    return re.sub(r"\W", "_", name.strip()).casefold()


def row_name(row: int) -> str:
    return f"row {row + 1:,}"
