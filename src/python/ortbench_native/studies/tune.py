"""Searches for the best settings in races, then confirms the winner in fresh processes."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from ..analysis import tuning, verdicts
from ..core.case import Case
from ..core.errors import BenchmarkError, UsageError
from ..measure.listener import Listener
from ..measure.paired import Pairing
from ..measure.resolve import Preparer
from ..measure.trial import Trial
from ..records import PERCENTILES, Bound, Comparison, Notice, Report, Tuning
from ..targets.target import Target
from .compare import Rules, judge_all

# When each stage must end, as a share of the budget.
_PARALLELISM_ENDS, _CHANGES_END, _COMBINATION_ENDS, _CONFIRMATION_ENDS = 0.25, 0.55, 0.65, 0.96
_ROUNDS_A_RACE, _CONFIRMING_ROUNDS = 5, 12
_FEWEST_CONFIRMING_ROUNDS = 4


class Goal(NamedTuple):
    objective: str  # latency or throughput
    bound: Bound | None
    budget_s: float
    fixed: Collection[str] = ()  # settings that the user gave


class Tuner:
    def __init__(self, target: Target, listener: Listener, goal: Goal) -> None:
        self._target, self._listener, self._goal = target, listener, goal
        self._environment, target.on_transfer = target.environment, listener.transferred
        self._searched: list[Trial] = []
        self._final: Pairing | None = None
        self._began = time.monotonic()

    def run(self, bases: Sequence[Case]) -> None:
        """`bases` differ only in batch size; the first stands for ONNX Runtime's defaults."""
        self._preparer = Preparer(bases, self._target)
        self._listener.started(bases[0].workload.model, 0, 1)
        try:
            for base in bases:
                self._target.receive(self._preparer.prepare(base).source.file)
        except BenchmarkError as error:
            kind = UsageError if isinstance(error, UsageError) else BenchmarkError
            raise kind(f"{bases[0].workload.model}: {error}") from error
        if self._target.is_remote:
            self._began = time.monotonic()  # pushing is no part of the search
        cores, with_streams = self._cores(bases[0]), self._goal.objective == "throughput"
        leader = self._race(
            [
                replace(base, settings=settings)
                for base in bases
                for settings in tuning.parallelisms(base.settings, cores, with_streams)
            ],
            _PARALLELISM_ENDS,
        )[0]
        changes = tuning.single_changes(leader.settings, self._goal.fixed)
        variants = [_changed(leader, change) for change in changes]
        ranked = self._race([leader, *variants], _CHANGES_END)
        gaining = ranked[: ranked.index(leader)] if leader in ranked else ranked[:1]
        winner = ranked[0]
        if len(gaining) > 1:
            merged = {k: v for c in gaining[::-1] for k, v in changes[variants.index(c)].items()}
            winner = self._race([winner, _changed(leader, merged)], _COMBINATION_ENDS)[0]
        self._confirm(bases[0], winner)

    def _cores(self, base: Case) -> int:
        machine = self._environment
        cores = len(base.settings.cores or machine.available_cores)
        return max(1, min(cores, int(machine.cgroup_quota_cores or cores)))

    def _pairing(self, cases: Sequence[Case]) -> Pairing:
        trials = []
        for case in dict(zip(map(repr, cases), cases, strict=True)).values():
            trial = Trial(case, self._preparer, len(self._searched))
            trial.prepare()
            trials.append(trial)
            self._searched.append(trial)
        return Pairing(trials, per_item=self._goal.objective == "throughput")

    def _seconds_until(self, share: float) -> float:
        elapsed = time.monotonic() - self._began
        self._listener.advanced(elapsed / self._goal.budget_s)
        return share * self._goal.budget_s - elapsed

    def _round(self, pairing: Pairing, ends: float, rounds_left: int) -> float:
        """Returns how long it took."""
        start, allowed = time.monotonic(), self._seconds_until(ends) / rounds_left

        def share() -> tuple[None, int]:
            # Starting the processes has used some; lead-in runs will use a quarter of the rest.
            sides, spent = max(len(pairing.running), 1), time.monotonic() - start
            return None, int(max(0.75 * (allowed - spent), spent / 2) / sides * 1e9)

        pairing.run_round(share)
        self._target.raise_if_lost()
        return time.monotonic() - start

    def _race(self, cases: Sequence[Case], ends: float) -> list[Case]:
        """The survivors, best first. The first case is the incumbent, and wins a tie."""
        if self._searched and self._seconds_until(ends) <= 0:
            return [cases[0]]
        pairing = self._pairing(cases)
        incumbent, ranked = pairing.trials[0], pairing.trials
        for left in range(_ROUNDS_A_RACE, 0, -1):
            sides, took = len(pairing.running), self._round(pairing, ends, left)
            if incumbent.error:
                raise BenchmarkError(f"{incumbent.case.workload.model}: {incumbent.error}")
            ranked = sorted(pairing.running, key=lambda trial: self._rank(pairing, trial))
            for trial in ranked[1:]:
                beaten = tuning.is_losing(pairing.log_ratios(ranked[0], trial))
                # The incumbent stays in: every ratio is taken against it.
                if trial is not incumbent and (beaten or self._excess(trial) > 1):
                    trial.stop_reason = "dropped"
            alive = len(pairing.running)
            if alive < 2 or self._seconds_until(ends) < 0.7 * took * alive / sides:
                break
        survivors = [trial for trial in ranked if not trial.stop_reason]
        for trial in survivors:
            trial.stop_reason = "search"
        return [trial.case for trial in survivors]

    def _excess(self, trial: Trial) -> float:
        """The share by which a trial misses the bound, or 0."""
        bound = self._goal.bound
        if bound is None or not trial.tally.samples.count:
            return 0
        return max(trial.tally.samples.percentile(PERCENTILES[bound.percentile]) / bound.ns - 1, 0)

    def _rank(self, pairing: Pairing, trial: Trial) -> tuple[float, float]:
        incumbent = pairing.trials[0]
        gain = tuning.gain(pairing.log_ratios(incumbent, trial))
        return self._excess(trial), -(tuning.WORTH_CHANGING if trial is incumbent else gain)

    def _confirm(self, default: Case, winner: Case) -> None:
        """The best of many is partly luck, so it must win again on its own."""
        self._final = pairing = self._pairing([default, winner])
        for done in range(_CONFIRMING_ROUNDS):
            took = self._round(pairing, _CONFIRMATION_ENDS, _CONFIRMING_ROUNDS - done)
            is_late = self._seconds_until(_CONFIRMATION_ENDS) < took
            if is_late and done + 1 >= _FEWEST_CONFIRMING_ROUNDS:
                break
        for trial in pairing.running:
            trial.stop_reason = "confirmation"

    def report(self) -> Report:
        """Of what has been measured so far."""
        final = self._final
        is_confirmed = final and all(t.stop_reason == "confirmation" for t in final.trials)
        for trial in self._searched:
            trial.stop_reason = trial.stop_reason or (None if trial.error else "interrupted")
        trials = [trial for trial in self._searched if trial.error or trial.tally.samples.count]
        other_cores = final.meter.other_cores if final else None
        results = [trial.result(self._environment, other_cores) for trial in trials]
        comparisons, outcome, notices = list[Comparison](), None, list[Notice]()
        if final and is_confirmed:
            comparisons = judge_all(final, Rules(), verdicts.LAST_ALPHA)
            outcome = self._outcome(final, comparisons)
            if self._goal.objective == "throughput":
                comparisons = [replace(each, metric="time_per_item") for each in comparisons]
        if (taken := time.monotonic() - self._began) > 1.1 * self._goal.budget_s:
            message = f"the least useful search of this model took {taken:.0f} s; raise --budget"
            notices.append(Notice("over_budget", message))
        # Only the chosen settings' warnings concern the user.
        chosen = outcome.winner if outcome else None
        return Report(
            kind="tune",
            environment=self._environment,
            results=tuple(r if r.id == chosen else replace(r, warnings=()) for r in results),
            comparisons=tuple(comparisons),
            warnings=tuple(notices),
            tuning=outcome,
        )

    def _outcome(self, final: Pairing, comparisons: Sequence[Comparison]) -> Tuning:
        default, challenger = final.trials[0], final.trials[-1]
        is_faster = any(comparison.verdict == "faster" for comparison in comparisons)
        wins = (self._excess(challenger), not is_faster) < (self._excess(default), True)
        winner = challenger if wins else default
        return Tuning(
            objective=self._goal.objective,
            bound=self._goal.bound,
            default=default.identity,
            winner=winner.identity,
            meets_bound=not self._excess(winner),
        )


def _changed(case: Case, change: dict[str, Any]) -> Case:
    return replace(case, settings=replace(case.settings, **change))
