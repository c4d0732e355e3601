"""Runs with ONNX Runtime's profiler on, in turn with runs without it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ...analysis import verdicts
from ...analysis.profiles.fused import fusions, operator_counts
from ...analysis.profiles.tally import ProfileTally
from ...analysis.profiles.trace import DEVICE_KERNEL, Run, read_runs
from ...analysis.profiles.work import NodeFinder
from ...core.case import Case, Plan, Settings
from ...core.errors import BenchmarkError
from ...core.metrics import Block
from ...measure.meters import Meter
from ...measure.resolve import Resolver
from ...measure.side import Side
from ...providers.placement import CONTEXT_SWITCH, optimized_graph
from ...records import Profile, Result
from ...targets.target import Target
from ...workers.protocol import Fields
from ...workers.worker import Worker
from ...workloads.program import Program
from ..compare import Paired, judge
from ..study import Study

if TYPE_CHECKING:
    from onnx import GraphProto

_EVENTS_PER_PROCESS, _NS_PER_PROCESS, _MOST_RUNS = 8000, 300_000_000, 200
_SLOW_RUN_NS, SLOW_LOAD_NS = 200_000_000, 1_000_000_000
_TOO_LONG = (
    "its runs have more kernel calls than ONNX Runtime's trace holds; use smaller inputs, fewer "
    "data sets or a lower --warmup"
)


class _TraceMeter(Meter):
    def __init__(self, prefix: str, tally: ProfileTally, timing: str) -> None:
        self._prefix, self.tally, self.timing = prefix, tally, timing
        self._is_timed: list[bool] = []  # of each run in this process, after its warm-up
        self.latest_runs: list[Run] = []

    def variables(self) -> dict[str, str]:
        return {"CUDA_LAUNCH_BLOCKING": "1"} if self.timing == "waiting_launches" else {}

    def before_open(self, side: Side) -> Fields:
        self._is_timed = []
        return {"profile": self._prefix}

    def add(self, block: Block, lead_in: int) -> None:
        self._is_timed += [False] * lead_in + [True] * block.runs

    def after_timing(self, side: Side) -> None:
        runs = _end_trace(side.worker, side.target)
        # A full trace drops its last runs, and then the warm-up would pass for them.
        if len(runs) < side.worker.probes + side.tally.current.warmup_runs + len(self._is_timed):
            raise BenchmarkError(_TOO_LONG)
        flags = zip(runs[len(runs) - len(self._is_timed) :], self._is_timed, strict=True)
        self.latest_runs = [run for run, is_timed in flags if is_timed]
        self.tally.add_process(self.latest_runs)


def trace(
    study: Study,
    cases: Sequence[Case],
    results: Sequence[Result],
    method: Paired,
    most_processes: int = 6,
) -> list[tuple[Profile, list[Run]]]:
    """Returns each case's profile, with the runs of its last process."""
    assert method.program_of is not None
    method.watches_gpu = False
    programs = [method.program_of(case) for case in cases]
    first_runs = [_first_run(study.resolver, *pair) for pair in zip(cases, programs, strict=True)]
    plan = _traced_plan(cases, programs, results, max(map(len, first_runs)), most_processes)
    graphs = [_graphs(study.resolver, case) for case in cases]
    # Each case comes twice, and the second time it is traced.
    twice = [
        Case(case.workload, _uncaptured(case.settings), plan) for case in cases for _ in range(2)
    ]
    group = study.group(twice, method)
    with study.target.scratch() as folder:
        meters = [
            _TraceMeter(
                f"{folder}/trace-{place}",
                ProfileTally(NodeFinder(*pair), first_runs[place]),
                _timing(study.resolver, cases[place], first_runs[place]),
            )
            for place, pair in enumerate(graphs)
        ]
        for side, meter in zip(group.sides[1::2], meters, strict=True):
            side.meters.append(meter)
        study.measure(group, method)
    found = []
    for place, (result, meter) in enumerate(zip(results, meters, strict=True)):
        (plain, traced), (original, optimized) = group.sides[2 * place :][:2], graphs[place]
        if (slowdown := judge(group, plain, traced, verdicts.LAST_ALPHA, 0)) is None:
            raise BenchmarkError(
                f"{result.model} cannot be profiled: {traced.error or plain.error}"
            )
        profile = Profile(
            result=result.id,
            runs=meter.tally.runs,
            processes=len(traced.tally.processes),
            slowdown=slowdown.ratio,
            slowdown_interval=slowdown.interval,
            timing=meter.timing,
            outside_ns=meter.tally.outside_ns,
            nodes=meter.tally.nodes(),
            operators_before=operator_counts(original) if original else None,
            operators_after=operator_counts(optimized) if optimized else None,
            fusions=tuple(fusions(original, optimized)) if original and optimized else (),
            is_finished=False,
        )
        found.append((profile, meter.latest_runs))
    return found


def _uncaptured(settings: Settings) -> Settings:
    """A replayed graph shows no nodes."""
    return settings if settings.provider == "cpu" else replace(settings, graph=False)


def _timing(resolver: Resolver, case: Case, first_run: Run) -> str:
    """A CUDA node only queues its work, unless the trace has the kernels or each launch waits."""
    if any(event.cat == DEVICE_KERNEL for event in first_run):
        return "kernel_events"
    return "host" if resolver.providers(case.settings).nvidia_device is None else "waiting_launches"


def _traced_plan(
    cases: Sequence[Case],
    programs: list[Program],
    results: Sequence[Result],
    events: int,
    most: int,
) -> Plan:
    """Few enough runs for a trace of some megabytes, and whole cycles of any data sets."""
    run_ns = max(result.latency_ns.mean for result in results if result.latency_ns)
    runs = max(1, min(_EVENTS_PER_PROCESS // events, int(_NS_PER_PROCESS / run_ns), _MOST_RUNS))
    sets, given = len(programs[0].sets), cases[0].plan
    is_slow = run_ns > _SLOW_RUN_NS or any((each.load_ns or 0) > SLOW_LOAD_NS for each in results)
    runs, processes = max(runs // sets, 1) * sets, min(4, most) if is_slow else most
    warmup = min(max(runs // 2, 2), 20) if given.warmup is None else given.warmup
    return replace(given, runs=runs * processes, duration=None, processes=processes, warmup=warmup)


def _first_run(resolver: Resolver, case: Case, program: Program) -> Run:
    """It shows each node's memory, and how many events a run has, which a loop hides beforehand."""
    target, settings = resolver.target, case.settings
    runtime, providers = resolver.runtime(settings), resolver.providers(settings)
    with (
        target.scratch() as folder,
        closing(target.start(runtime, case.plan.timeout, providers.variables())) as worker,
    ):
        extra = providers.fields() | {"profile": f"{folder}/trace"}
        worker.open(program.source.file.path, runtime.library, settings, extra=extra)
        worker.bind(program.sets[:1])
        worker.probe()
        runs = _end_trace(worker, target)
    if not runs:
        raise BenchmarkError(_TOO_LONG)
    return runs[0]


def _end_trace(worker: Worker, target: Target) -> list[Run]:
    if not (place := worker.end_profile()):
        raise BenchmarkError("this ONNX Runtime has no profiler; give --runtime a full build")
    with target.fetched(place) as file:
        return read_runs(file.read_bytes() if file.exists() else b"")


def _graphs(resolver: Resolver, case: Case) -> tuple[GraphProto | None, GraphProto | None]:
    """As given and as optimised. An .ort file has neither, and a compiled graph no second."""
    file, settings = resolver.source(case.workload.model).file, case.settings
    if file.skeleton is None:
        return None, None
    quiet = replace(settings, config=settings.config | {CONTEXT_SWITCH: "0"})
    with suppress(BenchmarkError):
        saved = optimized_graph(resolver.setup(quiet, case.plan.timeout), file.path)
        return file.skeleton.model.graph, saved.model.graph
    return file.skeleton.model.graph, None
