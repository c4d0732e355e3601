"""What `tune` aims for, and how each stage of its search measures and judges a group."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ...core import metrics
from ...core.errors import UsageError
from ...core.schema import SWEPT_SETTINGS
from ...measure.group import Group
from ...measure.method import Method
from ...measure.paired import judge
from ...measure.side import Side
from ...measure.stopping import Quota, StoppingRule
from ...measure.summary import load_of, results_of
from ...results.records import PERCENTILES, Bound, Part, Result, Tuning
from ...stats import verdicts
from ..options import Options, cases_of
from . import candidates

PROCESS_OBJECTIVES = {"memory": metrics.KEPT_MEMORY.name, "cold-start": metrics.COLD_START.name}
_OVERLOADED = 100.0  # the `excess` of an overloaded side, so that it ranks last


class Goal(NamedTuple):
    objective: str  # latency, throughput, memory or cold-start
    bound: Bound | None
    budget_s: float | None  # with None, the default budget is extended for a slow model
    fixed: tuple[str, ...] = ()  # the settings that the user gave

    @property
    def process_metric(self) -> str | None:
        """The metric to lower, where the objective is a figure of a whole process."""
        return PROCESS_OBJECTIVES.get(self.objective)

    @property
    def least_gain(self) -> float:
        """A change must be likely to save this share, or the simpler setting is kept."""
        return 0.02 if self.process_metric else 0.005  # those changes often cost latency


def goal_of(
    options: Options, model: str, objective: str | None, bound: Bound | None, budget_s: float | None
) -> Goal:
    bases, has_rate = cases_of(options, [model]), "rate" in options
    objective = objective or ("throughput" if bound and not has_rate else "latency")
    if has_rate and objective == "throughput":
        raise UsageError("--rate fixes the throughput; leave out --rate or --objective")
    batches, engines = (max(len(options.get(name, ())), 1) for name in ("batch", "engine"))
    if len(bases) > batches * engines:
        raise UsageError(
            "tune takes lists only for --batch and --engine; give the other options one value each"
        )
    if batches > 1 and objective != "throughput":
        raise UsageError(f"the smallest batch is best for {objective}; give --objective throughput")
    return Goal(
        objective, bound, budget_s, tuple(name for name in SWEPT_SETTINGS if name in options)
    )


def process_seconds(setup_s: float, run_s: float) -> float:
    """Returns the least time that a side adds to a round.

    That is its set-up time, plus a timed part of half the set-up time or one run if that is longer.
    """
    return setup_s + max(setup_s / 2, run_s)


class Stage(Method, StoppingRule):
    """A stage of the search. It divides the time until its deadline among its rounds."""

    rounds = 5
    watches_resources = False

    def __init__(self, goal: Goal, began: float, budget_s: float, ends: float) -> None:
        super().__init__()
        self.goal, self.extra_key = goal, (goal, ends)
        self._began, self._deadline = began, began + ends * budget_s
        self._budget_s = budget_s
        self._round_began = 0.0
        self.first_relative_time = 1.0  # the first side's time, over that of the defaults
        # Memory hardly varies between processes, and a start gives only one noisy value for each.
        self.rounds = {"memory": 4, "cold-start": 3 * self.rounds}.get(goal.objective, self.rounds)

    def assign_programs(self, group: Group) -> None:
        super().prepare(group)

    def prepare(self, group: Group) -> None:
        if self.goal.objective == "throughput":
            group.asked_metrics = (metrics.TIME_PER_ITEM.name,)
        elif group.cases[0].settings.rate:  # the median would hide the queueing
            group.asked_metrics = (metrics.MEAN.name,)
        self.assign_programs(group)
        if metric := self.goal.process_metric:
            group.asked_metrics, group.gated_metrics = (metric,), group.metrics

    def stopping_rule(self) -> StoppingRule:
        return self

    def end_within(self, seconds: float) -> None:
        self._deadline = min(self._deadline, time.monotonic() + seconds)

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
        if self.goal.process_metric and not self.goal.bound:
            allowed = 0  # the times only show what a gain costs, so the shortest timing will do
        # Starting the processes has used part of the round's time, and lead-in runs may use a
        # quarter of the rest.
        spent = time.monotonic() - self._round_began
        return Quota(None, int(max(0.75 * (allowed - spent), spent / 2) / len(group.running) * 1e9))

    def progress(self, group: Group) -> float:
        return (time.monotonic() - self._began) / self._budget_s

    def excess(self, side: Side) -> float:
        """Returns the share by which a side exceeds the bound, or 0 if it meets the bound."""
        bound, samples = self.goal.bound, side.tally.samples
        if samples.count and (load := load_of(side)) and load.overloaded:
            return _OVERLOADED + load.utilisation
        if bound is None or not samples.count:
            return 0
        return max(samples.percentile(PERCENTILES[bound.percentile]) / bound.ns - 1, 0)

    def conclude(self, group: Group) -> Part:
        """Drops the rows' warnings, since only those of the chosen settings concern the user."""
        return Part(results=tuple(replace(row, warnings=()) for row in self.rows(group).values()))

    def rows(self, group: Group) -> dict[Side, Result]:
        rows, first = results_of(group), group.sides[0]
        time_metric = (group.gated_metrics or group.metrics)[0]
        for side, row in rows.items():
            logs = [0.0] if side is first else group.log_ratios(first, side, time_metric)
            if logs:
                relative = self.first_relative_time * (1 - candidates.gain(logs))
                rows[side] = replace(row, relative_time=relative)
        return rows


class Race(Stage):
    """Drops the sides that are clearly losing. The first side is the incumbent, and wins a tie."""

    keeps_every_gain = False
    _ranked: Sequence[Side] = ()

    def after_round(self, group: Group, took_s: float) -> None:
        if not (sides := group.running):
            return
        incumbent = sides[0]

        def rank(side: Side) -> tuple[float, float]:
            gain = candidates.gain(group.log_ratios(incumbent, side))
            return self.excess(side), -(self.goal.least_gain if side is incumbent else gain)

        leader, *others = self._ranked = sorted(sides, key=rank)
        # The incumbent stays, since every ratio is taken against it.
        for side in (each for each in others if each is not incumbent):
            rival = incumbent if self.keeps_every_gain else leader
            if candidates.is_losing(group.log_ratios(rival, side)) or self.excess(side) > 1:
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


class SingleChanges(Race):
    """Keeps each side that beats the incumbent, since its change may add to the leader's."""

    keeps_every_gain = True


class Pruning(Race):
    """Compares the winner with copies that each lack one change, to drop the least useful one.

    Only one change is dropped at a time, because two changes may each be useless only while the
    other is present.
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
            return candidates.has_helped(group.log_ratios(winner, without), self.goal.least_gain)

        useless = [side for side in others if not is_needed(side)]
        useless.sort(key=lambda side: -candidates.gain(group.log_ratios(winner, side)))
        self._ranked = [*useless[:1], winner]
        if self.seconds_left() < 0.7 * took_s or len(group.rounds) == self.rounds:
            group.stop("search")


class Confirmation(Stage):
    """Measures the winner against the defaults again, in fresh processes.

    The best of many candidates is partly lucky, so its result in the search is not evidence enough.
    """

    rounds, FEWEST_ROUNDS = 12, 4

    def after_round(self, group: Group, took_s: float) -> None:
        done, is_late = len(group.rounds), self.seconds_left() < took_s
        if done == self.rounds or (is_late and done >= self.FEWEST_ROUNDS):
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
        # The smaller excess over the bound wins. On a tie, the rival must be clearly faster.
        wins = (self.excess(rival), not is_faster) < (self.excess(default), True)
        winner = rival if wins else default
        if default is not group.sides[0]:  # the defaults failed, so nothing is recommended
            return super().conclude(group)
        rows = self.rows(group).items()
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
