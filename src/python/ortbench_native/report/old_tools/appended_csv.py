"""A CSV file that gains rows under one header, and its de-duplicated summary."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...core.delimited import delimiter_of
from ...core.errors import BenchmarkError, UsageError
from ...core.files import is_stream, write_atomically
from ...core.text_files import decoded, not_unicode
from ..formats.csv import safe_cell

Row = Mapping[str, object]


def _text(value: object, has_decimal_commas: bool) -> str:
    text = str(safe_cell(value))
    is_decimal = re.fullmatch(r"\d+\.\d+", text)
    return text.replace(".", ",") if is_decimal and has_decimal_commas else text


class AppendedCsv:
    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        """Refuses a file that holds something else."""
        self.path, self._columns = path, columns
        self.summary = path.with_name(f"summary_{path.name}")
        self._read()

    def _read(self) -> tuple[list[str], list[dict[str, str]], str]:
        """The old tool repeats its header, with other columns each time."""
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
            lines = [["?"]]
        for cells in filter(any, lines):
            if first in cells and second in cells:
                header = cells
                columns |= dict.fromkeys(filter(None, cells))
            elif header is None or any(
                c for n, c in enumerate(cells) if not "".join(header[n : n + 1])
            ):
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
        """A row that is there already is not added again."""
        if not added:
            return
        try:
            columns, rows, delimiter = self._read()
        except UsageError as error:  # it changed while we measured, which is no fault of usage
            raise BenchmarkError(str(error)) from error
        has_commas = any(re.fullmatch(r"\d+,\d+", cell) for row in rows for cell in row.values())
        columns = list(dict.fromkeys([*columns, *(title for row in added for title in row)]))
        fresh = [
            {k: _text(v, has_commas) for k, v in row.items() if v not in (None, "")}
            for row in added
        ]
        rows += [row for row in fresh if row not in rows]
        distinct = list({tuple(sorted(row.items())): row for row in rows}.values())
        for path, content in ((self.path, rows), (self.summary, distinct)):
            buffer = io.StringIO()
            writer = csv.DictWriter(buffer, columns, delimiter=delimiter)
            writer.writeheader()
            writer.writerows(content)
            write_atomically(path, buffer.getvalue().encode())
            if is_stream(path):
                break
