"""One page with charts, which works offline."""

from __future__ import annotations

import base64
import gzip
import itertools
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2
import msgspec

from ...core.errors import BenchmarkError
from ...core.text import printable
from ...records import Report, machines_of
from .. import views
from ..document import Histogram, Line, Part
from ..headline import headline
from ..html import facts, kernel_charts, latency_charts, scaling_charts, verdict_charts
from ..html.plotting import Panel
from ..labels import case_names, shared_conditions
from ..sections import profile as profile_view
from ..sections import tuning as tuning_view
from ..sections.results import UNSUPPORTED_NOTE

_FOLDER = Path(__file__).parents[1] / "html"
_MOST_NODES = 2000


def _panels(report: Report) -> Iterator[Panel]:
    """What the command was for comes first."""
    yield from kernel_charts.operators(report)
    yield from kernel_charts.roofline(report)
    if report.kind == "tune":
        yield from verdict_charts.tuning(report)
    if report.kind == "overhead":
        yield from verdict_charts.overhead(report)
    yield from verdict_charts.comparisons(report)
    if report.kind != "tune":
        yield from scaling_charts.panels(report.results)
    if _is_sweep(report):
        yield from latency_charts.overview(report.results)
    yield from latency_charts.panels(report.results, _names(report))


def _names(report: Report) -> list[str]:
    return tuning_view.trial_names(report) if report.kind == "tune" else case_names(report.results)


def _laid_out(panels: list[Panel]) -> list[tuple[Panel, bool]]:
    """Each with whether it takes the whole width. Lone charts stand in twos."""
    placed = []
    for is_lone, members in itertools.groupby(panels, lambda panel: len(panel.charts) == 1):
        run = list(members)
        placed += [
            (each, not is_lone or (n == 0 and len(run) % 2 == 1)) for n, each in enumerate(run)
        ]
    return placed


def _is_sweep(report: Report) -> bool:
    is_plain = report.kind in ("run", "device") or not (report.comparisons or report.variants)
    return len(report.results) > 1 and is_plain and report.kind not in ("tune", "conv", "profile")


def _details(report: Report) -> list[Part]:
    """The terminal's view, less what the page has said already."""
    if report.kind == "profile" and report.profiles:
        return list(profile_view.details(report, _MOST_NODES))
    if _is_sweep(report):
        return []
    parts = [part for part in views.answer(report) if not isinstance(part, Histogram)]
    said = headline(report), shared_conditions(report.results) if report.results else ""
    return [
        part
        for part in parts[0 if report.variants else 1 :]
        if not (isinstance(part, Line) and any(each.endswith(part.text) for each in said))
    ]


def _failures(report: Report) -> Iterator[tuple[str, str | None]]:
    for name, result in zip(_names(report), report.results, strict=True):
        if result.status != "ok":
            yield name, result.error
    with_rows = {result.workload.transformer for result in report.results}
    for variant in report.variants:
        if variant.error and (form := variant.transformer) not in with_rows:
            yield f"{form.model} ({form.label})", variant.error


def _section(report: Report) -> dict[str, Any]:
    results = report.results
    cases: list[Part] = [facts.cases_table(results)] if results else []
    if any({"p50", "p90", "p99"} & set(each.unsupported_percentiles) for each in results):
        cases.append(UNSUPPORTED_NOTE)
    is_profile = report.kind == "profile"
    return {
        "kind": report.kind,
        "headline": headline(report),
        "conditions": shared_conditions(results) if results else "",
        "advice": list(profile_view.advice_lines(report)) if is_profile else [],
        "panels": _laid_out(list(_panels(report))),
        "details": _details(report),
        "cases": cases,
        "warnings": [
            line.text.removeprefix("warning: ")
            for line in views.problems(report)
            if line.style == "warning"
        ],
        "failures": list(_failures(report)),
        "machines": [facts.machine_facts(each, results) for each in machines_of(report)],
        "command": report.environment.command,
    }


def _packed(content: bytes) -> str:
    """It makes the page less than half the size, and no name in it can end a script."""
    return base64.b64encode(gzip.compress(content, 6, mtime=0)).decode()


@cache
def _plotly() -> str:
    """From its package, which is slow to import."""
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise BenchmarkError("--html needs Plotly; run 'pip install plotly'")
    script = Path(spec.origin).with_name("package_data") / "plotly.min.js"
    return _packed(script.read_bytes())


def render(*reports: Report) -> bytes:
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
        "kind": lambda part: type(part).__name__,
    }
    assets = {name: (_FOLDER / f"page.{name}").read_text("utf-8") for name in ("css", "js")}
    page = environment.get_template("page.html.j2")
    text = page.render(sections=list(map(_section, reports)), plotly=_plotly(), **assets)
    return text.encode(errors="backslashreplace")
