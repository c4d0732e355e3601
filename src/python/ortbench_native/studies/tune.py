"""Searches for the best settings in races, then confirms the winner in fresh processes."""

import time
from collections.abc import Sequence
from functools import reduce
from typing import Any

from msgspec.structs import replace

from ..analysis import notices, tuning
from ..core.case import Case
from ..core.errors import BenchmarkError
from ..core.provider_names import is_gpu
from ..core.text import listing
from ..measure.events import Finished, Started
from ..measure.group import Group
from ..records import Agreement, Notice, Part, Result
from .compare import answers_of
from .gpu_trials import failure_of, tf32_effect
from .study import Method, Study, named
from .tune_stages import Confirmation, Goal, Pruning, Race, Stage

# When each stage must end, as a share of the budget.
_PARALLELISM_ENDS, _CHANGES_END, _COMBINATION_ENDS = 0.22, 0.48, 0.55
_PRUNING_ENDS, _CONFIRMATION_ENDS = 0.76, 0.96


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
        self._began = time.monotonic()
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
        leader = self._race(self._starters(bases), _PARALLELISM_ENDS)[0]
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
        if (taken := time.monotonic() - self._began) > 1.1 * self._goal.budget_s:
            message = f"the shortest possible search took {taken:.0f} s; raise --budget"
            self._study.sink(Finished(Part(warnings=(Notice("over_budget", message),))))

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
            self._answers[key] = found = answers_of(self._study, pair)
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

    def _group(self, cases: Sequence[Case], stage: Stage) -> tuple[Group, Stage]:
        distinct = {repr(case): case for case in cases}
        return self._study.group(list(distinct.values()), stage), stage

    def _confirmation(self, winner: Case) -> tuple[Group, Stage]:
        stage = Confirmation(self._goal, self._began, _CONFIRMATION_ENDS)
        return self._group([self._default, winner], stage)

    def _race(self, cases: Sequence[Case], ends: float, kind: type[Race] = Race) -> list[Case]:
        """Returns the survivors, best first."""
        group, race = self._group(cases, kind(self._goal, self._began, ends))
        if self._study.find(group.ids, race):
            # The earlier command has spent this stage's share of the budget.
            self._began = min(self._began, time.monotonic() - ends * self._goal.budget_s)
        elif ends != _PARALLELISM_ENDS:
            final, confirmation = self._confirmation(cases[0])
            was_skipped = self._study.find(final.ids, confirmation)
            if was_skipped or race.seconds_left() <= 0:
                return [cases[0]]
        rows = self._study.run(group, race).results
        ranks = {row.id: row.rank for row in rows if row.rank}
        self._rows += rows
        if not ranks:
            raise BenchmarkError(f"every setting of {cases[0].workload.model} failed; see above")
        return [group.cases[group.ids.index(each)] for each in sorted(ranks, key=ranks.__getitem__)]
