"""Fits a table into a width, without ever cutting a name or a figure."""

from collections.abc import Callable, Iterator, Sequence

from .document import Table

GAP = 2
_NARROWEST_PROSE = 24
Measure = Callable[[str], int]


def _is_prose(table: Table, column: int) -> bool:
    is_figure = table.figures_from is not None and column >= table.figures_from
    return not is_figure or any(len(row[column]) > 2 * _NARROWEST_PROSE - 12 for row in table.rows)


def _natural_widths(table: Table, measure: Measure) -> list[int]:
    return [max(map(measure, column)) for column in zip(table.header, *table.rows, strict=True)]


def _least_widths(table: Table, measure: Measure) -> list[int]:
    """Prose wraps between its words."""
    widths = _natural_widths(table, measure)
    for column, width in enumerate(widths):
        if _is_prose(table, column) and width > _NARROWEST_PROSE:
            words = (word for row in table.rows for word in row[column].split())
            longest = min(max(map(measure, words), default=0), 2 * _NARROWEST_PROSE)
            widths[column] = max(longest, measure(table.header[column]), _NARROWEST_PROSE)
    return widths


def _total(widths: Sequence[int]) -> int:
    return sum(widths) + GAP * (len(widths) - 1)


def column_widths(table: Table, room: int, measure: Measure = len) -> list[int]:
    """The widest prose gives way first."""
    widths, least = _natural_widths(table, measure), _least_widths(table, measure)
    for _ in range(_total(widths) - room):
        if not (spare := [n for n, width in enumerate(widths) if width > least[n]]):
            break
        widths[max(spare, key=widths.__getitem__)] -= 1
    return widths


def pieces(table: Table, room: int, measure: Measure = len) -> Iterator[Table]:
    """A table that is too wide even so becomes several, each with the rows' labels."""
    least = _least_widths(table, measure)
    labels = list(range(1 if table.figures_from is None else table.figures_from))
    if _total(least) <= room or len(labels) >= len(least):
        yield table
        return
    groups: list[list[int]] = [[]]
    for column in range(len(labels), len(least)):
        if groups[-1] and _total([least[n] for n in (*labels, *groups[-1], column)]) > room:
            groups.append([])
        groups[-1].append(column)
    for group in groups:
        header, *rows = ([row[n] for n in labels + group] for row in (table.header, *table.rows))
        yield Table(header, rows, table.figures_from)
