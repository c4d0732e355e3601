"""Reads a CSV table of shapes, as a spreadsheet may have saved it."""

import csv
import io
from pathlib import Path

from ...core.delimited import delimiter_of
from ...core.errors import UsageError, errors_about
from ...core.text_files import read_text
from ...results.conv_shape import ConvRow
from .fields import KNOWN, field_named, row_of

Lines = list[tuple[int, list[str]]]  # (line number, cells)


def read_table(path: Path) -> list[ConvRow]:
    (header_line, titles), *lines = _from_header(path)
    fields = [field_named(title) for title in titles]
    for title, field in zip(titles, fields, strict=True):
        if field is None or (field and fields.count(field) > 1):
            problem = f"is not known; use {KNOWN}" if field is None else "occurs twice; keep one"
            raise UsageError(f"{path}, line {header_line}: the column '{title.strip()}' {problem}")
    width = max(place for place, title in enumerate(titles, 1) if title.strip())
    rows: list[ConvRow] = []
    for line, cells in lines:
        named = {field or "": cell for field, cell in zip(fields, cells, strict=False)}
        is_comment = "".join(cells[:1]).lstrip().startswith("#") and not named.get("K", "").strip()
        if cells == titles or is_comment or not any(named[key].strip() for key in named if key):
            continue
        with errors_about(f"{path}, row {len(rows) + 1} (line {line})"):
            if "".join(cells[width:]).strip():
                raise UsageError("it has more cells than the header; quote lists with commas")
            rows.append(row_of(named, path.stem, len(rows) + 1))
    if not rows:
        raise UsageError(f"{path} has no row under its header; add a shape")
    return rows


def _from_header(path: Path) -> Lines:
    """Returns the lines from the header row on, skipping any titles above the table."""
    text = read_text(path)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter_of(text), skipinitialspace=True)
    try:
        lines = [(reader.line_num, cells) for cells in reader]
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: {error}; check its quotes") from error
    for index, (_, cells) in enumerate(lines):
        if len(set(map(field_named, cells)) - {None, "", "name"}) >= 3:
            return lines[index:]
    raise UsageError(
        f"{path} has no header such as Cpg,Fpg,I,K; save the table as CSV with one, or give a "
        "model to --from-model"
    )
