"""Chooses the parts that show a report."""

from __future__ import annotations

from collections.abc import Iterator

from ..records import Report
from . import results_view
from .document import Line, Part


def answer(report: Report) -> Iterator[Part]:
    results = report.results
    if len(results) > 1:
        yield from results_view.sweep(results)
    elif results and results[0].status == "ok" and results[0].latency_ns:
        yield from results_view.detail(results[0])


def problems(report: Report) -> Iterator[Line]:
    for notice in report.warnings:
        yield Line(f"warning: {notice.message}", "warning")
    yield from results_view.problems(report.results)
