"""Runs cases with the engine's profiler on, alternating with runs that have it off."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ...core.case import Case, Plan, Settings
from ...core.errors import BenchmarkError
from ...core.metrics import Block
from ...measure.meters import Meter
from ...measure.paired import Paired, judge
from ...measure.resolve import Resolver
from ...measure.scheduler import Scheduler
from ...measure.side import Side
from ...results.records import Profile, Result
from ...stats import verdicts
from ...workers.protocol import Fields
from ...workers.trace import DEVICE_KERNEL, Run
from ...workloads.program import Program
from .fused import fusions, operator_counts
from .tally import ProfileTally
from .work import NodeFinder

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
        self._is_timed: list[bool] = []  # one flag for each run after this process's warm-up
        self.latest_runs: list[Run] = []

    def variables(self) -> dict[str, str]:
        return {"CUDA_LAUNCH_BLOCKING": "1"} if self.timing == "waiting_launches" else {}

    def before_open(self, side: Side) -> Fields:
        self._is_timed = []
        return {"profile": self._prefix}

    def add(self, block: Block, lead_in: int) -> None:
        self._is_timed += [False] * lead_in + [True] * block.runs

    def after_timing(self, side: Side) -> None:
        runs = side.loader.profiled_runs(side.worker)
        # A full trace drops its last runs, and warm-up runs would then be mistaken for them.
        if len(runs) < side.worker.probes + side.tally.current.warmup_runs + len(self._is_timed):
            raise BenchmarkError(_TOO_LONG)
        flags = zip(runs[len(runs) - len(self._is_timed) :], self._is_timed, strict=True)
        self.latest_runs = [run for run, is_timed in flags if is_timed]
        self.tally.add_process(self.latest_runs)


def trace(
    scheduler: Scheduler,
    cases: Sequence[Case],
    results: Sequence[Result],
    method: Paired,
    most_processes: int = 6,
) -> list[tuple[Profile, list[Run]]]:
    """Returns each case's profile, with the runs of its last process."""
    assert method.program_of is not None
    method.watches_resources = False
    programs = [method.program_of(case) for case in cases]
    first_runs = [
        _first_run(scheduler.resolver, *pair) for pair in zip(cases, programs, strict=True)
    ]
    plan = _traced_plan(cases, programs, results, max(map(len, first_runs)), most_processes)
    graphs = [_graphs(scheduler.resolver, case) for case in cases]
    # Each case becomes two sides: the first runs normally, and the second is traced.
    twice = [
        Case(case.workload, _without_graph_capture(case.settings), plan)
        for case in cases
        for _ in range(2)
    ]
    group = scheduler.group(twice, method)
    with scheduler.target.scratch() as folder:
        meters = [
            _TraceMeter(
                f"{folder}/trace-{place}",
                ProfileTally(NodeFinder(*pair), first_runs[place]),
                _timing_mode(scheduler.resolver, cases[place], first_runs[place]),
            )
            for place, pair in enumerate(graphs)
        ]
        for side, meter in zip(group.sides[1::2], meters, strict=True):
            side.meters.append(meter)
        scheduler.measure(group, method)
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


def _without_graph_capture(settings: Settings) -> Settings:
    """Turns graph capture off, because the trace of a replayed graph shows no nodes."""
    return settings if settings.provider == "cpu" else replace(settings, graph=False)


def _timing_mode(resolver: Resolver, case: Case, first_run: Run) -> str:
    """Chooses how nodes are timed.

    A CUDA node only queues its work. Its real time comes from kernel events if the trace has them,
    or else from making each launch wait for its kernel.
    """
    if any(event.cat == DEVICE_KERNEL for event in first_run):
        return "kernel_events"
    accelerator = resolver.accelerator(case.settings)
    return "waiting_launches" if accelerator and accelerator.nvidia_device is not None else "host"


def _traced_plan(
    cases: Sequence[Case],
    programs: list[Program],
    results: Sequence[Result],
    events_per_run: int,
    most_processes: int,
) -> Plan:
    """Plans few enough runs to keep a trace to a few megabytes, in whole cycles of data sets."""
    run_ns = max(result.latency_ns.mean for result in results if result.latency_ns)
    runs = max(
        1, min(_EVENTS_PER_PROCESS // events_per_run, int(_NS_PER_PROCESS / run_ns), _MOST_RUNS)
    )
    sets, given = len(programs[0].sets), cases[0].plan
    is_slow = run_ns > _SLOW_RUN_NS or any((each.load_ns or 0) > SLOW_LOAD_NS for each in results)
    runs, processes = (
        max(runs // sets, 1) * sets,
        min(4, most_processes) if is_slow else most_processes,
    )
    warmup = min(max(runs // 2, 2), 20) if given.warmup is None else given.warmup
    return replace(given, runs=runs * processes, duration=None, processes=processes, warmup=warmup)


def _first_run(resolver: Resolver, case: Case, program: Program) -> Run:
    """Traces a session's first run, which shows each node's memory and a run's event count.

    The count cannot be read from the graph, because a loop runs its nodes many times.
    """
    target, settings = resolver.target, case.settings
    loader = resolver.loader(settings)
    with (
        target.scratch() as folder,
        closing(loader.start(settings, case.plan.timeout)) as worker,
    ):
        loader.open(worker, program.source, settings, {"profile": f"{folder}/trace"})
        worker.bind(program.sets[:1])
        worker.probe()
        runs = loader.profiled_runs(worker)
    if not runs:
        raise BenchmarkError(_TOO_LONG)
    return runs[0]


def _graphs(resolver: Resolver, case: Case) -> tuple[GraphProto | None, GraphProto | None]:
    """Returns the original graph and the optimised one.

    Both are None for an .ort file. The second is None if a provider compiled the graph.
    """
    source, settings = resolver.source(case.workload.model), case.settings
    file = source.file
    if file.skeleton is None:
        return None, None
    with suppress(BenchmarkError):
        saved = resolver.loader(settings).optimized_graph(source, settings, case.plan.timeout)
        return file.skeleton.model.graph, saved.model.graph
    return file.skeleton.model.graph, None
