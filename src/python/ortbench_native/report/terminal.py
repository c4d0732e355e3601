"""Renders a view for the terminal."""

import itertools
import os
import shutil
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from rich.cells import cell_len, chop_cells

from ..core.text import printable
from . import fitting
from .document import Code, Histogram, Line, Pairs, Part, Table

_STYLES = {"title": "bold", "note": "dim", "advice": "green", "warning": "yellow", "error": "red"}
_BAR_WIDTH = 40
_NO_LIMIT = 1_000_000
_PIPED_INPUTS_WIDTH = 120
_ASCII = str.maketrans({
    "µ": "u", "±": "+-", "≥": ">=", "≤": "<=", "×": "x", "█": "#", "▏": "|", "°": "", "→": "->",
    "─": "-",
})  # fmt: skip
Styled = tuple[str, str]  # a line of text, and the name of its style in rich


def show(parts: Iterable[Part], stream: TextIO, width: int | None = None) -> None:
    """Writes the parts to the stream, fitting them to the terminal's width.

    A pipe has no width limit, unless `width` or the COLUMNS variable sets one.
    """
    if stream.isatty() or "COLUMNS" in os.environ:
        width = width or shutil.get_terminal_size().columns
    lines, previous = list[Styled](), None
    for part in parts:
        if previous is not None and not _follows_directly(part, previous):
            lines.append(("", ""))
        lines += _lines(_encodable(part, stream), width)
        previous = part
    if stream.isatty() or os.environ.get("FORCE_COLOR"):
        _write_in_colour(lines, stream)
    else:
        stream.writelines(f"{_text_for_stream(stream, text)}\n" for text, _ in lines)
    stream.flush()


def _follows_directly(part: Part, previous: Part) -> bool:
    """Returns whether no blank line comes between two parts."""
    if not isinstance(part, Line):
        return False
    if part.style == "note":
        return True
    if not isinstance(previous, Line):
        return False
    return previous.style == part.style or (previous.style, part.style) == ("title", "plain")


def _text_for_stream(stream: TextIO, text: str) -> str:
    return text if (stream.encoding or "utf").lower().startswith("utf") else text.translate(_ASCII)


def _encodable(part: Part, stream: TextIO) -> Part:
    """Converts a part's cells to their final text, so that their widths are measured correctly."""

    def cells(row: Sequence[str]) -> list[str]:
        return [_text_for_stream(stream, printable(cell)) for cell in row]

    if isinstance(part, Table):
        return part._replace(header=cells(part.header), rows=list(map(cells, part.rows)))
    if isinstance(part, Pairs):
        return Pairs([(name, value) for name, value in map(cells, part.rows)])
    if isinstance(part, Histogram):
        return Histogram([(_text_for_stream(stream, label), count) for label, count in part.bars])
    return part


def _write_in_colour(lines: Sequence[Styled], stream: TextIO) -> None:
    from rich.console import Console  # it is slow to import
    from rich.text import Text

    console = Console(file=stream)
    for text, style in lines:
        console.print(Text(_text_for_stream(stream, text), style), soft_wrap=True)


def _lines(part: Part, width: int | None) -> Iterator[Styled]:
    if isinstance(part, Line):
        lines = [printable(part.text)]
        if width:  # a long path stays whole, so that it can be copied
            lines = textwrap.wrap(lines[0], width, break_long_words=False, break_on_hyphens=False)
        yield from ((line, _STYLES.get(part.style, "")) for line in lines)
    elif isinstance(part, Code):
        yield from ((printable(line), "cyan") for line in part.text.splitlines())
    elif isinstance(part, Table):
        yield from _table_lines(part, width)
    elif isinstance(part, Pairs):
        widths = fitting.column_widths(Table(("", ""), part.rows), width or _NO_LIMIT, cell_len)
        yield from ((line, "") for row in part.rows for line in _row_lines(row, widths, "<<"))
    else:
        yield from _histogram_lines(part, width or _NO_LIMIT)


def _table_lines(table: Table, width: int | None) -> Iterator[Styled]:
    # In a pipe, each row stays on one line, for grep. The exception is the inputs table, whose
    # "why" column is too long for that.
    room = width or (_PIPED_INPUTS_WIDTH if "why" in table.header else _NO_LIMIT)
    for number, piece in enumerate(
        fitting.split_table(table, room, cell_len) if width else [table]
    ):
        widths = fitting.column_widths(piece, room, cell_len)
        left_aligned = len(widths) if piece.figures_from is None else piece.figures_from
        alignments = ("<" * left_aligned).ljust(len(widths), ">")
        if number:
            yield "", ""
        yield from ((line, "bold") for line in _row_lines(piece.header, widths, alignments))
        yield "─" * (sum(widths) + fitting.GAP * (len(widths) - 1)), ""
        yield from (
            (line, "") for row in piece.rows for line in _row_lines(row, widths, alignments)
        )


def _histogram_lines(histogram: Histogram, room: int) -> Iterator[Styled]:
    tallest = max(count for _, count in histogram.bars)
    label_width = max(cell_len(label) for label, _ in histogram.bars)
    count_width = len(f"{tallest:,}")
    bar_width = max(min(_BAR_WIDTH, room - label_width - count_width - 2 * fitting.GAP), 1)
    widths = label_width, bar_width, count_width
    for label, count in histogram.bars:
        bar = "█" * round(bar_width * count / tallest) or ("▏" if count else "")
        yield next(_row_lines((label, bar, f"{count:,}"), widths, "><>")), ""


def _row_lines(row: Sequence[str], widths: Sequence[int], alignments: str) -> Iterator[str]:
    for line in itertools.zip_longest(*map(_wrapped, row, widths), fillvalue=""):
        cells = []
        for text, width, alignment in zip(line, widths, alignments, strict=False):
            gap = " " * (width - cell_len(text))
            cells.append(text + gap if alignment == "<" else gap + text)
        yield (" " * fitting.GAP).join(cells).rstrip()


def _wrapped(text: str, width: int) -> list[str]:
    if cell_len(text) <= width:
        return [text]
    lines = textwrap.wrap(text, width, break_on_hyphens=False)
    return [part for line in lines for part in chop_cells(line, width)]
