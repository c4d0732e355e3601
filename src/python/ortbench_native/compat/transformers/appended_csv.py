"""A CSV file to which rows are appended under one header, and its de-duplicated summary."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path

from ...core.delimited import delimiter_of
from ...core.errors import BenchmarkError, UsageError
from ...core.files import is_stream, write_atomically
from ...core.text_files import decoded, not_unicode
from ...report.formats.csv import safe_cell

Row = Mapping[str, object]


def _text(value: object, has_decimal_commas: bool) -> str:
    text = str(safe_cell(value))
    is_decimal = re.fullmatch(r"\d+\.\d+", text)
    return text.replace(".", ",") if is_decimal and has_decimal_commas else text


def _has_untitled_cell(cells: Sequence[str], header: Sequence[str]) -> bool:
    return any(cell and not title for cell, title in zip_longest(cells, header))


class AppendedCsv:
    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        """Raises UsageError if the file exists and is not a table with the expected columns."""
        self.path, self._columns = path, columns
        self.summary = path.with_name(f"summary_{path.name}")
        self._read()

    def _read(self) -> tuple[list[str], list[dict[str, str]], str]:
        """Returns the existing file's columns, rows and delimiter.

        The original tool repeats its header, with different columns each time, so each row is read
        under the header that precedes it.
        """
        try:
            text = decoded(self.path.read_bytes()) if self.path.is_file() else ""
        except UnicodeError as error:
            raise not_unicode(self.path) from error
        first, second = self._columns[:2]
        delimiter = delimiter_of(text.lstrip().partition("\n")[0])
        columns, header, rows = dict.fromkeys(self._columns), None, []
        try:
            lines = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))
        except csv.Error:
            lines = [["?"]]  # a row without a header, which is rejected below
        for cells in filter(any, lines):
            if first in cells and second in cells:
                header = cells
                columns |= dict.fromkeys(filter(None, cells))
            elif header is None or _has_untitled_cell(cells, header):
                raise UsageError(
                    f"{self.path} is not a table with the columns {first} and {second}, "
                    "and a title over each cell; move it, or name another file"
                )
            else:
                rows.append(
                    {title: cell for title, cell in zip(header, cells, strict=False) if cell}
                )
        return list(columns), rows, delimiter

    def append(self, added: Sequence[Row]) -> None:
        """Appends the rows that the file does not have yet, and rewrites the summary."""
        if not added:
            return
        try:
            columns, rows, delimiter = self._read()
        except UsageError as error:  # the file changed during the run, so this is not a usage error
            raise BenchmarkError(str(error)) from error
        has_commas = any(re.fullmatch(r"\d+,\d+", cell) for row in rows for cell in row.values())
        columns = list(dict.fromkeys([*columns, *(title for row in added for title in row)]))
        new_rows = [
            {k: _text(v, has_commas) for k, v in row.items() if v not in (None, "")}
            for row in added
        ]
        rows += [row for row in new_rows if row not in rows]
        distinct = list({tuple(sorted(row.items())): row for row in rows}.values())
        for path, content in ((self.path, rows), (self.summary, distinct)):
            buffer = io.StringIO()
            writer = csv.DictWriter(buffer, columns, delimiter=delimiter)
            writer.writeheader()
            writer.writerows(content)
            write_atomically(path, buffer.getvalue().encode())
            if is_stream(path):
                break
