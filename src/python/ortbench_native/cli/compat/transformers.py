"""`transformers`, from the original's flags to its files."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from ...core.case import Case, Workload
from ...core.errors import UsageError
from ...core.files import cannot_write, is_stream, user_path
from ...core.provider_names import short_name
from ...core.text import plural, printable
from ...measure.events import Collector, Event, Finished
from ...measure.resolve import Resolver
from ...records import Environment, Report, Result, is_whole, merged
from ...report import terminal
from ...report.document import Line, Pairs, Part, Table
from ...report.old_tools import transformers_csv
from ...report.old_tools.appended_csv import AppendedCsv
from ...store.journal import superseded_name
from ...studies.compare import Paired, compare
from ...studies.study import Study
from ...suites.transformers.cache import Cache, package_versions
from ...suites.transformers.matrix import GPU_PROVIDERS, Matrix, check
from ...suites.transformers.suite import Suite
from ...targets.machine import describe_environment
from ...targets.target import Target
from ..driver import drive
from ..outputs import Outputs, check_writable
from ..status import OK

Item = TypeVar("Item")
_LOG = Path("benchmark.log")
_RECORD = Path("transformers.json")
_OLD_CACHE = Path("cache_models")


def _distinct(items: Iterable[Item]) -> tuple[Item, ...]:
    return tuple(dict.fromkeys(items))


def _matrix(arguments: Namespace, switches: Sequence[str], machine: Environment) -> Matrix:
    if arguments.model_source == "tf":
        raise UsageError("TensorFlow is not offered; leave out --model_source tf")
    provider = short_name(arguments.provider or ("cuda" if arguments.use_gpu else "cpu"))
    cores = min(machine.physical_cores, len(machine.available_cores))
    cache = arguments.cache_dir or (_OLD_CACHE if _OLD_CACHE.is_dir() else None)
    usual_optimizer = "no_opt" if provider == "tensorrt" else "by_script"
    if max(arguments.num_threads) > 4096 or not all(arguments.models):
        raise UsageError("-n takes at most 4096, and -m no header name; correct it")
    return Matrix(
        models=_distinct(arguments.models),
        engines=_distinct(arguments.engines),
        precisions=_distinct(arguments.precision),
        optimizers=_distinct(arguments.optimizer_info or [usual_optimizer]),
        input_counts=_distinct(arguments.input_counts),
        batches=_distinct(size for size in arguments.batch_sizes if size > 0),
        lengths=_distinct(arguments.sequence_lengths),
        threads=tuple(sorted({count if count > 0 else cores for count in arguments.num_threads})),
        runs=arguments.test_times,
        processes=arguments.processes,
        seed=arguments.seed,
        use_gpu=bool(arguments.use_gpu) or provider.partition("@")[0] in GPU_PROVIDERS,
        provider=provider,
        io_binding=not arguments.disable_ort_io_binding,
        fast_math=arguments.enable_arm64_bfloat16_fastmath_mlas_gemm,
        switches=tuple(switches),
        model_class=arguments.model_class,
        layers=arguments.force_num_layers,
        trust_remote_code=arguments.trust_remote_code,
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


class _Files:
    def __init__(self, arguments: Namespace, outputs: Outputs) -> None:
        self._provider = arguments.provider or ""
        self._detail, self._result, self._fusion = tables = [
            AppendedCsv(check_writable(f"--{name}", getattr(arguments, name)), columns)
            for name, columns in (
                ("detail_csv", transformers_csv.DETAIL),
                ("result_csv", transformers_csv.RESULT),
                ("fusion_csv", transformers_csv.FUSION),
            )
        ]
        paths = [
            path
            for table in tables
            if not is_stream(table.path)
            for path in (table.path, table.summary)
        ]
        places = [path.resolve() for path in (*paths, *outputs.files.values(), _LOG)]
        if len(set(places)) < len(places):
            raise UsageError("two outputs would go to the same file; give each one of its own")

    def add_fusions(self, report: Report) -> None:
        self._fusion.append(transformers_csv.fusion_rows(report))

    def add_details(self, results: Sequence[Result], report: Report) -> None:
        self._detail.append(list(transformers_csv.detail_rows(results, report, self._provider)))

    def add_results(self, results: Sequence[Result], report: Report) -> None:
        self._result.append(transformers_csv.result_rows(results, report, self._provider))


def _ended(results: Iterable[Result]) -> list[Result]:
    """The CSV files have no column in which to mark an interrupted case."""
    return [result for result in results if result.error or is_whole(result)]


def run(arguments: Namespace, switches: Sequence[str]) -> int:
    machine = describe_environment()
    environment = replace(machine, versions=machine.versions | package_versions())
    check(matrix := _matrix(arguments, switches, environment))
    replaces_record = arguments.json is None and not arguments.resume
    arguments.json = str(_RECORD) if arguments.json is None else arguments.json
    if arguments.resume and not matrix.batches:
        raise UsageError("-b 0 times nothing, so there is nothing to resume; leave out --resume")
    outputs = Outputs(arguments, [])
    files = _Files(arguments, outputs)
    _log(environment.command)
    if arguments.dry_run:
        terminal.show(_planned(matrix), sys.stdout)
        return OK
    if missing := [name for name in ("torch", "transformers") if find_spec(name) is None]:
        raise UsageError(
            f"{missing[0]} is not installed; run: pip install 'ortbench_native[transformers]'"
        )
    resolver = Resolver(Target(environment))
    resolver.check([Case(Workload(model=""), matrix.settings(f, 1)) for f in matrix.forms("", 1)])
    folder = user_path(arguments.onnx_dir)
    with closing(Cache(folder, arguments.overwrite, arguments.verbose, _announce)) as cache:
        suite = Suite(matrix, cache, resolver, _announce)
        suite.prepare()
    variants, warnings = tuple(suite.variants.values()), tuple(suite.warnings)
    header = Report(
        kind="transformers", environment=environment, variants=variants, warnings=warnings
    )
    files.add_fusions(header)
    if _RECORD.is_file() and replaces_record:  # nobody asked for that file to be overwritten
        _announce(f"the earlier {_RECORD} is now {_RECORD.rename(superseded_name(_RECORD))}")
    if not suite.groups:
        return outputs.deliver(header)

    finished = Collector(header)

    def write_details(event: Event) -> None:
        finished(event)
        # A resumed case too: writing it may be what failed, and a row is never added twice.
        if isinstance(event, Finished):
            files.add_details(_ended(event.part.results), merged(header, [event.part]))

    def work(study: Study) -> None:
        study.resolver = resolver  # it knows the models that the suite made
        try:
            compare(study, suite.groups, Paired(program_of=suite.program_of))
        finally:
            files.add_results(_ended(finished.report.results), finished.report)

    is_lone = sum(map(len, suite.groups)) == 1
    target, names = resolver.target, matrix.models
    return drive(work, target, header, outputs, names, arguments.resume, is_lone, [write_details])[
        1
    ]
