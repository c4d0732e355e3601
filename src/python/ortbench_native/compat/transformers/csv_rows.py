"""The rows of the transformers benchmark's three CSV files."""

from collections.abc import Iterator
from datetime import datetime

from ...results.records import FAST_MATH, Report, Result, is_whole
from ...studies.transformers.fusions import FUSED_OPERATORS
from ...studies.transformers.matrix import PRETRAINED_ENGINES
from ...studies.transformers.view import shape_title
from .appended_csv import Row

DETAIL = (
    "engine", "version", "providers", "device", "precision", "optimizer", "io_binding",
    "model_name", "inputs", "threads", "batch_size", "sequence_length", "custom_layer_num",
    "datetime", "test_times", "QPS", "average_latency_ms", "latency_variance",
    "latency_90_percentile", "latency_95_percentile", "latency_99_percentile",
)  # fmt: skip
RESULT = (
    "model_name", "inputs", "custom_layer_num", "engine", "version", "providers", "device",
    "precision", "optimizer", "io_binding", "threads",
)  # fmt: skip
FUSION = ("model_filename", "datetime", "transformers", "torch", *FUSED_OPERATORS)
COLUMNS = {"detail_csv": DETAIL, "result_csv": RESULT, "fusion_csv": FUSION}  # by flag


def _conditions(result: Result, report: Report, provider: str) -> dict[str, object]:
    """Returns the cells that identify a result. `provider` is --provider as the user typed it."""
    form, settings = result.workload.transformer, result.settings
    assert form is not None
    is_torch = form.engine in PRETRAINED_ENGINES
    # A case that failed early has no runtime version. It takes that of another case of the same
    # engine, so that they share a row.
    engine_runtimes = (each.runtime for each in report.results if each.engine == result.engine)
    runtime = result.runtime or next(filter(None, engine_runtimes), None)
    return {
        "model_name": form.model,
        "inputs": form.inputs,
        "custom_layer_num": form.layers,
        "engine": form.engine,
        "version": runtime.version if runtime else None,
        "providers": "NA" if is_torch else provider,
        "device": "cuda" if settings.provider == "tensorrt" else settings.provider,
        "precision": form.precision + ("_bf16_fastmath" if FAST_MATH in settings.config else ""),
        "optimizer": form.optimizer,
        "io_binding": None if is_torch else str(settings.reuse_outputs),
        "threads": settings.threads,
    }


def _completed_or_failed(report: Report) -> list[Result]:
    """Leaves out the cases that were cut short, since the CSV files have no column to say so."""
    return [result for result in report.results if result.error or is_whole(result)]


def _local_time(date: str) -> str:
    return f"{datetime.fromisoformat(date).astimezone():%Y-%m-%d %H:%M:%S.%f}"


def _milliseconds(ns: float) -> str:
    return f"{ns / 1e6:.4f}"


def detail_rows(report: Report, provider: str) -> Iterator[Row]:
    """Yields one row for each case. The row of a failed case has no timings."""
    for result in _completed_or_failed(report):
        row = _conditions(result, report, provider) | {
            "batch_size": result.workload.batch,
            "sequence_length": next(iter(result.workload.dims.values()), None),
            "datetime": _local_time(result.date or report.environment.date),
            "test_times": 0,
        }
        if result.status == "ok" and (latency := result.latency_ns):
            variance = (latency.stddev or 0) ** 2 * (result.runs - 1) / result.runs
            row |= {
                "test_times": result.runs,
                "QPS": f"{(result.workload.batch or 1) * 1e9 / latency.mean:.2f}",
                "average_latency_ms": _milliseconds(latency.mean),
                "latency_variance": f"{variance / 1e12:.6f}",
            }
            for share in (90, 95, 99):
                row[f"latency_{share}_percentile"] = _milliseconds(getattr(latency, f"p{share}"))
        yield row


def result_rows(report: Report, provider: str) -> list[Row]:
    rows: dict[object, dict[str, object]] = {}
    for result in _completed_or_failed(report):
        conditions = _conditions(result, report, provider)
        row = rows.setdefault(tuple(conditions.values()), conditions)
        latency = result.latency_ns if result.status == "ok" else None
        row[shape_title(result)] = _milliseconds(latency.mean) if latency else None
    return list(rows.values())


def fusion_rows(report: Report) -> list[Row]:
    versions = {name: report.environment.versions.get(name) for name in ("transformers", "torch")}
    return [
        {"model_filename": variant.file, "datetime": variant.date, **versions, **variant.fusions}
        for variant in report.variants
        if variant.fusions is not None
    ]
