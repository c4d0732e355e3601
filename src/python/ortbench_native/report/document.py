"""The parts of a view. The terminal and Markdown each render the same parts their own way."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple


class Line(NamedTuple):
    text: str
    style: Literal["title", "plain", "note", "advice", "warning", "error"] = "plain"


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    figures_from: int | None = None  # columns from this one on are aligned right


class Pairs(NamedTuple):
    rows: Sequence[tuple[str, str]]


class Histogram(NamedTuple):
    bars: Sequence[tuple[str, int]]


class Code(NamedTuple):
    language: str
    text: str


Part = Line | Table | Pairs | Histogram | Code
