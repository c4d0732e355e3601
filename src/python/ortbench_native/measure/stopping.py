"""A stopping rule gives each round its quota, and decides when to stop measuring a side."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

from ..core.case import Plan
from ..stats import stopping
from .group import Group

_MAX_PACED_PROCESSES = 5  # with --rate, each process needs time for a queue to build up


class Quota(NamedTuple):
    """How much each side is timed in one round: `runs` if that is given, and otherwise `ns`."""

    runs: int | None
    ns: int
    counts_samples: bool = False  # if True, `ns` limits the samples' sum, not the wall time


class StoppingRule(ABC):
    @abstractmethod
    def review(self, group: Group) -> None:
        """Stops the sides that have been measured enough. It is called before each round."""

    @abstractmethod
    def quota(self, group: Group) -> Quota:
        """Returns the next round's quota.

        It is called once the round's processes are ready, so it knows how long they took to start.
        """

    def progress(self, group: Group) -> float:
        plan, tally = group.cases[0].plan, group.sides[0].tally
        return tally.samples.count / plan.runs if plan.runs else tally.timed_ns / budget_ns(plan)


def budget_ns(plan: Plan) -> int:
    return math.ceil(plan.duration * 1e9) if plan.duration else stopping.BUDGET_NS


def is_open_ended(plan: Plan) -> bool:
    return not (plan.runs or plan.duration or plan.processes)


def end_reason(plan: Plan) -> str:
    return "runs" if plan.runs else "duration" if plan.duration else "budget"


class UntilPrecise(StoppingRule):
    """Follows a lone case's plan or, without a plan, stops when the median is precise."""

    _processes: int | None = None

    def review(self, group: Group) -> None:
        (side,) = group.sides
        plan, tally = side.case.plan, side.tally
        if is_open_ended(plan) and tally.processes and self.is_settled(group):
            group.stop("precise")
        is_spent = not plan.processes and self.progress(group) >= 1
        if is_spent or len(tally.processes) == self._processes:
            group.stop(end_reason(plan))

    def is_settled(self, group: Group) -> bool:
        (side,) = group.sides
        # While the machine is unusually slow, processes can agree closely on a time that is too
        # high.
        return stopping.is_precise(side.tally.medians()) and not side.slowdown()

    def quota(self, group: Group) -> Quota:
        (side,) = group.sides
        plan, settings, tally = side.case.plan, side.case.settings, side.tally
        if plan.runs:
            self._processes = stopping.processes_for_runs(side.case)
        elif self._processes is None:
            count = stopping.processes_for_time(budget_ns(plan), side.setup_ns)
            most = _MAX_PACED_PROCESSES if settings.rate else count
            self._processes = plan.processes or min(count, most)
        left = self._processes - len(tally.processes)
        runs = math.ceil((plan.runs - tally.samples.count) / left) if plan.runs else None
        return Quota(runs, max(math.ceil((budget_ns(plan) - tally.timed_ns) / left), 1))
