"""One page with charts, which works offline."""

import base64
import gzip
import itertools
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import msgspec

from ... import _core
from ...core.text import printable
from ...results.records import machines_of
from ..document import Histogram, Part
from ..figures import few_runs_note, supported_titles
from ..fitting import split_table
from ..html import facts, latency_charts, memory_charts, ratio_charts, scaling_charts
from ..html.plotting import Panel
from ..views import View

_FOLDER = Path(__file__).parents[1] / "html"
_TABLE_CHARACTERS = 145  # what fits in a window of 1,300 pixels, in a wide font


def _panels(view: View, is_sweep: bool) -> Iterator[Panel]:
    yield from view.charts()
    if view.shows_ratios:
        yield from ratio_charts.panels(view.report)
    if view.shows_scaling:
        yield from scaling_charts.panels(view.measured)
    if is_sweep:
        yield from latency_charts.overview(view.results, view.case_names())
    yield from memory_charts.panels(view.results, view.case_names())
    tuning = view.report.tuning
    yield from latency_charts.panels(
        view.results, view.case_names(), tuning.winner if tuning else ""
    )


def _with_full_width_flags(panels: list[Panel]) -> list[tuple[Panel, bool]]:
    """Pairs each panel with whether it takes the page's full width.

    Consecutive panels with one chart each are placed two to a row. If their number is odd, the
    first takes the full width.
    """
    placed = []
    for has_one_chart, members in itertools.groupby(panels, lambda panel: len(panel.charts) == 1):
        run = list(members)
        for index, each in enumerate(run):
            is_unpaired = index == 0 and len(run) % 2 == 1
            placed.append((each, not has_one_chart or is_unpaired))
    return placed


def _section(view: View) -> dict[str, Any]:
    report, results = view.report, view.results
    # The table of every case already holds all that a plain sweep's table does.
    is_sweep = type(view) is View and len(results) > 1
    details = [part for part in view.page_parts() if not isinstance(part, Histogram)]
    notes = few_runs_note(results, *supported_titles(results, "p50", "p90", "p99"))
    return {
        "kind": view.kind,
        "headline": view.gate_word() + view.headline(),
        "answers": list(view.further_answers()),
        "conditions": view.conditions(),
        "shapes": list(view.shapes()),
        "advice": [*view.gate_lines(), *view.advice()],
        "panels": _with_full_width_flags(list(_panels(view, is_sweep))),
        "details": [] if is_sweep else details,
        "cases": [facts.cases_table(results), *notes] if results else [],
        "warnings": [
            line.text.removeprefix("warning: ")
            for line in view.problems()
            if line.style == "warning"
        ],
        "failures": list(view.failures()),
        "machines": [facts.machine_facts(each, results) for each in machines_of(report)],
        "command": report.environment.command,
    }


def _packed(content: bytes) -> str:
    """Compresses with gzip and encodes in base64.

    This halves the page's size, and keeps a user-supplied name from closing the <script> element.
    """
    return base64.b64encode(gzip.compress(content, 6, mtime=0)).decode()


@cache
def _plotly() -> str:
    """Returns Plotly's script, packed. The build installs it beside the extension module."""
    return _packed(Path(_core.__file__).with_name("plotly.min.js").read_bytes())


def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "packed": lambda figures: _packed(msgspec.json.encode(figures)),
        "text": printable,
        "pieces": lambda table: split_table(table, _TABLE_CHARACTERS),
        "kind": lambda part: type(part).__name__,
    }
    return environment.get_template(f"{name}.html.j2")


def fragment(parts: Sequence[Part]) -> str:
    """Renders the parts as an HTML fragment for a notebook cell."""
    return _template("notebook").render(parts=parts)


def render(*views: View) -> bytes:
    assets = {name: (_FOLDER / f"page.{name}").read_text("utf-8") for name in ("css", "js")}
    page = _template("page")
    text = page.render(sections=list(map(_section, views)), plotly=_plotly(), **assets)
    return text.encode(errors="backslashreplace")
