"""Times one or two sides, then profiles them, then tries the changes that might help."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ...analysis.profiles import advice
from ...analysis.profiles.fused import fusions, operator_counts
from ...analysis.profiles.tally import ProfileTally
from ...analysis.profiles.trace import Run
from ...analysis.profiles.work import NodeFinder
from ...core.case import Case, Plan, Settings
from ...core.errors import BenchmarkError
from ...measure.listener import Collector, Listener
from ...measure.resolve import Preparer
from ...measure.trial import Trial
from ...providers.placement import CONTEXT_SWITCH, optimized_graph
from ...records import Advice, Comparison, Notice, Profile, Report, Result
from ...targets.target import Target
from ...workloads.single_call import Prepared
from ..compare import Rules, share_inputs
from ..given import GivenComparer
from ..peaks import measure_peaks
from .traced import Tracer, events_a_run

if TYPE_CHECKING:
    from onnx import GraphProto

TIMED_SECONDS, TIMED_PROCESSES = 1.0, 8
_EVENTS_A_PROCESS, _NS_A_PROCESS, _MOST_RUNS = 8000, 300_000_000, 200
_QUICK_TRY, _CAREFUL_TRY = Plan(duration=0.5, processes=8), Plan(duration=2.0, processes=14)
_SLOW_RUN_NS = 200_000_000
_QUEUED = Notice(
    "queued_times",
    "a GPU provider's kernels may only queue their work, whose time then falls on a later node or "
    "outside any; open the trace for the device's own events",
)


class _Stage(Collector):
    """Keeps a stage's rows to itself, and passes its progress on."""

    def __init__(self, outer: Listener, empty: Report) -> None:
        super().__init__(empty)
        self._outer = outer

    def advanced(self, share: float) -> None:
        self._outer.advanced(share)

    def transferred(self, name: str, sent: int, size: int) -> None:
        self._outer.transferred(name, sent, size)


class Profiler:
    """Its report grows stage by stage, so an interrupt keeps what was measured."""

    def __init__(self, target: Target, listener: Listener, sides: Sequence[Case]) -> None:
        self._target, self._listener, self._sides = target, listener, sides
        self._empty = self.report = Report(kind="profile", environment=target.environment)
        self._inputs: dict[str, Prepared] = {}
        self._stages = 0
        self.traced_runs: list[list[Run]] = []  # of each profile's last process

    def run(self) -> None:
        try:
            self._run_stages()
        except (KeyboardInterrupt, BenchmarkError):
            missing = "advice may be" if self.report.profiles else "the breakdown is"
            notice = Notice(
                "unfinished", f"profiling stopped early, so {missing} missing; run again"
            )
            self.report = replace(self.report, warnings=(*self.report.warnings, notice))
            raise

    def _run_stages(self) -> None:
        self._target.on_transfer = self._listener.transferred
        self._preparer = Preparer(self._sides, self._target)
        trials = [Trial(case, self._preparer, side) for side, case in enumerate(self._sides)]
        share_inputs(trials, self._preparer, refuse=True)
        self._target.raise_if_lost()
        if failed := [trial.result(self._target.environment) for trial in trials if trial.error]:
            self.report = replace(self.report, results=tuple(failed))
            return
        self._inputs = {t.case.workload.model: t.prepared for t in trials if t.prepared}
        timing = self._stage("timing")
        try:
            self._measure(self._sides, timing)
        finally:
            self.report = timing.report
        results = self.report.results
        if any(result.error for result in results):
            return
        self._profile(results)
        on_cpu = [each.settings for each in results if each.settings.provider == "cpu"]
        pinned = [replace(each, cores=results[0].cores) for each in on_cpu]
        self.report = replace(self.report, peaks=measure_peaks(self._target, pinned))
        for side, (case, result) in enumerate(zip(self._sides, results, strict=True)):
            profiles = list(self.report.profiles)
            found = (
                *self._experiments(case, result),
                *advice.about_nodes(profiles[side], case.settings),
            )
            profiles[side] = replace(profiles[side], advice=found)
            self.report = replace(self.report, profiles=tuple(profiles))

    def _stage(self, label: str) -> _Stage:
        self._listener.started(label, self._stages, 2 + len(self._sides))
        self._stages += 1
        return _Stage(self._listener, self._empty)

    def _inputs_of(self, case: Case) -> Prepared:
        return self._inputs[case.workload.model]

    def _measure(self, cases: Sequence[Case], stage: _Stage) -> None:
        comparer = GivenComparer(self._target, stage, self._inputs_of)
        comparer.run([cases], Rules(), preparer=self._preparer)

    def _profile(self, results: Sequence[Result]) -> None:
        stage, plan = self._stage("profiling"), self._traced_plan(results)
        graphs = [self._graphs(case) for case in self._sides]
        tallies = [ProfileTally(NodeFinder(*pair)) for pair in graphs]
        with self._target.scratch() as folder:
            tracer = Tracer(self._target, stage, self._inputs_of, folder, dict(enumerate(tallies)))
            twice = [replace(case, plan=plan) for case in self._sides for _ in range(2)]
            tracer.run([twice], Rules(), preparer=self._preparer)
        profiles, warnings = [], list(self.report.warnings)
        for result, (trial, slowdown), tally, (original, optimized) in zip(
            results, tracer.sides, tallies, graphs, strict=True
        ):
            if trial.error or slowdown is None:
                cause = trial.error or "the runs beside it failed; run again"
                raise BenchmarkError(f"{result.model} cannot be profiled: {cause}")
            profiles.append(
                Profile(
                    result=result.id,
                    runs=tally.runs,
                    processes=len(trial.tally.processes),
                    slowdown=slowdown.ratio,
                    slowdown_interval=slowdown.interval,
                    outside_ns=tally.outside_ns,
                    nodes=tally.nodes(),
                    operators_before=operator_counts(original) if original else None,
                    operators_after=operator_counts(optimized) if optimized else None,
                    fusions=tuple(fusions(original, optimized)) if original and optimized else (),
                )
            )
            warnings += advice.about_disturbance(profiles[-1], result)
            self.traced_runs.append(trial.latest_runs)
            warnings += [_QUEUED] * (result.settings.provider != "cpu" and _QUEUED not in warnings)
        self.report = replace(self.report, profiles=tuple(profiles), warnings=tuple(warnings))

    def _traced_plan(self, results: Sequence[Result]) -> Plan:
        """Few enough runs for a trace of some megabytes, and whole cycles of any data sets."""
        events = max(events_a_run(c, self._inputs_of(c), self._preparer) for c in self._sides)
        run_ns = max(result.latency_ns.mean for result in results if result.latency_ns)
        runs = max(1, min(_EVENTS_A_PROCESS // events, int(_NS_A_PROCESS / run_ns), _MOST_RUNS))
        sets, given = len(self._inputs_of(self._sides[0]).sets), self._sides[0].plan
        runs, processes = max(runs // sets, 1) * sets, 4 if run_ns > _SLOW_RUN_NS else 6
        warmup = min(max(runs // 2, 2), 20) if given.warmup is None else given.warmup
        return replace(
            given, runs=runs * processes, duration=None, processes=processes, warmup=warmup
        )

    def _graphs(self, case: Case) -> tuple[GraphProto | None, GraphProto | None]:
        """As given and as optimised. An .ort file has neither, and a compiled graph no second."""
        file, settings = self._inputs_of(case).source.file, case.settings
        if file.skeleton is None:
            return None, None
        runtime, plan = self._preparer.runtime(settings), self._preparer.providers(settings)
        quiet = replace(settings, config=settings.config | {CONTEXT_SWITCH: "0"})
        with suppress(BenchmarkError):
            saved = optimized_graph(
                self._target, file.path, runtime, quiet, plan, case.plan.timeout
            )
            return file.skeleton.model.graph, saved.model.graph
        return file.skeleton.model.graph, None

    def _experiments(self, case: Case, result: Result) -> Iterator[Advice]:
        settings, threads, stage = case.settings, result.threads or 1, self._stage("trying changes")
        if settings.provider != "cpu":
            return
        can_flush = (
            "session.set_denormal_as_zero" not in settings.config | settings.implied_config()
        )
        fewer = [] if settings.affinity else sorted({1, threads // 2} - {0, threads})
        changed = [replace(settings, threads=count) for count in fewer]
        flushed = [replace(settings, denormals="flush")] * can_flush
        outcomes = self._against(case, changed + flushed, _QUICK_TRY, stage)
        flushing = outcomes[-1] if can_flush else None
        if flushing and advice.may_be_denormals(flushing):
            (flushing,) = self._against(case, flushed, _CAREFUL_TRY, stage)
        if flushing:
            yield from advice.about_denormals(flushing)
        tried = [(count, each) for count, each in zip(fewer, outcomes, strict=False) if each]
        yield from advice.about_threads(threads, tried)

    def _against(
        self, case: Case, changed: Sequence[Settings], effort: Plan, stage: _Stage
    ) -> list[Comparison | None]:
        """The effort is ours: advice must not depend on how briefly the user timed the model."""
        if not changed:
            return []
        plan = replace(case.plan, runs=None, duration=effort.duration, processes=effort.processes)
        self._measure(
            [Case(case.workload, each, plan) for each in (case.settings, *changed)], stage
        )
        rows = {row.id: row for row in stage.report.results if row.plan == plan}
        found = {
            repr(rows[each.candidate].settings): each
            for each in stage.report.comparisons
            if each.baseline in rows and rows[each.baseline].settings == case.settings
        }
        return [found.get(repr(each)) for each in changed]
