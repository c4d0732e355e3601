"""Text for a pull request or a page."""

import re
from collections.abc import Iterable

from ...core.text import printable
from ...results.records import machines_of
from ..document import Code, Line, Pairs, Part, Table
from ..labels import machine_text
from ..views import View

# An underscore inside a word does not start emphasis, so it is not escaped.
_SPECIAL = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "&#64;", "#": "&#35;"})


def _escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", printable(text)).translate(_ENTITIES)


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _rendered(part: Part) -> str:
    if isinstance(part, Line):
        marks = {"title": "### ", "advice": "- ", "warning": "> ", "error": "> "}
        return marks.get(part.style, "") + _escaped(part.text)
    if isinstance(part, Pairs):
        return "\n".join(f"- **{_escaped(name)}:** {_escaped(value)}" for name, value in part.rows)
    if isinstance(part, Table):
        first = len(part.header) if part.figures_from is None else part.figures_from
        rule = ["---:" if index >= first else "---" for index in range(len(part.header))]
        header, *rows = (_row(map(_escaped, cells)) for cells in (part.header, *part.rows))
        return "\n".join([header, _row(rule), *rows])
    if isinstance(part, Code):
        fence = max(["``", *re.findall("`+", part.text)], key=len) + "`"
        return f"{fence}{part.language}\n{part.text}\n{fence}"
    return ""


def _parts(view: View) -> list[Part]:
    footers = [Line(machine_text(machine), "note") for machine in machines_of(view.report)]
    headline, *rest = view.answer(has_details=True)
    return [headline, *view.gate_lines(), *rest, *view.problems(), *footers]


def render(*views: View) -> bytes:
    blocks = (_rendered(part) for view in views for part in _parts(view))
    return ("\n\n".join(filter(None, blocks)) + "\n").encode()
