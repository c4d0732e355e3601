"""Renders a view for the terminal."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from rich.cells import cell_len

from ..core.text import printable
from .document import Code, Histogram, Line, Pairs, Part, Table

_STYLES = {"title": "bold", "note": "dim", "advice": "green", "warning": "yellow", "error": "red"}
_BAR_WIDTH = 40
_PIPE_WIDTH = 10_000  # a pipe has no edge to wrap at
_ASCII = str.maketrans(
    {"µ": "u", "±": "+-", "≥": ">=", "≤": "<=", "×": "x", "█": "#", "▏": "|", "°": "", "→": "->"}
)


def show(parts: Iterable[Part], stream: TextIO, width: int | None = None) -> None:
    """A pipe needs no colour or wrapping, so it gets the same text without rich's slow import."""
    is_unicode = (stream.encoding or "utf-8").lower().startswith("utf")
    is_plain = is_unicode and not stream.isatty() and not os.environ.get("FORCE_COLOR")
    previous: Part | None = None
    for part in parts:
        is_footnote = isinstance(part, Line) and (
            part.style == "note" or (isinstance(previous, Line) and previous.style == part.style)
        )
        if previous is not None and not is_footnote:
            stream.write("\n")
        previous = part
        if is_plain:
            stream.writelines(f"{line}\n" for line in _plain_lines(part))
        else:
            _show_with_rich(part, stream)
    stream.flush()


def _plain_lines(part: Part) -> Iterator[str]:
    if isinstance(part, Line | Code):
        yield from map(printable, _text_lines(part))
        return
    header = [part.header] if isinstance(part, Table) else []
    rows = [list(map(printable, row)) for row in (*header, *_rows(part))]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for number, row in enumerate(rows):
        for index, cell in enumerate(row):
            gap = " " * (widths[index] - cell_len(cell))
            row[index] = gap + cell if _is_figure(part, index) else cell + gap
        yield "  ".join(row).rstrip()
        if header and number == 0:
            yield "─" * (sum(widths) + 2 * len(widths) - 2)


def _show_with_rich(part: Part, stream: TextIO) -> None:
    from rich import box, console, table
    from rich.text import Text

    out = console.Console(file=stream, width=None if stream.isatty() else _PIPE_WIDTH)

    def text(content: str, style: str = "") -> Text:
        """Text is never read as markup, so a name such as `x[bold]` stays as it is."""
        content = printable(content)
        return Text(content.translate(_ASCII) if out.options.ascii_only else content, style)

    if isinstance(part, Line | Code):
        style = _STYLES.get(part.style, "") if isinstance(part, Line) else "cyan"
        for content in _text_lines(part):
            out.print(text(content, style), soft_wrap=True)
        return
    grid = table.Table.grid(padding=(0, 2))
    if isinstance(part, Table):
        grid = table.Table(
            box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
        )
        for index, title in enumerate(part.header):
            # A cell is folded and never cut, because a cut name or figure would mislead.
            side: console.JustifyMethod = "right" if _is_figure(part, index) else "left"
            grid.add_column(text(title), justify=side, overflow="fold")
    elif isinstance(part, Pairs):
        grid.add_column(style="bold", no_wrap=True)
        grid.add_column(overflow="fold")
    else:
        grid.add_column(justify="right", no_wrap=True)
        grid.add_column(style="cyan", overflow="crop")
        grid.add_column(justify="right", no_wrap=True)
    for row in _rows(part):
        grid.add_row(*map(text, row))
    for line in out.render_lines(grid, pad=False):
        joined = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        joined.rstrip()
        out.print(joined, soft_wrap=True)


def _text_lines(part: Line | Code) -> list[str]:
    return part.text.splitlines() if isinstance(part, Code) else [part.text]


def _is_figure(part: Part, column: int) -> bool:
    if isinstance(part, Table):
        return part.figures_from is not None and column >= part.figures_from
    return isinstance(part, Histogram) and column != 1


def _rows(part: Table | Pairs | Histogram) -> Sequence[Sequence[str]]:
    if not isinstance(part, Histogram):
        return part.rows
    tallest = max(count for _, count in part.bars)
    return [
        (label, "█" * round(_BAR_WIDTH * count / tallest) or ("▏" if count else ""), f"{count:,}")
        for label, count in part.bars
    ]
