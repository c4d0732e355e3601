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
from ...records import Comparison, Report, Result
from ..figures import is_measured, latency_of
from ..labels import setting_text
from ..views import view_of

_FIGURES = (
    "median_precision", "per_item_ns", "throughput_per_s", "items_per_s", "cpu_cores",
    "peak_memory_bytes", "load_ns", "first_run_ns", "stop_reason",
)  # fmt: skip
# Columns are only ever added, at the end. A setting or a metric that is not listed comes last.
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
    "run_config", "free_dims", "free_denotations", "key", "tags", "cpu_ns", "enqueue_ns",
    "metric", "phase", "prompt", "tokens", "depth", "cache", "cache_bytes", "top_token_share",
    "ttft_ns", "encoder_ns", "decode_step_ns", "decode_step_p50_ns", "decode_step_p99_ns",
    "prefill_tokens_per_s", "decode_tokens_per_s", "real_time_factor", "streams_per_core",
    "pool", "guessed", "replacements", "max_rate_per_s", "keeps_bound", "date", "label", "commit",
    "graph", "flush_l2", "gpu", "h2d_ns", "compute_ns", "d2h_ns", "gpu_memory_bytes", "energy_j",
    "energy_per_token_j", "new_shape_ns", "loss_name", "loss", "loss_low", "loss_high",
)  # fmt: skip
# These fields lie within records that a result may lack.
_NESTED = {
    "hottest_celsius": "conditions.hottest_celsius",
    "gpu": "gpu.name",
    "cpu_nodes": "provider.cpu_nodes",
    "phase": "decoder_call.phase",
    **{f"conv_{name}": f"workload.conv.{name}" for name in ("table", "row", "count")},
    **{name: f"workload.transformer.{name}" for name in ("precision", "optimizer")},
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
    for name, path in _NESTED.items():
        with suppress(AttributeError):
            row[name] = attrgetter(path)(result)
    if is_measured(result):
        row |= {name: metric.value for name, metric in result.metrics.items()}
        row |= {f"{name}_ns": value for name, value in asdict(latency_of(result)).items()}
        row |= {name: getattr(result, name) for name in _FIGURES}
        row["unsupported_percentiles"] = " ".join(result.unsupported_percentiles)
        row |= asdict(result.conv) if result.conv else {}
    if generation := result.generation:
        names = "prompt", "tokens", "depth", "cache", "cache_bytes"
        row |= {name: getattr(generation, name) for name in names}
    # The plain columns hold the last verdict. Where there are several, each has columns too.
    for comparison in comparisons:
        names = "baseline", "ratio", "verdict", "method", "metric"
        row |= {name: getattr(comparison, name) for name in names}
        row["ratio_low"], row["ratio_high"] = comparison.interval or (None, None)
        if len(comparisons) > 1:
            own = "ratio", "ratio_low", "ratio_high", "verdict"
            row |= {f"{comparison.metric}_{name}": row[name] for name in own}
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


def table_of(reports: Sequence[Report]) -> tuple[Sequence[str], list[dict[str, object]]]:
    """A view's own rows are used only if all the reports have the same columns."""
    views = list(map(view_of, reports))
    if (columns := views[0].csv_columns) and all(view.csv_columns == columns for view in views):
        rows = [row for view in views for row in view.csv_rows()]
    else:
        rows = [
            _row(result, view.comparisons_of.get(result.id, ()), view.report)
            for view in views
            for result in view.results
        ]
        known = [*_COLUMNS, *Settings.__struct_fields__, *(metric.name for metric in METRICS)]
        columns = list(dict.fromkeys([*known, *(name for row in rows for name in row)]))
    return columns, rows


def render(*reports: Report) -> bytes:
    (columns, rows), buffer = table_of(reports), io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(map(safe_cell, columns))
    writer.writerows([safe_cell(row.get(name)) for name in columns] for row in rows)
    return buffer.getvalue().encode()
