"""The outcome of `tune`."""

from __future__ import annotations

from collections.abc import Iterator

from ...core.case import Case
from ...core.text import duration, figure
from ...records import Report, Result, Tuning
from ..document import Code, Line, Part, Table
from ..labels import name_of, shared_conditions, varying
from .comparison import interval_text
from .results import UNSUPPORTED_NOTE, percentile_text
from .snippets import cpp_snippet, python_snippet

_STAGES = {"dropped": "dropped", "search": "searched", "confirmation": "confirmed"}


def _changes(result: Result, default: Result) -> str:
    names = varying([Case(each.workload, each.settings) for each in (result, default)])
    return name_of(result, names) if names else "defaults"


def _default(report: Report) -> Result:
    wanted = report.tuning and report.tuning.default
    return next((result for result in report.results if result.id == wanted), report.results[0])


def tail_of(report: Report) -> str:
    bound = report.tuning.bound if report.tuning else None
    return bound.percentile if bound and bound.percentile != "p50" else "p99"


def latest_by_setting(report: Report) -> dict[str, Result]:
    measured = [result for result in report.results if result.status == "ok" and result.latency_ns]
    return {_changes(result, _default(report)): result for result in measured}


def trial_names(report: Report) -> list[str]:
    return [f"{_changes(each, _default(report))} ({_stage(each)})" for each in report.results]


def _stage(result: Result) -> str:
    return "failed" if result.error else _STAGES.get(result.stop_reason or "", "interrupted")


def headline(report: Report, tuning: Tuning) -> str:
    default = _default(report)
    winner = next(result for result in report.results if result.id == tuning.winner)
    comparison = next(iter(report.comparisons), None)
    unit = "time an item" if tuning.objective == "throughput" else "median time"
    evidence = (
        f"{comparison.ratio:.3f} of the defaults' {unit} (95% interval {interval_text(comparison)})"
        if comparison
        else ""
    )
    if not tuning.meets_bound:
        return f"No setting met the bound. The closest: {_changes(winner, default)}."
    if winner is not default:
        return f"Use {_changes(winner, default)}: {evidence}."
    if comparison is None:
        return "ONNX Runtime's defaults are as good as anything tried: nothing beat them."
    rival = next(result for result in report.results if result.id == comparison.candidate)
    return (
        "ONNX Runtime's defaults are as good as anything tried: measured afresh, the best rival "
        f"({_changes(rival, default)}) took {evidence}."
    )


def parts(report: Report) -> Iterator[Part]:
    by_id, tuning = {result.id: result for result in report.results}, report.tuning
    default = _default(report)
    bound = tuning.bound if tuning else None
    goal = f" for {tuning.objective}" if tuning else ", unfinished"
    goal += f" with {bound.percentile} ≤ {duration(bound.ns)}" if bound else ""
    yield Line(f"Tuning {default.model}{goal}", "title")
    if default.settings.tensors:
        yield Line(shared_conditions([default]), "note")
    if tuning:
        yield Line(headline(report, tuning))
    tail, latest = tail_of(report), latest_by_setting(report)
    rows = [
        [
            name,
            _stage(result),
            percentile_text(result, "p50"),
            percentile_text(result, tail),
            figure(result.items_per_s or 0),
            duration(1e9 * (result.cpu_cores or 0) / (result.items_per_s or 1)),
        ]
        for name, result in sorted(
            latest.items(),
            key=lambda item: (item[1].stop_reason != "confirmation", -(item[1].items_per_s or 0)),
        )
    ]
    yield Table(["settings", "stage", "p50", tail, "items/s", "CPU time an item"], rows, 2)
    yield Line("Rows were measured at different times; only confirmed ones are paired.", "note")
    if any(tail in result.unsupported_percentiles for result in latest.values()):
        yield UNSUPPORTED_NOTE
    if tuning and tuning.meets_bound:
        winner = by_id[tuning.winner]
        yield Code("python", python_snippet(winner.settings, winner.provider))
        yield Code("cpp", cpp_snippet(winner.settings, winner.provider))
