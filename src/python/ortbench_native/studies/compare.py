"""Compares the sides of a group with the first, on the same inputs."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from ..analysis import notices, ratios, verdicts
from ..analysis.intervals import trimmed_mean
from ..analysis.tails import with_tail_warnings
from ..core import metrics
from ..core.case import Case
from ..core.errors import BenchmarkError
from ..measure.group import Group
from ..measure.meters import Meter
from ..measure.preparing import give_program
from ..measure.resolve import Resolver
from ..measure.side import Side
from ..measure.stopping import Quota, StoppingRule, budget_ns, end_reason, is_open_ended
from ..measure.summary import results_of
from ..records import Agreement, Comparison, Notice, Part, Result
from ..workloads.program import Program
from .study import Groups, Method, Study

_APART = Notice(
    "alternating_processes",
    "the sides do not fit in memory together, so whole processes alternated instead of short "
    "blocks, which is less precise; free some memory",
)
_OTHER_TYPES = Notice(
    "input_types_differ", "the sides' inputs have different types: the same values, not bytes"
)


class Paired(Method):
    def __init__(
        self,
        margin: float = verdicts.DEFAULT_MARGIN,
        threshold: float | None = None,
        metric: str | None = None,
        program_of: Callable[[Case], Program] | None = None,
        meter: Callable[[], Meter] = Meter,
    ) -> None:
        """`threshold` is that of a gate. With `program_of`, each side brings its own program, and
        is measured even where it is the only one left."""
        super().__init__(meter)
        self.margin, self.threshold, self.metric = margin, threshold, metric
        self.salt, self.program_of = (margin, metric), program_of
        self.comparisons = 1  # in the whole command, which share its chance of a false alarm
        self.keeps_outputs = True

    def refuses_first(self, groups: Groups) -> bool:
        return self.program_of is None

    def prepare(self, group: Group) -> None:
        group.asked_metrics = (self.metric,) if self.metric else ()
        programs = None if self.program_of else shared_programs(group.resolver, group.cases)
        for place, side in enumerate(group.sides):
            with side.guarded():
                program = self.program_of(side.case) if self.program_of else (programs or [])[place]
                if isinstance(program, Exception):
                    raise program
                if program is None:
                    side.stop_reason = "other_side_failed"
                else:
                    keeps_outputs = self.keeps_outputs and len(group.sides) > 1
                    give_program(side, program, keeps_outputs)
        group.pin_together()

    def stopping_rule(self) -> StoppingRule:
        return UntilDecided(self)

    def judge_all(self, group: Group, alpha: float) -> list[tuple[Side, Comparison]]:
        """A baseline that has failed gives way only where each side has its own program."""
        working = [side for side in group.sides if not side.error]
        baseline, *others = working if self.program_of and working else group.sides
        alpha /= self.comparisons * len(group.metrics)
        found = (
            (side, judge(group, baseline, side, alpha, self.margin, metric))
            for side in others
            for metric in group.metrics
        )
        return [(side, comparison) for side, comparison in found if comparison]

    def agreement(self, baseline: Side, candidate: Side) -> Agreement | None:
        if not self.keeps_outputs:
            return None
        assert baseline.check is not None and candidate.check is not None
        return baseline.check.agreement_with(candidate.check)

    def conclude(self, group: Group) -> Part:
        alpha = verdicts.LAST_ALPHA if is_open_ended(group.cases[0].plan) else verdicts.ONLY_ALPHA
        if any(side.stop_reason == "decided" for side in group.sides):
            alpha = verdicts.EARLY_ALPHA
        judged = self.judge_all(group, alpha)
        comparisons = tuple(
            replace(each, outputs=self.agreement(group.sides[group.ids.index(each.baseline)], side))
            for side, each in judged
        )
        results = tuple(results_of(group).values())
        if len(group.sides) > 1:
            results = tuple(map(_without_cancelled_noise, results))
        results = with_tail_warnings(results, comparisons)
        return _with_warnings(Part(results=results, comparisons=comparisons))

    def resumed(self, part: Part) -> Part | None:
        return super().resumed(_with_warnings(part))


def compare(study: Study, groups: Groups, method: Paired) -> None:
    method.comparisons = max(sum(len(group) - 1 for group in groups), 1)
    study.run_groups(groups, method)


class UntilDecided(StoppingRule):
    """Follows the plan. Without one, it may stop early at two points that are fixed beforehand."""

    def __init__(self, method: Paired) -> None:
        self._method = method
        self._rounds: int | None = None

    def review(self, group: Group) -> None:
        plan, done = group.cases[0].plan, len(group.rounds)
        _fail_unmeasured(group)
        if done == self._rounds:
            group.stop(end_reason(plan))
        elif len(group.running) < (1 if self._method.program_of else 2):
            group.stop("other_side_failed")
        elif self._rounds and is_open_ended(plan) and done in verdicts.early_looks(self._rounds):
            found = self._method.judge_all(group, verdicts.EARLY_ALPHA)
            if all(verdicts.is_decided(each, self._method.threshold) for _, each in found):
                group.stop("decided")

    def quota(self, group: Group) -> Quota:
        plan, done = group.cases[0].plan, len(group.rounds)
        # The first round also checks the outputs, so the second shows what a round really costs.
        if self._rounds is None or done == 1:
            is_threaded = any(side.session and side.session.threads > 1 for side in group.sides)
            start_ns = group.start_ns // len(group.sides)
            by_time = verdicts.rounds_for_time(budget_ns(plan), start_ns, is_threaded)
            by_runs = verdicts.rounds_for_runs(plan.runs) if plan.runs else None
            self._rounds = plan.processes or by_runs or by_time
        runs = None
        if plan.runs:
            runs = plan.runs // self._rounds + (done < plan.runs % self._rounds)
        # Sides that keep in step through data sets are paced by the slowest.
        times = [side.tally.timed_ns for side in group.running]
        spent_ns = max(times) if group.most_sets > 1 else min(times)
        return Quota(runs, max((budget_ns(plan) - spent_ns) // (self._rounds - done), 1))

    def progress(self, group: Group) -> float:
        return max(super().progress(group), len(group.rounds) / (self._rounds or 1))


def judge(
    group: Group, baseline: Side, candidate: Side, alpha: float, margin: float, metric: str = ""
) -> Comparison | None:
    metric = metric or group.metrics[0]
    pairs = min(len(side.tally.processes) for side in (baseline, candidate))
    if baseline.error or candidate.error or not pairs:
        return None
    if ratios.is_from_blocks(metric, group.most_sets):
        if not (by_round := group.log_ratios(baseline, candidate, metric)):
            return None
        estimate, pairs = trimmed_mean(by_round), len(by_round)
    else:
        rows = results_of(group)
        estimate = ratios.log_ratio(rows[baseline], rows[candidate], metric, is_paired=True)
    return verdicts.judge(
        group.id_of(baseline),
        group.id_of(candidate),
        estimate,
        pairs=pairs,
        alpha=alpha,
        margin=margin,
        method="blocks" if group.fits_in_memory else "processes",
        metric=metric,
    )


def _fail_unmeasured(group: Group) -> None:
    """Some metrics exist only on some providers, which the first round shows."""
    for name in (metric.name for metric in metrics.METRICS if metric.name in group.metrics):
        for side in group.running:
            if side.tally.processes and name not in side.tally.metrics:
                side.fail(BenchmarkError(f"it cannot be compared by {name}; give another --metric"))


def shared_programs(resolver: Resolver, cases: Sequence[Case]) -> list[Program | Exception | None]:
    """The baseline's inputs go to every side. If one cannot take them, its own are offered.

    Where none suit all, a side gets its error, or None if it is the baseline that failed.
    """

    def like(case: Case, donor: Case) -> Program | Exception | None:
        is_own = case.workload == donor.workload
        try:
            program = resolver.program(donor)
        except Exception as error:
            return error if is_own else None
        try:
            return program if is_own else resolver.program(case, program)
        except Exception as error:
            return error

    donors: dict[str, Case] = {}
    for case in cases:
        donors.setdefault(case.workload.model, case)
    offers = []
    for donor in donors.values():
        offers.append([like(case, donor) for case in cases])
        if all(isinstance(program, Program) for program in offers[-1]):
            return offers[-1]
    return offers[0]


def _with_warnings(part: Part) -> Part:
    warnings = []
    if any(each.method == "processes" for each in part.comparisons):
        warnings.append(_APART)
    rows = [row for row in part.results if row.inputs and not row.steps]
    types = {tuple(each.dtype for each in row.inputs) for row in rows}
    if len(types) > len({len(each) for each in types}):
        warnings.append(_OTHER_TYPES)
    return replace(part, warnings=tuple(warnings))


def _without_cancelled_noise(result: Result) -> Result:
    """Pairing cancels drift and outliers, and what is left of them shows in the interval."""
    kept = (
        notices.BUSY_BUT_PAIRED if notice.code == "machine_busy" else notice
        for notice in result.warnings
        if notice.code not in ("processes_disagree", "outliers", "slow_spell")
    )
    return replace(result, warnings=tuple(kept))
