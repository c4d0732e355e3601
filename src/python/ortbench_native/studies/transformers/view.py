"""A transformer's variants, pivoted over batch sizes and lengths."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Literal

from ...core.text import listing, plural
from ...report.document import Line, Part, Table, table_of
from ...report.figures import fallback_text, few_runs_note, percentile_text
from ...report.labels import runtime_text
from ...report.sections.answers import answers_clause, cosine_text
from ...report.sections.compare import CompareView
from ...report.sections.verdicts import change_with_interval
from ...results.records import FAST_MATH, Report, Result, Transformer, Variant
from .matrix import PRETRAINED_ENGINES
from .validation import is_astray


def _times(variants: Sequence[Variant], results: Sequence[Result]) -> Table:
    rows = []
    for variant in variants:
        form, found = variant.transformer, variant.validation
        row = {"engine": form.engine, "precision": form.precision}
        row["optimizer"] = form.optimizer or "-"
        row |= dict.fromkeys(map(shape_title, results), "-")
        own = [result for result in results if result.workload.transformer == form]
        for result in own:
            row[shape_title(result)] = "failed" if result.error else percentile_text(result, "p50")
        if not results:
            row["status"] = "failed" if variant.error else "valid"
        row |= {"error": "-", "cosine": "-"}
        if found and found.max_abs_error is not None and found.cosine is not None:
            row |= {"error": f"{found.max_abs_error:.2g}", "cosine": cosine_text(found.cosine)}
        if any(map(fallback_text, results)):
            row["nodes on CPU"] = next(filter(None, map(fallback_text, own)), "-")
        rows.append(row)
    return table_of(rows, 3).titled("Times")


def _speed_ups(report: Report, results: Sequence[Result]) -> Iterator[Part]:
    by_id = {result.id: result for result in results}
    tables: dict[str, dict[Transformer, dict[str, str]]] = {}
    for each in report.comparisons:
        if each.candidate in by_id:
            candidate, baseline = by_id[each.candidate], by_id[each.baseline].workload.transformer
            form = candidate.workload.transformer
            assert baseline is not None and form is not None
            row = tables.setdefault(baseline.label, {}).setdefault(form, {})
            row[shape_title(candidate)] = change_with_interval(each)
    for label, forms in tables.items():
        shapes = list(dict.fromkeys(shape for cells in forms.values() for shape in cells))
        rows = [[form.label, *(cells.get(s, "-") for s in shapes)] for form, cells in forms.items()]
        yield Table([f"speed-up over {label}", *shapes], rows, 1, "Speed-ups")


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


def _conditions(result: Result) -> str:
    settings = result.settings
    where = f"{settings.provider}, tensors {settings.tensors}" if settings.tensors else "the CPU"
    return f"{runtime_text(result)} on {where}"


def _notes(results: Sequence[Result], methods: str) -> Iterator[Line]:
    if used := set(map(_conditions, results)):
        yield Line(f"Times are medians, by batch and length. {'; '.join(sorted(used))}.", "note")
    yield Line("Error and cosine are against PyTorch in fp32, on a shape of their own.", "note")
    if methods:
        yield Line(f"Speed-ups come from {methods}; their intervals hold together at 95%.", "note")
    if any(FAST_MATH in result.settings.config for result in results):
        yield Line("ONNX Runtime multiplies in bfloat16 where it can.", "note")
    if any(result.settings.provider in ("cuda", "tensorrt") for result in results):
        yield Line("On CUDA, every engine may multiply fp32 in TF32.", "note")
    if any(result.engine in PRETRAINED_ENGINES for result in results):
        yield Line("PyTorch's rows include Python's call cost; ONNX Runtime's do not.", "note")
    yield from few_runs_note(results, "p50")


def shape_title(result: Result) -> str:
    return "_s".join(map(str, (f"b{result.workload.batch}", *result.workload.dims.values())))


class TransformersView(CompareView):
    needs = "variants"
    shows_shapes = False

    def summary(self) -> str:
        gains = [each for each in self.report.comparisons if each.verdict == "faster"]
        if not gains:
            return super().summary()
        best = min(gains, key=lambda each: each.ratio)
        rows = self.by_id[best.candidate], self.by_id[best.baseline]
        ours, theirs = (row.workload.transformer for row in rows)
        assert ours is not None and theirs is not None
        return (
            f"On {ours.model} at {shape_title(rows[0])}, {ours.label} gains most against "
            f"{theirs.label}: {change_with_interval(best)}{answers_clause(best.outputs)}"
        )

    def brief(self) -> Iterator[Part]:
        parts = self.parts()
        return (each for each in parts if not (isinstance(each, Table) and each.title != "Times"))

    def parts(self) -> Iterator[Part]:
        def model_of(variant: Variant) -> tuple[str, int]:
            return variant.transformer.model, variant.transformer.inputs

        for _, members in itertools.groupby(self.report.variants, model_of):
            variants = list(members)
            forms = {variant.transformer for variant in variants}
            results = [result for result in self.results if result.workload.transformer in forms]
            for threads in dict.fromkeys(result.settings.threads for result in results) or [0]:
                own = [result for result in results if result.settings.threads == threads]
                yield Line(_title(variants[0].transformer, threads), "title")
                yield _times(variants, own)
                yield from _speed_ups(self.report, own)
            yield from _fusions(variants)
        yield from _notes([result for result in self.results if result.runtime], self.methods())

    def further_answers(self) -> Iterator[Line]:
        return iter(())  # the tables have each pair

    def conditions(self) -> str:
        return ""  # they differ by table, and the notes have them

    def advice(self) -> Iterator[Line]:
        return iter(())

    def failures(self) -> Iterator[tuple[str, str | None]]:
        yield from super().failures()
        with_rows = {result.workload.transformer for result in self.results}
        for variant in self.report.variants:
            if variant.error and (form := variant.transformer) not in with_rows:
                yield f"{form.model} ({form.label})", variant.error

    def problems_of(self, results: Sequence[Result]) -> Iterator[Line]:
        """A problem is shown once, however many variants and cases share it."""
        found: dict[tuple[str, str, Literal["warning", "error"]], list[str]] = {}
        for variant in self.report.variants:
            form = variant.transformer
            for notice in variant.warnings:
                found.setdefault((form.model, notice.message, "warning"), []).append(form.label)
            if variant.error:
                found.setdefault((form.model, variant.error, "error"), []).append(form.label)
        for (model, message, level), labels in found.items():
            yield Line(f"{level}: {model} ({listing(dict.fromkeys(labels), 3)}): {message}", level)
        yield from self._disagreements()
        failed = {variant.transformer for variant in self.report.variants if variant.error}
        yield from super().problems_of([r for r in results if r.workload.transformer not in failed])

    def _disagreements(self) -> Iterator[Line]:
        """Warns of outputs that differ on a timed shape, since validation covers only one shape."""
        for each in self.report.comparisons:
            result, other = self.by_id[each.candidate], self.by_id[each.baseline]
            form, baseline = result.workload.transformer, other.workload.transformer
            if form and baseline and each.outputs and is_astray(each.outputs, form, baseline):
                yield Line(
                    f"warning: {form.model} ({form.label}): at {shape_title(result)} its outputs "
                    f"differ from those of {baseline.label}, so its speed-up is for other work; "
                    "try another -o or -e",
                    "warning",
                )
