"""Numbers as spreadsheets write them, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

_MISSING = ("", "na", "n/a", "#n/a", "null", "none", "nan", "?")
_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(_MISSING, math.nan)
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other} '\xa0\u202f]\d{{3}})+(\{mark}\d*)?")
    for mark, other in (".,", ",.")
}


class Ambiguous(ValueError):
    """The text is another number with a decimal comma than with a decimal point."""


def is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and cell.strip().lower() in _MISSING)


def readings(cell: Any) -> dict[str, float]:
    """The cell's value under each decimal mark with which it is a number."""
    text = str(cell).strip().lower().replace("\N{MINUS SIGN}", "-")
    if text in _WORDS:
        return dict.fromkeys(".,", _WORDS[text])
    found = {}
    for mark, other in (".,", ",."):
        digits = re.sub(rf"[^-+\d{mark}]", "", text) if _GROUPED[mark].fullmatch(text) else text
        if other not in digits and "_" not in digits:
            with suppress(ValueError):
                found[mark] = float(digits.replace(mark, "."))
    return found


def is_number(cell: Any) -> bool:
    return not is_missing(cell) and bool(readings(cell))


def marks_shown(cells: Iterable[Any]) -> set[str]:
    """The decimal marks that some cell can only be read with."""
    return {mark for found in map(readings, cells) if len(found) == 1 for mark in found}


def number(cell: Any, mark: str | None, delimiter: str | None) -> float:
    """`mark` is the table's decimal mark, if its first rows show one."""
    found = readings(cell)
    if mark or not found:
        if mark not in found:
            raise ValueError
        return found[mark]
    values = set(found.values())
    # Those who write 1.200 for twelve hundred also separate their cells with semicolons.
    if len(values) > 1 and not math.isnan(found["."]) and ("," in cell or delimiter == ";"):
        raise Ambiguous
    return found.get(".", values.pop())
