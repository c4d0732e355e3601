"""Builds each variant of a model, and validates the file that will be timed against PyTorch."""

import math
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ...core.case import Case, Workload
from ...core.errors import BenchmarkError
from ...measure.output_check import OutputCheck
from ...measure.resolve import Resolver
from ...measure.side import Side
from ...models.discovery import ModelFile, open_model
from ...models.pretrained import Facts, PretrainedSource, check_converted, locate
from ...models.source import Source
from ...quality.judge import agreement
from ...results.records import Transformer, Variant
from . import validation
from .cache import Cache, receipt_of
from .fusions import FUSED_OPERATORS, about_fusions
from .inputs import program_with, validation_sample
from .jobs import FACTS, MODEL, REFERENCE, Job
from .matrix import PRETRAINED_ENGINES, Matrix

_PRODUCTS = ("MatMul", "MatMulInteger", "Gemm", "GemmFastGelu", "Conv", "Attention", "QAttention")


class Examined(NamedTuple):
    job: Job
    facts: Facts
    folder: Path


class Built(NamedTuple):
    record: Variant
    source: Source | None = None
    fused: Path | None = None  # the model after the optimiser script, before any precision change


def examine(name: str, matrix: Matrix, cache: Cache) -> Examined:
    pretrained = replace(
        locate(name, matrix.download_cache),
        model_class=matrix.model_class,
        layers=matrix.layers,
        trust_remote_code=matrix.trust_remote_code,
    )
    folder = cache.entry("examine", name, Job(pretrained=pretrained))
    facts = msgspec.json.decode((folder / FACTS).read_bytes(), type=Facts)
    return Examined(Job(pretrained=pretrained, facts=facts), facts, folder)


def build(form: Transformer, model: Examined, cache: Cache) -> Built:
    try:
        if form.engine in PRETRAINED_ENGINES:
            size = model.facts.weight_bytes
            source = PretrainedSource(form.model, model.job.pretrained, form.precision, size)
            return Built(Variant(transformer=form), source)
        job, label = replace(model.job, inputs=form.inputs), f"{form.model}_{form.inputs}"
        folder, fused = cache.entry("export", label, job), None
        if form.optimizer == "by_script":
            job = replace(job, source=str(folder / MODEL), switches=form.switches)
            folder = cache.entry("fuse", label := f"{label}_fused", job)
            fused = folder / MODEL
        if form.precision != "fp32":
            job = replace(job, source=str(folder / MODEL), precision=form.precision)
            step = "halve" if form.precision == "fp16" else "quantize"
            folder = cache.entry(step, f"{label}_{form.precision}", job)
        file = open_model(str(folder / MODEL))._replace(name=form.model)
        _check_precision(file, form.precision)
    except BenchmarkError as error:
        return Built(Variant(transformer=form, error=str(error)))
    receipt = receipt_of(folder)
    record = Variant(transformer=form, file=str(file.path), date=receipt.date if receipt else None)
    return Built(record, Source(file), fused)


def _check_precision(file: ModelFile, precision: str) -> None:
    """Checks that the weights were converted, since converters silently skip some operators."""
    assert file.skeleton is not None
    graph = file.skeleton.model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer if len(tensor.dims) > 1}
    weights |= {
        n.output[0]: weights[n.input[0]]
        for n in graph.node
        if n.op_type == "Identity" and n.input[0] in weights
    }
    products = (node for node in graph.node if node.op_type in _PRODUCTS)
    used = [weights[name] for node in products for name in node.input if name in weights]
    converted = sum(math.prod(each.dims) for each in used if each.data_type != each.FLOAT)
    if precision != "fp32":
        check_converted(converted, sum(math.prod(each.dims) for each in used), precision)


def name_of_source(source: Source) -> str:
    """Returns a variant's model name for a case. One that PyTorch loads directly has no file."""
    if isinstance(source, PretrainedSource):
        return f"{source.file.name} in {source.precision}"
    return str(source.file.path)


def validated(built: Built, model: Examined, matrix: Matrix, resolver: Resolver) -> Variant:
    record, form = built.record, built.record.transformer
    if built.source is None:
        return record
    resolver.add(name := name_of_source(built.source), built.source)
    workload = Workload(model=name, generate=True)
    plan, switches = replace(matrix.plan(), warmup=0), form.switches
    case = Case(workload, matrix.settings(form, matrix.threads[-1]), plan)
    try:
        is_padded = "no_attention_mask" not in switches
        sample = model.folder / REFERENCE
        arrays, expected = validation_sample(sample, model.facts, form.inputs, is_padded)
        program = program_with(built.source, form, model.facts, arrays)
        with closing(Side(case, resolver)) as side:
            side.prepare(check := OutputCheck(case, program, keep_values=True))
            side.start_process()
        found = agreement([expected], check.values, validation.RELATIVE_ERROR, 0)
        counts = _count_fusions(built, case, resolver)
    except BenchmarkError as error:
        message = str(error).replace("use --tensors copied", "add --disable_ort_io_binding")
        return replace(record, error=message)
    is_approximate = case.settings.provider != "cpu" or matrix.fast_math
    is_approximate |= "enable_gelu_approximation" in switches
    failure = validation.failure(found, form.precision, is_approximate)
    warnings = [] if failure else validation.about_accuracy(found, form.precision)
    if counts is not None:
        warnings += about_fusions(counts, model.facts, switches, form.optimizer or "")
    return replace(
        record, error=failure, validation=found, fusions=counts, warnings=tuple(warnings)
    )


def _count_fusions(built: Built, case: Case, resolver: Resolver) -> dict[str, int] | None:
    optimizer, settings = built.record.transformer.optimizer, case.settings
    if built.fused:
        skeleton = open_model(str(built.fused)).skeleton
    elif optimizer != "by_ort":
        return None
    else:
        try:
            skeleton = resolver.loader(settings).optimized_graph(
                resolver.source(case.workload.model), settings
            )
        except BenchmarkError:
            if settings.provider == "cpu":
                raise
            return None  # a graph with compiled parts cannot be saved
    assert skeleton is not None
    found = Counter(node.op_type for node in skeleton.model.graph.node)
    return {name: found[name] for name in FUSED_OPERATORS}
