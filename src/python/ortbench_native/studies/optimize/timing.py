"""Times candidates against the original, in the race and the confirmation that `tune` uses."""

from collections.abc import Sequence

from msgspec.structs import replace

from ...core.case import Case, Plan, Workload
from ...core.errors import BenchmarkError
from ...measure.group import Group
from ...measure.paired import Paired, judge
from ...measure.scheduler import Scheduler
from ...measure.side import Side
from ...results.records import Comparison, Part, Result
from ...stats import verdicts
from ..options import cases_of
from ..tune.stages import Confirmation, Goal, Race, Stage, process_seconds
from .tasks import Task

_SHORTEST_ROUND_S = 0.35  # for each side
_APPLICATION_PLAN = Plan(duration=1.5, processes=5)


class _OfTask(Stage):
    watches_resources = True  # every candidate's memory is shown
    task: Task
    errors: dict[str, BenchmarkError]

    def assign_programs(self, group: Group) -> None:
        self.task.assign_programs(group)

    def rows(self, group: Group) -> dict[Side, Result]:
        """Leaves out a candidate that failed, since that is no failure of the command."""
        self.errors = {side.case.workload.model: side.error for side in group.sides if side.error}
        return {side: row for side, row in super().rows(group).items() if not side.error}

    def resumed(self, part: Part) -> Part | None:
        return part if all(row.stop_reason != "interrupted" for row in part.results) else None


class _Race(_OfTask, Race):
    pass


class _Confirmation(_OfTask, Confirmation):
    def conclude(self, group: Group) -> Part:
        original, winner = group.sides
        found = judge(group, original, winner, verdicts.ONLY_ALPHA, verdicts.DEFAULT_MARGIN)
        rows = self.rows(group)
        if original in rows:
            rows[original] = replace(rows[original], warnings=())
        return Part(results=tuple(rows.values()), comparisons=(found,) if found else ())


class Timer:
    def __init__(self, scheduler: Scheduler, task: Task, goal: Goal, began: float) -> None:
        self._scheduler, self._task, self._goal, self._began = scheduler, task, goal, began
        self.run_s = self.side_s = _SHORTEST_ROUND_S

    def time_original(self) -> Result:
        """Times one process of the original, from which the rest of the search is planned."""
        stage = self._stage(_Race, "planning", seconds=0)
        group = self._scheduler.group([self._task.case], stage)
        self._scheduler.measure(group, stage, fail_on_usage=True)
        (side,) = group.sides
        if side.error:
            raise side.error
        self.run_s = side.mean_run_ns() / 1e9
        setup_s = side.setup_ns / 1e9
        self.side_s = max(process_seconds(setup_s, self.run_s), _SHORTEST_ROUND_S)
        return replace(stage.rows(group)[side], warnings=())

    def race(self, cases: Sequence[Case], seconds: float) -> dict[str, Result | BenchmarkError]:
        """Returns each model's row or error, by its name."""
        stage = self._stage(
            _Race, "race", min(seconds, Race.rounds * self.side_s * (len(cases) + 1))
        )
        rows = self._run(stage, cases).results
        return {**stage.errors, **{row.workload.model: row for row in rows}}

    def confirm(self, case: Case, seconds: float) -> Comparison:
        wanted_s = 2 * self.side_s * (36 if self._goal.objective == "cold-start" else 12)
        stage = self._stage(_Confirmation, "confirmation", min(seconds, wanted_s))
        if not (part := self._run(stage, [case])).comparisons:
            raise next(iter(stage.errors.values()), BenchmarkError("it could not be timed"))
        return part.comparisons[0]

    def time_application(self, name: str) -> str | None:
        """Replays the recording with the new model, and returns the id of that row."""
        if self._task.application is None:
            return None
        folder, old = self._task.application
        settings = self._task.case.settings
        (case,) = cases_of({"runtime": (settings.runtime,)}, [folder])
        case = replace(case, plan=replace(_APPLICATION_PLAN, timeout=case.plan.timeout))
        workload: Workload = replace(case.workload, replacements={old: name})
        method = Paired()
        method.compares_answers = method.watches_resources = False
        group = self._scheduler.group([case, replace(case, workload=workload)], method)
        return next(
            (each.candidate for each in self._scheduler.run(group, method).comparisons), None
        )

    def _stage(self, kind: type[_OfTask], name: str, seconds: float) -> _OfTask:
        assert self._goal.budget_s is not None
        stage = kind(self._goal, self._began, self._goal.budget_s, ends=2)
        stage.task, stage.errors, stage.meter = self._task, {}, self._task.meter
        stage.extra_key = self._goal.objective, name
        stage.end_within(max(seconds, 0))
        return stage

    def _run(self, stage: _OfTask, cases: Sequence[Case]) -> Part:
        return self._scheduler.run(self._scheduler.group([self._task.case, *cases], stage), stage)
