"""perf-test, from its flags to its last line."""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from ....core.errors import BenchmarkError, UsageError
from ....core.files import cannot_write
from ....core.tensors import InputSet
from ....measure.single_session import blocks
from ....models.discovery import SUFFIXES, open_model
from ....models.planning.planner import with_unknown_ranks
from ....models.source import Source
from ....providers.placement import CONTEXT_SWITCH, find_placement
from ....providers.plan import ask_runtime
from ....targets.machine import describe_environment
from ....targets.target import Target
from ....workers.commands import RUNNER
from ....workers.process import WorkerLost, WorkerRefusal
from ....workers.protocol import Fields, session_fields
from ....workers.runtimes import RuntimeFiles, find_runtime
from ....workers.worker import Session, Worker
from ....workloads.probe import check_memory
from ...outputs import NEVER_OVERWRITTEN
from . import inputs
from .figures import Figures, creation_line, iteration_lines
from .flags import SEE_HELP, Given, rejected, spelled
from .providers import device_lines, offer_of, read_provider_flags
from .result_file import ResultFile
from .session import check_product, check_release, drop_idle_flags, read_session_flags, warn

_NO_TIMEOUT_S = 1e6  # the original waits for ever, and building an engine can take hours
_TRY_RUN = "'ortbench run' plans inputs that make the model do its real work"
# What a runtime's refusal says, and the flag that it is about.
_REFUSALS = {"extensions": "X", "affinit": "T", "cuda_mempool": "enable_cuda_mempool"}


def _show(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{line}\n" for line in lines)
    sys.stdout.flush()


def execute(given: Given) -> bool:
    """False after a failure that the original reports on standard output."""
    runtime = find_runtime(given.text("runtime", "installed"))
    drop_idle_flags(given)
    check_release(given, ask_runtime(runtime, {}).version)
    if given.has("list_ep_devices"):
        _show(device_lines(offer_of(given, runtime)))
        return True
    with ExitStack() as cleanup:
        return _PerfTest(given, runtime, cleanup).run()


def _model_of(given: Given) -> Source:
    if not 1 <= len(given.positionals) <= 2:
        raise UsageError(f"give a model, and perhaps a result file; {SEE_HELP}")
    model, *result = given.positionals
    if not model.lower().endswith(SUFFIXES) or not os.path.isfile(model):  # noqa: PTH113
        raise UsageError(f"'{model}' is not an .onnx or .ort file that exists; check the path")
    if result and result[0].lower().endswith(NEVER_OVERWRITTEN):
        raise UsageError(f"the result file {result[0]} would damage a model or data; rename it")
    try:
        return Source(open_model(str(Path(model).absolute())))
    except BenchmarkError as error:
        raise BenchmarkError(f"{model}: {error}") from error


def _stop_rule(given: Given) -> tuple[int | None, int]:
    """The runs, or else the nanoseconds."""
    if (mode := given.text("m", "duration")) not in ("duration", "times"):
        raise rejected("m", f"needs duration or times, not '{mode}'")
    runs, seconds = given.number("r", 1000, 1), given.number("t", 600, 1, 10**9)
    is_counted = (given.has("r") or mode == "times") and not given.has("t")
    return runs if is_counted else None, seconds * 10**9


class _PerfTest:
    def __init__(self, given: Given, runtime: RuntimeFiles, cleanup: ExitStack) -> None:
        self._given, self._runtime, self._cleanup = given, runtime, cleanup
        self._runs, self._ns = _stop_rule(given)
        self._streams = given.number("c", 1, 1, 1024)
        self._hold_ms = given.number("hold_ms_after_session_creation", 0, 0, 10**12)
        self._seed = given.number("S", -1, -(1 << 62))
        self._groups = inputs.shape_groups(given)
        self._source = _model_of(given)
        self._path = self._source.file.path
        self._name = re.split(r"[/\\]+", f"./{given.positionals[0]}")[-2]
        self._flags = read_session_flags(given, self._source.file)
        self._plan = read_provider_flags(given, runtime)
        self._plan.fields()

    def run(self) -> bool:
        given = self._given
        if given.has("compile_ep_context"):
            self._compile()
        if given.has("compile_only"):
            return True
        cold_creation_ns = None if given.has("n") else self._rehearse()
        _show(self._flags.notices)
        worker = self._cleanup.enter_context(closing(self._worker()))
        session = self._open(worker, {**self._flags.products, "verbose": given.has("v")})
        session = session._replace(setup_ns=cold_creation_ns or session.setup_ns)
        if given.has("n"):
            self._hold(worker, session)
            return True
        try:
            sets = self._inputs(session)
        except inputs.MissingData as error:
            _show([str(error), "Run failed:failed to initialize."])
            print(
                f"error: the inputs are missing; add -I for zeros, or {_TRY_RUN}", file=sys.stderr
            )
            return False
        self._bind(worker, session, sets)
        try:
            self._measure(worker, session, len(sets))
        except (WorkerRefusal, WorkerLost) as error:
            _show([f"Run failed:{error}"])
            advice = f"-I makes no valid inputs for some models, and {_TRY_RUN}"
            advice = advice if given.has("I") else "check the data and the flags"
            print(f"error: a run failed; {advice}", file=sys.stderr)
            return False
        if given.has("I"):
            self._doubt(worker, session, sets[0])
        return True

    def _worker(self) -> Worker:
        command = [str(RUNNER)]
        return Worker.local(command, _NO_TIMEOUT_S, self._plan.variables(), self._given.has("v"))

    def _open(self, worker: Worker, further: Fields) -> Session:
        extra = {**self._plan.fields(), **self._flags.extra, **further}
        with _naming_the_flag(self._given):
            return worker.open(self._path, self._runtime.library, self._flags.settings, extra=extra)

    def _rehearse(self) -> int | None:
        """Checks the placement. That fills a provider's caches, so a creation is timed first."""
        creation_ns = None
        if self._plan.choices and CONTEXT_SWITCH not in self._flags.settings.config:
            with closing(self._worker()) as worker:
                creation_ns = self._open(worker, {}).setup_ns
        self._check_placement()
        return creation_ns

    def _compile(self) -> None:
        """Into a folder of its own first: ONNX Runtime will not replace an earlier result."""
        target = Path(self._given.text("compile_model_path", "model_ctx.onnx")).absolute()
        check_product("compile_model_path", target, self._source.file)
        request = session_fields(self._path, self._runtime.library, self._flags.settings)
        request |= {**self._plan.fields(), **self._flags.extra, "op": "compile"}
        with TemporaryDirectory(dir=target.parent) as folder, closing(self._worker()) as worker:
            request["output"] = str(Path(folder, target.name))
            request["embed"] = self._given.has("compile_binary_embed")
            try:
                ns = worker.ask(request, "compiling the model").integer("ns")
            except WorkerRefusal as error:
                raise BenchmarkError(f"--compile_ep_context failed: {error}; drop it") from error
            for made in Path(folder).iterdir():
                made.replace(target.with_name(made.name))
        _show([f"Model compile time cost: {ns / 1e9:g} s"])
        self._path = target

    def _check_placement(self) -> None:
        flags = self._flags
        with _naming_the_flag(self._given):
            provider = find_placement(
                Target(),
                self._path,
                self._runtime,
                flags.settings,
                self._plan,
                _NO_TIMEOUT_S,
                flags.extra,
            )
        if provider.nodes:
            tensors = "resident on the device" if self._given.has("g") else "copied in each run"
            nodes = f"{provider.cpu_nodes} of {sum(provider.nodes.values())} nodes on the CPU"
            print(f"note: {provider.name}, with tensors {tensors}; {nodes}", file=sys.stderr)

    def _hold(self, worker: Worker, session: Session) -> None:
        self._end_profile(worker)
        if not self._hold_ms:
            worker.close()
        self._check_placement()  # only now, so that it warms no cache for the timed creation
        _show(["", creation_line(session.setup_ns)] + ["SESSION_READY"] * bool(self._hold_ms))
        time.sleep(self._hold_ms / 1000)

    def _end_profile(self, worker: Worker) -> None:
        if self._given.has("p"):
            path = worker.ask({"op": "end_profile"}, "writing the profile").text("path")
            print(f"note: the profile is in {path}", file=sys.stderr)

    def _inputs(self, session: Session) -> list[InputSet]:
        ports = with_unknown_ranks(session.inputs, self._source.graph)
        inputs.check_names(self._groups, ports)
        if self._given.has("I"):
            return inputs.generated(ports, self._groups, self._seed)
        return inputs.loaded(self._source.file.path.parent, self._name, ports, self._groups)

    def _bind(self, worker: Worker, session: Session, sets: list[InputSet]) -> None:
        check_memory(sets, Target(), self._streams)
        try:
            worker.bind(sets, self._streams, resident=self._given.has("g"))
        except WorkerRefusal as error:
            if self._given.has("g"):
                raise UsageError(f"-g cannot be honoured: {error}; drop it") from error
            raise
        # A shape with no axes may be one whose rank is unknown.
        static = [
            port.name
            for port in session.outputs
            if port.kind == "tensor" and port.dtype != "string" and not port.optional
            if port.shape and all(isinstance(axis, int) for axis in port.shape)
        ]
        worker.reuse(static, shared=True)

    def _measure(self, worker: Worker, session: Session, sets: int) -> None:
        figures = Figures(self._groups, describe_environment().physical_cores)
        figures.creation_ns = session.setup_ns
        for first_set in range(len(self._groups) or 1):
            figures.first_ns += int(worker.run_block(1, 0, first_set=first_set).samples[0])
        figures.peak_bytes = worker.peak_memory()
        result_file = self._open_result_file()
        try:
            for block in blocks(worker, self._runs, self._ns, self._streams, sets):
                if self._given.has("v"):
                    _show(iteration_lines(block, figures.samples.count))
                figures.add(block)
                if result_file:
                    result_file.add(block.samples)
                figures.peak_bytes = worker.peak_memory()
        except KeyboardInterrupt:
            if figures.samples.count:
                self._report(figures, result_file)
            raise
        self._report(figures, result_file)
        self._end_profile(worker)

    def _open_result_file(self) -> ResultFile | None:
        for text in self._given.positionals[1:]:
            try:
                return self._cleanup.enter_context(closing(ResultFile(Path(text))))
            except OSError as error:
                warn(f"cannot open {text} ({error.strerror}), so the figures are only printed")
        return None

    def _report(self, figures: Figures, result_file: ResultFile | None) -> None:
        _show(figures.summary())
        if result_file is None:
            _show([*figures.usage(), *figures.statistics()])
            return
        statistics = list(figures.statistics()) if self._given.has("s") else []
        try:
            result_file.write(self._name, figures, [""] * bool(statistics) + statistics)
        except OSError as error:
            _show([*figures.usage(), *figures.statistics()])
            raise cannot_write(Path(self._given.positionals[1]), error) from error
        _show(statistics)

    def _doubt(self, worker: Worker, session: Session, feeds: InputSet) -> None:
        graph = self._source.graph
        operators = set(graph.operator_counts()) if graph else set()
        doubts = list(inputs.doubts(session.inputs, feeds, self._given, operators))
        with suppress(BenchmarkError):  # the figures are out, and this run is no part of them
            if any(each.is_empty or each.non_finite_count for each in worker.probe().outputs):
                doubts.append("outputs that are empty or not finite")
        if doubts:
            warn(f"-I gave {', and '.join(doubts)}, so the time may mislead; {_TRY_RUN}")


@contextmanager
def _naming_the_flag(given: Given) -> Iterator[None]:
    try:
        yield
    except BenchmarkError as error:
        for word, flag in _REFUSALS.items():
            if given.has(flag) and word in str(error).lower():
                raise UsageError(f"{spelled(flag)} cannot be honoured: {error}") from error
        raise
