"""Shows convolutions in tables and on a roofline chart."""

import itertools
from collections.abc import Iterator, Sequence

from msgspec.structs import asdict

from ...core.case import Case
from ...core.text import duration, figure, plural
from ...report.document import Line, Part, Table, table_of
from ...report.figures import few_runs_note, is_measured, latency_of, metric_cells, percentile_text
from ...report.html import plotting as p
from ...report.html.plotting import Chart, Json, Panel
from ...report.labels import case_names, labels_of, varying
from ...report.sections.compare import CompareView
from ...results.conv_shape import ConvRow
from ...results.records import Peak, Result, SuiteWorkload
from ..profile.breakdown import peak_for

_LAYOUTS = {"nchw": "plain", "nchwc": "blocked", "nhwc": "channels last"}
_USUALLY_1 = ("N", "G", "D")
_ROOF_NOTE = (
    "The roof is the best that ONNX Runtime reached on this CPU, in a matrix product and "
    "in streaming from memory. A shape that stays in cache can lie above its slope."
)


def _shape_cells(row: ConvRow) -> dict[str, str]:
    cells = {"#": str(row.row), "name": row.name}
    for field, sizes in row.shape.fields().items():
        is_uniform = len(set(sizes)) == 1 and field != "I"
        separator = "," if field == "P" else "x"
        cells[field] = separator.join(map(str, sizes[:1] if is_uniform else sizes))
    del cells["Rank"]
    return cells | {"count": str(row.count or "")}


def _table(rows: Sequence[dict[str, str]]) -> Table:
    usual = {title for title in _USUALLY_1 if all(row.get(title) == "1" for row in rows)}
    table = table_of([{t: cell for t, cell in row.items() if t not in usual} for row in rows])
    return table._replace(figures_from=2 if "name" in table.header else 1)


def _setting_cells(row: Result | Case, names: Sequence[str]) -> dict[str, str]:
    labels = labels_of(row)
    cells = {name: labels.get(name, "-") for name in names if name != "optimization"}
    if "optimization" in names:
        asked = "blocked" if row.settings.optimization == "all" else "plain"
        layout = row.conv.layout if isinstance(row, Result) and row.conv else None
        found = _LAYOUTS.get(layout or "", asked)
        cells["layout"] = "not blocked" if (asked, found) == ("blocked", "plain") else found
    return cells


def _figure_cells(result: Result) -> dict[str, str]:
    if result.status != "ok" or result.conv is None:
        return {"time": "failed" if result.status != "ok" else "-"}
    return {
        "time": percentile_text(result, "p50"),
        "GFLOP/s": figure(result.conv.gflops_per_s),
        "FLOP/B": figure(result.conv.flops_per_byte),
        **metric_cells(result),
    }


def _totals(results: Sequence[Result], names: Sequence[str]) -> Iterator[Line]:
    """Yields the total time for each setting, if every shape has its count in the model."""
    if len({result.host for result in results}) > 1:
        return
    asked = [name for name in names if name != "host"]
    by_setting: dict[str, list[Result]] = {}
    for result in results:
        cells = _setting_cells(Case(result.workload, result.settings), asked)
        by_setting.setdefault(" ".join(map("=".join, cells.items())), []).append(result)
    for setting, group in by_setting.items():
        counted = [
            (row.count, latency_of(result).p50)
            for result in group
            if (row := result.workload.conv) and row.count and is_measured(result)
        ]
        if len(counted) == len(group):
            nodes = plural(sum(count for count, _ in counted), "convolution")
            total = duration(sum(count * ns for count, ns in counted))
            where = f" at {setting}" if setting else ""
            yield Line(f"Each timed alone, these {nodes} add up to {total}{where}.", "note")


def _roof(peak: Peak, intensities: Sequence[float]) -> Json:
    ridge = peak.gflops_per_s / peak.gigabytes_per_s
    x = [min(ridge, *intensities) / 1.5, ridge, max(ridge, *intensities) * 1.5]
    return {
        "x": x,
        "y": [min(peak.gflops_per_s, each * peak.gigabytes_per_s) for each in x],
        "mode": "lines",
        "name": f"{figure(peak.gflops_per_s)} GFLOP/s and {figure(peak.gigabytes_per_s)} GB/s, "
        + plural(peak.threads, "thread"),
        "line": {"color": "@text", "width": 1.5},
        "hoverinfo": "skip",
    }


class ConvView(CompareView):
    needs = "results"
    shows_shapes = False

    @staticmethod
    def planned(cases: Sequence[Case]) -> Iterator[Part]:
        names = varying(cases, without=["model"])
        yield Line(plural(len(cases), "case"), "title")
        rows = [
            {"table": row.table} | _shape_cells(row) | _setting_cells(case, names)
            for case in cases
            if (row := SuiteWorkload(**asdict(case.workload)).conv)
        ]
        yield _table(rows)._replace(figures_from=None)

    def further_answers(self) -> Iterator[Line]:
        return iter(())  # the tables have each shape's verdict

    def subject(self) -> str:
        return ""

    def parts(self) -> Iterator[Part]:
        pairs = [(result.workload.conv, result) for result in self.results if result.workload.conv]
        names = varying(self.results, without=["model"])
        for table, members in itertools.groupby(pairs, lambda pair: pair[0].table):
            group = list(members)
            yield Line(f"{table}:")
            yield _table([
                _shape_cells(row)
                | _setting_cells(result, names)
                | _figure_cells(result)
                | self.verdict_cells(result)
                for row, result in group
            ]).titled("Convolutions")  # fmt: skip
            yield from _totals([result for _, result in group], names)
        yield Line("Time is the median call of Run, with any change of layout in it.", "note")
        yield from few_runs_note(self.results, "p50")

    def summary(self) -> str:
        if self.report.comparisons:
            return super().summary()
        rates = [result.conv.gflops_per_s for result in self.measured if result.conv]
        shapes = len({result.workload.conv for result in self.measured})
        is_whole = len(self.measured) == len(self.results)
        checked = ", and all match the reference" if is_whole else ""
        span = " to ".join(dict.fromkeys(map(figure, (min(rates), max(rates)))))
        return f"{plural(shapes, 'convolution')} ran at {span} GFLOP/s in float32{checked}"

    def charts(self) -> Iterator[Panel]:
        rows = [result for result in self.measured if result.conv]
        names = varying(rows, without=["model", "host"])
        by_setting: dict[str, list[Result]] = {}
        for name, result in zip(case_names(rows, names), rows, strict=True):
            by_setting.setdefault(name if names else "", []).append(result)
        if figures := list(map(self._roofline, by_setting.values())):
            note = _ROOF_NOTE if self.report.peaks else ""
            chart = Chart("Convolutions on a roofline", note, figures)
            yield Panel([chart], list(by_setting), "Setting")

    def _roofline(self, results: Sequence[Result]) -> Json:
        tables: dict[str, list[p.Point]] = {}
        for result in results:
            if (row := result.workload.conv) and (conv := result.conv):
                rate = conv.gflops_per_s
                text = f"{row.label} {row.name}\n{row.shape.name}\n{figure(rate)} GFLOP/s"
                tables.setdefault(row.table, []).append((conv.flops_per_byte, rate, text))
        traces = [
            p.dots(points, name=p.label(table), **p.style(index))
            for index, (table, points) in enumerate(tables.items())
        ]
        if results[0].settings.provider == "cpu" and (peak := peak_for(self.report, results[0])):
            traces.append(_roof(peak, p.along(traces, "x")))
        x = p.log_axis("arithmetic intensity (FLOP/B)", p.along(traces, "x"))
        y = p.log_axis("speed (GFLOP/s)", p.along(traces, "y"))
        return p.figure_of(traces, x, y, height=420, showlegend=True)
