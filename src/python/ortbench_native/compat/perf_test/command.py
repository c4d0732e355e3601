"""Runs perf-test: builds a case from the flags, measures it, and prints the results."""

import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from ...core.case import Case, Plan, Settings, Workload
from ...core.errors import BenchmarkError, UsageError, errors_about
from ...core.files import NEVER_OVERWRITTEN, cannot_write
from ...core.tensors import InputSet
from ...engines.onnxruntime import NATIVE
from ...engines.onnxruntime.loader import OnnxRuntimeLoader
from ...engines.onnxruntime.placement import EP_CONTEXT_KEY, SessionSetup, find_placement
from ...engines.onnxruntime.providers import ProviderPlan, ask_runtime
from ...engines.onnxruntime.runtimes import RuntimeFiles, find_runtime
from ...engines.onnxruntime.sessions import session_fields
from ...inputs.planning.planner import with_unknown_ranks
from ...measure.group import Group
from ...measure.resolve import Resolver
from ...measure.rounds import measure
from ...measure.side import LateFailure, Side
from ...models.discovery import SUFFIXES, open_model
from ...models.source import Source
from ...studies.protection import check_not_read
from ...targets.local import LocalTarget
from ...targets.target import Target
from ...workers.process import WorkerError
from ...workers.worker import Session
from ...workloads.program import Program
from . import inputs
from .figures import PerfTestMeter, creation_line, show
from .flags import SEE_HELP, ParsedFlags, rejected, spelled
from .method import FirstRuns, OneProcess
from .providers import device_lines, offer_of, read_provider_flags
from .result_file import ResultFile
from .session import check_product, check_release, drop_ineffective_flags, read_session_flags, warn

_NO_TIMEOUT_S = 1e6  # the original tool has no timeout, and an engine can take hours to build
_TRY_RUN = "'ortbench run' plans inputs that make the model do its real work"
# Maps a piece of the runtime's error message to the flag that caused the error.
_FLAG_BY_ERROR_TEXT = {"extensions": "X", "affinit": "T", "cuda_mempool": "enable_cuda_mempool"}


def execute(given: ParsedFlags) -> bool:
    """Returns False after a failure that the original tool reports on standard output."""
    runtime = find_runtime(given.text("runtime", "installed"))
    drop_ineffective_flags(given)
    check_release(given, ask_runtime(runtime, {}).version)
    if given.has("list_ep_devices"):
        show(device_lines(offer_of(given, runtime)))
        return True
    with ExitStack() as cleanup:
        return _PerfTest(given, runtime, cleanup).run()


def _model_of(given: ParsedFlags) -> Source:
    if not 1 <= len(given.positionals) <= 2:
        raise UsageError(f"give a model, and perhaps a result file; {SEE_HELP}")
    model, *result = given.positionals
    if not model.lower().endswith(SUFFIXES) or not os.path.isfile(model):  # noqa: PTH113
        raise UsageError(f"'{model}' is not an .onnx or .ort file that exists; check the path")
    if result and result[0].lower().endswith(NEVER_OVERWRITTEN):
        raise UsageError(f"the result file {result[0]} would damage a model or data; rename it")
    with errors_about(model, BenchmarkError):
        return Source(open_model(str(Path(model).absolute())))


def _plan_of(given: ParsedFlags) -> Plan:
    if (mode := given.text("m", "duration")) not in ("duration", "times"):
        raise rejected("m", f"needs duration or times, not '{mode}'")
    runs, seconds = given.number("r", 1000, 1), given.number("t", 600, 1, 10**9)
    plan = Plan(warmup=0, processes=1, timeout=_NO_TIMEOUT_S)
    is_counted = (given.has("r") or mode == "times") and not given.has("t")
    return replace(plan, runs=runs) if is_counted else replace(plan, duration=seconds)


class _GivenProviders(OnnxRuntimeLoader):
    """A loader with a fixed provider plan.

    perf-test's flags can name several providers, which the `provider` setting cannot express.
    """

    def __init__(self, target: Target, plan: ProviderPlan) -> None:
        super().__init__(target)
        self._plan = plan

    def providers(self, settings: Settings) -> ProviderPlan:
        return self._plan

    def prepare(self, source: Source, case: Case) -> None:
        """Does nothing: the command checks the placement itself, when the original tool would."""


class _PerfTest:
    """Turns the flags into one case, which is measured like any other."""

    def __init__(self, given: ParsedFlags, runtime: RuntimeFiles, cleanup: ExitStack) -> None:
        self._given, self._cleanup = given, cleanup
        plan, streams = _plan_of(given), given.number("c", 1, 1, 1024)
        self._hold_ms = given.number("hold_ms_after_session_creation", 0, 0, 10**12)
        self._seed = given.number("S", -1, -(1 << 62))
        self._groups = inputs.shape_groups(given)
        self._source = self._timed = _model_of(given)
        self._name = re.split(r"[/\\]+", f"./{given.positionals[0]}")[-2]
        self._flags = read_session_flags(given, self._source.file)
        providers = read_provider_flags(given, runtime)
        providers.fields()  # called only to reject invalid options
        target = cleanup.enter_context(closing(LocalTarget()))
        self._resolver = Resolver(target)
        self._resolver.loaders[NATIVE.loader] = _GivenProviders(target, providers)
        self._setup = SessionSetup(target, runtime, self._flags.settings, providers, plan.timeout)
        settings = replace(
            self._flags.settings,
            runtime=given.text("runtime", "installed"),
            streams=streams,
            tensors="resident" if given.has("g") else None,
        )
        self._case = Case(Workload(model=given.positionals[0]), settings, plan)

    def run(self) -> bool:
        given = self._given
        if given.has("compile_ep_context"):
            self._compile()
        if given.has("compile_only"):
            return True
        cold_creation_ns = None
        if not given.has("n"):
            # Checking the placement warms a provider's caches, so session creation is timed first.
            if self._setup.plan.choices and EP_CONTEXT_KEY not in self._case.settings.config:
                with closing(Side(self._case, self._resolver)) as side:
                    cold_creation_ns = self._open(
                        side, PerfTestMeter(self._flags.extra, given)
                    ).setup_ns
            self._check_placement()
        show(self._flags.notices)
        group = Group([self._case], self._resolver)
        side = self._cleanup.enter_context(closing(group.sides[0]))
        fields = self._flags.extra | self._flags.products | {"verbose": given.has("v")}
        figures = PerfTestMeter(fields, given, self._groups)
        session = self._open(side, figures)
        figures.creation_ns = cold_creation_ns or session.setup_ns
        if given.has("n"):
            self._hold(side, session)
            return True
        try:
            sets = self._inputs(session)
        except inputs.MissingData as error:
            show([str(error), "Run failed:failed to initialize."])
            print(
                f"error: the inputs are missing; add -I for zeros, or {_TRY_RUN}", file=sys.stderr
            )
            return False
        ports, count = (session.inputs, session.outputs), len(sets)
        program = Program((self._timed,), tuple(sets), *ports, ({},) * count, (None,) * count)
        first_runs = FirstRuns(self._case, program, len(self._groups) or 1)
        side.prepare(first_runs)
        figures.result_file = self._open_result_file()
        try:
            measure(group, OneProcess())
        except KeyboardInterrupt:
            if side.tally.samples.count:
                self._report(side, figures)
            raise
        if side.error:
            return self._fail(side.error, first_runs.has_begun)
        self._report(side, figures)
        _note_profile(figures.profile)
        if given.has("I"):
            self._warn_of_inputs(program, figures.has_flawed_outputs)
        return True

    def _open(self, side: Side, figures: PerfTestMeter) -> Session:
        side.is_brief = False  # use a fresh process, not a fork, since creation time is reported
        side.meters.append(figures)
        side.launch(shows_log=self._given.has("v"))
        with _errors_attributed_to_flags(self._given):
            return side.open([self._timed])

    def _fail(self, error: BenchmarkError, has_run: bool) -> bool:
        if not has_run:
            if self._given.has("g") and error.__cause__:
                raise UsageError(f"-g cannot be honoured: {error.__cause__}; drop it")
            raise error
        show([f"Run failed:{error.refusal if isinstance(error, LateFailure) else error}"])
        advice = f"-I makes no valid inputs for some models, and {_TRY_RUN}"
        advice = advice if self._given.has("I") else "check the data and the flags"
        print(f"error: a run failed; {advice}", file=sys.stderr)
        return False

    def _compile(self) -> None:
        """Compiles the model to an EP-context model, which is then the one that is timed.

        The output goes to a temporary folder first, because ONNX Runtime will not overwrite an
        earlier one.
        """
        target = Path(self._given.text("compile_model_path", "model_ctx.onnx")).absolute()
        check_product("compile_model_path", target, self._source.file)
        setup = self._setup
        request = session_fields(self._source.file.path, setup.runtime.library, setup.settings)
        request |= {**setup.plan.fields(), **self._flags.extra, "op": "compile"}
        with TemporaryDirectory(dir=target.parent) as folder, setup.start() as worker:
            request["output"] = str(Path(folder, target.name))
            request["embed"] = self._given.has("compile_binary_embed")
            try:
                ns = worker.ask(request, "compiling the model").integer("ns")
            except WorkerError as error:
                raise BenchmarkError(f"--compile_ep_context failed: {error}; drop it") from error
            for made in Path(folder).iterdir():
                made.replace(target.with_name(made.name))
        show([f"Model compile time cost: {ns / 1e9:g} s"])
        self._timed = Source(open_model(str(target)))

    def _check_placement(self) -> None:
        with _errors_attributed_to_flags(self._given):
            provider = find_placement(self._setup, self._timed.file.path, self._flags.extra)
        if provider.nodes:
            tensors = "resident on the device" if self._given.has("g") else "copied in each run"
            nodes = f"{provider.cpu_nodes} of {sum(provider.nodes.values())} nodes on the CPU"
            print(f"note: {provider.name}, with tensors {tensors}; {nodes}", file=sys.stderr)

    def _hold(self, side: Side, session: Session) -> None:
        _note_profile(side.worker.end_profile() if self._given.has("p") else "")
        if not self._hold_ms:
            side.close()
        self._check_placement()  # after the timed creation, since it warms the provider's caches
        show(["", creation_line(session.setup_ns)])
        if self._hold_ms:
            show(["SESSION_READY"])
            time.sleep(self._hold_ms / 1000)

    def _inputs(self, session: Session) -> list[InputSet]:
        ports = with_unknown_ranks(session.inputs, self._source.graph)
        inputs.check_names(self._groups, ports)
        if self._given.has("I"):
            return inputs.generated(ports, self._groups, self._seed)
        return inputs.loaded(self._source.file.path.parent, self._name, ports, self._groups)

    def _open_result_file(self) -> ResultFile | None:
        if len(self._given.positionals) < 2:
            return None
        model, text = self._given.positionals
        check_not_read("the result file", Path(text), [model])
        try:
            return self._cleanup.enter_context(closing(ResultFile(Path(text))))
        except OSError as error:
            warn(f"cannot open {text} ({error.strerror}), so the figures are only printed")
        return None

    def _report(self, side: Side, figures: PerfTestMeter) -> None:
        show(figures.summary(side))
        statistics = list(figures.statistics(side))
        if figures.result_file is None:
            show([*figures.usage(side), *statistics])
            return
        tail = ["", *statistics] if self._given.has("s") else []
        try:
            figures.result_file.write(self._name, figures.whole_run(side), tail)
        except OSError as error:
            show([*figures.usage(side), *statistics])
            raise cannot_write(Path(self._given.positionals[1]), error) from error
        show(tail[1:])

    def _warn_of_inputs(self, program: Program, has_flawed_outputs: bool) -> None:
        graph = self._source.graph
        operators = set(graph.operator_counts()) if graph else set()
        input_warnings = list(
            inputs.input_warnings(program.inputs, program.sets[0], self._given, operators)
        )
        if has_flawed_outputs:
            input_warnings.append("outputs that are empty or not finite")
        if input_warnings:
            warn(f"-I gave {', and '.join(input_warnings)}, so the time may mislead; {_TRY_RUN}")


def _note_profile(path: str) -> None:
    if path:
        print(f"note: the profile is in {path}", file=sys.stderr)


@contextmanager
def _errors_attributed_to_flags(given: ParsedFlags) -> Iterator[None]:
    try:
        yield
    except BenchmarkError as error:
        for word, flag in _FLAG_BY_ERROR_TEXT.items():
            if given.has(flag) and word in str(error).lower():
                raise UsageError(f"{spelled(flag)} cannot be honoured: {error}") from error
        raise
