"""Stand in for onnx-cpp-benchmark, with its flags and lines, in true seconds."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import closing

from msgspec.structs import replace

from ...cli.status import OK
from ...core import values as v
from ...core.case import Case
from ...core.dtypes import DTYPES
from ...core.errors import BenchmarkError, NoBatchAxis, UsageError, errors_about
from ...core.tensors import Port
from ...core.text import printable, shape_text
from ...measure.scheduler import Scheduler
from ...results.events import Collector
from ...results.records import Report, Result
from ...studies.options import cases_of, parse_options
from ...targets.local import LocalTarget
from ...targets.target import Target

_BACKENDS = {"onnxruntimecpu": "cpu", "onnxruntimecuda": "cuda"}
_DEFAULT_BATCH = 10
_TYPE_NAMES = {"float32": "FLOAT", "float64": "DOUBLE", "": "UNDEFINED"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("onnxfilepath", help="the model")
    parser.add_argument(
        "--batch_size", type=v.count, metavar="N", help="size of the batch axis (default 10)"
    )
    parser.add_argument(
        "--iterations", type=v.count, default=1000, metavar="N", help="timed runs (default 1000)"
    )
    parser.add_argument(
        "--backend",
        default="onnxruntimecpu",
        metavar="NAME",
        help="onnxruntimecpu (the default) or onnxruntimecuda, whose time includes the copies",
    )


def execute(arguments: Namespace) -> int:
    path = arguments.onnxfilepath
    if not os.path.isfile(path):  # noqa: PTH113  (does not raise on a name that is too long)
        raise UsageError(f"no such file: '{path}'; give an .onnx model")
    if arguments.backend not in _BACKENDS:
        raise BenchmarkError(
            f"there is no backend '{arguments.backend}'; use {' or '.join(_BACKENDS)}"
        )
    options = {
        "provider": _BACKENDS[arguments.backend],
        "batch": arguments.batch_size or _DEFAULT_BATCH,
        "runs": arguments.iterations,
        "processes": 1,
        "random_inputs": True,
        "refill": True,
    }
    (case,) = cases_of(parse_options(options), [os.path.abspath(path)])  # noqa: PTH100
    # The original tool exits with status 1 for all of these errors.
    with errors_about(path, BenchmarkError), closing(LocalTarget()) as target:
        _run(case, target, arguments)
    return OK


def _run(case: Case, target: Target, arguments: Namespace) -> None:
    collector = Collector(Report(environment=target.environment))
    scheduler = Scheduler(target, collector)
    scheduler.resolver.check([case])
    try:
        program = scheduler.resolver.program(case)
    except NoBatchAxis:
        case = replace(case, workload=replace(case.workload, batch=None))
        program = scheduler.resolver.program(case)
    batch = program.batches[0] or 1
    if arguments.batch_size not in (None, batch):
        print(f"warning: the model's batch is fixed, so --batch_size is {batch}", file=sys.stderr)
    counts = f"{len(program.inputs)} inputs and {len(program.outputs)} outputs"
    print(f"Model {printable(arguments.onnxfilepath)} has {counts}.")
    for role, ports in (("Input", program.inputs), ("Output", program.outputs)):
        for index, port in enumerate(ports):
            print(f"  {role} {index} {_port_text(port)}")
    print(f"iterations (i.e. number of inference run used for benchmark): {case.plan.runs}")
    print(
        f"batch_size (i.e. number of parallel inputs fed to network in one run/iteration): {batch}",
        flush=True,
    )
    try:
        scheduler.run_alone(case)
    finally:
        for result in collector.report.results:
            if result.error:
                raise BenchmarkError(result.error)
            print(*_result_lines(result, program.inputs), sep="\n", file=sys.stderr)


def _port_text(port: Port) -> str:
    dtype = port.dtype if port.kind == "tensor" else ""
    is_known = not dtype or DTYPES[dtype].number <= DTYPES["bfloat16"].number
    name = _TYPE_NAMES.get(dtype, dtype.upper()) if is_known else "UNKNOWN"
    shape = "".join(f"{-1 if isinstance(axis, str) else axis}," for axis in port.shape or ())
    return f"name: {printable(port.name)} type: {name} shape: {shape}"


def _result_lines(result: Result, ports: tuple[Port, ...]) -> Iterator[str]:
    latency = result.latency_ns
    assert latency is not None and result.per_item_ns is not None
    for port, given in zip(ports, result.inputs, strict=True):
        if given.shape and any(isinstance(axis, str) for axis in (port.shape or ("", ""))[1:]):
            yield f"note: input {printable(port.name)} ran at {shape_text(given.shape)}"
    yield from (
        f"warning: {notice.message}" for notice in result.warnings if notice.code != "outliers"
    )
    yield from ("=" * 23, "======= Results =======", "=" * 23)
    spread = "n/a" if latency.stddev is None else f"{latency.stddev / 1e9:g}"
    yield f"Time (in seconds) for inference: mean:  {latency.mean / 1e9:g} stddev:{spread}"
    yield f"Time (in seconds) for input: mean:  {result.per_item_ns / 1e9:g}"
