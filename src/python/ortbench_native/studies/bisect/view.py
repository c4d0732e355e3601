"""Where a model's time changed over releases or commits, in a form fit for a bug report."""

import math
from collections.abc import Iterator

from ...core.metrics import is_of_processes
from ...core.text import duration, listing, plural, size
from ...report.document import Code, Line, Pairs, Part, table_of
from ...report.figures import amount, metric_unit, signed
from ...report.html.plotting import Chart, Panel
from ...report.html.series_charts import SeriesPoint, series_figure
from ...report.labels import shared_conditions
from ...report.sections.answers import answers_clause
from ...report.sections.shapes import guess_note, shapes_text
from ...report.sections.verdicts import (
    affected_binaries_text,
    binaries_note,
    change_text,
    change_with_interval,
    metric_phrase,
)
from ...report.views import View
from ...results.records import Change, Comparison, Report, Result, is_whole
from ...stats.ratios import statistic_of
from .changes import is_change

_BRIEF_OPERATORS = 3


def _version(row: Result) -> str:
    return row.workload.tags.get("commit") or row.settings.runtime


def _operator_parts(change: Change, most: int | None = None) -> Iterator[Part]:
    if change.operators == ():
        yield Line("No operator accounts for it, so look at the runtime's work between kernels.")
    if change.operators:
        cells = [
            {"operator": each.operator, "type": each.dtype or "-"}
            | {"input shapes": listing(each.inputs, 3) or "-", "nodes": f"{each.nodes:,}"}
            | {"before": duration(each.before_ns), "after": duration(each.after_ns)}
            | {"change": signed(each.after_ns - each.before_ns)}
            for each in change.operators[:most]
        ]
        yield table_of(cells, 3).titled(f"The operators that changed in {change.after}")
        yield Line("Operators' times are means for one profiled run.", "note")


class BisectView(View):
    shows_scaling = shows_shapes = shows_ratios = False

    def __init__(self, report: Report, kind: str) -> None:
        super().__init__(report, kind)
        self._is_git = "commit" in self.results[0].workload.tags
        self._noun = "commit" if self._is_git else "release"
        self._metric = report.comparisons[0].metric if report.comparisons else "median"
        last = self.results[-1].model
        self._model = last.split(":", 2)[-1] if self._is_git else last
        self._rows = dict[str, Result]()  # each version's first row, oldest version first
        for row in self.results:
            self._rows.setdefault(_version(row), row)
        self._working = [name for name, row in self._rows.items() if is_whole(row)]
        stages: dict[str | None, dict[tuple[str, str], Comparison]] = {}
        for each in report.comparisons:
            before, after = self.by_id[each.baseline], self.by_id[each.candidate]
            stages.setdefault(after.stop_reason, {})[_version(before), _version(after)] = each
        self._scanned, self._confirmed = stages.get("search", {}), stages.get("confirmation", {})
        ends = tuple(self._working[:1] + self._working[-1:])
        self._overall = next((c for pair, c in self._confirmed.items() if pair == ends), None)

    def _figure(self, row: Result) -> str:
        return amount(statistic_of(row, self._metric) or 0, metric_unit(self._metric))

    def case_names(self) -> list[str]:
        marks = {"confirmation": " (confirming)"}
        return [_version(row) + marks.get(row.stop_reason or "", "") for row in self.results]

    def summary(self) -> str:
        changes, overall = self.report.changes, self._overall
        if changes:
            largest = max(changes, key=lambda each: abs(math.log(each.ratio)))
            start = f"{len(changes)} changes. The largest: " if len(changes) > 1 else ""
            return f"{start}{self._model} is {self._finding(largest)}"
        if overall is None:
            return f"The search of {self._model} did not finish, and has confirmed no change"
        first, last = self._working[0], self._working[-1]
        span = f"{plural(len(self._working), self._noun)} from {first} to {last}"
        text = f"No change of {overall.margin:.0%} or more in {self._model} over {span}"
        if is_change(overall, overall.margin):
            return f"{text}, but smaller steps add up to {change_text(overall)}"
        if unsure := self._unclear_versions():
            return f"{text} was confirmed, but {listing(unsure)} stayed unclear; raise --duration"
        return text

    def _unclear_versions(self) -> list[str]:
        """Returns the versions whose second ratio reached the margin with too wide an interval."""
        return [
            after
            for (before, after), each in self._confirmed.items()
            if (before, after) in self._scanned
            and abs(math.log(each.ratio)) >= math.log1p(each.margin)
            and not is_change(each, each.margin)
        ]

    def _finding(self, change: Change) -> str:
        where = "at commit" if self._is_git else "on ONNX Runtime"
        text = f"{change_with_interval(change)} {where} {change.after}"
        text += f" than {where.split()[0]} {change.before}"
        if is_of_processes(change.metric):
            text += f", by {metric_phrase(change.metric)}"
        if change.operators:
            text += f", in {change.operators[0].operator}"
        rows = self.by_id[change.baseline], self.by_id[change.candidate]
        if shapes_text(rows[0]) != shapes_text(rows[1]):
            return f"{text}, on other inputs"
        pair = self.by_candidate[change.candidate]
        return "; ".join(
            filter(None, (text + answers_clause(pair.outputs), affected_binaries_text(pair)))
        )

    def further_answers(self) -> Iterator[Line]:
        if len(self.report.changes) > 1:
            yield from (Line(f"It is {self._finding(each)}.") for each in self.report.changes)

    def conditions(self) -> str:
        return shared_conditions(self.measured) if self.measured else ""

    def brief(self) -> Iterator[Part]:
        if changes := self.report.changes:
            largest = max(changes, key=lambda each: abs(math.log(each.ratio)))
            yield from _operator_parts(largest, _BRIEF_OPERATORS)
        if self.measured:
            yield Line(f"Inputs: {shapes_text(self.measured[-1])}")
            yield from guess_note(self.measured)
        text = f"--details adds every {self._noun}'s time, and the facts for a bug report."
        yield Line(text, "note")

    def parts(self) -> Iterator[Part]:
        for change in self.report.changes:
            yield from self._change(change)
        yield table_of(list(self._series_rows()), 1).titled(f"Every {self._noun}")
        yield Line(
            f"Each {self._noun} was timed in turn with the one before it, and a step is its "
            f"{metric_phrase(self._metric)} against that one's. "
            "Steps near the margin or beyond were measured again.",
            "note",
        )
        if self._overall and len(self._working) > 2:
            ends, overall = f"{self._working[-1]} against {self._working[0]}", self._overall
            yield Line(f"{ends}: {change_with_interval(overall)}.")
        if self.measured:
            yield Line("To reproduce", "title")
            yield Pairs(list(self._facts(self.measured[-1])))
            yield from guess_note(self.measured)
            yield Code("sh", self.report.environment.command)

    def _change(self, change: Change) -> Iterator[Part]:
        yield Line(f"{change.before} → {change.after}: {change_with_interval(change)}", "title")
        rows = self.by_id[change.baseline], self.by_id[change.candidate]
        times = " to ".join(self._figure(row) for row in rows)
        pair = self.by_candidate[change.candidate]
        yield Line(
            f"The {metric_phrase(change.metric)} went from {times}, over {pair.pairs} fresh "
            f"processes for each{answers_clause(pair.outputs)}."
        )
        yield from binaries_note(pair)
        if shapes_text(rows[0]) != shapes_text(rows[1]):
            yield Line(f"The inputs went from {shapes_text(rows[0])} to {shapes_text(rows[1])}.")
        yield from _operator_parts(change)

    def _steps(self) -> dict[str, Comparison]:
        """Returns each version's comparison with the previous one, confirmed if available."""
        return {pair[1]: self._confirmed.get(pair, each) for pair, each in self._scanned.items()}

    def _series_rows(self) -> Iterator[dict[str, str]]:
        steps, changes = self._steps(), {each.after: each for each in self.report.changes}
        unsure = self._unclear_versions()
        for name, row in self._rows.items():
            cells = {self._noun: name}
            if row.status != "ok" or row.latency_ns is None:
                yield cells | {"change": "failed"}
                continue
            cells[metric_phrase(self._metric)] = self._figure(row)
            if step := steps.get(name):
                cells["step"] = change_with_interval(step)
            verdict = "unclear" if name in unsure else ""
            yield cells | {"change": "confirmed" if name in changes else verdict}

    def _facts(self, row: Result) -> Iterator[tuple[str, str]]:
        machine = self.report.environment
        if not self._is_git:
            yield (
                "Model",
                f"{self._model}, {size(row.model_bytes or 0)}, SHA-256 {row.model_sha256}",
            )
        yield "Inputs", shapes_text(row)
        yield "Input types", listing(dict.fromkeys(each.dtype for each in row.inputs)) or "none"
        yield "Settings", shared_conditions(self.measured)
        yield "Provider", row.provider.name if row.provider else row.settings.provider
        yield "Machine", f"{machine.cpu}, {machine.architecture}, {machine.os}"
        yield "Measured", f"by ortbench_native {machine.versions.get('ortbench_native', '')}"

    def charts(self) -> Iterator[Panel]:
        steps, changes = self._steps(), {each.after: each for each in self.report.changes}
        level, points = 1.0, []
        for name in self._working:
            level *= steps[name].ratio if name in steps else 1
            mark = change_text(changes[name]) if name in changes else ""
            points.append(SeriesPoint(name, level, mark))
        if points:
            figure = series_figure(
                points, f"{metric_phrase(self._metric)} over that of {self._working[0]}", ""
            )
            note = "Paired ratios, multiplied up. A dashed line marks a confirmed change."
            yield Panel([Chart(f"Time by {self._noun}", note, [figure])])
