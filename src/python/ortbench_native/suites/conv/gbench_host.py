"""The process in which Google Benchmark drives our timed loop.

The loop runs on its calling thread rather than in a worker, so that its cpu_time is true.
It reads the cases from standard input.
"""

import os
import pickle
import signal
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from ... import _core
from ...conv_shape import ConvShape
from ...core.case import Case, Plan
from ...core.errors import BenchmarkError
from ...measure.binding import refuse_fixed_buffers
from ...records import Result
from ...studies.study import Method, Study
from ...targets.target import Target
from ...workers.protocol import Fields, Message, bind_request, encode, session_fields, step_fields
from .cases import row_of
from .meter import ConvMeter

READY = "ready"


def _arguments(shape: ConvShape) -> list[tuple[str, int]]:
    """Only the first number of each field has a label."""
    fields = shape.fields().items()
    return [("" if n else key, size) for key, sizes in fields for n, size in enumerate(sizes)]


def _family(case: Case) -> str:
    layout = "BLOCKED" if case.settings.optimization == "all" else "NCHW"
    threaded = "" if case.settings.threads == 1 else "_THREADED"
    return f"SCONV_{layout}{threaded}/{row_of(case).table}"


def _label(result: Result) -> str:
    """What the case's name does not say."""
    settings, notes = result.settings, []
    if settings.optimization == "all" and result.conv:
        notes.append(f"layout={result.conv.layout}")
    if settings.threads != 1:
        notes.append(f"threads={result.threads}")
    if settings.tensors:
        notes.append(f"provider={settings.provider} tensors={settings.tensors}")
    return " ".join(notes)


class _Host:
    def __init__(self) -> None:
        self.has_failures = self.is_stopping = False
        self._study, self._parent = Study(Target()), os.getppid()
        self._resolver = self._study.resolver
        self._core = _core.SteppedWorker()
        self._checked: dict[int, Result] = {}
        self._open: Case | None = None

    def version(self, case: Case) -> str:
        library = self._resolver.runtime(case.settings).library
        return self._ask({"op": "preload", "library": str(library)}).text("version")

    def run(self, by_numbers: dict[tuple[int, ...], Case], state: Any) -> None:
        if os.getppid() != self._parent:
            os._exit(1)
        case = by_numbers[tuple(map(state.range, range(len(next(iter(by_numbers))))))]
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
        if self._open is not case:
            self._open, program = None, resolver.program(case)
            path, library = program.source.file.path, resolver.runtime(settings).library
            settings = replace(settings, cores=settings.cores or self._study.target.inherited_cores)
            fields = session_fields(path, library, settings) | resolver.providers(settings).fields()
            self._ask({"op": "open", **fields})
            refuse_fixed_buffers(settings, "Google Benchmark's flags")
            is_resident = settings.tensors == "resident"
            self._ask(bind_request([step_fields(program.sets)], resident=is_resident))
            self._ask({"op": "reuse", "name": [port.name for port in program.outputs]})
            self._core.time_one_run()  # the original's one warm-up call
            self._open = case
        return result

    def _check(self, case: Case) -> Result:
        """One run in a worker, which verifies the output and may crash without harm."""
        once = replace(case, plan=Plan(runs=1, warmup=0, timeout=case.plan.timeout))
        return self._study.run_alone(once, Method(ConvMeter))

    def _ask(self, request: Fields) -> Message:
        reply = Message(self._core.handle(encode(request)))
        if "error" in reply:
            raise BenchmarkError(reply.text("error"))
        return reply


def _register(cases: Sequence[Case], host: _Host) -> None:
    import google_benchmark as library

    families: dict[tuple[str, int], list[tuple[Case, list[tuple[str, int]]]]] = {}
    for case in sorted(cases, key=lambda case: case.settings.optimization == "all"):
        arguments = _arguments(row_of(case).shape)
        families.setdefault((_family(case), len(arguments)), []).append((case, arguments))
    option: Any = library.option
    for (name, _), members in families.items():
        numbers = [tuple(size for _, size in arguments) for _, arguments in members]
        by_numbers = dict(zip(numbers, (case for case, _ in members), strict=True))
        family = option.use_manual_time()(partial(host.run, by_numbers))
        family = option.arg_names([label for label, _ in members[0][1]])(family)
        for each in reversed(numbers):  # as decorators, they apply from the last
            family = option.args(each)(family)
        library.register(family, name=name)  # type: ignore[no-untyped-call]


def serve(flags: str) -> int:
    """`flags` is a list in JSON."""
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
