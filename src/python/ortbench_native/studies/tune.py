"""Searches for the best settings in races, then confirms the winner in fresh processes."""

import math
import time
from collections.abc import Sequence
from functools import reduce
from typing import Any

from msgspec.structs import replace

from ..analysis import notices, tuning
from ..core.case import Case
from ..core.errors import BenchmarkError, UsageError
from ..core.provider_names import is_gpu
from ..core.text import listing, plural
from ..measure.events import Finished, Started
from ..measure.group import Group
from ..records import Agreement, Notice, Part, Result
from .compare import answers_of
from .gpu_trials import failure_of, tf32_effect
from .study import Method, Study, named
from .tune_stages import Confirmation, Goal, Pruning, Race, Stage, process_seconds

# When each stage must end, as a share of the budget.
_PARALLELISM_ENDS, _CHANGES_END, _COMBINATION_ENDS = 0.22, 0.48, 0.55
_PRUNING_ENDS, _CONFIRMATION_ENDS = 0.76, 0.96
_CONFIRMING = 2 * Confirmation.FEWEST_ROUNDS  # processes
_USUAL_BUDGET_S, _ROOMY = 60.0, 2  # that many times the shortest search leaves room for the races


def _about_answers(change: dict[str, Any], found: Agreement | None) -> Notice:
    why = "changes the answers" if found and found.differs else "is not shown to keep the answers"
    return Notice(
        "changes_answers",
        f"a change of {listing(change)} looked faster, but {why}, so it was left out; "
        "weigh it with 'ortbench compare --data'",
    )


class Tuner:
    def __init__(self, study: Study, goal: Goal) -> None:
        self._study, self._goal = study, goal
        self._began, self._budget_s = time.monotonic(), goal.budget_s or _USUAL_BUDGET_S
        self._process_s = self._answers_s = 0.0  # what a side of a round, and a check, will take
        self._rows: list[Result] = []
        self._answers: dict[str, Agreement | None] = {}  # by the change to the defaults

    def run(self, cases: Sequence[Case]) -> None:
        """The cases differ only in batch size. The first stands for ONNX Runtime's defaults."""
        self._study.resolver.check(cases)
        self._study.sink(Started(cases, 0, 1))
        bases = self._usable(cases)
        if self._study.target.is_remote:
            self._began = time.monotonic()  # pushing is no part of the search
        machine, self._default = self._study.target.environment, bases[0]
        self._provider = self._study.resolver.providers(bases[0].settings).name
        if self._provider == "cuda" and (effect := tf32_effect(self._study, bases[0])):
            self._study.sink(Finished(Part(warnings=(effect,))))
        starters = self._starters(bases)
        self._plan_time(len(starters))
        leader = self._race(starters, _PARALLELISM_ENDS)[0]
        changes = self._changes(leader)
        variants = [tuning.changed(leader, change) for change in changes]
        ranked = self._race([leader, *variants], _CHANGES_END) if variants else [leader]
        gaining = ranked[: ranked.index(leader)] if leader in ranked else ranked[:1]
        gaining = [case for case in gaining if self._keeps_answers(leader, case)]
        winner = gaining[0] if gaining else leader
        if len(gaining) > 1:
            helping = [changes[variants.index(case)] for case in reversed(gaining)]
            combined = reduce(tuning.changed, helping, leader)
            winner = self._race([winner, combined], _COMBINATION_ENDS)[0]
        winner = self._pruned(winner)
        if not self._keeps_answers(self._default, winner):  # changes may add up
            winner = leader
        self._rows += self._study.run(*self._confirmation(winner)).results
        if busy := notices.about_busy_search(self._rows, machine):
            self._study.sink(Finished(Part(warnings=(busy,))))
        if (taken := time.monotonic() - self._began) > 1.1 * self._budget_s:
            message = (
                f"the search took {taken:.0f} s, since some settings were very slow; raise --budget"
            )
            self._study.sink(Finished(Part(warnings=(Notice("over_budget", message),))))

    def _plan_time(self, starters: int) -> None:
        """Tries one process, and refuses a budget that the shortest search would overrun."""
        plan, method = replace(self._default.plan, duration=1e-3, processes=1), Method()
        method.watches_gpu = False
        group = self._study.group([replace(self._default, plan=plan)], method)
        (side,) = group.sides
        side.is_alone = side.checks_contention = False  # as in a race, which only times
        self._study.measure(group, method)
        run_s = side.tally.timed_ns / max(side.tally.samples.count, 1) / 1e9
        self._process_s = process_seconds(side.setup_ns / 1e9, run_s)
        data = side.program.all_data if side.check else None
        self._answers_s = 2 * (side.setup_ns / 1e9 + run_s * (data.total if data else 1))
        needed = time.monotonic() - self._began + (starters + _CONFIRMING) * self._process_s
        if self._goal.budget_s is None:
            self._budget_s = max(self._budget_s, _ROOMY * needed)
        elif needed > self._budget_s and not self._study.earlier:
            raise UsageError(
                f"the shortest search takes about {math.ceil(needed)} s on this model; give "
                f"--budget {math.ceil(_ROOMY * needed)} for a fair one, or leave it out"
            )

    def _spare_seconds(self) -> float:
        """What is left of the budget, less what the confirmation needs."""
        return self._began + self._budget_s - time.monotonic() - _CONFIRMING * self._process_s

    def _starters(self, bases: Sequence[Case]) -> list[Case]:
        machine, first = self._study.target.environment, bases[0].settings
        cores = len(first.cores or machine.available_cores)
        cores = max(1, min(cores, int(machine.cgroup_quota_cores or cores)))
        with_streams = self._goal.objective == "throughput" or bool(first.rate)
        if is_gpu(self._provider):
            # Only CUDA's built-in providers can tell one caller's work from another's.
            with_streams &= self._study.resolver.providers(first).takes_our_stream
            found = list(tuning.gpu_parallelisms(first, with_streams))
        else:
            found = list(tuning.parallelisms(first, cores, with_streams))
        starters = [replace(base, settings=settings) for base in bases for settings in found]
        sessions = len(self._study.resolver.program(bases[0]).sources)
        # One thread would only hide contention between pools, so its cures race from the start.
        cures = tuning.for_contention(first, self._goal.fixed) if sessions > 1 else []
        return starters + [tuning.changed(bases[0], change) for change in cures]

    def _changes(self, leader: Case) -> list[dict[str, Any]]:
        if not is_gpu(self._provider):
            return tuning.single_changes(leader.settings, self._goal.fixed)
        changes = []
        # Many models cannot be captured, and that is no failure of the search.
        for change in tuning.gpu_changes(leader.settings, self._provider, self._goal.fixed):
            if error := failure_of(self._study, tuning.changed(leader, change)):
                cause = str(error).rpartition("; ")[0] or error
                notice = Notice(
                    "not_tried", f"a change of {next(iter(change))} was left out: {cause}"
                )
                self._study.sink(Finished(Part(warnings=(notice,))))
            else:
                changes.append(change)
        return changes

    def _keeps_answers(self, usual: Case, case: Case) -> bool:
        """Whether its way of computing is shown to give the defaults' answers, on all the data."""
        change = tuning.numerical_changes(usual.settings, case.settings)
        if not change:
            return True
        if (key := repr(change)) not in self._answers:
            pair = [self._default, tuning.changed(self._default, change)]
            has_time = self._answers_s <= self._spare_seconds() + 0.05 * self._budget_s
            self._answers[key] = found = answers_of(self._study, pair) if has_time else None
            if not (found and found.agrees):
                self._study.sink(Finished(Part(warnings=(_about_answers(change, found),))))
        return bool((found := self._answers[key]) and found.agrees)

    def _usable(self, cases: Sequence[Case]) -> list[Case]:
        """A batch size that the model does not take becomes a failed row, and is dropped."""
        method = Method()
        group = self._study.group(cases, method)
        try:
            method.prepare(group)
        finally:
            for side in group.sides:
                side.close()
        if not group.running:
            raise named(cases[0], group.sides[0].error or BenchmarkError(""))
        if failed := method.conclude(group).results:
            sizes = ", ".join(str(row.workload.batch) for row in failed)
            notice = Notice("batch_dropped", f"batch {sizes} failed, so the search went on without")
            self._study.sink(Finished(Part(results=failed, warnings=(notice,))))
        return [side.case for side in group.running]

    def _pruned(self, winner: Case) -> Case:
        """A winner of one change needs no pruning, since the confirmation tests that change."""
        ends = _COMBINATION_ENDS
        while len(others := tuning.without_each_change(self._default, winner)) > 1:
            # The last pass may have all the time that is left, and any other has half.
            ends += (_PRUNING_ENDS - ends) / min(len(others) - 1, 2)
            if (kept := self._race([winner, *others], ends, Pruning)[0]) == winner:
                break
            winner = kept
        return winner

    def _warn_untried(self, count: int) -> None:
        message = f"{plural(count, 'change')} of the settings did not fit the time; raise --budget"
        self._study.sink(Finished(Part(warnings=(Notice("not_tried", message),))))

    def _group(self, cases: Sequence[Case], stage: Stage) -> tuple[Group, Stage]:
        distinct = {repr(case): case for case in cases}
        return self._study.group(list(distinct.values()), stage), stage

    def _confirmation(self, winner: Case) -> tuple[Group, Stage]:
        stage = Confirmation(self._goal, self._began, self._budget_s, _CONFIRMATION_ENDS)
        return self._group([self._default, winner], stage)

    def _race(self, cases: Sequence[Case], ends: float, kind: type[Race] = Race) -> list[Case]:
        """Returns the survivors, best first."""
        group, race = self._group(cases, kind(self._goal, self._began, self._budget_s, ends))
        if self._study.find(group.ids, race):
            # The earlier command has spent this stage's share of the budget.
            self._began = min(self._began, time.monotonic() - ends * self._budget_s)
        elif ends != _PARALLELISM_ENDS:
            final, confirmation = self._confirmation(cases[0])
            was_skipped = self._study.find(final.ids, confirmation)
            if was_skipped:
                return [cases[0]]
            affordable = int(self._spare_seconds() / self._process_s) if self._process_s else 0
            if affordable < len(group.cases) and ends == _CHANGES_END:
                self._warn_untried(len(group.cases) - max(affordable, 1))
            if affordable < 2:
                return [cases[0]]
            group, race = self._group(group.cases[:affordable], race)
        race.end_within(self._spare_seconds())
        rows = self._study.run(group, race).results
        ranks = {row.id: row.rank for row in rows if row.rank}
        self._rows += rows
        if not ranks:
            raise BenchmarkError(f"every setting of {cases[0].workload.model} failed; see above")
        return [group.cases[group.ids.index(each)] for each in sorted(ranks, key=ranks.__getitem__)]
