"""Chooses the parts that show a report."""

from __future__ import annotations

from collections.abc import Iterator

from ..records import Report
from .document import Line, Part
from .sections import comparison as comparison_view
from .sections import conv as conv_view
from .sections import profile as profile_view
from .sections import results as results_view
from .sections import transformers as transformers_view
from .sections import tuning as tuning_view


def answer(report: Report) -> Iterator[Part]:
    results = report.results
    if report.kind == "tune" and results:
        yield from tuning_view.parts(report)
    elif report.kind == "profile" and report.profiles:
        yield from profile_view.parts(report)
    elif report.kind == "transformers":
        yield from transformers_view.parts(report)
    elif report.kind == "conv" and results:
        yield from conv_view.parts(report)
    elif report.comparisons and report.kind == "overhead":
        yield from comparison_view.overhead(report)
    elif report.comparisons:
        yield from comparison_view.comparisons(report)
    elif len(results) > 1:
        yield from results_view.sweep(results)
    elif results and results[0].status == "ok" and results[0].latency_ns:
        yield from results_view.detail(results[0])


def problems(report: Report) -> Iterator[Line]:
    for notice in report.warnings:
        yield Line(f"warning: {notice.message}", "warning")
    yield from transformers_view.problems(report)
    explained = {variant.transformer for variant in report.variants if variant.error}
    results = [result for result in report.results if result.workload.transformer not in explained]
    # A search's warnings are all about its winner, which needs no naming.
    yield from results_view.problems(results, name_warnings=report.kind != "tune")
