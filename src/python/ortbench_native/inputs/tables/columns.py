"""Chooses the columns that feed an input, and refuses where the choice would be a guess."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from functools import cached_property

from ...core.errors import UsageError
from ...core.tensors import Port
from ...core.text import listing
from .numbers import is_missing, is_number
from .table import Table, plain

_INDEX = re.compile(r"|unnamed.*|_*index(_level_\d+_*)?|idx|id|uuid|guid|row_?(id|num(ber)?)")
_LABEL = re.compile(r"labels?|target|class")
_TEXT = re.compile(r"text|sentence|content")
_PROSE = re.compile(r"[^\W\d]\S*\s+\S*[^\W\d]|[^\x00-\u2e7f]{4}")  # two words, or Asian script
_IDENTIFIER = re.compile(r"(?=.*\d)[-\w:./]+", re.A)
_ROWS_INSPECTED = 50


def width_of(port: Port) -> int | None:
    axes = (port.shape or ())[1:]
    sizes = [axis for axis in axes if isinstance(axis, int)]
    return math.prod(sizes) if len(sizes) == len(axes) else None


class Columns:
    """Looks up and classifies a table's columns. A column is identified by its index."""

    def __init__(self, table: Table, outputs: Collection[str]) -> None:
        self._table, self._outputs = table, set(map(plain, outputs))
        self._plain = list(map(plain, table.names))
        self._by_plain = {name: place for place, name in enumerate(self._plain)}
        self._by_name = {name: place for place, name in enumerate(table.names)}

    def has(self, name: str) -> bool:
        return plain(name) in self._by_plain

    def named(self, name: str) -> int:
        if not self.has(name):
            raise UsageError(
                f"the table has no column '{name}', only {listing(self._table.names)}; rename "
                "one, or name the columns with --columns"
            )
        return self._by_name.get(name, self._by_plain[plain(name)])

    def asked(self, text: str) -> list[int]:
        """Returns the columns that --columns lists. An item is a name, or a range such as a..z."""
        places: list[int] = []
        for item in text.split(","):
            first, _, last = (item, "", "") if self.has(item) else item.partition("..")
            start, end = self.named(first), self.named(last or first)
            if start > end:
                raise UsageError(f"--columns {item} runs backwards; swap its ends")
            places += range(start, end + 1)
        return places

    def listed(self, places: Sequence[int]) -> str:
        return listing(self._table.names[place] or "(unnamed)" for place in places)

    def _cells(self, place: int) -> list[object]:
        cells = (row[place] for row in self._table.first_rows[:_ROWS_INSPECTED])
        return [cell for cell in cells if not is_missing(cell)]

    def holds_lists(self, place: int) -> bool:
        return any(isinstance(cell, list | tuple) for cell in self._cells(place))

    def _holds_numbers(self, place: int) -> bool:
        """Whether at least half of the cells are numbers. Any others are refused when read."""
        cells = self._cells(place)
        return 2 * sum(map(is_number, cells)) >= len(cells)

    @cached_property
    def _labels(self) -> set[int]:
        return {n for n, name in enumerate(self._plain) if _LABEL.fullmatch(name)}

    @cached_property
    def _usable(self) -> list[int]:
        """The columns that may be fed: all except an index, labels and the model's outputs.

        A column named y may be a feature or the label, so it is kept for `features` to decide.
        """
        return [
            place
            for place, name in enumerate(self._plain)
            if not _INDEX.fullmatch(name)
            and place not in self._labels
            and (name == "y" or name not in self._outputs)
        ]

    def features(self, port: Port) -> list[int]:
        """Returns the columns to feed to a model's only input, which may take many columns."""
        width, is_text = width_of(port), port.dtype == "string"
        if width == 1 and is_text:
            return [self.text()]
        lists = [place for place in self._usable if self.holds_lists(place)]
        if len(lists) == 1:
            return lists
        places = [place for place in self._usable if is_text or self._holds_numbers(place)]
        y = self._by_plain.get("y")
        if y in places and not (self._labels or self.has("z")):
            if width is None:
                raise UsageError("its column y could be a feature or the label; give --columns")
            if len(places) > width:
                places.remove(y)
        if not places or lists or width not in (None, len(places)):
            found = f"{len(places):,} such columns"
            if places:
                found += f" ({self.listed(places)})"
            raise UsageError(
                f"input '{port.name}' takes {width or 'some'} numbers, but the table has {found} "
                "besides any index and label; name the model's with --columns, in its order"
            )
        return places

    def count_kinds(self, asked: str | None) -> tuple[int, int]:
        """Returns how many of the candidate columns hold text, and how many hold numbers."""
        places = self.asked(asked) if asked else self._usable
        numeric = sum(self._holds_numbers(n) or self.holds_lists(n) for n in places)
        return len(places) - numeric, numeric

    def text(self) -> int:
        places = [place for place in self._usable if not self._holds_numbers(place)]
        named = [place for place in places if _TEXT.fullmatch(self._plain[place])]
        prose = [place for place in places if self._mostly(place, _PROSE.search)]
        words = [place for place in places if not self._mostly(place, _IDENTIFIER.fullmatch)]
        found = named or prose or words
        if len(found) != 1:
            problem = f"{self.listed(found)} could each be the text" if found else "it has no text"
            raise UsageError(f"{problem}; name one column, or a pair, with --columns")
        return found[0]

    def _mostly(self, place: int, test: Callable[[str], object]) -> bool:
        cells = self._cells(place)
        return 2 * sum(bool(test(str(cell).strip())) for cell in cells) >= len(cells)
