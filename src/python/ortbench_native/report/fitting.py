"""Fits a table into a width, without ever cutting a name or a figure."""

from collections.abc import Callable, Iterator, Sequence

from .document import Table

GAP = 2
_MIN_PROSE_WIDTH = 24
Measure = Callable[[str], int]


def _is_prose(table: Table, column: int) -> bool:
    is_figure = table.figures_from is not None and column >= table.figures_from
    return not is_figure or any(len(row[column]) > 2 * _MIN_PROSE_WIDTH - 12 for row in table.rows)


def _natural_widths(table: Table, measure: Measure) -> list[int]:
    return [max(map(measure, column)) for column in zip(table.header, *table.rows, strict=True)]


def _minimum_widths(table: Table, measure: Measure) -> list[int]:
    """Returns the narrowest width of each column, given that prose can wrap between words."""
    widths = _natural_widths(table, measure)
    for column, width in enumerate(widths):
        if _is_prose(table, column) and width > _MIN_PROSE_WIDTH:
            words = (word for row in table.rows for word in row[column].split())
            longest = min(max(map(measure, words), default=0), 2 * _MIN_PROSE_WIDTH)
            widths[column] = max(longest, measure(table.header[column]), _MIN_PROSE_WIDTH)
    return widths


def _total_width(widths: Sequence[int]) -> int:
    return sum(widths) + GAP * (len(widths) - 1)


def column_widths(table: Table, room: int, measure: Measure = len) -> list[int]:
    """Returns the column widths, narrowing the widest prose columns first to fit `room`."""
    widths, minimum = _natural_widths(table, measure), _minimum_widths(table, measure)
    for _ in range(_total_width(widths) - room):
        if not (shrinkable := [n for n, width in enumerate(widths) if width > minimum[n]]):
            break
        widths[max(shrinkable, key=widths.__getitem__)] -= 1
    return widths


def split_table(table: Table, room: int, measure: Measure = len) -> Iterator[Table]:
    """Splits a table by columns if it is wider than `room` even with its prose wrapped.

    Each piece repeats the label columns.
    """
    minimum = _minimum_widths(table, measure)
    labels = list(range(1 if table.figures_from is None else table.figures_from))
    if _total_width(minimum) <= room or len(labels) >= len(minimum):
        yield table
        return
    groups: list[list[int]] = [[]]
    for column in range(len(labels), len(minimum)):
        if groups[-1] and _total_width([minimum[n] for n in (*labels, *groups[-1], column)]) > room:
            groups.append([])
        groups[-1].append(column)
    for group in groups:
        header, *rows = ([row[n] for n in labels + group] for row in (table.header, *table.rows))
        yield Table(header, rows, table.figures_from)
