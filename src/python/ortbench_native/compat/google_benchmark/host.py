"""The process in which Google Benchmark drives our timed loop.

The loop runs on the calling thread rather than in a worker, so that Google Benchmark's cpu_time
is correct. The process reads the pickled cases from standard input.
"""

import os
import pickle
import signal
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from ... import _core
from ...core.case import Case, Plan
from ...core.errors import BenchmarkError
from ...measure.binding import refuse_fixed_buffers
from ...measure.method import Method
from ...measure.scheduler import Scheduler
from ...results.conv_shape import ConvShape
from ...results.records import Result
from ...studies.conv.cases import row_of
from ...studies.conv.meter import ConvMeter
from ...studies.conv.model import build
from ...targets.local import LocalTarget
from ...workers import usage
from ...workers.process import WorkerProcess
from ...workers.protocol import encode, framed
from ...workers.worker import Worker

READY = "ready"


def _arguments(shape: ConvShape) -> list[tuple[str, int]]:
    """Returns a shape's (label, number) arguments. Only each field's first number is labelled."""
    fields = shape.fields().items()
    return [("" if n else key, size) for key, sizes in fields for n, size in enumerate(sizes)]


def _family(case: Case) -> str:
    layout = "BLOCKED" if case.settings.optimization == "all" else "NCHW"
    threaded = "" if case.settings.threads == 1 else "_THREADED"
    return f"SCONV_{layout}{threaded}/{row_of(case).table}"


def _label(result: Result) -> str:
    """Returns the details that the case's name leaves out: layout, threads and provider."""
    settings, notes = result.settings, []
    if settings.optimization == "all" and result.conv:
        notes.append(f"layout={result.conv.layout}")
    if settings.threads != 1:
        notes.append(f"threads={result.threads}")
    if settings.tensors:
        notes.append(f"provider={settings.provider} tensors={settings.tensors}")
    return " ".join(notes)


class _InProcessWorker(WorkerProcess):
    """A worker whose requests are answered by the calling thread."""

    def __init__(self, handle: Callable[[bytes], bytes]) -> None:
        super().__init__(os.getpid())
        self._handle, self._replies = handle, framed(encode({"pid": self.number}))

    def write(self, request: bytes) -> None:
        self._replies += framed(self._handle(request))

    def _read(self, timeout_s: float) -> bytes:
        replies, self._replies = self._replies, b""
        return replies

    def log(self) -> str:
        return ""

    def resident_bytes(self) -> int:
        return usage.resident_bytes(self.number)

    def cpu_seconds(self) -> float:
        return usage.cpu_seconds(self.number)

    def set_suspended(self, is_suspended: bool) -> None:
        """Does nothing, since this worker runs only while it handles a request."""

    def close(self) -> None:
        """Does nothing, since this worker ends with the process."""

    def _exit_status(self) -> int | None:
        return None


class _Host:
    def __init__(self) -> None:
        self.has_failures = self.is_stopping = False
        self._scheduler, self._parent = Scheduler(LocalTarget()), os.getppid()
        self._resolver = self._scheduler.resolver
        self._core = _core.SteppedWorker()
        cores = self._scheduler.target.inherited_cores
        self._worker = Worker(_InProcessWorker(self._core.handle), cores=cores)
        self._checked: dict[int, Result] = {}
        self._loaded_case: Case | None = None

    def version(self, case: Case) -> str:
        request = {
            "op": "preload",
            "library": self._resolver.loader(case.settings).library(case.settings),
        }
        return self._worker.ask(request, "loading the runtime").text("version")

    def run(self, by_arguments: dict[tuple[int, ...], Case], state: Any) -> None:
        if os.getppid() != self._parent:
            os._exit(1)
        argument_count = len(next(iter(by_arguments)))
        case = by_arguments[tuple(state.range(index) for index in range(argument_count))]
        try:
            self._stop_if_asked()
            state.set_label(_label(self._load(case)))
            runs = total_ns = 0
            time_one_run, report = self._core.time_one_run, state.set_iteration_time
            while state:
                ns = time_one_run()
                report(ns / 1e9)
                runs += 1
                total_ns += ns
                if self.is_stopping:
                    self._stop_if_asked()
        except (BenchmarkError, RuntimeError) as error:
            self.has_failures = True
            state.skip_with_error(str(error))
            return
        shape = row_of(case).shape
        state.counters["GFLOP/s"] = shape.flops * runs / max(total_ns, 1)
        state.counters["FLOP/B"] = shape.flops_per_byte

    def _stop_if_asked(self) -> None:
        if self.is_stopping:
            raise BenchmarkError("interrupted")

    def _load(self, case: Case) -> Result:
        resolver, settings = self._resolver, case.settings
        resolver.keep_only([case])
        if id(case) not in self._checked:
            self._checked[id(case)] = self._check(case)
        if (result := self._checked[id(case)]).error:
            raise BenchmarkError(result.error)
        if self._loaded_case is not case:
            self._loaded_case, program = None, resolver.program(case)
            resolver.loader(settings).open(self._worker, program.source, settings)
            refuse_fixed_buffers(settings, "Google Benchmark's flags")
            self._worker.bind(program.sets, resident=settings.tensors == "resident")
            self._worker.reuse_outputs(port.name for port in program.outputs)
            self._core.time_one_run()  # one warm-up call, as in the MLAS benchmark
            self._loaded_case = case
        return result

    def _check(self, case: Case) -> Result:
        """Runs the case once in a worker, to verify its output where a crash does no harm."""
        once = replace(case, plan=Plan(runs=1, warmup=0, timeout=case.plan.timeout))
        method = Method(ConvMeter)
        method.make_model = build
        return self._scheduler.run_alone(once, method)


def _register(cases: Sequence[Case], host: _Host) -> None:
    import google_benchmark as library

    families: dict[tuple[str, int], list[tuple[Case, list[tuple[str, int]]]]] = {}
    for case in sorted(cases, key=lambda case: case.settings.optimization == "all"):
        arguments = _arguments(row_of(case).shape)
        families.setdefault((_family(case), len(arguments)), []).append((case, arguments))
    option: Any = library.option
    for (name, _), members in families.items():
        numbers = [tuple(size for _, size in arguments) for _, arguments in members]
        by_arguments = dict(zip(numbers, (case for case, _ in members), strict=True))
        family = option.use_manual_time()(partial(host.run, by_arguments))
        family = option.arg_names([label for label, _ in members[0][1]])(family)
        for each in reversed(numbers):  # these are decorators, so the last is applied first
            family = option.args(each)(family)
        library.register(family, name=name)  # type: ignore[no-untyped-call]


def serve(flags: str) -> int:
    """Runs the cases and returns the exit status. `flags` is a JSON list of --benchmark_* flags."""
    import google_benchmark as library

    cases = pickle.load(sys.stdin.buffer)
    if unknown := library.initialize(["ortbench conv", *msgspec.json.decode(flags)])[1:]:
        print(f"error: Google Benchmark does not take {unknown[0]}; check it", file=sys.stderr)
        return 2
    host = _Host()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: setattr(host, "is_stopping", True))
    print(READY, flush=True)
    try:
        library.add_custom_context("onnxruntime", host.version(cases[0]))
    except BenchmarkError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    _register(cases, host)
    library.run_benchmarks()
    return int(host.has_failures)
