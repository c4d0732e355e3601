"""Finds where a delimited table starts, and whether its first row names the columns."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from ...core.errors import UsageError
from .numbers import is_missing, is_number, readings
from .table import plain

Cells = Sequence[str]
_NAME = re.compile(r"(\S{1,40}( \S{1,40}){0,2})?")
# A number in the first row may be a column's name if it is over this many times the values below.
_HEADER_RATIO = 10


def count_titles(rows: Sequence[Cells]) -> int:
    """Returns the number of title and remark rows above the header.

    Such rows are recognised by leaving some of the table's columns empty.
    """
    body = rows[len(rows) // 2 :]
    filled = Counter(place for row in body for place, cell in enumerate(row) if cell.strip())
    # An index column has no name in the header, so the first column is not counted.
    used = [place for place, count in filled.items() if place and 2 * count > len(body)]
    for count, row in enumerate(rows):
        if all(place < len(row) and row[place].strip() for place in used):
            is_header = not any(map(is_number, row)) or (
                count > 0 and _has_words_over_most_numbers(row, body)
            )
            is_data = any(is_number(cell) for title in rows[:count] for cell in title[2:])
            return count if is_header and not is_data else 0
    return 0


def _has_words_over_most_numbers(row: Cells, body: Sequence[Cells]) -> bool:
    """Whether the row has words above most of the columns that hold numbers."""
    over = [
        cell
        for place, cell in enumerate(row)
        if any(place < len(each) and is_number(each[place]) for each in body[-3:])
    ]
    words = sum(not is_number(cell) and not is_missing(cell) for cell in over)
    return 2 * words > len(over)


def has_header(first: Cells, body: Sequence[Cells], inputs: Collection[str]) -> bool:
    """Whether the first row holds the columns' names. Raises UsageError if that is unclear.

    `inputs` are the names of the model's inputs, normalised by `plain`.
    """
    if any(plain(cell) in inputs for cell in first) or _has_words_over_most_numbers(first, body):
        return True
    numbers = {n: next(iter(readings(c).values())) for n, c in enumerate(first) if is_number(c)}
    values = list(numbers.values())
    counts_from_zero = [first[n].strip() for n in numbers] == list(map(str, range(len(values))))
    if counts_from_zero and len(values) > 1 and (len(values) > 2 or _has_fractions(body)):
        return True  # pandas names columns 0, 1, 2 and so on by default
    if numbers:
        if not (_may_be_names(numbers, body) or _has_name_over_numbers(first, body)):
            return False
    elif any(cell.strip() and cell == row[n] for row in body for n, cell in _cells(first, row)):
        # A cell that recurs in its column is a label in a data row, unless the whole row recurs, as
        # a repeated header does.
        return first in body
    elif all(_NAME.fullmatch(cell.strip()) for cell in first):
        return True
    raise UsageError(
        "its first row could be the columns' names or a sample; give --header yes or --header no"
    )


def _has_fractions(body: Sequence[Cells]) -> bool:
    return any(not value.is_integer() for row in body[:3] for value in _values_in(row))


def _cells(first: Cells, row: Cells) -> Iterator[tuple[int, str]]:
    return enumerate(first[: len(row)])


def _has_name_over_numbers(first: Cells, body: Sequence[Cells]) -> bool:
    return bool(body) and any(
        not is_number(cell) and not is_missing(cell) and is_number(body[-1][place])
        for place, cell in _cells(first, body[-1])
    )


def _steps(values: Sequence[float]) -> set[float]:
    return {round(after - before, 9) for before, after in itertools.pairwise(values)}


def _values_in(row: Cells) -> list[float]:
    return [next(iter(readings(cell).values())) for cell in row if is_number(cell)]


def _is_spacing_ordinary(values: Sequence[float], body: Sequence[Cells]) -> bool:
    """Whether even spacing proves nothing: the values are too few, or data rows have it too."""
    return len(values) < 3 or any(len(_steps(_values_in(row))) == 1 for row in body[:3])


def _may_be_names(numbers: dict[int, float], body: Sequence[Cells]) -> bool:
    """Whether the numbers in the first row could be column names, such as wavelengths or years.

    Such names are in order, and are either evenly spaced or far larger than the values below.
    """
    values = list(numbers.values())
    steps = _steps(values)
    if not (body and steps and (min(steps) > 0 or max(steps) < 0)):
        return False
    if len(steps) == 1 and not _is_spacing_ordinary(values, body):
        return True
    return all(
        abs(value) > _HEADER_RATIO * abs(below)
        for row in body[:20]
        for place, value in numbers.items()
        for below in _values_in(row[place : place + 1])
    )
