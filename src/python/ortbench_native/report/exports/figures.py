"""The figures that are exported, under names that stay the same from run to run."""

from collections.abc import Iterable

from ...core.case import Case, Settings, Workload
from ...core.keys import plain_path, short_hash
from ...core.metrics import PROCESS_METRICS
from ...core.text import printable
from ...results.records import MetricValue, Report, Result, asked_settings
from ...stats.ratios import statistic_of, usual_metric
from ..figures import is_measured, latency_of
from ..labels import column_title, labels_of

_MAX_NAME_LENGTH = 1000  # Bencher allows at most 1,024 characters


def named_rows(reports: Iterable[Report]) -> dict[str, Result]:
    """Maps names to measured results. If a case was measured more than once, the last wins."""
    return {_name(row): row for report in reports for row in report.results if is_measured(row)}


def _name(result: Result) -> str:
    """Names a result by what was requested, never by what was found (such as a version)."""
    workload, defaults = result.workload, labels_of(Case(Workload(model=""), Settings()))
    labels = labels_of(Case(workload, asked_settings(result)))
    words = [plain_path(labels.pop("model"))]
    labels |= {"data": plain_path(workload.data)} if workload.data else {}
    labels |= workload.overrides
    changed = (f"{column_title(n)}={text}" for n, text in labels.items() if text != defaults.get(n))
    name = printable(" ".join(words + sorted(changed)))
    if len(name) <= _MAX_NAME_LENGTH:
        return name
    return f"{name[:_MAX_NAME_LENGTH]} {short_hash(name)}"


def figures_of(result: Result) -> dict[str, MetricValue]:
    latency, intervals = latency_of(result), result.percentile_intervals
    usual = MetricValue(value=latency.p50, unit="ns", interval=intervals.get("p50"))
    if usual_metric(result.data_sets) == "mean":
        usual = MetricValue(value=latency.mean, unit="ns")
    figures = {"latency": usual}
    if result.load:
        figures["p99_ns"] = MetricValue(value=latency.p99, unit="ns", interval=intervals.get("p99"))
    figures["throughput"] = MetricValue(value=result.throughput_per_s or 0, unit="runs/s")
    for metric in PROCESS_METRICS:
        if value := statistic_of(result, metric.name):
            figures[metric.name] = MetricValue(value=value, unit=metric.unit)
    return figures | {name: each for name, each in result.metrics.items() if name != "cpu_ns"}
