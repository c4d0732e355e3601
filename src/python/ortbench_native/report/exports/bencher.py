"""Bencher Metric Format, version 0."""

import msgspec

from ...results.records import MetricValue, Report
from .figures import figures_of, named_rows


def _measure(figure: MetricValue) -> dict[str, float]:
    measure = {"value": float(figure.value)}
    if figure.interval:
        measure["lower_value"], measure["upper_value"] = map(float, figure.interval)
    return measure


def render(*reports: Report) -> bytes:
    benchmarks = {
        name: {kind.replace("_", "-"): _measure(each) for kind, each in figures_of(row).items()}
        for name, row in named_rows(reports).items()
    }
    return msgspec.json.format(msgspec.json.encode(benchmarks)) + b"\n"
