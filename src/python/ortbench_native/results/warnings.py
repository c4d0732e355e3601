"""Makes a warning from its row in the table, worded for the command line or for Python."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from ..core.text import printable
from .records import Notice, Part, Report
from .warning_table import WARNINGS

Warned = TypeVar("Warned", Part, Report)


class Audience(NamedTuple):
    """Describes who will read a warning, so that advice they cannot follow is left out."""

    command: str = ""
    options: frozenset[str] | None = None  # the command's options; None allows every option
    is_python: bool = False


class _NotAvailable(Exception):
    """A step names an option that the audience lacks, or the command that they are running."""


class _Flag(NamedTuple):
    name: str
    audience: Audience

    def __format__(self, value: str) -> str:
        """`{flag.graph:on}` gives `--graph on`, or `graph=True` in Python."""
        options = self.audience.options
        if options is not None and self.name not in options:
            raise _NotAvailable
        if not self.audience.is_python:
            return f"--{self.name.replace('_', '-')} {value}".rstrip()
        if not value:
            return f"`{self.name}`"
        key, sign, item = value.partition("=")
        given = {key: item} if sign else {"on": True, "off": False}.get(value, value)
        return f"`{self.name}={given!r}`"


class _Flags(NamedTuple):
    audience: Audience

    def __getattr__(self, name: str) -> _Flag:
        return _Flag(name, self.audience)


class _Commands(NamedTuple):
    audience: Audience

    def __getattr__(self, name: str) -> str:
        if name == self.audience.command:
            raise _NotAvailable
        return f"`{name}()`" if self.audience.is_python else f"'ortbench {name}'"


def warning(code: str, **fields: object) -> Notice:
    """Builds the warning with this code. A field that is False or None counts as empty."""
    texts = {
        name: "" if v is None or v is False else printable(str(v)) for name, v in fields.items()
    }
    return Notice(code, _message(code, texts, Audience()), texts)


def _message(code: str, fields: Mapping[str, str], audience: Audience) -> str:
    kind, steps = WARNINGS[code], []
    for step in kind.steps:
        text, condition = (step, "") if isinstance(step, str) else step
        if not condition or fields[condition]:
            with suppress(_NotAvailable):
                names = {"flag": _Flags(audience), "command": _Commands(audience)}
                steps.append(text.format(**fields, **names))
    seen = kind.seen.format(**fields)
    return f"{seen}; {', or '.join(steps)}" if steps else seen


def reworded(record: Warned, audience: Audience) -> Warned:
    """Returns a report or a part, with the advice of all its warnings fitted to the audience."""

    def fitted(notice: Notice) -> Notice:
        try:
            return replace(notice, message=_message(notice.code, notice.fields, audience))
        except KeyError:  # another release saved it, with another code or other fields
            return notice

    rows = (replace(row, warnings=tuple(map(fitted, row.warnings))) for row in record.results)
    return replace(record, results=tuple(rows), warnings=tuple(map(fitted, record.warnings)))
