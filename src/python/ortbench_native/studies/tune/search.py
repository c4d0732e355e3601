"""Searches for the best settings in races, then confirms the winner in fresh processes."""

import math
import time
from collections.abc import Sequence
from functools import reduce
from typing import Any

from msgspec.structs import replace

from ... import engines
from ...core.case import Case, Settings
from ...core.errors import BenchmarkError, UsageError
from ...core.provider_names import is_gpu
from ...core.text import listing, plural
from ...measure import diagnosis
from ...measure.group import Group
from ...measure.method import Method
from ...measure.paired import answers_of
from ...measure.scheduler import Scheduler, named
from ...results.events import Finished, Started
from ...results.records import Agreement, Notice, Part, Result
from ...results.warnings import warning
from . import candidates
from .gpu_trials import failure_of, tf32_effect
from .stages import Confirmation, Goal, Pruning, Race, SingleChanges, Stage, process_seconds

# When each stage must end, as a share of the budget.
_PARALLELISM_ENDS, _CHANGES_END, _COMBINATION_ENDS = 0.22, 0.48, 0.55
_PRUNING_ENDS, _CONFIRMATION_ENDS = 0.76, 0.96
_CONFIRMATION_PROCESSES = 2 * Confirmation.FEWEST_ROUNDS
_DEFAULT_BUDGET_S = 60.0
_BUDGET_FACTOR = 2  # a budget of this many times the shortest search leaves time for the races


def _answers_warning(change: dict[str, Any], found: Agreement | None) -> Notice:
    named = (f"the {value} engine" if name == "engine" else name for name, value in change.items())
    why = "changes the answers" if found and found.differs else "is not shown to keep the answers"
    return warning("changes_answers", settings=listing(named), effect=why)


class Tuner:
    def __init__(self, scheduler: Scheduler, goal: Goal) -> None:
        self._scheduler, self._goal = scheduler, goal
        self._began, self._budget_s = time.monotonic(), goal.budget_s or _DEFAULT_BUDGET_S
        # The estimated times of one side's process in a round, and of one check of the answers.
        self._process_s = self._answers_s = 0.0
        self._rows: list[Result] = []
        self._answers: dict[str, Agreement | None] = {}  # keyed by the change from the defaults

    def run(self, cases: Sequence[Case]) -> None:
        """Runs the whole search. The cases differ in batch and engine; the first is the default."""
        self._scheduler.resolver.check(cases)
        self._scheduler.sink(Started(cases, 0, 1))
        bases = self._usable(cases)
        self._default = bases[0]
        if self._scheduler.target.is_remote:
            self._began = time.monotonic()  # copying files to the device is not in the budget
        machine = self._scheduler.target.environment
        accelerator = self._scheduler.resolver.accelerator(bases[0].settings)
        self._provider = accelerator.name if accelerator else "cpu"
        self._takes_our_stream = bool(accelerator and accelerator.takes_our_stream)
        if self._provider == "cuda" and (effect := tf32_effect(self._scheduler, bases[0])):
            self._scheduler.sink(Finished(Part(warnings=(effect,))))
        initial_cases = self._initial_cases(bases)
        self._plan_budget(len(initial_cases))
        initial_cases = [case for case in initial_cases if self._keeps_answers(bases[0], case)]
        leader = initial_cases[0]
        if len(initial_cases) > 1 or not self._goal.process_metric:
            leader = self._race(initial_cases, _PARALLELISM_ENDS)[0]
        supports = engines.find(leader.settings.engine).supports
        changes = [change for change in self._changes(leader) if all(map(supports, change))]
        variants = [candidates.changed(leader, change) for change in changes]
        ranked = (
            self._race([leader, *variants], _CHANGES_END, SingleChanges) if variants else [leader]
        )
        gaining = ranked[: ranked.index(leader)] if leader in ranked else ranked[:1]
        gaining = [case for case in gaining if self._keeps_answers(leader, case)]
        winner = gaining[0] if gaining else leader
        if len(gaining) > 1:
            helping = [changes[variants.index(case)] for case in reversed(gaining)]
            combined = reduce(candidates.changed, helping, leader)
            winner = self._race([winner, combined], _COMBINATION_ENDS)[0]
        winner = self._pruned(winner)
        if not self._keeps_answers(self._default, winner):  # small errors may add up
            winner = leader
        self._rows += self._scheduler.run(*self._confirmation(winner)).results
        if busy := diagnosis.about_busy_search(self._rows, machine):
            self._scheduler.sink(Finished(Part(warnings=(busy,))))
        if (taken := time.monotonic() - self._began) > 1.1 * self._budget_s:
            self._scheduler.sink(
                Finished(Part(warnings=(warning("over_budget", seconds=f"{taken:.0f}"),)))
            )

    def _plan_budget(self, initial_count: int) -> None:
        """Times one process, and rejects a budget that even the shortest search would overrun."""
        plan, method = replace(self._default.plan, duration=1e-3, processes=1), Method()
        method.watches_resources = False
        group = self._scheduler.group([replace(self._default, plan=plan)], method)
        (side,) = group.sides
        side.is_alone = side.checks_contention = False  # as in a race, which only takes times
        group.gated_metrics = tuple(filter(None, [self._goal.process_metric]))
        self._scheduler.measure(group, method)
        run_s = side.tally.timed_ns / max(side.tally.samples.count, 1) / 1e9
        self._process_s = process_seconds(side.setup_ns / 1e9, run_s) + group.extra_ns / 1e9
        data = side.program.all_data if side.check else None
        self._answers_s = 2 * (side.setup_ns / 1e9 + run_s * (data.total if data else 1))
        needed = (
            time.monotonic()
            - self._began
            + (initial_count + _CONFIRMATION_PROCESSES) * self._process_s
        )
        if self._goal.budget_s is None:
            self._budget_s = max(self._budget_s, _BUDGET_FACTOR * needed)
        elif needed > self._budget_s and not self._scheduler.earlier:
            raise UsageError(
                f"the shortest search takes about {math.ceil(needed)} s on this model; give "
                f"--budget {math.ceil(_BUDGET_FACTOR * needed)} for a fair one, or leave it out"
            )

    def _spare_seconds(self) -> float:
        """Returns the remaining budget, minus the time that the confirmation needs."""
        return (
            self._began
            + self._budget_s
            - time.monotonic()
            - _CONFIRMATION_PROCESSES * self._process_s
        )

    def _initial_cases(self, bases: Sequence[Case]) -> list[Case]:
        machine, first = self._scheduler.target.environment, bases[0].settings
        cores = len(first.cores or machine.available_cores)
        cores = max(1, min(cores, math.ceil(machine.cgroup_quota_cores or cores)))
        with_streams = self._goal.objective == "throughput" or bool(first.rate)
        if self._goal.objective == "memory" and not self._goal.bound:
            return list(bases)  # threads hold next to no memory
        if is_gpu(self._provider):
            # Only CUDA's built-in providers can tell one caller's work from another's.
            with_streams &= self._takes_our_stream
            found = list(candidates.gpu_parallelisms(first, with_streams))
        else:
            found = list(candidates.parallelisms(first, cores, with_streams))
            found = [each for each in found if each is first or not self._is_default(each)]
        cases = [
            replace(base, settings=replace(settings, engine=base.settings.engine))
            for base in bases
            for settings in found
            if settings.streams == 1 or engines.find(base.settings.engine).supports("streams")
        ]
        sessions = len(self._scheduler.resolver.program(bases[0]).sources)
        # With several sessions, one thread could win only because it hides the contention between
        # their pools. So the real remedies for contention enter the first race too.
        remedies = candidates.for_contention(first, self._goal.fixed) if sessions > 1 else []
        return cases + [candidates.changed(bases[0], change) for change in remedies]

    def _is_default(self, settings: Settings) -> bool:
        """Returns whether these only spell out the default count of threads.

        Left to choose several threads, ONNX Runtime also pins them, so that is not the same.
        """
        resolver, usual = self._scheduler.resolver, self._default.settings
        if usual.threads or settings != replace(usual, threads=settings.threads):
            return False
        if resolver.program(self._default).keeps_default_threads:
            return False
        count = resolver.loader(usual).default_threads(usual)
        is_pinned = count > 1 and not (usual.cores or resolver.target.inherited_cores)
        return settings.threads == count and not is_pinned

    def _changes(self, leader: Case) -> list[dict[str, Any]]:
        if self._goal.process_metric:
            return candidates.process_changes(
                leader.settings, self._goal.objective, self._goal.fixed
            )
        if not is_gpu(self._provider):
            return candidates.single_changes(leader.settings, self._goal.fixed)
        changes = []
        # Many models do not support graph capture, so a change that fails only gives a warning.
        for change in candidates.gpu_changes(leader.settings, self._provider, self._goal.fixed):
            if error := failure_of(self._scheduler, candidates.changed(leader, change)):
                cause = str(error).rpartition("; ")[0] or error
                notice = warning(
                    "not_tried",
                    changes=f"a change of {next(iter(change))} was left out",
                    cause=cause,
                    lacked_time=False,
                )
                self._scheduler.sink(Finished(Part(warnings=(notice,))))
            else:
                changes.append(change)
        return changes

    def _keeps_answers(self, usual: Case, case: Case) -> bool:
        """Returns whether the case is shown to give the defaults' answers on all the data.

        Only its numerical changes from `usual` are checked. If there is no time left for the check,
        the result is False.
        """
        change = candidates.numerical_changes(usual.settings, case.settings)
        if not change:
            return True
        if (key := repr(change)) not in self._answers:
            changed = candidates.changed(self._default, {"engine": case.settings.engine} | change)
            pair = [self._default, changed]
            has_time = self._answers_s <= self._spare_seconds() + 0.05 * self._budget_s
            self._answers[key] = found = answers_of(self._scheduler, pair) if has_time else None
            if not (found and found.agrees):
                self._scheduler.sink(Finished(Part(warnings=(_answers_warning(change, found),))))
        return bool((found := self._answers[key]) and found.agrees)

    def _usable(self, cases: Sequence[Case]) -> list[Case]:
        """Returns the cases that can run. A batch size that the model rejects is a failed row."""
        method = Method()
        group = self._scheduler.group(cases, method)
        try:
            method.prepare(group)
        finally:
            for side in group.sides:
                side.close()
        if not group.running:
            raise named(cases[0], group.sides[0].error or BenchmarkError(""))
        if failed := method.conclude(group).results:
            self._scheduler.sink(Finished(Part(results=failed)))
        return [side.case for side in group.running]

    def _pruned(self, winner: Case) -> Case:
        """Removes the winner's changes that do not help, one in each pass.

        A winner with a single change needs no pruning, since the confirmation tests that change.
        """
        ends = _COMBINATION_ENDS
        while len(others := candidates.without_each_change(self._default, winner)) > 1:
            # The last possible pass gets all of the stage's remaining time. Earlier ones get half.
            ends += (_PRUNING_ENDS - ends) / min(len(others) - 1, 2)
            if (kept := self._race([winner, *others], ends, Pruning)[0]) == winner:
                break
            winner = kept
        return winner

    def _warn_untried(self, count: int) -> None:
        self._scheduler.sink(
            Finished(
                Part(
                    warnings=(
                        warning(
                            "not_tried",
                            changes=f"{plural(count, 'change')} of the settings went untried",
                            cause="the time ran out",
                            lacked_time=True,
                        ),
                    )
                )
            )
        )

    def _group(self, cases: Sequence[Case], stage: Stage) -> tuple[Group, Stage]:
        distinct = {repr(case): case for case in cases}
        return self._scheduler.group(list(distinct.values()), stage), stage

    def _confirmation(self, winner: Case) -> tuple[Group, Stage]:
        stage = Confirmation(self._goal, self._began, self._budget_s, _CONFIRMATION_ENDS)
        return self._group([self._default, winner], stage)

    def _race(self, cases: Sequence[Case], ends: float, kind: type[Race] = Race) -> list[Case]:
        """Races the cases until the share `ends` of the budget. Returns survivors, best first."""
        group, race = self._group(cases, kind(self._goal, self._began, self._budget_s, ends))
        if self._scheduler.find(group.ids, race):
            # When resuming, count this stage's share of the budget as already spent.
            self._began = min(self._began, time.monotonic() - ends * self._budget_s)
        elif ends != _PARALLELISM_ENDS:
            final, confirmation = self._confirmation(cases[0])
            was_skipped = self._scheduler.find(final.ids, confirmation)
            if was_skipped:
                return [cases[0]]
            affordable = int(self._spare_seconds() / self._process_s) if self._process_s else 0
            if affordable < len(group.cases) and ends == _CHANGES_END:
                self._warn_untried(len(group.cases) - max(affordable, 1))
            if affordable < 2:
                return [cases[0]]
            group, race = self._group(group.cases[:affordable], race)
        earlier = (row for row in reversed(self._rows) if row.settings == cases[0].settings)
        race.first_relative_time = next((row.relative_time or 1 for row in earlier), 1)
        race.end_within(self._spare_seconds())
        rows = self._scheduler.run(group, race).results
        ranks = {row.id: row.rank for row in rows if row.rank}
        self._rows += rows
        if not ranks:
            raise BenchmarkError(f"every setting of {cases[0].workload.model} failed; see above")
        return [group.cases[group.ids.index(each)] for each in sorted(ranks, key=ranks.__getitem__)]
