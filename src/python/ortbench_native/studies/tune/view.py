"""The outcome of `tune`."""

import itertools
import math
from collections.abc import Iterator, Mapping

from ... import engines
from ...core.case import Case
from ...core.metrics import is_memory
from ...core.text import duration, figure, plural
from ...report.document import Code, Line, Part, table_of
from ...report.figures import (
    amount,
    few_runs_note,
    figure_cells,
    latency_of,
    metric_cells,
    metric_unit,
)
from ...report.html import plotting as p
from ...report.html.plotting import Chart, Panel
from ...report.labels import name_of, shared_conditions, varying
from ...report.sections.bound import bound_text
from ...report.sections.verdicts import (
    change_with_interval,
    metric_phrase,
    metric_words,
)
from ...report.views import View
from ...results.records import Report, Result, Tuning
from ...stats.ratios import statistic_of
from .candidates import numerical_changes
from .snippets import cpp_snippet, python_snippet
from .stages import PROCESS_OBJECTIVES

_STAGES = {"dropped": "dropped", "search": "searched", "confirmation": "confirmed"}
_STAGES_NOTE = (
    "Each stage ran at another time, and a machine's speed drifts, so a confirmed row can read "
    "slower than a searched one that it beat. Only the confirmed rows were timed side by side."
)
_MARKERS = {
    "tried": {"color": "@muted", "symbol": "circle-open", "size": 8},
    "defaults": {"color": p.colour(1), "symbol": "square", "size": 11},
    "chosen": {"color": p.colour(0), "symbol": "star", "size": 16},
}


def _stage(result: Result) -> str:
    return "failed" if result.error else _STAGES.get(result.stop_reason or "", "interrupted")


def _cpu_ns_per_item(result: Result) -> float:
    return 1e9 * (result.cpu_cores or 0) / (result.items_per_s or 1)


class TuneView(View):
    shows_scaling = False
    names_warnings = False  # all warnings are about the winner

    def __init__(self, report: Report, kind: str) -> None:
        super().__init__(report, kind)
        self.tuning = tuning = report.tuning
        self._process_metric = PROCESS_OBJECTIVES.get(tuning.objective) if tuning else None
        self.bound = tuning.bound if tuning else None
        self.chosen = self.by_id[tuning.winner] if tuning and tuning.meets_bound else None

    @property
    def _default(self) -> Result:
        return self.by_id[self.tuning.default] if self.tuning else self.results[0]

    def _changes(self, result: Result) -> str:
        names = varying([Case(each.workload, each.settings) for each in (result, self._default)])
        return name_of(result, names) if names else "defaults"

    def _latest_by_setting(self) -> dict[str, Result]:
        return {self._changes(result): result for result in self.measured}

    def _cost(self, result: Result) -> float:
        """Returns a sort key, lowest for the best row.

        At a fixed arrival rate it is the mean latency, because all settings that keep up have the
        same throughput.
        """
        if self._process_metric:
            return statistic_of(result, self._process_metric) or math.inf
        return latency_of(result).mean if result.load else -(result.items_per_s or 0)

    def _cells(self, result: Result) -> dict[str, str]:
        tail = self._tail
        if self._process_metric is None:
            cpu = {"CPU time per item": duration(_cpu_ns_per_item(result))}
            return figure_cells(result, "p50", tail, "items/s") | cpu | metric_cells(result)
        cells = figure_cells(result, "cold start", "load")
        if is_memory(self._process_metric):
            kept, peak = figure_cells(result, "kept memory", "memory").values()
            cells = {"kept": kept, "peak": peak}
        relative = f"{result.relative_time:.2f}×" if result.relative_time else ""
        return cells | {"run time": relative} | figure_cells(result, tail if self.bound else "p50")

    def case_names(self) -> list[str]:
        return [f"{self._changes(each)} ({_stage(each)})" for each in self.results]

    def headline(self) -> str:
        if self.tuning:
            return f"{self.results[0].model}: {self._recommendation(self.tuning)}"
        if self.measured:
            return f"Tuning {self.measured[0].model} did not finish, so no setting is recommended."
        return super().headline()

    def _recommendation(self, tuning: Tuning) -> str:
        winner = self._changes(self.by_id[tuning.winner])
        if not tuning.meets_bound:
            missed = "met the bound" if tuning.bound else "keeps up with the rate"
            return f"No setting {missed}. The closest: {winner}."
        usual = "The recorded settings" if self._default.recording else "The defaults"
        defaults = f"{usual} are as good as anything tried"
        if not self.report.comparisons:
            is_default = tuning.winner == tuning.default
            return f"{defaults}: nothing beat them." if is_default else f"Use {winner}."
        each = self.report.comparisons[0]
        evidence = f"{change_with_interval(each)} than the defaults, by {metric_words(each)}"
        if self._process_metric and (relative := self.by_id[each.candidate].relative_time):
            evidence += f"; a run takes {relative:.2f}× as long"
        if tuning.winner != tuning.default:
            return f"Use {winner}: {evidence}; {self._answers_text()}."
        rival = self._changes(self.by_id[each.candidate])
        return f"{defaults}: measured afresh, the best rival ({rival}) was {evidence}."

    def _answers_text(self) -> str:
        """The search keeps a change of kernels or arithmetic only if the answers stay the same."""
        if self.chosen and numerical_changes(self._default.settings, self.chosen.settings):
            return "the same answers, up to rounding"
        return "the same kernels, so the answers were not compared"

    def further_answers(self) -> Iterator[Line]:
        return iter(())

    def conditions(self) -> str:
        goal = f"Tuned for {self.tuning.objective}" if self.tuning else "Unfinished"
        goal += f" with {bound_text(self.bound)}" if self.bound else ""
        if rate := self._default.settings.rate:
            goal += f" at {rate:g} arrivals per second"
        count = plural(len(self._latest_by_setting()), "setting")
        return f"{goal}, over {count}; the defaults are {shared_conditions([self._default])}"

    @property
    def _tail(self) -> str:
        return self.bound.percentile if self.bound and self.bound.percentile != "p50" else "p99"

    def _ranked(self) -> list[tuple[str, Result]]:
        return sorted(
            self._latest_by_setting().items(),
            key=lambda item: (item[1].stop_reason != "confirmation", self._cost(item[1])),
        )

    def brief(self) -> Iterator[Part]:
        confirmed = {name: row for name, row in self._ranked() if _stage(row) == "confirmed"}
        if confirmed:
            rows = [{"settings": name} | self._cells(row) for name, row in confirmed.items()]
            yield table_of(rows, 1)
            yield from few_runs_note(confirmed.values(), self._tail)
        yield from itertools.islice(self._code(), 1)

    def parts(self) -> Iterator[Part]:
        if not (ranked := self._ranked()):
            return
        rows = [{"settings": name, "stage": _stage(row)} | self._cells(row) for name, row in ranked]
        yield table_of(rows, 2).titled("Every setting")
        yield Line(_STAGES_NOTE, "note")
        yield from few_runs_note((result for _, result in ranked), self._tail)
        if self.chosen and self.chosen.settings.denormals != self._default.settings.denormals:
            yield Line("Flushing denormals turns the tiniest values into zero.", "note")
        yield from self._code()

    def _code(self) -> Iterator[Code]:
        """Yields the code for the chosen settings, unless that would change nothing."""
        if (chosen := self.chosen) is None or chosen.settings == self._default.settings:
            return
        if (engine := engines.find(chosen.engine)).code:
            language = "javascript" if engine.loop == "JavaScript" else "python"
            yield Code(language, engine.code.format(threads=chosen.threads))
        else:
            yield Code("python", python_snippet(chosen.settings, chosen.provider))
            yield Code("cpp", cpp_snippet(chosen.settings, chosen.provider))

    def charts(self) -> Iterator[Panel]:
        if not (tried := self._latest_by_setting()):
            return
        if self._process_metric:
            yield self._process_chart(tried, self._process_metric)
            return
        by_throughput = self.tuning is not None and self.tuning.objective == "throughput"
        default_percentile = "p99" if by_throughput else "p50"
        percentile = self.bound.percentile if self.bound else default_percentile
        unit = p.unit_for(max(getattr(each.latency_ns, percentile) for each in tried.values()))
        points: dict[str, p.Point] = {}
        for name, result in tried.items():
            ns, rate = getattr(result.latency_ns, percentile), result.items_per_s or 0
            height = rate if by_throughput else unit.of(_cpu_ns_per_item(result))
            text = f"{name}\n{percentile} {duration(ns)}, {figure(rate)} items/s"
            points[name] = unit.of(ns), height, text
        traces = self._traces(tried, points)
        bound = [unit.of(self.bound.ns)] if self.bound else []
        x = p.axis(f"{percentile} latency ({unit.name})", p.along(traces, "x") + bound)
        title = "throughput (items/s)" if by_throughput else f"CPU time per item ({unit.name})"
        y = p.axis(title, p.along(traces, "y"))
        note = f"{'Up' if by_throughput else 'Down'} and to the left is better. "
        if bound:
            note += "The dashed line is the bound. "
        note += "Points were measured at different times."
        chart = p.figure_of(traces, x, y, shapes=list(map(p.rule, bound)), showlegend=True)
        yield Panel([Chart("The tuning trade-off", note, [chart])])

    def _traces(self, tried: Mapping[str, Result], points: Mapping[str, p.Point]) -> list[p.Json]:
        by_role: dict[str, list[p.Point]] = {role: [] for role in _MARKERS}
        for name, point in points.items():
            role = "defaults" if name == "defaults" else "tried"
            by_role["chosen" if tried[name] is self.chosen else role].append(point)
        legend = {"chosen": f"chosen: {self._changes(self.chosen)}"} if self.chosen else {}
        return [
            p.dots(by_role[role], name=p.label(legend.get(role, role)), marker=marker)
            for role, marker in _MARKERS.items()
            if by_role[role]
        ]

    def _process_chart(self, tried: Mapping[str, Result], metric: str) -> Panel:
        unit = p.Unit("MB" if is_memory(metric) else "ms", 1e6)
        points = {
            name: (
                row.relative_time,
                unit.of(value),
                f"{name}\n{amount(value, metric_unit(metric))}",
            )
            for name, row in tried.items()
            if row.relative_time and (value := statistic_of(row, metric))
        }
        traces = self._traces(tried, points)
        x = p.axis("run time, over that of the defaults (×)")
        y = p.axis(f"{metric_phrase(metric)} ({unit.name})", p.along(traces, "y"))
        chart = p.figure_of(traces, x, y, showlegend=True)
        return Panel([Chart("The tuning trade-off", "Down and to the left is better.", [chart])])
