"""Finds every version at which a model's time changed, and the operators behind each change.

A binary search would miss a change that was later undone, so every version is measured.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from ...core.case import Case, Plan
from ...core.errors import BenchmarkError, TargetLost
from ...core.metrics import is_of_processes
from ...measure.group import Group
from ...measure.paired import Paired, judge
from ...measure.scheduler import Scheduler
from ...measure.side import Side
from ...measure.stopping import is_open_ended
from ...results.events import Finished, Started
from ...results.records import Change, Comparison, OperatorChange, Part, Result, is_whole
from ...stats import verdicts
from ...workloads.program import Program
from ..profile.profiler import trace_sides
from . import changes

_GROUP_SIZE = 8  # neighbours in a larger group would be timed too far apart
_PROFILE_ATTEMPTS = 3  # a profile is short, so one burst of background load can spoil it
_SCAN_PLAN, _CONFIRMATION_PLAN = Plan(duration=0.8, processes=8), Plan(duration=2.5)


class _Stage(Paired):
    """Compares each side with the nearest earlier side that did not fail."""

    def __init__(
        self, stage: str, margin: float, metric: str | None, program_of: Callable[[Case], Program]
    ) -> None:
        super().__init__(margin, metric=metric, program_of=program_of)
        self._stage, self.extra_key = stage, (stage, margin, metric)
        self.compares_answers = self.watches_resources = stage == "confirmation"

    def judge_all(self, group: Group, alpha: float) -> list[tuple[Side, Comparison]]:
        working = [side for side in group.sides if not side.error]
        pairs = itertools.pairwise(working)
        found = ((b, judge(group, a, b, verdicts.ONLY_ALPHA, self.margin)) for a, b in pairs)
        return [(side, comparison) for side, comparison in found if comparison]

    def is_change(self, comparison: Comparison) -> bool:
        return self._stage == "confirmation" and changes.is_change(comparison, self.margin)

    def conclude(self, group: Group) -> Part:
        part = super().conclude(group)
        rows = (replace(r, stop_reason=self._stage) if is_whole(r) else r for r in part.results)
        return replace(part, results=tuple(rows))

    def resumed(self, part: Part) -> Part | None:
        """Reuses saved rows even if some versions failed to load, as they would fail again."""
        is_finished = any(map(is_whole, part.results)) and all(
            is_whole(row) or not row.runs for row in part.results
        )
        return part if is_finished else None


class Bisection:
    def __init__(
        self, scheduler: Scheduler, versions: Mapping[str, Case], margin: float, metric: str | None
    ) -> None:
        """The versions are releases of ONNX Runtime or commits of the model, oldest first."""
        self._scheduler, self._versions, self._margin = scheduler, dict(versions), margin
        self._metric = metric
        self._done, self._total = 0, -(-len(versions) // (_GROUP_SIZE - 1)) + 1
        self._input_source: tuple[Case, Program] | None = None

    def run(self) -> None:
        self._drop_unavailable()
        self._scheduler.resolver.check(list(self._versions.values()))
        working, steps = self._scan()
        if len(working) < 2:
            raise BenchmarkError("fewer than two versions ran the model; give another range")
        suspects = [pair for pair, c in steps.items() if changes.may_be_change(c, self._margin)]
        # Also compare the first version with the last, to catch small steps that add up.
        pairs = list(dict.fromkeys([*suspects, (working[0], working[-1])]))
        self._total = self._done + len(pairs)
        for pair in pairs:
            part = self._measure(pair, "confirmation", _CONFIRMATION_PLAN)
            for comparison in part.comparisons:
                if pair in steps and changes.is_change(comparison, self._margin):
                    self._report_change(pair, comparison, part)

    def _drop_unavailable(self) -> None:
        """Fetches every release before timing starts, and drops those that are unavailable."""
        count = len(self._versions)
        for done, (name, case) in enumerate(list(self._versions.items())):
            self._scheduler.sink(Started([case], done, count))
            try:
                self._scheduler.resolver.loader(case.settings).library(case.settings)
            except TargetLost:
                raise
            except BenchmarkError as error:
                if done in (0, count - 1):  # the user named the two ends explicitly
                    raise
                del self._versions[name]
                self._scheduler.warn("version_skipped", version=name, error=error)

    def _scan(self) -> tuple[list[str], dict[tuple[str, str], Comparison]]:
        """Times all versions briefly. Returns those that work, and each step's comparison.

        Each group starts with the last working version of the previous group, so that every step is
        measured within one group.
        """
        waiting, working = list(self._versions), list[str]()
        steps: dict[tuple[str, str], Comparison] = {}
        while waiting:
            room = _GROUP_SIZE - len(working[-1:])
            names, waiting = working[-1:] + waiting[:room], waiting[room:]
            part = self._measure(names, "search", _SCAN_PLAN)
            by_id = dict(zip((row.id for row in part.results), names, strict=True))
            working += [
                by_id[r.id] for r in part.results if is_whole(r) and by_id[r.id] not in working
            ]
            steps |= {(by_id[c.baseline], by_id[c.candidate]): c for c in part.comparisons}
        return working, steps

    def _cases(self, names: Sequence[str], default_plan: Plan) -> list[Case]:
        cases = [self._versions[name] for name in names]
        if not is_open_ended(plan := cases[0].plan):
            return cases
        plan = replace(plan, duration=default_plan.duration, processes=default_plan.processes)
        return [replace(case, plan=plan) for case in cases]

    def _measure(self, names: Sequence[str], stage: str, default_plan: Plan) -> Part:
        cases, method = (
            self._cases(names, default_plan),
            _Stage(stage, self._margin, self._metric, self._program_of),
        )
        self._scheduler.sink(Started(cases, self._done, max(self._total, self._done + 1)))
        self._done += 1
        return self._scheduler.run(
            self._scheduler.group(cases, method), method, fail_on_usage=False
        )

    def _program_of(self, case: Case) -> Program:
        """Gives a case the inputs of the newest working version, or else its own inputs."""
        resolver = self._scheduler.resolver
        if self._input_source is None:
            for newer in reversed(self._versions.values()):
                with suppress(BenchmarkError):
                    self._input_source = newer, resolver.program(newer)
                    break
        if self._input_source:
            newest, program = self._input_source
            with suppress(BenchmarkError):
                if newest.workload == case.workload:
                    return program
                return resolver.program(case, program)
        return resolver.program(case)

    def _report_change(self, names: tuple[str, str], comparison: Comparison, part: Part) -> None:
        if part.changes and part.changes[0].operators is not None:  # restored by --resume
            return
        assert comparison.interval is not None
        change = Change(
            before=names[0],
            after=names[1],
            ratio=comparison.ratio,
            interval=comparison.interval,
            metric=comparison.metric,
            baseline=comparison.baseline,
            candidate=comparison.candidate,
        )
        self._scheduler.sink(Finished(Part(changes=(change,))))
        if is_of_processes(change.metric):  # a profile explains only the time of a run
            return
        try:
            operators = self._operators_behind(change, part.results)
        except TargetLost:
            raise
        except BenchmarkError as error:
            self._scheduler.warn("not_profiled", version=names[1], error=error)
            return
        self._scheduler.sink(Finished(Part(changes=(replace(change, operators=operators),))))

    def _operators_behind(
        self, change: Change, rows: Sequence[Result]
    ) -> tuple[OperatorChange, ...]:
        cases = self._cases((change.before, change.after), _CONFIRMATION_PLAN)
        for _attempt in range(_PROFILE_ATTEMPTS):
            (before, _), (after, _) = trace_sides(self._scheduler, cases, rows, self._program_of)
            operators = changes.responsible(before, after, change.ratio)
            if operators is not None:
                return operators
        raise BenchmarkError("the profiles were too noisy; add --resume when other work ends")
