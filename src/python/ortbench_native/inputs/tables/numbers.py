"""Numbers as spreadsheets write them, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

_MISSING = ("", "na", "n/a", "#n/a", "null", "none", "nan", "?")
_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(_MISSING, math.nan)
_WITH_THOUSANDS_SEPARATORS = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other} '\xa0\u202f]\d{{3}})+(\{mark}\d*)?")
    for mark, other in (".,", ",.")
}


class Ambiguous(ValueError):
    """The text gives different numbers when read with a decimal comma and with a decimal point."""


def is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and cell.strip().lower() in _MISSING)


def readings(cell: Any) -> dict[str, float]:
    """Returns the cell's value for each decimal mark ("." or ",") with which it can be parsed."""
    text = str(cell).strip().lower().replace("\N{MINUS SIGN}", "-")
    if text in _WORDS:
        return dict.fromkeys(".,", _WORDS[text])
    found = {}
    for mark, other in (".,", ",."):
        digits = (
            re.sub(rf"[^-+\d{mark}]", "", text)
            if _WITH_THOUSANDS_SEPARATORS[mark].fullmatch(text)
            else text
        )
        if other not in digits and "_" not in digits:
            with suppress(ValueError):
                found[mark] = float(digits.replace(mark, "."))
    return found


def is_number(cell: Any) -> bool:
    return not is_missing(cell) and bool(readings(cell))


def marks_shown(cells: Iterable[Any]) -> set[str]:
    """Returns each decimal mark that is the only one with which some cell can be parsed."""
    return {mark for found in map(readings, cells) if len(found) == 1 for mark in found}


def number(cell: Any, mark: str | None, delimiter: str | None) -> float:
    """Parses a cell. `mark` is the table's decimal mark, or None if its first rows show none."""
    found = readings(cell)
    if mark or not found:
        if mark not in found:
            raise ValueError
        return found[mark]
    values = set(found.values())
    # Locales that write 1.200 for twelve hundred also separate cells with semicolons.
    if len(values) > 1 and not math.isnan(found["."]) and ("," in cell or delimiter == ";"):
        raise Ambiguous
    return found.get(".", values.pop())
