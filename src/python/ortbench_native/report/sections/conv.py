"""Tables of convolutions."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from msgspec.structs import asdict

from ...conv_shape import ConvRow
from ...core.case import Case
from ...core.text import duration, figure, plural
from ...records import Comparison, Report, Result, SuiteWorkload
from ..document import Line, Part, Table
from ..labels import labels_of, shared_conditions, varying
from .comparison import interval_text, method_line
from .results import UNSUPPORTED_NOTE, percentile_text

_LAYOUTS = {"nchw": "plain", "nchwc": "blocked", "nhwc": "channels last"}
_USUAL = {"N": "1", "G": "1", "D": "1", "count": "", "name": ""}  # left out where all rows agree


def _shape_cells(row: ConvRow) -> dict[str, str]:
    cells = {"#": str(row.row), "name": row.name}
    for field, sizes in row.shape.fields().items():
        is_even = len(set(sizes)) == 1 and field != "I"
        cells[field] = ("," if field == "P" else "x").join(
            map(str, sizes[:1] if is_even else sizes)
        )
    del cells["Rank"]
    return cells | {"count": str(row.count or "")}


def _table(rows: Sequence[dict[str, str]]) -> Table:
    titles = [
        title
        for title in dict.fromkeys(title for row in rows for title in row)
        if any(row.get(title, "") != _USUAL.get(title) for row in rows)
    ]
    titles.sort(key=lambda title: title == "verdict")
    cells = [[row.get(title, "") for title in titles] for row in rows]
    return Table(titles, cells, 2 if "name" in titles else 0)


def _setting_cells(row: Result | Case, names: Sequence[str]) -> dict[str, str]:
    labels = labels_of(row)
    cells = {name: labels.get(name, "-") for name in names if name != "optimization"}
    if "optimization" in names:
        asked = "blocked" if row.settings.optimization == "all" else "plain"
        layout = row.conv.layout if isinstance(row, Result) and row.conv else None
        found = _LAYOUTS.get(layout or "", asked)
        cells["layout"] = "not blocked" if (asked, found) == ("blocked", "plain") else found
    return cells


def _figure_cells(result: Result, comparison: Comparison | None) -> dict[str, str]:
    if result.status != "ok" or result.conv is None:
        return {"time": "failed" if result.status != "ok" else "-"}
    cells = {
        "time": percentile_text(result, "p50"),
        "GFLOP/s": figure(result.conv.gflops_per_s),
        "FLOP/B": figure(result.conv.flops_per_byte),
    }
    if comparison:
        judged = f"{comparison.ratio:.3f}", interval_text(comparison), comparison.verdict
        cells |= dict(zip(("ratio", "95% interval", "verdict"), judged, strict=True))
    return cells


def _totals(results: Sequence[Result], names: Sequence[str]) -> Iterator[Line]:
    """Only where the counts are known: a table of distinct shapes does not add up to a model."""
    if len({result.host for result in results}) > 1:
        return
    asked = [name for name in names if name != "host"]
    by_setting: dict[str, list[Result]] = {}
    for result in results:
        cells = _setting_cells(Case(result.workload, result.settings), asked)
        by_setting.setdefault(" ".join(map("=".join, cells.items())), []).append(result)
    for setting, group in by_setting.items():
        counted = [
            (row.count, result.latency_ns.p50)
            for result in group
            if (row := result.workload.conv)
            and row.count
            and result.latency_ns
            and not result.error
        ]
        if len(counted) == len(group):
            nodes = plural(sum(count for count, _ in counted), "convolution")
            total = duration(sum(count * ns for count, ns in counted))
            where = f" at {setting}" if setting else ""
            yield Line(f"Each timed alone, these {nodes} add up to {total}{where}.", "note")


def parts(report: Report) -> Iterator[Part]:
    pairs = [(result.workload.conv, result) for result in report.results if result.workload.conv]
    names = [name for name in varying(report.results) if name != "model"]
    verdicts = {comparison.candidate: comparison for comparison in report.comparisons}
    baselines = {comparison.baseline for comparison in report.comparisons}
    failed = sum(result.status != "ok" for result in report.results)
    shapes = plural(len({(row.label, row.shape) for row, _ in pairs}), "shape")
    outcome = f"{plural(failed, 'case')} failed" if failed else "all match the reference"
    yield Line(f"Convolutions in float32: {shapes}, {outcome}", "title")
    yield method_line(report) if verdicts else Line(shared_conditions(report.results), "note")
    for table, members in itertools.groupby(pairs, lambda pair: pair[0].table):
        group = list(members)
        yield Line(table)
        yield _table([
            _shape_cells(row)
            | _setting_cells(result, names)
            | _figure_cells(result, verdicts.get(result.id))
            | ({"verdict": "baseline"} if result.id in baselines else {})
            for row, result in group
        ])  # fmt: skip
        yield from _totals([result for _, result in group], names)
    yield Line("Time is the median call of Run, with any change of layout in it.", "note")
    if any("p50" in result.unsupported_percentiles for result in report.results):
        yield UNSUPPORTED_NOTE
    if verdicts:
        yield Line("The ratio is a row's time over its baseline's: below 1 is faster.", "note")


def planned(cases: Sequence[Case]) -> Iterator[Part]:
    names = [name for name in varying(cases) if name != "model"]
    yield Line(plural(len(cases), "case"), "title")
    yield _table([
        {"table": row.table} | _shape_cells(row) | _setting_cells(case, names)
        for case in cases
        if (row := SuiteWorkload(**asdict(case.workload)).conv)
    ])._replace(figures_from=None)  # fmt: skip
