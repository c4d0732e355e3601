"""Searches for the best settings in races, then confirms the winner in fresh processes."""

import time
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

from msgspec.structs import replace

from ..analysis import notices, tuning, verdicts
from ..core import metrics
from ..core.case import Case
from ..core.errors import BenchmarkError
from ..core.provider_names import is_gpu
from ..measure.events import Finished, Started
from ..measure.group import Group
from ..measure.side import Side
from ..measure.stopping import Quota, StoppingRule
from ..measure.summary import load_of, results_of
from ..records import PERCENTILES, Bound, Notice, Part, Result, Tuning
from .compare import judge
from .gpu_trials import failure_of, tf32_effect
from .study import Method, Study, named

# When each stage must end, as a share of the budget.
_PARALLELISM_ENDS, _CHANGES_END, _COMBINATION_ENDS = 0.22, 0.48, 0.55
_PRUNING_ENDS, _CONFIRMATION_ENDS = 0.76, 0.96
_OVERLOADED = 100.0  # as a share by which the bound is missed


class Goal(NamedTuple):
    objective: str  # latency or throughput
    bound: Bound | None
    budget_s: float
    fixed: tuple[str, ...] = ()  # the settings that the user gave


class _Stage(Method, StoppingRule):
    """Shares the time until its end among its rounds."""

    rounds = 5
    watches_gpu = False

    def __init__(self, goal: Goal, began: float, ends: float) -> None:
        super().__init__()
        self.goal, self.salt = goal, (goal, ends)
        self._began, self._deadline = began, began + ends * goal.budget_s
        self._round_began = 0.0

    def prepare(self, group: Group) -> None:
        if self.goal.objective == "throughput":
            group.asked_metrics = (metrics.TIME_PER_ITEM.name,)
        elif group.cases[0].settings.rate:  # the median would hide the queueing
            group.asked_metrics = (metrics.MEAN.name,)
        super().prepare(group)

    def stopping_rule(self) -> StoppingRule:
        return self

    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def review(self, group: Group) -> None:
        if group.rounds:
            self.after_round(group, time.monotonic() - self._round_began)
        self._round_began = time.monotonic()

    def after_round(self, group: Group, took_s: float) -> None:
        raise NotImplementedError

    def quota(self, group: Group) -> Quota:
        allowed = (self._deadline - self._round_began) / (self.rounds - len(group.rounds))
        # Starting the processes has used some, and lead-in runs may use a quarter of the rest.
        spent = time.monotonic() - self._round_began
        return Quota(None, int(max(0.75 * (allowed - spent), spent / 2) / len(group.running) * 1e9))

    def progress(self, group: Group) -> float:
        return (time.monotonic() - self._began) / self.goal.budget_s

    def excess(self, side: Side) -> float:
        """The share by which a side misses the bound, or 0."""
        bound, samples = self.goal.bound, side.tally.samples
        if samples.count and (load := load_of(side)) and load.overloaded:
            return _OVERLOADED + load.utilisation
        if bound is None or not samples.count:
            return 0
        return max(samples.percentile(PERCENTILES[bound.percentile]) / bound.ns - 1, 0)

    def conclude(self, group: Group) -> Part:
        """Only the chosen settings' warnings concern the user."""
        return Part(results=tuple(replace(row, warnings=()) for row in results_of(group).values()))


class _Race(_Stage):
    """Drops the sides that are clearly losing. The first is the incumbent, and wins a tie."""

    _ranked: Sequence[Side] = ()

    def after_round(self, group: Group, took_s: float) -> None:
        if not (sides := group.running):
            return
        incumbent = sides[0]

        def rank(side: Side) -> tuple[float, float]:
            gain = tuning.gain(group.log_ratios(incumbent, side))
            return self.excess(side), -(tuning.WORTH_CHANGING if side is incumbent else gain)

        leader, *others = self._ranked = sorted(sides, key=rank)
        for side in others:
            is_beaten = tuning.is_losing(group.log_ratios(leader, side)) or self.excess(side) > 1
            if is_beaten and side is not incumbent:  # every ratio is taken against the incumbent
                side.stop_reason = "dropped"
        alive = len(group.running)
        is_late = self.seconds_left() < 0.7 * took_s * alive / len(sides)
        if alive < 2 or is_late or len(group.rounds) == self.rounds:
            group.stop("search")

    def conclude(self, group: Group) -> Part:
        survivors = [group.id_of(side) for side in self._ranked if side.stop_reason == "search"]
        ranks = {row_id: place for place, row_id in enumerate(survivors, 1)}
        rows = super().conclude(group).results
        return Part(results=tuple(replace(row, rank=ranks.get(row.id)) for row in rows))

    def resumed(self, part: Part) -> Part | None:
        return part if any(row.rank for row in part.results) else None


class _Pruning(_Race):
    """Holds the winner against itself without each change. The least useful change is dropped.

    Only one goes at a time, because two changes may each be useless only beside the other.
    """

    rounds = 8

    def after_round(self, group: Group, took_s: float) -> None:
        if not group.sides[0].is_running:
            group.stop("dropped")
            return
        winner, *others = group.running

        def is_needed(without: Side) -> bool:
            if self.excess(without) > self.excess(winner):
                return True
            return tuning.has_helped(group.log_ratios(winner, without))

        useless = [side for side in others if not is_needed(side)]
        useless.sort(key=lambda side: -tuning.gain(group.log_ratios(winner, side)))
        self._ranked = [*useless[:1], winner]
        if self.seconds_left() < 0.7 * took_s or len(group.rounds) == self.rounds:
            group.stop("search")


class _Confirmation(_Stage):
    """The best of many is partly luck, so it must beat the defaults again on its own."""

    rounds, _FEWEST_ROUNDS = 12, 4

    def after_round(self, group: Group, took_s: float) -> None:
        done, is_late = len(group.rounds), self.seconds_left() < took_s
        if done == self.rounds or (is_late and done >= self._FEWEST_ROUNDS):
            group.stop("confirmation")

    def conclude(self, group: Group) -> Part:
        confirmed = [side for side in group.sides if side.stop_reason == "confirmation"]
        if not confirmed:
            return super().conclude(group)
        default, rival = confirmed[0], confirmed[-1]
        comparison = None
        if rival is not default:
            comparison = judge(group, default, rival, verdicts.LAST_ALPHA, verdicts.DEFAULT_MARGIN)
        is_faster = comparison is not None and comparison.verdict == "faster"
        wins = (self.excess(rival), not is_faster) < (self.excess(default), True)
        winner = rival if wins else default
        if default is not group.sides[0]:  # with no defaults to beat, nothing is recommended
            return super().conclude(group)
        rows = results_of(group).items()
        return Part(
            results=tuple(row if s is winner else replace(row, warnings=()) for s, row in rows),
            comparisons=(comparison,) if comparison else (),
            tuning=Tuning(
                objective=self.goal.objective,
                bound=self.goal.bound,
                default=group.id_of(default),
                winner=group.id_of(winner),
                meets_bound=not self.excess(winner),
            ),
        )

    def resumed(self, part: Part) -> Part | None:
        return part if part.tuning else None


class Tuner:
    def __init__(self, study: Study, goal: Goal) -> None:
        self._study, self._goal = study, goal
        self._began = time.monotonic()
        self._rows: list[Result] = []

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
        winner = ranked[0]
        if len(gaining) > 1:
            helping = [changes[variants.index(case)] for case in reversed(gaining)]
            combined = reduce(tuning.changed, helping, leader)
            winner = self._race([winner, combined], _COMBINATION_ENDS)[0]
        self._rows += self._study.run(*self._confirmation(self._pruned(winner))).results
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
            if (kept := self._race([winner, *others], ends, _Pruning)[0]) == winner:
                break
            winner = kept
        return winner

    def _group(self, cases: Sequence[Case], stage: _Stage) -> tuple[Group, _Stage]:
        distinct = {repr(case): case for case in cases}
        return self._study.group(list(distinct.values()), stage), stage

    def _confirmation(self, winner: Case) -> tuple[Group, _Stage]:
        stage = _Confirmation(self._goal, self._began, _CONFIRMATION_ENDS)
        return self._group([self._default, winner], stage)

    def _race(self, cases: Sequence[Case], ends: float, kind: type[_Race] = _Race) -> list[Case]:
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
