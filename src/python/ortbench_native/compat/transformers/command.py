"""Time Hugging Face models across engines, precisions and optimisers."""

import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from datetime import datetime
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ...cli import flags
from ...cli.driver import Driver
from ...cli.status import OK
from ...core import values as v
from ...core.case import Case, Workload
from ...core.errors import UsageError
from ...core.files import cannot_write, is_stream, user_path
from ...core.provider_names import GPU_PROVIDERS, short_name
from ...core.text import plural, printable
from ...measure.resolve import Resolver
from ...measure.scheduler import Scheduler
from ...models.pretrained import files_in
from ...report import terminal
from ...report.document import Line, Pairs, Part, Table
from ...results.events import Collector, Event, Finished
from ...results.merging import merged
from ...results.records import Environment
from ...results.result_file import is_result_file
from ...results.superseded import superseded_name
from ...studies.protection import check_writable
from ...studies.transformers.cache import Cache, package_versions
from ...studies.transformers.matrix import PRETRAINED_ENGINES, Matrix, check
from ...studies.transformers.suite import Suite
from ...targets.local import LocalTarget
from ...targets.target import Target
from . import csv_rows
from .appended_csv import AppendedCsv

_LOG = Path("benchmark.log")
_DEFAULT_RESULT_FILE = Path("transformers.json")
_OLD_CACHE = Path("cache_models")
_DEV = {"models": ("bert-base-cased",), "input_counts": (3,), "lengths": (8, 128), "runs": 1000}
_PRESETS = {
    "dev-gpu": _DEV | {"precisions": ("fp32", "fp16"), "use_gpu": True},
    "dev-cpu": _DEV | {"precisions": ("fp32", "int8")},
}
_DISABLE_SUFFIXES = (
    "attention skip_layer_norm embed_layer_norm bias_skip_layer_norm bias_gelu layer_norm gelu "
    "shape_inference group_norm skip_group_norm packed_kv packed_qkv bias_add bias_splitgelu "
    "nhwc_conv rotary_embeddings"
)
_SWITCHES = (
    *(f"disable_{name}" for name in _DISABLE_SUFFIXES.split()),
    *("enable_gelu_approximation", "enable_gemm_fast_gelu", "use_mask_index"),
    *("use_raw_attention_mask", "no_attention_mask", "use_multi_head_attention"),
    "use_group_norm_channels_first",
)
_TASKS = ("ForSequenceClassification", "ForQuestionAnswering", "ForCausalLM")
_CLASSES = tuple(f"AutoModel{task}" for task in ("", "WithLMHead", *_TASKS))


def _integer(text: str) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,9}", text):
        raise ArgumentTypeError(f"needs a whole number, not '{text}'")
    return int(text)


def _input_count(text: str) -> int:
    return int(v.one_of("1", "2", "3")(text))


def add_arguments(parser: ArgumentParser) -> None:
    """Adds the flags. A flag whose `dest` is the name of a field of `Matrix` sets that field."""
    matrix = parser.add_argument_group("the matrix (lists take spaces or commas)")

    def add_list(names: str, dest: str, parse: Callable[[str], object], help: str) -> None:
        metavar = "N" if parse in (_input_count, _integer, v.count) else "NAME"
        matrix.add_argument(
            *names.split(), dest=dest, nargs="+", type=v.list_of(parse), metavar=metavar, help=help
        )

    engines = v.one_of("onnxruntime", *PRETRAINED_ENGINES, "tensorflow")
    precisions = v.one_of("fp32", "fp16", "int8", "int8_per_channel", "int4")
    optimizers = v.one_of("by_script", "by_ort", "no_opt")
    # fmt: off
    matrix.add_argument("--preset", choices=_PRESETS, help="dev_benchmark.cmd's GPU or CPU modes")
    add_list("-m --models", "models", str,
             "hub names or folders (default: bert-base-cased roberta-base gpt2)")
    add_list("-e --engines", "engines", engines,
             f"onnxruntime (default), {', '.join(PRETRAINED_ENGINES)}")
    add_list("-p --precision", "precisions", precisions,
             "fp32 (default), fp16, int8, int8_per_channel")
    add_list("-o --optimizer_info", "optimizers", optimizers, "by_script (default), by_ort, no_opt")
    add_list("-i --input_counts", "input_counts", _input_count,
             "ids, then the mask, then types (default 1)")
    add_list("-b --batch_sizes", "batches", _integer, "default 1; with 0, only export and validate")
    add_list("-s --sequence_lengths", "lengths", v.count, "default 4 8 16 32 64 128 256")
    add_list("-n --num_threads", "threads", _integer, "default 0, the physical cores")

    add = parser.add_argument_group("measuring").add_argument
    add("-t", "--test_times", dest="runs", type=v.count, metavar="N",
        help="timed runs a case (default 100)")
    add("--processes", type=v.count, metavar="N", help="fresh processes a case (default 4)")
    add("--seed", type=v.whole, default=0, metavar="N", help="seed of the inputs (default 0)")
    add("-g", "--use_gpu", action="store_true", default=None, help="run on a GPU")
    add("--provider", metavar="NAME", help="ONNX Runtime's provider (with -g, default cuda)")
    add("--disable_ort_io_binding", dest="io_binding", action="store_false",
        help="allocate outputs in each run, and on a GPU copy the tensors")
    add("--enable_arm64_bfloat16_fastmath_mlas_gemm", dest="fast_math", action="store_true",
        help="on Arm only")

    add = parser.add_argument_group("models").add_argument
    add("--model_class", choices=_CLASSES, metavar="NAME", help=", ".join(_CLASSES))
    add("--model_source", choices=("pt", "tf"), default="pt", metavar="pt", help="only PyTorch")
    add("--force_num_layers", dest="layers", type=v.count, metavar="N",
        help="override the number of layers")
    add("--trust_remote_code", action="store_true", help="let a model run code of its own")
    add("-c", "--cache_dir", metavar="FOLDER",
        help="for downloads (default: ./cache_models if it exists, or the hub's cache)")
    add("--onnx_dir", default="onnx_models", metavar="FOLDER", help="default ./onnx_models")
    add("--overwrite", action="store_true", help="export, optimise and quantise again")
    add("-v", "--validate_onnx", action="store_true", help="accepted; validation is always on")
    add("--verbose", action="store_true", help="show the exporter's and the optimiser's logs")

    add = parser.add_argument_group("switches of the by_script optimiser").add_argument
    for switch in _SWITCHES:
        add(f"--{switch}", action="store_true")

    add = parser.add_argument_group("the original's files, each with a summary_ copy").add_argument
    add("-d", "--detail_csv", default="detail.csv", metavar="FILE", help="default detail.csv")
    add("-r", "--result_csv", default="result.csv", metavar="FILE", help="default result.csv")
    add("-f", "--fusion_csv", default="fusion.csv", metavar="FILE", help="default fusion.csv")
    # fmt: on
    flags.add_resume(parser, with_dry_run=True)
    flags.add_formats(parser)


def _matrix(arguments: Namespace, machine: Environment) -> Matrix:
    if arguments.model_source == "tf":
        raise UsageError("TensorFlow is not offered; leave out --model_source tf")
    fields: dict[str, Any] = dict(_PRESETS.get(arguments.preset, {}))
    for name in Matrix.__struct_fields__:
        if (value := getattr(arguments, name, None)) is not None:
            fields[name] = tuple(dict.fromkeys(chain(*value))) if isinstance(value, list) else value
    asked = Matrix(**fields)
    if max(asked.threads) > 4096 or not all(asked.models):
        raise UsageError("-n takes at most 4096, and -m takes no empty name; correct it")
    provider = short_name(arguments.provider or ("cuda" if asked.use_gpu else "cpu"))
    cores = min(machine.physical_cores, len(machine.available_cores))
    cache = arguments.cache_dir or (_OLD_CACHE if _OLD_CACHE.is_dir() else None)
    return replace(
        asked,
        optimizers=asked.optimizers or ("no_opt" if provider == "tensorrt" else "by_script",),
        batches=tuple(size for size in asked.batches if size > 0),
        threads=tuple(sorted({count if count > 0 else cores for count in asked.threads})),
        use_gpu=asked.use_gpu or provider.partition("@")[0] in GPU_PROVIDERS,
        provider=provider,
        switches=tuple(switch for switch in _SWITCHES if getattr(arguments, switch)),
        download_cache=str(user_path(cache).absolute()) if cache else None,
    )


def _planned(matrix: Matrix) -> Iterator[Part]:
    yield Line(f"Up to {plural(matrix.cell_count(), 'case')}", "title")
    lists = {
        "Models": matrix.models,
        "Inputs": matrix.input_counts,
        "Batch sizes": matrix.batches or ["none: only export and validate"],
        "Lengths": matrix.lengths,
        "Threads": matrix.threads,
        "Runs": [matrix.runs],
    }
    yield Pairs([(name, " ".join(map(str, values))) for name, values in lists.items()])
    rows = [
        [form.engine, form.precision, form.optimizer or "-", matrix.settings(form, 1).provider]
        for form in matrix.forms("", 1)
    ]
    yield Table(("engine", "precision", "optimizer", "device"), rows)


def _log(text: str) -> None:
    try:
        with _LOG.open("a", encoding="utf-8") as file:
            file.write(f"{datetime.now():%Y-%m-%d %H:%M:%S} {printable(text)}\n")
    except OSError as error:
        raise cannot_write(_LOG, error) from error


def _announce(step: str) -> None:
    _log(step)
    print(printable(step), file=sys.stderr, flush=True)


def _files_read(matrix: Matrix) -> list[str]:
    folders = (folder for folder in map(user_path, matrix.models) if folder.is_dir())
    return [str(path) for f in folders for path in files_in(f) if not is_result_file(path)]


def _csv_files(arguments: Namespace, others: Iterable[Path], read: list[str]) -> list[AppendedCsv]:
    tables = [
        AppendedCsv(check_writable(f"--{name}", getattr(arguments, name), read), columns)
        for name, columns in csv_rows.COLUMNS.items()
    ]
    files = [table for table in tables if not is_stream(table.path)]
    paths = [*(each.path for each in files), *(each.summary for each in files), *others, _LOG]
    if len({path.resolve() for path in paths}) < len(paths):
        raise UsageError("two outputs would go to the same file; give each one of its own")
    return tables


def execute(arguments: Namespace) -> int:
    target = arguments.cleanup.enter_context(closing(LocalTarget()))
    machine = target.environment
    target.environment = replace(machine, versions=machine.versions | package_versions())
    matrix = _matrix(arguments, machine)
    check(matrix)
    uses_default_file = arguments.json is None and not arguments.resume
    arguments.json = str(_DEFAULT_RESULT_FILE) if arguments.json is None else arguments.json
    if arguments.resume and not matrix.batches:
        raise UsageError("-b 0 times nothing, so there is nothing to resume; leave out --resume")
    driver = Driver("transformers", arguments, matrix.models)
    driver.protect(_files_read(matrix))
    return _run(driver, target, matrix, arguments, uses_default_file)


def _run(
    driver: Driver, target: Target, matrix: Matrix, arguments: Namespace, uses_default_file: bool
) -> int:
    written, read = driver.outputs.files.values(), _files_read(matrix)
    detail_csv, result_csv, fusion_csv = _csv_files(arguments, written, read)
    _log(target.environment.command)
    if arguments.dry_run:
        terminal.show(_planned(matrix), sys.stdout)
        return OK
    if missing := [name for name in ("torch", "transformers") if find_spec(name) is None]:
        raise UsageError(
            f"{missing[0]} is not installed; run: pip install 'ortbench_native[transformers]'"
        )
    resolver = Resolver(target)
    resolver.check([Case(Workload(model=""), matrix.settings(f, 1)) for f in matrix.forms("", 1)])
    folder = user_path(arguments.onnx_dir)
    with closing(Cache(folder, arguments.overwrite, arguments.verbose, _announce)) as cache:
        suite = Suite(matrix, cache, resolver, _announce)
        suite.prepare()
    header = driver.header(
        target, variants=tuple(suite.variants.values()), warnings=tuple(suite.warnings)
    )
    fusion_csv.append(csv_rows.fusion_rows(header))
    if _DEFAULT_RESULT_FILE.is_file() and uses_default_file:
        # The user did not name this file, so it is renamed rather than overwritten.
        renamed = _DEFAULT_RESULT_FILE.rename(superseded_name(_DEFAULT_RESULT_FILE))
        _announce(f"the earlier {_DEFAULT_RESULT_FILE} is now {renamed}")
    if not suite.groups:
        return driver.finish(header)

    collector, provider = Collector(header), arguments.provider or ""

    def write_details(event: Event) -> None:
        collector(event)
        # Resumed cases are written too, because the earlier run may have failed to write them.
        # `append` skips any row that is already in the file.
        if isinstance(event, Finished):
            part = merged(header, [event.part])
            detail_csv.append(list(csv_rows.detail_rows(part, provider)))

    def work(scheduler: Scheduler) -> None:
        try:
            suite.measure(scheduler)
        finally:
            result_csv.append(csv_rows.result_rows(collector.report, provider))

    driver.sinks.append(write_details)
    cases = [case for group in suite.groups for case in group]
    return driver.finish(driver.run(target, work, cases, header))
