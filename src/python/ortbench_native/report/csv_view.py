"""One CSV row for each result. Columns are only ever added, at the end."""

from __future__ import annotations

import csv
import io

from msgspec.structs import asdict

from ..case import Settings
from ..records import Comparison, Latency, Report, Result
from ..text import printable, shape_text
from .labels import setting_text

_NAMED = ("engine", "runtime", "threads", "cores")  # shown as they really were
_FIGURES = (
    "median_precision", "per_item_ns", "throughput_per_s", "items_per_s", "cpu_cores",
    "peak_memory_bytes", "load_ns", "first_run_ns", "stop_reason",
)  # fmt: skip
_SETTINGS = [name for name in Settings.__struct_fields__ if name not in _NAMED]
_COLUMNS = [
    *(
        "id",
        "model",
        "status",
        "error",
        *_NAMED,
        "batch",
        "inputs",
        "data_sets",
        "verified",
        "runs",
    ),
    *(f"{name}_ns" for name in Latency.__struct_fields__),
    *(*_FIGURES, "unsupported_percentiles", "warnings", *_SETTINGS),
    *("baseline", "ratio", "ratio_low", "ratio_high", "verdict", "method"),
    *("outputs_agreement", "max_abs_error", "cosine"),
]


def _row(result: Result, comparison: Comparison | None) -> dict[str, object]:
    shapes = (
        f"{i.name}={'none' if i.shape is None else shape_text(i.shape)}" for i in result.inputs
    )
    plain = ("id", "model", "status", "error", "engine", "batch", "data_sets", "verified", "runs")
    row: dict[str, object] = {name: getattr(result, name) for name in plain}
    row |= {name: getattr(result.settings, name) for name in _SETTINGS}
    row |= {
        "runtime": result.runtime.version if result.runtime else result.settings.runtime,
        "threads": result.threads or result.settings.threads or None,
        "cores": result.cores,
        "inputs": " ".join(shapes),
        "warnings": " ".join(notice.code for notice in result.warnings),
    }
    if result.status == "ok" and result.latency_ns:
        row |= {f"{name}_ns": value for name, value in asdict(result.latency_ns).items()}
        row |= {name: getattr(result, name) for name in _FIGURES}
        row["unsupported_percentiles"] = " ".join(result.unsupported_percentiles)
    if comparison:
        row |= {
            name: getattr(comparison, name) for name in ("baseline", "ratio", "verdict", "method")
        }
        row["ratio_low"], row["ratio_high"] = comparison.interval or (None, None)
        if outputs := comparison.outputs:
            row["outputs_agreement"] = outputs.status
            row["max_abs_error"], row["cosine"] = outputs.max_abs_error, outputs.cosine
    return row


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if value is None or isinstance(value, int | float):
        return value
    text = printable(setting_text(value))
    # A spreadsheet would run these as formulas.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def to_csv(report: Report) -> bytes:
    comparisons = {comparison.candidate: comparison for comparison in report.comparisons}
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, _COLUMNS, lineterminator="\n")
    writer.writeheader()
    for result in report.results:
        row = _row(result, comparisons.get(result.id))
        writer.writerow({name: _cell(value) for name, value in row.items()})
    return buffer.getvalue().encode()
