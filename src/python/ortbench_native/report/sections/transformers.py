"""A transformer's variants, pivoted over batch sizes and lengths."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from ...analysis.validation import is_astray
from ...core.text import figure, listing, plural
from ...engines import PYTORCH
from ...records import FAST_MATH, Comparison, Report, Result, Transformer, Variant
from ..document import Line, Part, Table
from ..labels import fallback_text
from ..old_tools.transformers_csv import shape_title
from .comparison import METHODS
from .results import UNSUPPORTED_NOTE, percentile_text

_TITLES = ("engine", "precision", "optimizer")


def _form_cells(form: Transformer) -> list[str]:
    return [form.engine, form.precision, form.optimizer or "-"]


def _accuracy_cells(variant: Variant) -> list[str]:
    found = variant.validation
    if found is None or found.max_abs_error is None or found.cosine is None:
        return ["-", "-"]
    return [f"{found.max_abs_error:.2g}", f"{math.floor(found.cosine * 1e5) / 1e5:.5f}"]


def _times(variants: Sequence[Variant], results: Sequence[Result]) -> Table:
    shapes = list(dict.fromkeys(map(shape_title, results)))
    has_devices, rows = any(map(fallback_text, results)), []
    for variant in variants:
        own = [result for result in results if result.workload.transformer == variant.transformer]
        times = {
            shape_title(result): "failed" if result.error else percentile_text(result, "p50")
            for result in own
        }
        fallback = [next(filter(None, map(fallback_text, own)), "-")] * has_devices
        cells = [times.get(shape, "-") for shape in shapes] or [
            "failed" if variant.error else "valid"
        ]
        rows.append(
            [*_form_cells(variant.transformer), *cells, *_accuracy_cells(variant), *fallback]
        )
    header = [*_TITLES, *(shapes or ["status"]), "error", "cosine", *["nodes on CPU"] * has_devices]
    return Table(header, rows, len(_TITLES))


def _speed_up_text(comparison: Comparison) -> str:
    text = f"{figure(1 / comparison.ratio)}×"
    if comparison.interval is None:
        return f"{text} (no interval)"
    low, high = math.floor(100 / comparison.interval[1]), math.ceil(100 / comparison.interval[0])
    return f"{text} ({low / 100:.2f} to {high / 100:.2f})"


def _speed_ups(report: Report, results: Sequence[Result]) -> Iterator[Part]:
    by_id = {result.id: result for result in results}
    tables: dict[str, dict[Transformer, dict[str, str]]] = {}
    for each in report.comparisons:
        if each.candidate in by_id:
            candidate, baseline = by_id[each.candidate], by_id[each.baseline].workload.transformer
            assert baseline is not None and candidate.workload.transformer is not None
            row = tables.setdefault(baseline.label, {}).setdefault(
                candidate.workload.transformer, {}
            )
            row[shape_title(candidate)] = _speed_up_text(each)
    for label, forms in tables.items():
        shapes = list(dict.fromkeys(shape for cells in forms.values() for shape in cells))
        rows = [[form.label, *(cells.get(s, "-") for s in shapes)] for form, cells in forms.items()]
        yield Table([f"speed-up over {label}", *shapes], rows, 1)


def _fusions(variants: Sequence[Variant]) -> Iterator[Part]:
    texts: dict[tuple[str, str], list[str]] = {}
    for variant in variants:
        if variant.fusions is not None:
            found = ", ".join(f"{n} {name}" for name, n in variant.fusions.items() if n) or "none"
            switches = (f"--{switch}" for switch in variant.transformer.switches)
            key = " ".join([variant.transformer.optimizer or "", *switches]), found
            texts.setdefault(key, []).append(variant.transformer.precision)
    for (optimizer, found), precisions in texts.items():
        yield Line(f"Fused {optimizer} ({listing(precisions)}): {found}", "note")


def _title(form: Transformer, threads: int | None) -> str:
    layers = plural(form.layers, "layer") if form.layers else None
    counts = plural(form.inputs, "input"), plural(threads, "thread") if threads else None
    return ", ".join(filter(None, (form.model, form.model_class, layers, *counts)))


def _conditions(report: Report) -> Iterator[Line]:
    results = [result for result in report.results if result.runtime]
    used = {
        f"{'PyTorch' if result.engine in PYTORCH else 'ONNX Runtime'} {runtime.version} on "
        + (
            f"{result.settings.provider}, tensors {result.settings.tensors}"
            if result.settings.tensors
            else "the CPU"
        )
        for result in results
        if (runtime := result.runtime)
    }
    if used:
        yield Line(f"Times are medians, by batch and length. {'; '.join(sorted(used))}.", "note")
    yield Line("Error and cosine are against PyTorch in fp32, on a shape of their own.", "note")
    if methods := dict.fromkeys(METHODS.get(each.method, "") for each in report.comparisons):
        how = " or ".join(methods)
        yield Line(f"Speed-ups come from {how}; their intervals hold together at 95%.", "note")
    if any(FAST_MATH in result.settings.config for result in results):
        yield Line("ONNX Runtime multiplies in bfloat16 where it can.", "note")
    if any(result.settings.provider in ("cuda", "tensorrt") for result in results):
        yield Line("On CUDA, every engine may multiply fp32 in TF32.", "note")
    if any(result.engine in PYTORCH for result in results):
        yield Line("PyTorch's rows include Python's call cost; ONNX Runtime's do not.", "note")
    if any("p50" in result.unsupported_percentiles for result in results):
        yield UNSUPPORTED_NOTE


def parts(report: Report) -> Iterator[Part]:
    def model_of(variant: Variant) -> tuple[str, int]:
        return variant.transformer.model, variant.transformer.inputs

    for _, members in itertools.groupby(report.variants, model_of):
        variants = list(members)
        forms = {variant.transformer for variant in variants}
        results = [result for result in report.results if result.workload.transformer in forms]
        for threads in dict.fromkeys(result.settings.threads for result in results) or [0]:
            own = [result for result in results if result.settings.threads == threads]
            yield Line(_title(variants[0].transformer, threads), "title")
            yield _times(variants, own)
            yield from _speed_ups(report, own)
        yield from _fusions(variants)
    yield from _conditions(report)


def problems(report: Report) -> Iterator[Line]:
    """Each once, however many variants share it."""
    found: dict[tuple[str, str, bool], list[str]] = {}
    for variant in report.variants:
        form = variant.transformer
        messages = [(notice.message, False) for notice in variant.warnings]
        for message, is_error in messages + [(variant.error or "", True)] * bool(variant.error):
            found.setdefault((form.model, message, is_error), []).append(form.label)
    for (model, message, is_error), labels in found.items():
        text = f"{model} ({listing(dict.fromkeys(labels), 3)}): {message}"
        yield Line(f"error: {text}", "error") if is_error else Line(f"warning: {text}", "warning")
    yield from _disagreements(report)


def _disagreements(report: Report) -> Iterator[Line]:
    """Validation is on one shape, and an export or a trace can be wrong on another."""
    by_id = {result.id: result for result in report.results}
    for each in report.comparisons:
        candidate, baseline = (
            by_id[name].workload.transformer for name in (each.candidate, each.baseline)
        )
        if candidate and baseline and each.outputs and is_astray(each.outputs, candidate, baseline):
            yield Line(
                f"warning: {candidate.model} ({candidate.label}): at "
                f"{shape_title(by_id[each.candidate])} its outputs differ from those of "
                f"{baseline.label}, so its speed-up is for other work; try another -o or -e",
                "warning",
            )
