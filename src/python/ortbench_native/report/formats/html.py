"""One page with charts, which works offline."""

import base64
import gzip
import itertools
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2
import msgspec

from ...core.errors import BenchmarkError
from ...core.text import printable
from ...records import Report, machines_of
from ..document import Histogram, Line, Part
from ..figures import few_runs_note
from ..fitting import pieces
from ..html import facts, latency_charts, ratio_charts, scaling_charts
from ..html.plotting import Panel
from ..labels import shared_conditions
from ..views import View, view_of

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
    tuning = view.report.tuning
    yield from latency_charts.panels(
        view.results, view.case_names(), tuning.winner if tuning else ""
    )


def _laid_out(panels: list[Panel]) -> list[tuple[Panel, bool]]:
    """Says of each panel whether it takes the whole width. Single charts are placed in pairs."""
    placed = []
    for is_lone, members in itertools.groupby(panels, lambda panel: len(panel.charts) == 1):
        run = list(members)
        placed += [
            (each, not is_lone or (n == 0 and len(run) % 2 == 1)) for n, each in enumerate(run)
        ]
    return placed


def _is_said(part: Part, header: tuple[str, str]) -> bool:
    """The page has a header and a distribution chart of its own."""
    is_in_header = isinstance(part, Line) and any(text.endswith(part.text) for text in header)
    return is_in_header or isinstance(part, Histogram)


def _section(report: Report) -> dict[str, Any]:
    view, results = view_of(report), report.results
    # The table of every case already holds all that a plain sweep's table does.
    is_sweep = type(view) is View and len(results) > 1
    headline, conditions = header = view.headline(), shared_conditions(results) if results else ""
    notes = few_runs_note(results, "p50", "p90", "p99")
    return {
        "kind": view.kind,
        "headline": headline,
        "conditions": conditions,
        "shapes": list(view.shapes()),
        "advice": [*view.gate_lines(), *view.advice()],
        "panels": _laid_out(list(_panels(view, is_sweep))),
        "details": [] if is_sweep else [p for p in view.details() if not _is_said(p, header)],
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
    """Packing halves the page's size, and keeps a user's name from ending a script."""
    return base64.b64encode(gzip.compress(content, 6, mtime=0)).decode()


@cache
def _plotly() -> str:
    """Reads the script from Plotly's package, which would be slow to import."""
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise BenchmarkError("--html needs Plotly; run 'pip install plotly'")
    script = Path(spec.origin).with_name("package_data") / "plotly.min.js"
    return _packed(script.read_bytes())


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
        "pieces": lambda table: pieces(table, _TABLE_CHARACTERS),
        "kind": lambda part: type(part).__name__,
    }
    return environment.get_template(f"{name}.html.j2")


def fragment(parts: Sequence[Part]) -> str:
    """For a notebook's cell."""
    return _template("notebook").render(parts=parts)


def render(*reports: Report) -> bytes:
    assets = {name: (_FOLDER / f"page.{name}").read_text("utf-8") for name in ("css", "js")}
    page = _template("page")
    text = page.render(sections=list(map(_section, reports)), plotly=_plotly(), **assets)
    return text.encode(errors="backslashreplace")
