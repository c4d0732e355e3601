"""A table with one row per case."""

import csv
import io
from collections.abc import Sequence
from contextlib import suppress
from operator import attrgetter

from msgspec.structs import asdict

from ...core.case import Settings
from ...core.metrics import METRICS
from ...core.text import printable, shape_text
from ...results.records import SUITE_FIGURES, Comparison, Latency, Report, Result, suite_figures
from ..figures import is_measured, latency_of
from ..labels import setting_text
from ..views import View

_FIGURES = (
    "median_precision", "per_item_ns", "throughput_per_s", "items_per_s", "cpu_cores",
    "peak_memory_bytes", "kept_memory_bytes", "load_ns", "first_run_ns", "cold_start_ns",
    "stop_reason",
)  # fmt: skip
_IDENTITY = ("id", "key", "model", "status", "error", "date", "label", "commit", "host", "tags")
_INPUTS = ("batch", "inputs", "guessed", "data_sets", "replacements", "phase")
_GENERATION = ("prompt", "tokens", "depth", "cache_bytes", "top_token_share")
_CHECKS = ("verified", "keeps_bound", "cpu_nodes", "gpu", "hottest_celsius", "warnings")
_VERDICT = (
    "baseline", "metric", "ratio", "ratio_low", "ratio_high", "verdict", "method",
    "outputs_agreement", "max_abs_error", "cosine", "loss_name", "loss", "loss_low", "loss_high",
)  # fmt: skip
# Columns that come from a result's optional sub-records, with the path of each attribute.
_NESTED_COLUMNS = {
    "hottest_celsius": "conditions.hottest_celsius",
    "gpu": "gpu.name",
    "cpu_nodes": "provider.cpu_nodes",
    "phase": "decoder_call.phase",
}


def _row(result: Result, comparisons: Sequence[Comparison], report: Report) -> dict[str, object]:
    origin = result.environment if result.file and result.environment else report.environment
    shapes = (
        f"{i.name}={'none' if i.shape is None else shape_text(i.shape)}" for i in result.inputs
    )
    plain = ("id", "key", "model", "status", "error", "engine", "batch", "data_sets", "verified")
    row: dict[str, object] = {name: getattr(result, name) for name in plain}
    row |= asdict(result.settings)
    row |= {
        "runtime": result.runtime.version if result.runtime else result.settings.runtime,
        "threads": result.threads or result.settings.threads or None,
        "cores": result.cores,
        "host": result.host,
        "runs": result.runs,
        "new_shape_ns": result.new_shape_ns,
        "keeps_bound": result.keeps_bound,
        "date": result.date or origin.date,
        "label": origin.label,
        "commit": origin.commit,
        "tags": result.workload.tags,
        "inputs": " ".join(shapes),
        "guessed": " ".join(each.name for each in result.inputs if each.guessed),
        "replacements": result.workload.replacements,
        "warnings": " ".join(notice.code for notice in result.warnings),
    }
    row |= suite_figures(result)
    for name, path in _NESTED_COLUMNS.items():
        with suppress(AttributeError):
            row[name] = attrgetter(path)(result)
    if is_measured(result):
        row |= {name: metric.value for name, metric in result.metrics.items()}
        row |= {f"{name}_ns": value for name, value in asdict(latency_of(result)).items()}
        row |= {name: getattr(result, name) for name in _FIGURES}
        row["unsupported_percentiles"] = " ".join(result.unsupported_percentiles)
    if generation := result.generation:
        names = "prompt", "tokens", "depth", "cache", "cache_bytes"
        row |= {name: getattr(generation, name) for name in names}
    # The unprefixed columns hold the last comparison. If there are several, each also gets its own
    # columns, prefixed with its metric.
    for comparison in comparisons:
        names = "baseline", "ratio", "verdict", "method", "metric"
        row |= {name: getattr(comparison, name) for name in names}
        row["ratio_low"], row["ratio_high"] = comparison.interval or (None, None)
        if len(comparisons) > 1:
            own = "ratio", "ratio_low", "ratio_high", "verdict"
            row |= {f"{comparison.metric}_{name}": row[name] for name in own}
        for each in comparison.also:
            row |= {f"{each.metric}_ratio": each.ratio, f"{each.metric}_verdict": each.verdict}
        if outputs := comparison.outputs:
            if generation and outputs.by_output:
                row["top_token_share"] = outputs.by_output[0].top1_share
            if loss := outputs.loss:
                row["loss_name"], row["loss"] = loss.name, loss.value
                row["loss_low"], row["loss_high"] = loss.interval or (None, None)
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


def _columns() -> list[str]:
    """Returns the standard columns, which are written even if they are empty."""
    latencies = (f"{name}_ns" for name in Latency.__struct_fields__)
    figures = ["runs", *latencies, *_FIGURES, "new_shape_ns", "unsupported_percentiles"]
    figures += (metric.name for metric in METRICS)
    asked = [*Settings.__struct_fields__, *_INPUTS, *_GENERATION]
    return [*_IDENTITY, *figures, *_VERDICT, *asked, *_CHECKS, *SUITE_FIGURES]


def table_of(views: Sequence[View]) -> tuple[Sequence[str], list[dict[str, object]]]:
    """Returns the columns and the rows for these views.

    Views' custom rows are used only if all the views have the same custom columns. Otherwise there
    is one row per case.
    """
    if (columns := views[0].csv_columns) and all(view.csv_columns == columns for view in views):
        rows = [row for view in views for row in view.csv_rows()]
    else:
        rows = [
            _row(result, view.comparisons_of.get(result.id, ()), view.report)
            for view in views
            for result in view.results
        ]
        columns = list(dict.fromkeys([*_columns(), *(name for row in rows for name in row)]))
    return columns, rows


def render(*views: View) -> bytes:
    (columns, rows), buffer = table_of(views), io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(map(safe_cell, columns))
    writer.writerows([safe_cell(row.get(name)) for name in columns] for row in rows)
    return buffer.getvalue().encode()
