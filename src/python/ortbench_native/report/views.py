"""The plain view of a report, and how a kind of report finds a view of its own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from ..core.text import duration, figure, listing, plural
from ..records import Comparison, Report, Result
from .document import Line, Part, Table
from .figures import is_measured, latency_of, percentile_text, precision_of
from .labels import case_names, labels_of, name_of, varying
from .sections.bound import bound_summary, bound_verdicts
from .sections.detail import detail
from .sections.results import sweep
from .sections.shapes import guess_note, shapes

if TYPE_CHECKING:
    from .html.plotting import Panel


class View:
    """Shows one result in detail, or many in a table. A subclass overrides what differs."""

    needs = "results"  # a report in which this field is empty gets a plainer view
    shows_scaling = shows_ratios = True
    shows_shapes = True  # a suite's own table may say them already
    names_warnings = True
    csv_columns: Sequence[str] = ()  # of `csv_rows`, which replace the usual row per case

    def __init__(self, report: Report, kind: str) -> None:
        self.report, self.kind, self.results = report, kind, report.results
        self.measured = list(filter(is_measured, report.results))
        self.by_id = {result.id: result for result in report.results}
        self.baselines = {each.baseline for each in report.comparisons}
        self.by_candidate = {each.candidate: each for each in report.comparisons}
        self.comparisons_of: dict[str, list[Comparison]] = {}  # a generation has one for each phase
        for each in report.comparisons:
            self.comparisons_of.setdefault(each.candidate, []).append(each)

    def parts(self) -> Iterator[Part]:
        if len(self.results) > 1:
            yield from sweep(self.results)
        elif self.measured:
            yield from detail(self.measured[0])

    def answer(self) -> Iterator[Part]:
        """The parts, with the shapes that their times are of."""
        parts = list(self.parts())
        yield from bound_verdicts(self.results)
        yield from parts
        if not any(isinstance(part, Table) and part.header[:1] == ("input",) for part in parts):
            yield from self.shapes()

    def shapes(self) -> Iterator[Part]:
        if self.shows_shapes:
            yield from shapes(self.measured)
            yield from guess_note(self.measured)

    def details(self) -> Iterable[Part]:
        """The parts for the page, which has a title of its own."""
        return list(self.parts())[1:]

    def charts(self) -> Iterable[Panel]:
        """The page shows these before the charts that every report has."""
        return ()

    def advice(self) -> Iterable[Line]:
        return ()

    def csv_rows(self) -> Iterable[dict[str, object]]:
        return ()

    def case_names(self) -> list[str]:
        return case_names(self.results)

    def headline(self) -> str:
        """The report's answer in one sentence."""
        if not self.results:
            return "Nothing was timed."
        if not self.measured:
            return f"Nothing was measured: {plural(len(self.results), 'case')} failed."
        failed = sum(result.status != "ok" for result in self.results)
        return self.summary() + (f"; {plural(failed, 'case')} failed." if failed else ".")

    def summary(self) -> str:
        """What the headline says about the measured cases, of which there is at least one."""
        if self.measured[0].bound:
            return bound_summary(self.measured)
        return _one(self.measured[0]) if len(self.measured) == 1 else _sweep(self.measured)

    def failures(self) -> Iterator[tuple[str, str | None]]:
        for name, result in zip(self.case_names(), self.results, strict=True):
            if result.status != "ok":
                yield name, result.error

    def gate_lines(self) -> Iterator[Line]:
        gate = self.report.gate
        if gate and gate.status == "passed":
            yield Line(f"The gate passes: {', and '.join(gate.reasons)}.")
        elif gate:
            yield from (Line(reason, "error") for reason in gate.reasons)

    def problems(self) -> Iterator[Line]:
        for notice in self.report.warnings:
            yield Line(f"warning: {notice.message}", "warning")
        yield from self.problems_of(self.results)

    def problems_of(self, results: Sequence[Result]) -> Iterator[Line]:
        """Lists every failure, and each kind of warning once."""
        names = varying(results)
        by_code: dict[str, list[tuple[str, str]]] = {}
        for result, name in zip(results, case_names(results), strict=True):
            for notice in result.warnings:
                by_code.setdefault(notice.code, []).append((name, notice.message))
        for (first, message), *others in by_code.values():
            where = f"{first}: " if len(results) > 1 and self.names_warnings else ""
            also = f" (also {listing((name for name, _ in others), 3)})" if others else ""
            yield Line(f"warning: {where}{message}{also}", "warning")
        for result in results:
            if result.status != "ok":
                yield Line(f"error: {name_of(result, names)}: {result.error}", "error")


def _one(result: Result) -> str:
    name, median = labels_of(result)["model"], duration(latency_of(result).p50)
    if (precision := precision_of(result)) is not None:
        median += f" ± {precision:.1%}"
    if result.load:
        state = ", which overloads it" if result.load.overloaded else ""
        rate = f"{result.settings.rate:g} arrivals per second"
        return f"{name} answers within {percentile_text(result, 'p99')} (p99) at {rate}{state}"
    throughput = figure(result.throughput_per_s or 0)
    return f"{name} takes {median} per run (median), at {throughput} runs/s"


def _sweep(results: Sequence[Result]) -> str:
    named = sorted(zip((latency_of(r).p50 for r in results), case_names(results), strict=True))
    span = " to ".join(f"{duration(median)} ({name})" for median, name in (named[0], named[-1]))
    subject = "" if "model" in varying(results) else f" of {results[0].workload.label}"
    return f"Over {plural(len(results), 'case')}{subject}, the median runs from {span}"


def section_view(name: str) -> type[View] | None:
    module = f"{__package__}.sections.{name}"
    is_known = name.isidentifier() and find_spec(module)
    return getattr(import_module(module), f"{name.capitalize()}View", None) if is_known else None


def view_of(report: Report) -> View:
    """A kind that has no view of its own is shown as a comparison, or as plain results."""
    kind = report.kind
    for name in (kind, "compare") if report.comparisons else (kind,):
        if (view := section_view(name)) and getattr(report, view.needs):
            return view(report, kind)
    return View(report, kind)
