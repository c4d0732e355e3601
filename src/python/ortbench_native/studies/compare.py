"""Compares models or settings, one group of sides at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ..analysis import notices, verdicts
from ..analysis.agreement import agreement
from ..analysis.intervals import trimmed_mean
from ..core.case import Case
from ..core.errors import BenchmarkError, TargetLost, UsageError
from ..measure.listener import Listener
from ..measure.paired import Pairing
from ..measure.resolve import Preparer
from ..measure.solo import Cooldown, budget_ns
from ..measure.trial import Trial
from ..records import Agreement, Comparison, Notice, Report, Result
from ..targets.target import Target

_APART = Notice(
    "alternating_processes",
    "the sides do not fit in memory together, so whole processes alternated instead of short "
    "blocks, which is less precise; free some memory",
)
_OTHER_TYPES = Notice(
    "input_types_differ", "the sides' inputs have different types: the same values, not bytes"
)


class Rules(NamedTuple):
    margin: float = verdicts.DEFAULT_MARGIN
    threshold: float | None = None  # of the regression gate
    comparisons: int = 1  # in the whole command, which share its chance of a false alarm

    def over(self, groups: Sequence[Sequence[Case]]) -> Rules:
        count = sum(len(group) - 1 for group in groups)
        return self._replace(comparisons=max(count, self.comparisons))


class Comparer:
    """Hands each group to the listener at once, the partial one on an interrupt included."""

    fewest_sides = 2

    def __init__(self, target: Target, listener: Listener) -> None:
        self._target, self._listener = target, listener
        target.on_transfer = listener.transferred

    def run(
        self,
        groups: Sequence[Sequence[Case]],
        rules: Rules,
        earlier: Report | None = None,
        preparer: Preparer | None = None,
    ) -> None:
        """A group is not measured again if all its sides are in `earlier`."""
        cases = [case for group in groups for case in group]
        preparer = preparer or Preparer(cases, self._target)
        rules, pause = rules.over(groups), Cooldown()
        done = {result.id: result for result in earlier.results} if earlier else {}
        for index, group in enumerate(groups):
            self._listener.started(group[0].workload.label, index, len(groups))
            preparer.keep_only([case.workload for case in group])
            trials = [self._trial(case, preparer, side) for side, case in enumerate(group)]
            if done and (part := finished_part(earlier, done, [t.identity for t in trials])):
                self._listener.finished_group(part, is_new=False)
                continue
            pause.before(group[0])
            self._prepare(trials, preparer, is_first=index == 0)
            pairing, alpha = Pairing(trials), verdicts.LAST_ALPHA
            try:
                alpha = self._measure(pairing, rules)
            except KeyboardInterrupt:
                for trial in trials:
                    trial.stop_reason = "interrupted"
                raise
            except TargetLost as error:
                for trial in pairing.running:
                    trial.error = error
            finally:
                self._record(pairing, rules, alpha)
            if any(trial.error for trial in trials):
                self._target.raise_if_lost()

    def _trial(self, case: Case, preparer: Preparer, side: int) -> Trial:
        return Trial(case, preparer, side)

    def _prepare(self, trials: Sequence[Trial], preparer: Preparer, is_first: bool) -> None:
        share_inputs(trials, preparer, refuse=is_first)

    def _measure(self, pairing: Pairing, rules: Rules) -> float:
        """Returns the chance of a false alarm that belongs to the look at which it stopped."""
        trials, plan = pairing.trials, pairing.trials[0].case.plan
        _pin_together(pairing.running)
        budget, rounds, done = budget_ns(trials[0]), plan.processes, 0

        def share() -> tuple[int | None, int]:
            nonlocal rounds
            setup_ns = max(trial.setup_ns for trial in trials)
            rounds = rounds or (
                verdicts.rounds_for_runs(plan.runs)
                if plan.runs
                else verdicts.rounds_for_time(budget, setup_ns)
            )
            left = rounds - done
            # Sides that keep in step through data sets are paced by the slowest.
            times = [trial.tally.timed_ns for trial in pairing.running] or [0]
            spent = max(times) if pairing.in_step else min(times)
            runs = plan.runs // rounds + (done < plan.runs % rounds) if plan.runs else None
            return runs, max((budget - spent) // left, 1)

        reason, alpha = "runs" if plan.runs else "duration" if plan.duration else "budget", None
        while len(pairing.running) >= self.fewest_sides and done != rounds and alpha is None:
            pairing.run_round(share)
            done += 1
            assert rounds is not None
            self._listener.advanced(done / rounds)
            is_open = not (plan.runs or plan.duration or plan.processes)
            if is_open and done in verdicts.early_looks(rounds):
                found = judge_all(pairing, rules, verdicts.EARLY_ALPHA)
                if all(_is_decided(comparison, rules) for comparison in found):
                    reason, alpha = "decided", verdicts.EARLY_ALPHA
        for trial in pairing.running:
            trial.stop_reason = reason if done == rounds or alpha else "other_side_failed"
        return alpha or verdicts.LAST_ALPHA

    def _record(self, pairing: Pairing, rules: Rules, alpha: float) -> None:
        environment, trials = self._target.environment, pairing.trials
        kept = [trial for trial in trials if trial.error or trial.tally.samples.count]
        results = [trial.result(environment, pairing.meter.other_cores) for trial in kept]
        results = [_without_cancelled_noise(each) if len(trials) > 1 else each for each in results]
        types = {tuple(each.dtype for each in result.inputs) for result in results if result.inputs}
        found = [_APART] * (not pairing.together)
        found += [_OTHER_TYPES] * (len(types) > len({len(each) for each in types}))
        by_id = {trial.identity: trial for trial in trials}
        comparisons = [
            replace(each, outputs=_agreement(by_id[each.baseline], by_id[each.candidate]))
            for each in judge_all(pairing, rules, alpha)
        ]
        part = Report(
            environment=environment,
            results=tuple(results),
            comparisons=tuple(comparisons),
            warnings=tuple(found),
        )
        self._listener.finished_group(part, is_new=True)


def finished_part(
    earlier: Report | None, done: Mapping[str, Result], ids: Sequence[str]
) -> Report | None:
    """A group as an earlier command left it, if that has all its sides."""
    if earlier is None or not all(each in done for each in ids):
        return None
    return Report(
        environment=earlier.environment,
        results=tuple(done[each] for each in ids),
        comparisons=tuple(each for each in earlier.comparisons if each.candidate in ids),
    )


def judge_all(pairing: Pairing, rules: Rules, alpha: float) -> list[Comparison]:
    baseline, *candidates = pairing.trials
    return [
        verdicts.judge(
            baseline.identity,
            candidate.identity,
            trimmed_mean(ratios),
            pairs=len(ratios),
            alpha=alpha / rules.comparisons,
            margin=rules.margin,
            method="blocks" if pairing.together else "processes",
        )
        for candidate in candidates
        if not (baseline.error or candidate.error)
        and (ratios := pairing.log_ratios(baseline, candidate))
    ]


def _is_decided(comparison: Comparison, rules: Rules) -> bool:
    """A gate needs more than a verdict: the interval must lie on one side of its threshold."""
    if comparison.verdict == "inconclusive" or comparison.interval is None:
        return False
    low, high = comparison.interval
    return rules.threshold is None or not low <= 1 + rules.threshold <= high


def _without_cancelled_noise(result: Result) -> Result:
    """Pairing cancels drift and outliers, and what is left of them shows in the interval."""
    cancelled = ("processes_disagree", "outliers", "machine_busy")
    kept = [notice for notice in result.warnings if notice.code not in cancelled]
    was_busy = any(notice.code == "machine_busy" for notice in result.warnings)
    return replace(result, warnings=(*kept, *[notices.BUSY_BUT_PAIRED] * was_busy))


def _pin_together(trials: Sequence[Trial]) -> None:
    """Cores differ in speed, so all sides get the same ones."""
    settings = [trial.case.settings for trial in trials]
    sized = all(each.threads and each.execution_mode == "sequential" for each in settings)
    if settings and sized and not any(each.cores or each.affinity for each in settings):
        cores = trials[0].target.cores_for(
            max(each.threads - 1 + each.streams for each in settings)
        )
        for trial in trials:
            trial.cores = cores


def share_inputs(trials: Sequence[Trial], preparer: Preparer, refuse: bool) -> None:
    """The baseline's inputs go to every side. If one cannot take them, its own are offered."""
    donors: dict[str, Trial] = {}
    for trial in trials:
        donors.setdefault(trial.case.workload.model, trial)
    for donor in donors.values():
        if not any(_prepare_like(trial, donor, preparer) for trial in trials):
            return
    baseline = trials[0]
    for trial in trials:
        if baseline.error and trial.case.workload != baseline.case.workload:
            trial.stop_reason = "other_side_failed"
            continue
        trial.error = _prepare_like(trial, baseline, preparer)
        if isinstance(trial.error, UsageError) and refuse:
            raise UsageError(f"{trial.case.workload.model}: {trial.error}")


def _prepare_like(trial: Trial, donor: Trial, preparer: Preparer) -> BenchmarkError | None:
    try:
        inputs = preparer.prepare(donor.case)
        if trial.case.workload != donor.case.workload:
            inputs = preparer.prepare_like(trial.case, inputs)
        trial.prepare(keep_outputs=True, prepared=inputs)
    except BenchmarkError as error:
        return error
    return None


def _agreement(baseline: Trial, candidate: Trial) -> Agreement:
    assert baseline.check is not None and candidate.check is not None
    tolerances = baseline.case.workload.rtol, baseline.case.workload.atol
    for check in (baseline.check, candidate.check):
        if agreement(check.values[:1], [check.repeat], *tolerances).status not in (
            "identical",
            "close",
        ):
            return Agreement(status="random")
    return agreement(baseline.check.values, candidate.check.values, *tolerances)
