"""Compares the sides of a group with the first, on the same inputs."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from ..core import metrics
from ..core.case import Case, Plan
from ..core.errors import BenchmarkError
from ..quality.subject import Measure, Scorer
from ..results.events import Sink
from ..results.records import Agreement, Comparison, Part, Result
from ..results.warnings import warning
from ..stats import ratios, verdicts
from ..stats.intervals import trimmed_mean
from ..stats.tails import with_tail_warnings
from ..workloads.program import Program
from .group import Group
from .meters import Meter
from .method import Groups, Measurer, Method
from .other_binary import in_other_binary, other_binary
from .preparing import assign_program
from .resolve import Resolver
from .scheduler import Scheduler
from .side import Side
from .stopping import Quota, StoppingRule, budget_ns, end_reason, is_open_ended
from .summary import results_of
from .turns import THROTTLED_BLOCK_NS

_ALTERNATING_PROCESSES = warning("alternating_processes")


class Paired(Method):
    def __init__(
        self,
        margin: float = verdicts.DEFAULT_MARGIN,
        threshold: float | None = None,
        metric: str | None = None,
        program_of: Callable[[Case], Program] | None = None,
        meter: Callable[[], Meter] = Meter,
        loss: Measure = None,
        limits_loss: bool = False,
        limits: Mapping[str, float] | None = None,
    ) -> None:
        """`threshold` is the regression that fails a gate, and `limits` has those of named metrics.

        With `program_of`, each side has its own program, and is measured even if it is the only
        side left.
        """
        super().__init__(meter)
        self.margin, self.threshold, self.metric = margin, threshold, metric
        self.loss, self.limits_loss, self.program_of = loss, limits_loss, program_of
        loss_key = (loss.name, loss.digest) if isinstance(loss, Scorer) else loss
        self.limits = dict(limits or {})
        self.extra_key = margin, metric, loss_key, limits_loss, sorted(self.limits)
        # The number of comparisons in the whole command. They share one false-alarm rate.
        self.comparisons = 1
        self.compares_answers, self.compares_layers = True, False

    def first_usage_error_is_fatal(self, groups: Groups) -> bool:
        return self.program_of is None

    def prepare(self, group: Group) -> None:
        group.asked_metrics = (self.metric,) if self.metric else ()
        programs: list[Program | Exception | None] = []
        if not self.program_of:
            programs = shared_programs(group.resolver, group.cases)
        for place, side in enumerate(group.sides):
            with side.guarded():
                program = self.program_of(side.case) if self.program_of else programs[place]
                if isinstance(program, Exception):
                    raise program
                if program is None:
                    side.stop_reason = "other_side_failed"
                else:
                    self.assign_program(side, program)
        group.pin_together()

    def assign_program(self, side: Side, program: Program) -> None:
        assign_program(side, program)

    def before_timing(self, group: Group, sink: Sink) -> None:
        group.gated_metrics, group.has_verdicts = tuple(self.limits), True
        has_baseline = self.program_of or group.sides[0].is_running
        if self.compares_answers and has_baseline and len(group.running) > 1:
            group.answers = self.compare_answers(group.running, sink)

    def compare_answers(self, sides: Sequence[Side], sink: Sink) -> dict[Side, Agreement]:
        from .answers.comparing import compare_answers  # it imports NumPy, which is slow

        if not self.compares_layers:
            return compare_answers(sides, self.loss, self.limits_loss, sink)
        from .answers.layers import check_has_layers, with_layers  # it imports onnx

        for side in sides:
            check_has_layers(side)
        found = compare_answers(sides, self.loss, self.limits_loss, sink)
        for side, answers in found.items():
            with side.guarded():
                found[side] = with_layers(sides[0], side, answers)
        return found

    def stopping_rule(self) -> StoppingRule:
        return UntilDecided(self)

    def judge_all(self, group: Group, alpha: float) -> list[tuple[Side, Comparison]]:
        """Compares each candidate with the baseline, by each of the group's metrics.

        If the baseline has failed, the next side replaces it, but only if each side has its own
        program.
        """
        working = [side for side in group.sides if not side.error]
        sides = working if self.program_of and working else group.sides
        baseline, *others = sides
        alpha /= self.comparisons * len(group.metrics)
        found = []
        for side, metric in itertools.product(others, group.metrics):
            if (comparison := judge(group, baseline, side, alpha, self.margin, metric)) is None:
                continue
            if metric == "median" and (mean := judge(group, baseline, side, alpha, 0, "mean")):
                comparison = verdicts.with_mean(comparison, mean)
            if metric == group.metrics[0]:
                also = self._judge_further(group, baseline, side, alpha)
                comparison = replace(comparison, also=tuple(also))
            found.append((side, comparison))
        return found

    def _judge_further(
        self, group: Group, baseline: Side, candidate: Side, alpha: float
    ) -> Iterator[Comparison]:
        for metric in dict.fromkeys((*group.gated_metrics, *ratios.ALWAYS_COMPARED)):
            if metric not in group.metrics and (
                found := judge(group, baseline, candidate, alpha, self.margin, metric)
            ):
                yield found

    def is_settled(self, comparison: Comparison, is_early: bool) -> bool:
        """Returns whether the gate's outcome is decided or, without a gate, the verdict."""
        for metric, limit in self.limits.items():
            if (gated := comparison.by(metric)) and not verdicts.settles(gated, limit):
                return False
        if self.threshold is None:
            is_gated = bool(self.limits) and (comparison.metric in self.limits or not is_early)
            return is_gated or verdicts.is_decided(comparison)
        if verdicts.is_regression(comparison, self.threshold):
            return True
        if self.metric is None and verdicts.is_mean_regression(comparison, self.threshold):
            return True
        # Rare slow runs affect the mean, and need more rounds to show than the median needs to
        # settle.
        is_mean_suspect = self.metric is None and (comparison.mean_ratio or 0) > 1 + self.threshold
        if is_early and is_mean_suspect:
            return False
        return verdicts.rules_out_regression(comparison, self.threshold)

    def may_exceed_budget(self, plan: Plan) -> bool:
        """Returns whether an undecided gate may keep measuring beyond the usual budget."""
        return (self.threshold is not None or bool(self.limits)) and is_open_ended(plan)

    def agreement(self, group: Group, baseline: Side, candidate: Side) -> Agreement | None:
        """Returns how the candidate's answers compare with the baseline's.

        Returns None if the original baseline failed later and another side replaced it, since the
        answers were compared with the original.
        """
        return None if baseline in group.answers else group.answers.get(candidate)

    def conclude(self, group: Group) -> Part:
        plan = group.cases[0].plan
        alpha = verdicts.LAST_ALPHA if is_open_ended(plan) else verdicts.ONLY_ALPHA
        if self.may_exceed_budget(plan) or any(
            side.stop_reason == "decided" for side in group.sides
        ):
            alpha = verdicts.EARLY_ALPHA
        judged = self.judge_all(group, alpha)
        by_id = dict(zip(group.ids, group.sides, strict=True))
        comparisons = tuple(
            replace(each, outputs=self.agreement(group, by_id[each.baseline], side))
            for side, each in judged
        )
        results = tuple(results_of(group).values())
        if len(group.sides) > 1:
            results = tuple(map(_without_cancelled_noise, results))
        if isinstance(self.loss, Scorer):  # a scorer uses the data that the model does not take
            results = tuple(_without_warning(result, "data_ignored") for result in results)
        results = with_tail_warnings(results, comparisons)
        return _with_warnings(Part(results=results, comparisons=comparisons))

    def is_change(self, comparison: Comparison) -> bool:
        is_clear = comparison.verdict in ("faster", "slower")
        return is_clear and abs(comparison.ratio - 1) > self.margin

    def follow_up(self, scheduler: Measurer, cases: Sequence[Case], part: Part) -> Part | None:
        """Measures each change between releases again, in the runtime's other binary."""
        rows = {row.id: row for row in part.results}
        if len(rows) < len(cases):
            return None
        by_id, found = dict(zip(rows, cases, strict=True)), []
        for each in part.comparisons:
            pair = by_id[each.baseline], by_id[each.candidate]
            needs_check = self.is_change(each) and each.other_binary is None
            others = in_other_binary(pair, scheduler.resolver) if needs_check else None
            if others and (again := self._measured_again(scheduler, others, each)):
                each = replace(
                    each, other_binary=other_binary(others[0].settings.engine, each, again)
                )
            found.append(each)
        return None if tuple(found) == part.comparisons else Part(comparisons=tuple(found))

    def _measured_again(
        self, scheduler: Measurer, cases: Sequence[Case], change: Comparison
    ) -> Comparison | None:
        method = Paired(self.margin, metric=change.metric, program_of=self.program_of)
        method.compares_answers = method.watches_resources = False
        group = scheduler.group(cases, method)
        scheduler.measure(group, method)
        return next(iter(method.conclude(group).comparisons), None)

    def resumed(self, part: Part) -> Part | None:
        if self.may_exceed_budget(part.results[0].plan) and not all(
            self.is_settled(each, is_early=False) for each in part.comparisons
        ):
            return None
        return super().resumed(_with_warnings(part))


def compare(scheduler: Scheduler, groups: Groups, method: Paired) -> None:
    cases = [case for group in groups for case in group]
    ratios.check_metric(method.metric, cases)
    for metric in method.limits:
        ratios.check_metric(metric, cases, "--fail-if-worse")
    method.comparisons = max(sum(len(group) - 1 for group in groups), 1)
    scheduler.run_groups(groups, method)


def answers_of(scheduler: Scheduler, pair: Sequence[Case]) -> Agreement | None:
    """Compares two cases' answers and times nothing. It returns None where either fails."""
    method = Paired()
    group = scheduler.group(pair, method)
    method.prepare(group)
    method.before_timing(group, scheduler.sink)
    return group.answers.get(group.sides[1])


class UntilDecided(StoppingRule):
    """Follows the plan. Without one, it may stop early at two points that are fixed in advance.

    A gate that is still undecided at the usual end continues through further stages.
    """

    def __init__(self, method: Paired) -> None:
        self._method = method
        self._usual_rounds = 0  # unknown until the first round shows what a round costs
        self._extra_ns = 0
        self._stages = iter(verdicts.GATE_STAGES)
        self._stage = next(self._stages)

    @property
    def _rounds(self) -> int:
        return self._stage * self._usual_rounds

    def review(self, group: Group) -> None:
        plan, done = group.cases[0].plan, len(group.rounds)
        _fail_unmeasured(group)
        self._extra_ns = group.extra_ns
        is_early_look = is_open_ended(plan) and done in verdicts.early_looks(self._usual_rounds)
        if done and done == self._rounds:
            self._end_stage(group)
        elif len(group.running) < (1 if self._method.program_of else 2):
            group.stop("other_side_failed")
        elif is_early_look and self._is_settled(group, is_early=True):
            group.stop("decided")

    def _is_settled(self, group: Group, is_early: bool) -> bool:
        found = self._method.judge_all(group, verdicts.EARLY_ALPHA)
        return all(self._method.is_settled(each, is_early) for _, each in found)

    def _end_stage(self, group: Group) -> None:
        plan = group.cases[0].plan
        if not self._method.may_exceed_budget(plan):
            group.stop(end_reason(plan))
        elif self._is_settled(group, is_early=False):
            group.stop("decided")
        elif self._spent_ns(group) >= verdicts.GATE_STAGES[-1] * budget_ns(plan):
            group.stop("budget")  # a slow model's rounds overrun their share of the time
        elif stage := next(self._stages, None):
            self._stage = stage
        else:
            group.stop("budget")

    @staticmethod
    def _spent_ns(group: Group) -> int:
        """Returns the time measured so far. With several input sets, the slowest side counts."""
        times = [side.tally.timed_ns for side in group.running]
        return max(times) if group.max_input_sets > 1 else min(times)

    def quota(self, group: Group) -> Quota:
        plan, done = group.cases[0].plan, len(group.rounds)
        start_ns = group.start_ns // len(group.sides)
        # If only figures of whole processes are compared, the time goes on starting processes.
        is_about_starts = all(map(metrics.is_of_processes, group.all_metrics))
        # The first round also checks the outputs, so the second shows what a round really costs.
        if done <= 1:
            is_threaded = any(side.session and side.session.threads > 1 for side in group.sides)
            shortest_ns = max(start_ns, THROTTLED_BLOCK_NS if group.exceeds_quota else 0)
            by_time = verdicts.rounds_for_time(budget_ns(plan), shortest_ns, is_threaded)
            if is_about_starts:
                by_time = verdicts.rounds_for_starts(budget_ns(plan), self._round_ns(group))
            by_runs = verdicts.rounds_for_runs(plan.runs) if plan.runs else None
            self._usual_rounds = plan.processes or by_runs or by_time
        runs: int | None = None
        if plan.runs:
            runs, remainder = divmod(plan.runs, self._rounds)
            if done < remainder:
                runs += 1
        if is_about_starts:
            return Quota(runs, max(start_ns // 20, 1))
        left_ns = self._stage * budget_ns(plan) - self._spent_ns(group)
        return Quota(runs, max(left_ns // (self._rounds - done), 1))

    def _round_ns(self, group: Group) -> int:
        """Returns what each side adds to a round. The meters' part is known after the first."""
        return (group.start_ns + self._extra_ns) // len(group.sides)

    def progress(self, group: Group) -> float:
        by_rounds = len(group.rounds) / (self._rounds or 1)
        return max(super().progress(group) / self._stage, by_rounds)


def judge(
    group: Group, baseline: Side, candidate: Side, alpha: float, margin: float, metric: str = ""
) -> Comparison | None:
    metric = metric or group.metrics[0]
    pairs = min(len(side.tally.processes) for side in (baseline, candidate))
    if baseline.error or candidate.error or not pairs:
        return None
    if metrics.is_of_processes(metric) or ratios.is_from_blocks(metric, group.max_input_sets):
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
        method="blocks" if group.sides_overlap else "processes",
        metric=metric,
    )


def _fail_unmeasured(group: Group) -> None:
    """Fails each side that lacks a metric which the comparison needs.

    Some metrics exist only on some providers, and that is not known until the first round.
    """
    for name in (each.name for each in metrics.METRICS if each.name in group.all_metrics):
        if not ratios.is_from_blocks(name, group.max_input_sets):
            continue
        for side in group.running:
            if side.tally.processes and name not in side.tally.metrics:
                side.fail(BenchmarkError(f"it cannot be compared by {name}; give another --metric"))


def shared_programs(resolver: Resolver, cases: Sequence[Case]) -> list[Program | Exception | None]:
    """Returns a program for each case, all with the same inputs.

    The baseline's inputs are tried first, and then those of each other model. If none suit every
    side, the baseline's are used. A side that cannot take them then gets its error in place of a
    program, or None if it was the baseline that failed.
    """

    def program_with_inputs_of(case: Case, donor: Case) -> Program | Exception | None:
        if case.workload.inputs_asked() != donor.workload.inputs_asked():
            donor = case  # this case was asked to run with different sizes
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
    attempts = []
    for donor in donors.values():
        attempts.append([program_with_inputs_of(case, donor) for case in cases])
        if all(isinstance(program, Program) for program in attempts[-1]):
            return attempts[-1]
    return attempts[0]


def _with_warnings(part: Part) -> Part:
    has_alternated = any(each.method == "processes" for each in part.comparisons)
    has_alternated &= all(row.settings.file_cache == "warm" for row in part.results)
    return replace(part, warnings=(_ALTERNATING_PROCESSES,) if has_alternated else ())


def _without_warning(result: Result, code: str) -> Result:
    return replace(result, warnings=tuple(each for each in result.warnings if each.code != code))


def _without_cancelled_noise(result: Result) -> Result:
    """Removes warnings about noise. Pairing cancels most of it, and the interval shows the rest."""
    kept = (
        notice
        for notice in result.warnings
        if notice.code not in ("processes_disagree", "outliers", "slow_spell")
    )
    return replace(result, warnings=tuple(kept))
