"""Each case of many result files as a series, with its changes marked."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ...core.text import plural
from ...report.document import Line, Part, Table, table_of
from ...report.figures import amount, figure_cells, is_measured, metric_unit
from ...report.html.plotting import Chart, Panel
from ...report.html.series_charts import SeriesPoint, series_figure
from ...report.labels import commit_text, full_names, runtime_text
from ...report.sections.verdicts import (
    change_text,
    change_with_interval,
    metric_phrase,
    metric_words,
)
from ...report.views import View
from ...results.records import Change, Report, Result, asked_settings
from ...stats.ratios import statistic_of
from ..compare.unpaired import is_unchanged
from .series import followed_metrics, point_name

_BRIEF_ROWS = 8
_METHOD = (
    "The files were measured at different times. A change is marked where it is larger than their "
    "scatter and than any change in the machine's speed; 'ortbench bisect' gives firmer evidence."
)


class TrendView(View):
    shows_scaling = False

    def __init__(self, report: Report, kind: str) -> None:
        super().__init__(report, kind)
        by_number: dict[int | None, list[Result]] = {}
        for row in self.results:
            by_number.setdefault(row.series, []).append(row)
        latest = (rows[-1] for rows in by_number.values())
        bare = [replace(r, file=None, settings=asked_settings(r)) for r in latest]
        self._series = list(zip(full_names(bare), by_number.values(), strict=True))
        self._names = {row.id: name for name, rows in self._series for row in rows}

    def case_names(self) -> list[str]:
        return [f"{self._names[row.id]} at {point_name(row)}" for row in self.results]

    def summary(self) -> str:
        files = plural(len({row.file for row in self.results}), "file")
        changes = self.report.changes
        if not changes:
            return f"No change in {plural(len(self._series), 'case')} over {files}"
        largest = max(changes, key=lambda each: max(each.ratio, 1 / each.ratio))
        start = f"{len(changes):,} changes over {files}. The largest: " if len(changes) > 1 else ""
        return start + self._finding(largest)

    def _finding(self, change: Change) -> str:
        text = f"{self._names[change.candidate]} became {change_with_interval(change)}"
        text += f" between {change.before} and {change.after}"
        if change.metric != "median":
            text += f", by {metric_words(change)}"
        if is_unchanged(self.by_id[change.baseline], self.by_id[change.candidate]):
            text += ", with the same model, runtime and settings"
        return text

    def further_answers(self) -> Iterator[Line]:
        if len(self.report.changes) > 1:
            yield from (Line(f"{self._finding(each)}.") for each in self.report.changes)

    def brief(self) -> Iterator[Part]:
        if len(self._series) == 1:
            yield self._table(self._series[0][1], latest=_BRIEF_ROWS)
        yield Line(_METHOD, "note")

    def parts(self) -> Iterator[Part]:
        for name, rows in self._series:
            yield Line(name, "title")
            yield self._table(rows)
        yield Line(_METHOD, "note")

    def _table(self, rows: Sequence[Result], latest: int = 0) -> Table:
        has_runtimes = len({runtime_text(each) for each in rows if each.runtime}) > 1
        cells = [self._cells(row, has_runtimes) for row in rows[-latest:]]
        texts = {title for each in cells for title in each if each[title]}
        table = table_of(cells, len(texts & {"result", "commit", "date", "runtime"}))
        return table.titled("Every result")

    def _cells(self, row: Result, shows_runtime: bool) -> dict[str, str]:
        assert row.environment is not None
        cells = {"result": point_name(row), "commit": commit_text(row.environment)}
        cells["date"] = row.environment.date[:16].replace("T", " ")
        if shows_runtime:
            cells["runtime"] = runtime_text(row)
        if not is_measured(row):
            return cells | {"change": "failed"}
        for metric in followed_metrics(row, self.report.metric):
            value = statistic_of(row, metric)
            cells[metric_phrase(metric)] = amount(value, metric_unit(metric)) if value else "-"
            if metric == "median":
                cells |= figure_cells(row, "±")
        own = [change_text(each) for each in self.report.changes if each.candidate == row.id]
        return cells | {"change": ", ".join(own)}

    def charts(self) -> Iterator[Panel]:
        figures, choices = [], []
        for name, rows in self._series:
            measured = list(filter(is_measured, rows))
            if not measured:
                continue
            for metric in followed_metrics(measured[-1], self.report.metric):
                own = (each for each in self.report.changes if each.metric == metric)
                marks = {each.candidate: change_text(each) for each in own}
                points = [
                    SeriesPoint(point_name(row), value, marks.get(row.id, ""))
                    for row in measured
                    if (value := statistic_of(row, metric))
                ]
                if not points:
                    continue
                figures.append(series_figure(points, metric_phrase(metric), metric_unit(metric)))
                choices.append(name if metric == "median" else f"{name}: {metric_phrase(metric)}")
        if figures:
            yield Panel([Chart("Trend", "A dashed line marks a change.", figures)], choices, "Case")
