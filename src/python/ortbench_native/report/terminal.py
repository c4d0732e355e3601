"""Renders a view for the terminal."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TextIO

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from ..core.text import printable
from .document import Code, Histogram, Line, Pairs, Part, Table

_STYLES = {
    "title": "bold",
    "plain": "",
    "note": "dim",
    "advice": "green",
    "warning": "yellow",
    "error": "red",
}
_BAR_WIDTH = 40
_PIPE_WIDTH = 10_000  # a pipe has no edge to wrap at
_ASCII = str.maketrans(
    {"µ": "u", "±": "+-", "≥": ">=", "≤": "<=", "×": "x", "█": "#", "▏": "|", "°": "", "→": "->"}
)


def show(parts: Iterable[Part], stream: TextIO) -> None:
    console = Console(file=stream, width=None if stream.isatty() else _PIPE_WIDTH, highlight=False)

    def text(content: str, style: str = "") -> Text:
        """Never markup: a name such as `x[bold]` stays as it is."""
        content = printable(content)
        return Text(content.translate(_ASCII) if console.options.ascii_only else content, style)

    previous: Part | None = None
    for part in parts:
        is_footnote = isinstance(part, Line) and (
            part.style == "note" or (isinstance(previous, Line) and previous.style == part.style)
        )
        if previous is not None and not is_footnote:
            console.print()
        previous = part
        if isinstance(part, Line):
            console.print(text(part.text, _STYLES[part.style]), soft_wrap=True)
            continue
        if isinstance(part, Code):
            for code in part.text.splitlines():
                console.print(text(code, "cyan"), soft_wrap=True)
            continue
        table = _empty_table(part)
        for column in table.columns:
            column.header = text(str(column.header))
        for row in _bar_rows(part) if isinstance(part, Histogram) else part.rows:
            table.add_row(*map(text, row))
        for line in console.render_lines(table, pad=False):
            joined = Text.assemble(*((segment.text, segment.style or "") for segment in line))
            joined.rstrip()
            console.print(joined, soft_wrap=True)


def _empty_table(part: Table | Pairs | Histogram) -> rich.table.Table:
    if isinstance(part, Table):
        table = rich.table.Table(
            box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
        )
        for index, title in enumerate(part.header):
            is_figure = part.figures_from is not None and index >= part.figures_from
            justify: rich.console.JustifyMethod = "right" if is_figure else "left"
            # Folding, never an ellipsis: a cut name or figure would mislead.
            table.add_column(title, justify=justify, overflow="fold")
        return table
    grid = rich.table.Table.grid(padding=(0, 2))
    if isinstance(part, Pairs):
        grid.add_column(style="bold", no_wrap=True)
        grid.add_column(overflow="fold")
    else:
        grid.add_column(justify="right", no_wrap=True)
        grid.add_column(style="cyan", overflow="crop")
        grid.add_column(justify="right", no_wrap=True)
    return grid


def _bar_rows(histogram: Histogram) -> list[tuple[str, str, str]]:
    tallest = max(count for _, count in histogram.bars)
    return [
        (label, "█" * round(_BAR_WIDTH * count / tallest) or "▏" * (count > 0), f"{count:,}")
        for label, count in histogram.bars
    ]
