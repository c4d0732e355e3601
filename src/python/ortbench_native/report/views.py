"""The default view of a report. Each format renders a view's parts in its own way."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from ..core.case import Case
from ..core.text import duration, figure, listing, plural
from ..results.records import Comparison, Report, Result
from .document import Line, Part, Table
from .figures import is_measured, latency_of, percentile_text, precision_of
from .labels import case_names, labels_of, name_of, varying
from .sections.bound import bound_summary, bound_verdicts
from .sections.detail import detail
from .sections.results import planned, sweep
from .sections.shapes import guess_note, shapes

if TYPE_CHECKING:
    from .html.plotting import Panel


class View:
    """Shows one result in detail, or many in a table. A subclass overrides what differs."""

    needs = "results"  # if this field of the report is empty, a more general view is used
    shows_scaling = shows_ratios = True
    shows_shapes = True  # false where the view's own tables already show the input shapes
    names_warnings = True  # whether each warning starts with the name of its case
    csv_columns: Sequence[str] = ()  # if set, `csv_rows` replaces the usual row per case

    def __init__(self, report: Report, kind: str) -> None:
        self.report, self.kind, self.results = report, kind, report.results
        self.related: list[View] = []  # other views whose charts are shown too
        self.measured = list(filter(is_measured, report.results))
        self.by_id = {result.id: result for result in report.results}
        self.baselines = {each.baseline for each in report.comparisons}
        self.by_candidate = {each.candidate: each for each in report.comparisons}
        # By the candidate's id. A generation has one comparison for each phase.
        self.comparisons_of: dict[str, list[Comparison]] = {}
        for each in report.comparisons:
            self.comparisons_of.setdefault(each.candidate, []).append(each)

    @staticmethod
    def planned(cases: Sequence[Case]) -> Iterator[Part]:
        """Yields what --dry-run shows."""
        return planned(cases)

    def parts(self) -> Iterator[Part]:
        if len(self.results) > 1:
            yield from sweep(self.results)
        elif self.measured:
            yield from detail(self.measured[0])

    def answer(self) -> Iterator[Part]:
        """Yields the verdicts on latency bounds, the view's parts, and the timed input shapes.

        The shapes are left out if the parts already include a table of inputs.
        """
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
        """Returns the parts for the HTML page, without the title, since the page has its own."""
        return list(self.parts())[1:]

    def charts(self) -> Iterable[Panel]:
        """Returns this view's own charts, which the HTML page shows before the standard ones."""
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
        """Summarises the measured cases for the headline. At least one must have been measured."""
        if self.measured[0].bound:
            return bound_summary(self.measured)
        if len(self.measured) == 1:
            return _single_summary(self.measured[0])
        return _sweep_summary(self.measured)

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


def _single_summary(result: Result) -> str:
    name, median = labels_of(result)["model"], duration(latency_of(result).p50)
    if (precision := precision_of(result)) is not None:
        median += f" ± {precision:.1%}"
    if result.load:
        state = ", which overloads it" if result.load.overloaded else ""
        rate = f"{result.settings.rate:g} arrivals per second"
        return f"{name} answers within {percentile_text(result, 'p99')} (p99) at {rate}{state}"
    throughput = figure(result.throughput_per_s or 0)
    return f"{name} takes {median} per run (median), at {throughput} runs/s"


def _sweep_summary(results: Sequence[Result]) -> str:
    named = sorted(zip((latency_of(r).p50 for r in results), case_names(results), strict=True))
    span = " to ".join(f"{duration(median)} ({name})" for median, name in (named[0], named[-1]))
    subject = "" if "model" in varying(results) else f" of {results[0].workload.label}"
    return f"Over {plural(len(results), 'case')}{subject}, the median runs from {span}"
