"""Checks cases against a latency bound, and finds the highest arrival rate that meets it."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from ...core.case import Case, Plan
from ...core.errors import UsageError
from ...core.metrics import MAX_RATE
from ...measure.group import Group
from ...measure.method import Method
from ...measure.scheduler import Scheduler
from ...measure.stopping import StoppingRule, UntilPrecise, budget_ns
from ...results.events import Finished, Started
from ...results.records import PERCENTILES, Bound, MetricValue, Part, Result, is_whole
from ...results.warnings import warning
from ...stats import rate_search
from ..options import Options, cases_of

_TRIALS_PER_BUDGET = 6
_MOST_STEPS_DOWN = 24  # this many steps reach about a sixth of the first rate
_CONFIRMATIONS = 3  # consecutive passing runs, each with new arrivals and new processes


def bounded_cases(
    options: Options, models: Sequence[str], bound: Bound | None
) -> tuple[list[Case], bool]:
    """Returns the cases of `run`, and whether their rate is to be searched for."""
    rates = options.get("rate", ())
    if "max" not in rates:
        return cases_of(options, models), False
    if bound is None:
        raise UsageError("--rate max needs a latency to keep; add a bound, such as --bound p99=5ms")
    if len(rates) > 1:
        raise UsageError("--rate max searches by itself; leave the other rates out")
    # Validate the cases with a placeholder rate, since not every engine accepts a rate.
    return [_at_rate(case, None) for case in cases_of(options | {"rate": (1.0,)}, models)], True


def run_cases(
    scheduler: Scheduler, cases: Sequence[Case], bound: Bound | None, searches: bool
) -> None:
    if bound is None or not searches:
        scheduler.sweep(cases, WithinBound(bound) if bound else None)
        if len(cases) == 1 and scheduler.target.environment.cgroup_quota_cores:
            from .quota import warn_of_default_threads  # most machines have no quota

            warn_of_default_threads(scheduler, cases[0])
        return
    scheduler.resolver.check(cases)
    for index, case in enumerate(cases):
        scheduler.resolver.keep_only([case])
        _RateSearch(scheduler, case, bound, index, len(cases)).run()


class _UntilJudged(UntilPrecise):
    """Stops once the median is precise and the percentile's interval excludes the bound."""

    def __init__(self, bound: Bound) -> None:
        self._bound = bound

    def is_settled(self, group: Group) -> bool:
        tally, (name, ns) = group.sides[0].tally, (self._bound.percentile, self._bound.ns)
        interval = tally.samples.percentile_intervals(tally.histograms).get(name)
        return (
            super().is_settled(group)
            and interval is not None
            and not interval[0] <= ns <= interval[1]
        )


class WithinBound(Method):
    def __init__(self, bound: Bound, arrival_seed: int = 0) -> None:
        super().__init__()
        self._bound, self._arrival_seed, self.extra_key = bound, arrival_seed, bound

    def prepare(self, group: Group) -> None:
        group.sides[0].arrival_seed += self._arrival_seed
        super().prepare(group)

    def stopping_rule(self) -> StoppingRule:
        return _UntilJudged(self._bound)

    def conclude(self, group: Group) -> Part:
        return Part(results=tuple(map(self._judged, super().conclude(group).results)))

    def _judged(self, row: Result) -> Result:
        if row.status != "ok" or row.latency_ns is None:
            return replace(row, bound=self._bound)
        is_overloaded = row.load is not None and row.load.overloaded
        is_within = getattr(row.latency_ns, self._bound.percentile) <= self._bound.ns
        keeps: bool | None = is_within and not is_overloaded
        if keeps and not self._has_enough_runs(row):
            keeps = None
        return replace(row, bound=self._bound, keeps_bound=keeps)

    def _has_enough_runs(self, row: Result) -> bool:
        """Returns whether there are enough runs to claim that the bound is met.

        The percentile may have too few runs to be estimated. Then the rule of three applies: if
        none of 3 / p runs exceeds the bound, a share of p or more is ruled out.
        """
        assert row.latency_ns is not None
        if self._bound.percentile not in row.unsupported_percentiles:
            return True
        allowed_share = 1 - PERCENTILES[self._bound.percentile]
        return row.latency_ns.max <= self._bound.ns and row.runs >= round(3 / allowed_share)


def _did_not_miss(row: Result) -> bool:
    """Returns whether the bound was met, even if there were too few runs for a verdict."""
    return row.keeps_bound is not False


class _TrialFailed(Exception):
    """A trial failed. The exception's argument is the failed row."""


class _RateSearch:
    """Finds the highest arrival rate at which one case meets the bound.

    Only the last measurement becomes a row, under the id of the case that the user asked for.
    """

    def __init__(
        self, scheduler: Scheduler, case: Case, bound: Bound, index: int, count: int
    ) -> None:
        self._scheduler, self._case, self._bound = scheduler, case, bound
        self._steps = rate_search.TRIALS + 2 * _CONFIRMATIONS
        self._done, self._total = index * self._steps, count * self._steps
        self._trials, self._is_first = 0, index == 0

    def run(self) -> None:
        method = WithinBound(self._bound)
        method.extra_key = self._bound, "max"
        (row_id,) = self._scheduler.group([self._case], method).ids
        if self._scheduler.earlier and (part := self._scheduler.find([row_id], method)):
            self._scheduler.sink(Finished(part, is_resumed=True))
            return
        try:
            row = self._search()
        except _TrialFailed as failure:
            row = failure.args[0]
        self._scheduler.sink(Finished(Part(results=(replace(row, id=row_id),))))

    def _search(self) -> Result:
        capacity = self._trial(None).throughput_per_s or 0
        limit = rate_search.find_limit(capacity, lambda rate: _did_not_miss(self._trial(rate)))
        rate, missed_at = limit.safe, limit.missed_at
        for _ in range(_MOST_STEPS_DOWN if limit.was_kept else 1):
            row = self._confirm(rate)
            if _did_not_miss(row):
                found = MetricValue(value=rate, unit=MAX_RATE.unit, interval=(rate, missed_at))
                return replace(row, metrics=row.metrics | {MAX_RATE.name: found})
            rate, missed_at = rate_search.lowered(rate), min(missed_at, rate * rate_search.HEADROOM)
        return replace(row, warnings=(*row.warnings, warning("no_rate_found")))

    def _confirm(self, rate: float) -> Result:
        """Confirms a rate with full-length runs: first slightly above `rate`, and last at `rate`.

        Returns the first run that misses the bound, or else the last run.
        """
        for factor in [rate_search.HEADROOM] * (_CONFIRMATIONS - 1) + [1]:
            self._trials += 1
            row = self._measure(_at_rate(self._case, rate * factor), self._trials)
            if not _did_not_miss(row):
                break
        return row

    def _trial(self, rate: float | None) -> Result:
        """Measures briefly at one rate, or back to back if `rate` is None.

        At a low rate the trial is up to three times longer, to give the percentile enough samples.
        """
        plan = self._case.plan
        seconds = budget_ns(plan) / 1e9 / _TRIALS_PER_BUDGET
        needed = 3 / (1 - PERCENTILES[self._bound.percentile]) / (rate or math.inf)
        seconds = min(max(seconds, needed), 3 * seconds)
        brief = Plan(duration=seconds, processes=1, warmup=plan.warmup, refill=plan.refill)
        self._trials += 1
        case = replace(_at_rate(self._case, rate), plan=replace(brief, timeout=plan.timeout))
        return self._measure(case, self._trials)

    def _measure(self, case: Case, arrival_seed: int) -> Result:
        done = self._done + min(self._trials, self._steps - 1)
        self._scheduler.sink(Started([case], done, self._total))
        method = WithinBound(self._bound, arrival_seed)
        group = self._scheduler.group([case], method)
        self._scheduler.measure(group, method, fail_on_usage=self._is_first and self._trials == 1)
        (row,) = method.conclude(group).results
        if not is_whole(row):
            raise _TrialFailed(row)
        return row


def _at_rate(case: Case, rate: float | None) -> Case:
    return replace(case, settings=replace(case.settings, rate=rate))
