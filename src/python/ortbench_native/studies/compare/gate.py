"""Checks a comparison against limits on speed and answers.

The gate passes only if the measurements show that every limit is met.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from ...core.errors import UsageError
from ...core.text import plural
from ...quality.subject import Measure
from ...report.labels import full_names
from ...report.sections.answers import answers_text, limit_text, loss_text
from ...report.sections.compare import pair_names
from ...report.sections.verdicts import (
    change_with_interval,
    longer_run_text,
    metric_phrase,
    metric_words,
    ratio_text,
)
from ...results.records import Agreement, Comparison, GateOutcome, Loss, Report, Result
from ...stats import verdicts
from ...stats.ratios import metric_named
from ...stats.stopping import ENOUGH_PROCESSES
from .loss_choice import measure_named

_UNPAIRED_REMEDY = (
    "save both files with --processes 10 or more on a quiet machine, or compare the models"
)


class Finding(NamedTuple):
    kind: Literal["unmeasured", "failed", "undecided"]
    text: str


class Gate(NamedTuple):
    margin: float
    metric: str | None
    slower_by: float | None
    on_answers: bool
    max_loss: float | None = None
    loss: Measure = None
    worse_by: Mapping[str, float] = {}  # the limits of named metrics

    @property
    def is_set(self) -> bool:
        return self.slower_by is not None or bool(self.worse_by) or self.needs_answers

    @property
    def needs_answers(self) -> bool:
        return self.on_answers or self.max_loss is not None

    def check_saved_results(self, has_further_sides: bool, layers: bool) -> None:
        if self.needs_answers or self.loss or layers:
            raise UsageError("saved results hold no outputs; to judge answers, give the models")
        if has_further_sides:
            raise UsageError("saved results are not measured again; leave out --vs")

    def outcome(self, report: Report) -> GateOutcome | None:
        """Returns the gate's outcome, or None if no limit is set.

        If any side was not measured, the outcome is "undecided" even if another side failed.
        """
        if not self.is_set:
            return None
        findings = [*_unmeasured(report), *self._missing_metrics(report)]
        rows = {row.id: row for row in report.results}
        for name, each in zip(pair_names(report), report.comparisons, strict=True):
            if self.slower_by is not None:
                findings += self._speed_findings(name, each, rows[each.baseline], self.slower_by)
            for metric, limit in self.worse_by.items():
                if gated := each.by(metric):
                    findings += _metric_findings(name, gated, rows[each.baseline], limit)
            if self.on_answers:
                findings += _answer_findings(name, each.outputs)
            if self.max_loss is not None:
                findings += _loss_findings(name, each.outputs, self.max_loss)
        if not findings:
            return GateOutcome(status="passed", reasons=tuple(self._reasons_for_passing(report)))
        kinds = {each.kind for each in findings}
        has_failed = "failed" in kinds and "unmeasured" not in kinds
        # The phases of a generation share their answers, so the same finding may repeat.
        reasons = dict.fromkeys(each.text for each in findings)
        return GateOutcome(status="failed" if has_failed else "undecided", reasons=tuple(reasons))

    def _missing_metrics(self, report: Report) -> Iterator[Finding]:
        for metric in self.worse_by:
            judged = {each.candidate for each in report.comparisons if each.by(metric)}
            if any(each.candidate not in judged for each in report.comparisons):
                message = f"the gate fails, since {metric} was not measured; gate another metric"
                yield Finding("unmeasured", f"error: {message}")

    def _reasons_for_passing(self, report: Report) -> Iterator[str]:
        if self.slower_by is not None:
            yield f"a slowdown of over {self.slower_by * 100:g}% is ruled out"
        for metric, share in self.worse_by.items():
            yield f"the {metric_phrase(metric)} is not over {share * 100:g}% worse"
        if self.on_answers:
            yield "the answers are the same"
        if self.max_loss is not None:
            losses = [c.outputs.loss for c in report.comparisons if c.outputs and c.outputs.loss]
            limit = limit_text(self.max_loss, losses[0].name if losses else "")
            text = f"the loss is within {limit}"
            if not all(loss.is_on_data for loss in losses):
                text += " on generated inputs, which do not stand for real data"
            yield text

    def _speed_findings(
        self, name: str, comparison: Comparison, baseline: Result, threshold: float
    ) -> Iterator[Finding]:
        limit = f"{threshold * 100:g}%"
        seen = f"{name} is {change_with_interval(comparison)}, by {metric_words(comparison)}"
        if verdicts.is_regression(comparison, threshold):
            yield Finding("failed", f"regression: slower by more than {limit}: {seen}")
        elif self.metric is None and verdicts.is_mean_regression(comparison, threshold):
            assert comparison.mean_ratio and comparison.mean_interval
            yield Finding(
                "failed",
                f"regression: slower by more than {limit}: {name} is "
                f"{ratio_text(comparison.mean_ratio, comparison.mean_interval)}, by mean time; "
                "its slow runs cause that, since its median is not shown to be past the limit",
            )
        elif not verdicts.rules_out_regression(comparison, threshold):
            yield Finding(
                "undecided",
                f"error: a slowdown of over {limit} is not ruled out: {seen}, but "
                f"{_why_undecided(comparison, baseline, threshold, '--fail-if-slower')}",
            )


def _metric_findings(
    name: str, comparison: Comparison, baseline: Result, threshold: float
) -> Iterator[Finding]:
    limit, words = f"{threshold * 100:g}%", metric_words(comparison)
    seen = f"{name} is {change_with_interval(comparison)}"
    if verdicts.is_regression(comparison, threshold):
        yield Finding("failed", f"regression: the {words} is over {limit} worse: {seen}")
    elif not verdicts.rules_out_regression(comparison, threshold):
        why = _why_undecided(comparison, baseline, threshold, "--fail-if-worse")
        yield Finding(
            "undecided", f"error: the {words} may be over {limit} worse: {seen}, but {why}"
        )


def gate_of(
    margin: float = verdicts.DEFAULT_MARGIN,
    metric: str | None = None,
    fail_if_slower: float | None = None,
    fail_if_different: bool = False,
    max_loss: float | None = None,
    loss: object = None,
    fail_if_worse: Mapping[str, float] | None = None,
) -> Gate:
    """Builds a gate from the options of the VERDICTS section."""
    name = None if metric is None else metric_named(metric)
    limits = {metric_named(k, "--fail-if-worse"): v for k, v in (fail_if_worse or {}).items()}
    measure = measure_named(loss)
    return Gate(margin, name, fail_if_slower, fail_if_different, max_loss, measure, limits)


def _unmeasured(report: Report) -> Iterator[Finding]:
    for notice in report.warnings:
        if notice.code == "partner_missing":
            yield Finding("unmeasured", f"error: the gate fails, since {notice.message}")
    compared = {row for each in report.comparisons for row in (each.baseline, each.candidate)}
    for name, row in zip(full_names(report.results), report.results, strict=True):
        if row.id not in compared:
            yield Finding(
                "unmeasured", f"error: the gate fails, since {name} has no verdict; run again"
            )


def _why_undecided(comparison: Comparison, baseline: Result, threshold: float, flag: str) -> str:
    """Explains why the interval does not exclude the limit, and what would decide it."""
    is_unpaired, cost = comparison.method == "unpaired", verdicts.as_cost(comparison)
    if comparison.pairs < ENOUGH_PROCESSES:
        remedy = _UNPAIRED_REMEDY if is_unpaired else "give --processes 10 or more"
        count = plural(comparison.pairs, "process", "processes")
        return f"there are too few processes to judge it ({count} per side); {remedy}"
    if cost.interval is None:
        remedy = "save both files again with" if is_unpaired else "give"
        return f"there are too few runs to judge it; {remedy} a longer --duration"
    if is_unpaired:
        return f"the files cannot tell it from drift; {_UNPAIRED_REMEDY}"
    half_width = math.log(cost.interval[1] / cost.interval[0]) / 2
    distance_to_limit = abs(math.log(cost.ratio / (1 + threshold)))
    factor = max((half_width / distance_to_limit) ** 2, 1.5) if distance_to_limit else math.inf
    advice = longer_run_text(factor, comparison, baseline, flag)
    return f"that interval holds the limit; {advice}"


def _not_compared(name: str, found: Agreement | None) -> Finding:
    if found is None:
        return Finding(
            "undecided", f"error: {name}: the answers were not compared; give both the same inputs"
        )
    advice = "seed its random operators" if found.status == "random" else "check the data"
    return Finding("undecided", f"error: {name}: {answers_text(found)}; {advice}")


def _answer_findings(name: str, found: Agreement | None) -> Iterator[Finding]:
    if found is None or found.status == "unknown":
        yield _not_compared(name, found)
    elif found.status == "random":
        message = "the baseline's outputs are random, so equal answers cannot be shown"
        yield Finding("failed", f"different answers: {name}: {message}; seed its random operators")
    elif not found.agrees:
        yield Finding("failed", f"different answers: {name}: {answers_text(found)}")


def _loss_findings(name: str, found: Agreement | None, limit: float) -> Iterator[Finding]:
    """Checks one side's loss against the limit.

    Differences from rounding are within any limit. Every other output that counts towards the loss
    must be shown to be within the limit.
    """
    if found is None or found.status == "unknown":
        yield _not_compared(name, found)
    elif found.agrees:
        return
    elif found.loss and found.loss.scores:
        yield from _findings_for_one_loss(name, found.loss, limit)
    elif not found.by_output:
        yield Finding("failed", f"different answers: {name}: {answers_text(found)}")
    elif not any(each.counts for each in found.by_output):
        message = (
            "the function gave the baseline no score above or below 0; check it and the labels"
        )
        yield Finding("undecided", f"error: {name}: {message}")
    else:
        for each in found.by_output:
            if not each.counts or each.status in ("identical", "close", "unknown"):
                continue
            if each.loss:
                yield from _findings_for_one_loss(name, each.loss, limit)
            elif each.status == "random":
                yield _not_compared(name, Agreement(status="random"))
            elif each.status == "incomparable" or limit == 0:
                yield Finding("failed", f"different answers: {name}: {answers_text(found)}")
            else:
                problem = f"output '{each.name}' differs, but {each.problem}"
                yield Finding("undecided", f"error: {name}: {problem}; give other --data")


def _findings_for_one_loss(name: str, loss: Loss, limit: float) -> Iterator[Finding]:
    allowed, seen = limit_text(limit, loss.name), f"{name}: {loss_text(loss)}"
    if loss.value > limit:
        yield Finding("failed", f"loss: over {allowed}: {seen}")
    elif limit == 0 and not loss.scores:
        yield Finding(
            "failed", f"loss: a limit of 0 allows only rounding, and these differ: {seen}"
        )
    elif loss.is_on_data and (loss.interval is None or loss.interval[1] > limit):
        samples = "more samples"
        if loss.interval and limit > loss.value:
            # An interval shrinks with the square root of the sample count. If no sample changed, it
            # shrinks in proportion to the count.
            excess = (loss.interval[1] - loss.value) / (limit - loss.value)
            factor = excess / (1 - min(loss.interval[1], 0.9)) if not loss.value else excess**2
            samples = f"about {math.ceil(1.1 * factor * loss.samples):,} samples"
        yield Finding(
            "undecided",
            f"error: a loss of over {allowed} is not ruled out: {seen}, on only "
            f"{plural(loss.samples, 'sample')}; give {samples} with --data, or raise --max-loss",
        )
