"""Reads a CSV or TSV file as a table."""

import csv
import itertools
import re
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from ...core.delimited import SAMPLE_CHARACTERS, delimiter_of
from ...core.errors import UsageError
from ..reading import Cursor, lines_of, start_of
from .header import count_titles, has_header
from .table import Table, rows_to_look_at

_LONGEST_CELL = 50_000_000
_MOST_TITLES = 40
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum|average|mean):?\s*", re.I)


class _BadQuotes(UsageError):
    pass


def read_csv(path: Path, header: str | None, inputs: Collection[str]) -> Table:
    """Opens a table. `header` is "yes", "no", or None to detect whether there is a header row."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    delimiter = delimiter_of(start_of(path, 2 * SAMPLE_CHARACTERS))
    try:
        return _File(path, delimiter, csv.QUOTE_MINIMAL).table(header, inputs)
    except _BadQuotes:
        if delimiter != "\t":
            raise
        # Most TSV files do not quote their cells, and a quote is then part of the text.
        return _File(path, delimiter, csv.QUOTE_NONE).table(header, inputs)


class _File:
    def __init__(self, path: Path, delimiter: str, quoting: Any) -> None:
        self._path, self._delimiter = path, delimiter
        self._reader = partial(
            csv.reader, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True
        )

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Yields each row that is not blank, with the number of lines above it."""
        reader, above = self._reader(lines_of(self._path)), 0
        try:
            for cells in reader:
                line, above = above, reader.line_num
                if above > line + 1 and self._has_swallowed_rows(cells):
                    raise csv.Error("a quoted cell holds other rows")
                if cells and (cells[0].strip() or "".join(cells).strip()):
                    yield line, cells
        except csv.Error as error:
            raise _BadQuotes(f"line {above + 1:,}: {error}; check its quotes") from error

    def _has_swallowed_rows(self, cells: Iterable[str]) -> bool:
        return self._delimiter == "\t" and any("\n" in cell and "\t" in cell for cell in cells)

    def _first_rows(self) -> list[list[str]]:
        rows: list[list[str]] = []
        for _, cells in self._records():
            rows.append(cells)
            is_past_titles = len(rows) > 2 * _MOST_TITLES or len(cells) > 1000
            if is_past_titles and len(rows) > rows_to_look_at(len(cells)):
                break
        return rows

    def table(self, header: str | None, inputs: Collection[str]) -> Table:
        if not (rows := self._first_rows()):
            return Table((), 0, list[Any]().__getitem__, ())
        skipped = 0 if header == "no" else count_titles(rows[: 2 * _MOST_TITLES])
        first, *body = rows[skipped:]
        if header == "yes" or skipped or (header is None and has_header(first, body, inputs)):
            names, header_cells, skipped = [name.strip() for name in first], first, skipped + 1
        else:
            names, header_cells, body = [str(n) for n in range(1, len(first) + 1)], None, rows
        if duplicates := [name for name, count in Counter(names).items() if name and count > 1]:
            raise UsageError(f"it has two columns named '{duplicates[0]}'; rename one")
        starts = self._row_starts(
            itertools.islice(self._records(), skipped, None), names, header_cells
        )
        cursor = Cursor(partial(lines_of, self._path))

        def padded(cells: list[str]) -> list[str]:
            return cells[: len(names)] + [""] * (len(names) - len(cells))

        def row(number: int) -> list[str]:
            is_last = number + 1 == len(starts)
            count = _LONGEST_CELL if is_last else starts[number + 1] - starts[number]
            return padded(next(self._reader(cursor.take(starts[number], count))))

        first_rows = [padded(cells) for cells in body if cells != header_cells]
        return Table(names, len(starts), row, first_rows, self._delimiter)

    @staticmethod
    def _row_starts(
        records: Iterable[tuple[int, list[str]]], names: list[str], header_cells: list[str] | None
    ) -> "array[int]":
        """Checks every row's width, and returns the line at which each starts."""
        starts, width, line, cells = array("I"), len(names), 0, [""]
        last_named_column = max((place for place, name in enumerate(names, 1) if name), default=0)
        for line, cells in records:
            if len(cells) != width and (
                len(cells) < last_named_column or "".join(cells[width:]).strip()
            ):
                more_or_fewer = "more" if len(cells) > width else "fewer"
                raise UsageError(
                    f"line {line + 1:,} has {more_or_fewer} cells than the first row; "
                    "quote cells that "
                    "hold the delimiter, and remove any remarks"
                )
            if cells != header_cells:  # concatenated files repeat their header
                starts.append(line)
        if len(starts) > 1 and _TOTAL.fullmatch(cells[0]):
            raise UsageError(f"line {line + 1:,} looks like a row of totals; remove it")
        return starts
