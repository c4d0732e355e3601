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
_ENDLESS, _PIPED_INPUTS_WIDTH = 1_000_000, 120
_ASCII = str.maketrans({
    "µ": "u", "±": "+-", "≥": ">=", "≤": "<=", "×": "x", "█": "#", "▏": "|", "°": "", "→": "->",
    "─": "-",
})  # fmt: skip
Styled = tuple[str, str]  # a line, and its style in rich's words


def show(parts: Iterable[Part], stream: TextIO, width: int | None = None) -> None:
    """Tables are fitted to the terminal. A pipe has no edge, unless COLUMNS gives it one."""
    if stream.isatty() or "COLUMNS" in os.environ:
        width = width or shutil.get_terminal_size().columns
    lines, previous = list[Styled](), None
    for part in parts:
        is_footnote = isinstance(part, Line) and (
            part.style == "note" or (isinstance(previous, Line) and previous.style == part.style)
        )
        if previous is not None and not is_footnote:
            lines.append(("", ""))
        lines += _lines(_encodable(part, stream), width)
        previous = part
    if stream.isatty() or os.environ.get("FORCE_COLOR"):
        _write_in_colour(lines, stream)
    else:
        stream.writelines(f"{_for(stream, text)}\n" for text, _ in lines)
    stream.flush()


def _for(stream: TextIO, text: str) -> str:
    return text if (stream.encoding or "utf").lower().startswith("utf") else text.translate(_ASCII)


def _encodable(part: Part, stream: TextIO) -> Part:
    """Cells get their final text before their widths are measured."""

    def cells(row: Sequence[str]) -> list[str]:
        return [_for(stream, printable(cell)) for cell in row]

    if isinstance(part, Table):
        return part._replace(header=cells(part.header), rows=list(map(cells, part.rows)))
    if isinstance(part, Pairs):
        return Pairs([(name, value) for name, value in map(cells, part.rows)])
    if isinstance(part, Histogram):
        return Histogram([(_for(stream, label), count) for label, count in part.bars])
    return part


def _write_in_colour(lines: Sequence[Styled], stream: TextIO) -> None:
    from rich.console import Console  # it is slow to import
    from rich.text import Text

    console = Console(file=stream)
    for text, style in lines:
        console.print(Text(_for(stream, text), style), soft_wrap=True)


def _lines(part: Part, width: int | None) -> Iterator[Styled]:
    if isinstance(part, Line):
        yield printable(part.text), _STYLES.get(part.style, "")
    elif isinstance(part, Code):
        yield from ((printable(line), "cyan") for line in part.text.splitlines())
    elif isinstance(part, Table):
        yield from _table_lines(part, width)
    elif isinstance(part, Pairs):
        widths = fitting.column_widths(Table(("", ""), part.rows), width or _ENDLESS, cell_len)
        yield from ((line, "") for row in part.rows for line in _row_lines(row, widths, "<<"))
    else:
        yield from _histogram_lines(part, width or _ENDLESS)


def _table_lines(table: Table, width: int | None) -> Iterator[Styled]:
    # In a pipe, one row stays one line for grep. Only the reasons for inputs are too long for that.
    room = width or (_PIPED_INPUTS_WIDTH if "why" in table.header else _ENDLESS)
    for number, piece in enumerate(fitting.pieces(table, room, cell_len) if width else [table]):
        widths = fitting.column_widths(piece, room, cell_len)
        sides = ("<" * (len(widths) if piece.figures_from is None else piece.figures_from)).ljust(
            len(widths), ">"
        )
        if number:
            yield "", ""
        yield from ((line, "bold") for line in _row_lines(piece.header, widths, sides))
        yield "─" * (sum(widths) + fitting.GAP * (len(widths) - 1)), ""
        yield from ((line, "") for row in piece.rows for line in _row_lines(row, widths, sides))


def _histogram_lines(histogram: Histogram, room: int) -> Iterator[Styled]:
    tallest = max(count for _, count in histogram.bars)
    ends = max(cell_len(label) for label, _ in histogram.bars), len(f"{tallest:,}")
    longest = max(min(_BAR_WIDTH, room - sum(ends) - 2 * fitting.GAP), 1)
    for label, count in histogram.bars:
        bar = "█" * round(longest * count / tallest) or ("▏" if count else "")
        yield next(_row_lines((label, bar, f"{count:,}"), (ends[0], longest, ends[1]), "><>")), ""


def _row_lines(row: Sequence[str], widths: Sequence[int], sides: str) -> Iterator[str]:
    for line in itertools.zip_longest(*map(_wrapped, row, widths), fillvalue=""):
        cells = []
        for text, width, side in zip(line, widths, sides, strict=False):
            gap = " " * (width - cell_len(text))
            cells.append(text + gap if side == "<" else gap + text)
        yield (" " * fitting.GAP).join(cells).rstrip()


def _wrapped(text: str, width: int) -> list[str]:
    if cell_len(text) <= width:
        return [text]
    lines = textwrap.wrap(text, width, break_on_hyphens=False)
    return [part for line in lines for part in chop_cells(line, width)]
