"""A table with one row per case."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator

from msgspec.structs import asdict

from ...core.text import printable, shape_text
from ...records import Comparison, Report, Result
from .. import profile_csv
from ..labels import setting_text

_FIGURES = (
    "median_precision", "per_item_ns", "throughput_per_s", "items_per_s", "cpu_cores",
    "peak_memory_bytes", "load_ns", "first_run_ns", "stop_reason",
)  # fmt: skip
_COLUMNS = (
    "id", "model", "status", "error", "engine", "runtime", "threads", "cores", "batch", "inputs",
    "data_sets", "verified", "runs", "min_ns", "mean_ns", "stddev_ns", "p50_ns", "p90_ns",
    "p95_ns", "p99_ns", "p999_ns", "max_ns", *_FIGURES, "unsupported_percentiles", "warnings",
    "inter_threads", "execution_mode", "optimization", "arena", "memory_pattern", "spinning",
    "denormals", "affinity", "config", "custom_ops", "streams", "rate",
    "baseline", "ratio", "ratio_low", "ratio_high", "verdict", "method",
    "outputs_agreement", "max_abs_error", "cosine",
    "provider", "provider_options", "tensors", "cpu_nodes",
    "conv_table", "conv_row", "conv_count", "layout", "gflops_per_s", "flops_per_byte",
    "reuse_outputs", "precision", "optimizer", "saved_optimized", "host", "hottest_celsius",
    "run_config", "free_dims", "free_denotations",
)  # fmt: skip


def _row(result: Result, comparison: Comparison | None) -> dict[str, object]:
    shapes = (
        f"{i.name}={'none' if i.shape is None else shape_text(i.shape)}" for i in result.inputs
    )
    plain = ("id", "model", "status", "error", "engine", "batch", "data_sets", "verified", "runs")
    row: dict[str, object] = {name: getattr(result, name) for name in plain}
    row |= asdict(result.settings)
    row |= {
        "runtime": result.runtime.version if result.runtime else result.settings.runtime,
        "threads": result.threads or result.settings.threads or None,
        "cores": result.cores,
        "host": result.host,
        "hottest_celsius": result.conditions and result.conditions.hottest_celsius,
        "cpu_nodes": result.provider.cpu_nodes if result.provider else None,
        "inputs": " ".join(shapes),
        "warnings": " ".join(notice.code for notice in result.warnings),
    }
    if result.status == "ok" and result.latency_ns:
        row |= {f"{name}_ns": value for name, value in asdict(result.latency_ns).items()}
        row |= {name: getattr(result, name) for name in _FIGURES}
        row["unsupported_percentiles"] = " ".join(result.unsupported_percentiles)
        row |= asdict(result.conv) if result.conv else {}
    if conv := result.workload.conv:
        row |= {"conv_table": conv.table, "conv_row": conv.row, "conv_count": conv.count}
    if form := result.workload.transformer:
        row |= {"precision": form.precision, "optimizer": form.optimizer}
    if comparison:
        row |= {
            name: getattr(comparison, name) for name in ("baseline", "ratio", "verdict", "method")
        }
        row["ratio_low"], row["ratio_high"] = comparison.interval or (None, None)
        if outputs := comparison.outputs:
            row["outputs_agreement"] = outputs.status
            row["max_abs_error"], row["cosine"] = outputs.max_abs_error, outputs.cosine
    return row


def safe_cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if value is None or isinstance(value, int | float):
        return value
    text = printable(setting_text(value))
    # A spreadsheet would run these as formulas.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _rows(report: Report) -> Iterator[dict[str, object]]:
    comparisons = {comparison.candidate: comparison for comparison in report.comparisons}
    return (_row(result, comparisons.get(result.id)) for result in report.results)


def render(*reports: Report) -> bytes:
    """Profiles have a row for each node instead, unless they come with other reports."""
    by_node = all(report.kind == "profile" and report.profiles for report in reports)
    columns, rows_of = (profile_csv.COLUMNS, profile_csv.rows) if by_node else (_COLUMNS, _rows)
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, columns, lineterminator="\n")
    writer.writeheader()
    for row in (row for report in reports for row in rows_of(report)):
        writer.writerow({name: safe_cell(value) for name, value in row.items()})
    return buffer.getvalue().encode()
