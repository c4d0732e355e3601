"""Holds cases to a bound on their latency, and finds the highest rate that keeps it."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from ..analysis import rate_search
from ..core.case import Case, Plan
from ..core.errors import UsageError
from ..core.metrics import MAX_RATE
from ..measure.events import Finished, Started
from ..measure.group import Group
from ..measure.stopping import StoppingRule, UntilPrecise, budget_ns
from ..options import Options, cases_of
from ..records import PERCENTILES, Bound, MetricValue, Notice, Part, Result, is_whole
from .study import Method, Study

_TRIALS_PER_BUDGET = 6
_MOST_STEPS_DOWN = 16  # to a sixth of the first rate
_CONFIRMATIONS = 3  # in a row, each with arrivals and processes of its own
_TOO_FEW = Notice(
    "bound_unsure",
    "too few runs lie beyond the bound's percentile to be sure of it; give a longer --duration",
)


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
    if options.get("on", "").startswith("dask://"):
        raise UsageError("--rate max cannot use a cluster; name one machine, with --on ssh://HOST")
    # They are checked with some rate, since not every engine takes one.
    return [_at_rate(case, None) for case in cases_of(options | {"rate": (1.0,)}, models)], True


def run_cases(study: Study, cases: Sequence[Case], bound: Bound | None, searches: bool) -> None:
    if bound is None or not searches:
        study.sweep(cases, WithinBound(bound) if bound else None)
        return
    study.resolver.check(cases)
    for index, case in enumerate(cases):
        study.resolver.keep_only([case])
        _RateSearch(study, case, bound, index, len(cases)).run()


class _UntilJudged(UntilPrecise):
    """A precise median is not enough: the percentile must lie clearly on one side of the bound."""

    def __init__(self, bound: Bound) -> None:
        self._bound = bound

    def is_settled(self, group: Group) -> bool:
        tally, (name, ns) = group.sides[0].tally, (self._bound.percentile, self._bound.ns)
        ends = tally.samples.percentile_intervals(tally.histograms).get(name)
        return super().is_settled(group) and ends is not None and not ends[0] <= ns <= ends[1]


class WithinBound(Method):
    def __init__(self, bound: Bound, arrival_seed: int = 0) -> None:
        super().__init__()
        self._bound, self._arrival_seed, self.salt = bound, arrival_seed, bound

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
        is_unsure = self._bound.percentile in row.unsupported_percentiles and not is_overloaded
        warnings = (*row.warnings, _TOO_FEW) if is_unsure else row.warnings
        keeps = is_within and not is_overloaded
        return replace(row, bound=self._bound, keeps_bound=keeps, warnings=warnings)


class _Failed(Exception):
    """A trial failed. Its argument is the row."""


class _RateSearch:
    """Only its last measurement becomes a row, under the id of the case that was asked for."""

    def __init__(self, study: Study, case: Case, bound: Bound, index: int, count: int) -> None:
        self._study, self._case, self._bound = study, case, bound
        self._steps = rate_search.TRIALS + 2 * _CONFIRMATIONS
        self._done, self._total = index * self._steps, count * self._steps
        self._trials, self._is_first = 0, index == 0

    def run(self) -> None:
        method = WithinBound(self._bound)
        method.salt = self._bound, "max"
        (row_id,) = self._study.group([self._case], method).ids
        if self._study.earlier and (part := self._study.find([row_id], method)):
            self._study.sink(Finished(part, is_resumed=True))
            return
        try:
            row = self._search()
        except _Failed as failure:
            row = failure.args[0]
        self._study.sink(Finished(Part(results=(replace(row, id=row_id),))))

    def _search(self) -> Result:
        capacity = self._trial(None).throughput_per_s or 0
        limit = rate_search.find_limit(capacity, lambda rate: bool(self._trial(rate).keeps_bound))
        rate, missed_at = limit.safe, limit.missed_at
        for _ in range(_MOST_STEPS_DOWN if limit.was_kept else 1):
            row = self._confirm(rate)
            if row.keeps_bound:
                found = MetricValue(value=rate, unit=MAX_RATE.unit, interval=(rate, missed_at))
                return replace(row, metrics=row.metrics | {MAX_RATE.name: found})
            rate, missed_at = rate_search.lowered(rate), min(missed_at, rate * rate_search.MARGIN)
        message = "no rate that was tried keeps the bound; loosen it, or speed the model up"
        return replace(row, warnings=(*row.warnings, Notice("no_rate_found", message)))

    def _confirm(self, rate: float) -> Result:
        """Returns the first full run that misses the bound, or else the last."""
        for _ in range(_CONFIRMATIONS):
            self._trials += 1
            row = self._measure(_at_rate(self._case, rate), self._trials)
            if not row.keeps_bound:
                break
        return row

    def _trial(self, rate: float | None) -> Result:
        """It is short, unless the rate is so low that the percentile would rest on nothing."""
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
        self._study.sink(Started([case], done, self._total))
        method = WithinBound(self._bound, arrival_seed)
        group = self._study.group([case], method)
        self._study.measure(group, method, refuses=self._is_first and self._trials == 1)
        (row,) = method.conclude(group).results
        if not is_whole(row):
            raise _Failed(row)
        return row


def _at_rate(case: Case, rate: float | None) -> Case:
    return replace(case, settings=replace(case.settings, rate=rate))
