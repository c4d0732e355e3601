"""The default view of a report. Each format renders a view's parts in its own way."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from ..core.case import Case
from ..core.text import figure, listing, plural
from ..results.records import Comparison, Report, Result
from .document import Line, Part, Table
from .figures import is_measured, median_text, percentile_text
from .labels import case_names, labels_of, name_of, shared_conditions, varying
from .sections.best_settings import further_best_settings, sweep_summary
from .sections.bound import bound_summary, bound_verdicts
from .sections.brief import main_figures, next_step, single_answers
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

    def answer(self, has_details: bool) -> Iterator[Part]:
        """Yields the headline, the conditions, and either the main figures or all of them."""
        yield Line(self.gate_word() + self.headline(), "title")
        yield from self.further_answers()
        if conditions := self.conditions():
            yield Line(conditions, "note")
        parts = list(self.parts() if has_details else self.brief())
        yield from parts
        if not any(isinstance(part, Table) and part.header[:1] == ("input",) for part in parts):
            yield from self.shapes()
        yield from self.advice()

    def gate_word(self) -> str:
        words = {"passed": "passes", "failed": "FAILS", "undecided": "is UNDECIDED"}
        return f"The gate {words[self.report.gate.status]}. " if self.report.gate else ""

    def further_answers(self) -> Iterator[Line]:
        """Yields what belongs right under the headline."""
        if len(self.results) > 1:
            yield from bound_verdicts(self.results)
            yield from further_best_settings(self.measured)
        elif self.measured:
            yield from single_answers(self.measured[0])

    def conditions(self) -> str:
        return shared_conditions(self.results) if self.measured else ""

    def brief(self) -> Iterable[Part]:
        """Returns the parts that the terminal shows without --details."""
        if type(self) is View and len(self.results) == 1 and self.measured:
            return main_figures(self.measured[0])
        return self.parts()

    def parts(self) -> Iterator[Part]:
        """Yields every table and figure."""
        if len(self.results) > 1:
            yield from sweep(self.results)
        elif self.measured:
            yield from detail(self.measured[0])

    def shapes(self) -> Iterator[Part]:
        if self.shows_shapes:
            yield from shapes(self.measured)
            yield from guess_note(self.measured)

    def page_parts(self) -> Iterable[Part]:
        """Returns the parts for the HTML page, which has room for longer tables."""
        return self.parts()

    def charts(self) -> Iterable[Panel]:
        """Returns this view's own charts, which the HTML page shows before the standard ones."""
        return ()

    def advice(self) -> Iterable[Line]:
        """Returns what to do next."""
        is_single_run = type(self) is View and len(self.results) == 1 and self.measured
        return next_step(self.measured[0]) if is_single_run else ()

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
        return sweep_summary(self.measured)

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
    name = labels_of(result)["model"]
    if result.load:
        state = ", which overloads it" if result.load.overloaded else ""
        rate = f"{result.settings.rate:g} arrivals per second"
        return f"{name} answers within {percentile_text(result, 'p99')} (p99) at {rate}{state}"
    if result.recording:
        return f"{name} takes {median_text(result)} per replay of its calls (median)"
    throughput = figure(result.throughput_per_s or 0)
    return f"{name} takes {median_text(result)} per run (median), at {throughput} runs/s"
