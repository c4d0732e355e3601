"""Holds a comparison to limits on speed and answers. It passes only what it has shown."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ..analysis import verdicts
from ..analysis.stopping import ENOUGH_PROCESSES
from ..analysis.unpaired import PARTNER_MISSING
from ..core.errors import UsageError
from ..core.text import difference, plural
from ..quality.subject import Measure
from ..records import Agreement, Comparison, GateOutcome, Loss, Report, Result
from .labels import full_names
from .sections.answers import answers_text, limit_text, loss_text
from .sections.compare import (
    change_text,
    ends_text,
    interval_text,
    longer_run_text,
    metric_words,
    pair_names,
)

_REMEDY = "save both files with --processes 10 or more on a quiet machine, or compare the models"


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

    @property
    def is_set(self) -> bool:
        return self.slower_by is not None or self.needs_answers

    @property
    def needs_answers(self) -> bool:
        return self.on_answers or self.max_loss is not None

    def check_saved_results(self, has_further_sides: bool) -> None:
        if self.needs_answers or self.loss:
            raise UsageError("saved results hold no outputs; to judge answers, give the models")
        if has_further_sides:
            raise UsageError("saved results are not measured again; leave out --vs")

    def outcome(self, report: Report) -> GateOutcome | None:
        """A side that was not measured outranks any verdict."""
        if not self.is_set:
            return None
        findings = list(_unmeasured(report))
        rows = {row.id: row for row in report.results}
        for name, each in zip(pair_names(report), report.comparisons, strict=True):
            if self.slower_by is not None:
                findings += self._about_speed(name, each, rows[each.baseline], self.slower_by)
            if self.on_answers:
                findings += _about_answers(name, each.outputs)
            if self.max_loss is not None:
                findings += _about_loss(name, each.outputs, self.max_loss)
        if not findings:
            return GateOutcome(status="passed", reasons=tuple(self._what_was_shown(report)))
        kinds = {each.kind for each in findings}
        has_failed = "failed" in kinds and "unmeasured" not in kinds
        reasons = dict.fromkeys(each.text for each in findings)  # phases share their answers
        return GateOutcome(status="failed" if has_failed else "undecided", reasons=tuple(reasons))

    def _what_was_shown(self, report: Report) -> Iterator[str]:
        if self.slower_by is not None:
            yield f"a slowdown of over {self.slower_by * 100:g}% is ruled out"
        if self.on_answers:
            yield "the answers are the same"
        if self.max_loss is not None:
            losses = [c.outputs.loss for c in report.comparisons if c.outputs and c.outputs.loss]
            text = (
                f"the loss is within {limit_text(self.max_loss, losses[0].name if losses else '')}"
            )
            is_on_data = all(loss.is_on_data for loss in losses)
            yield (
                text
                if is_on_data
                else f"{text} on generated inputs, which do not stand for real data"
            )

    def _about_speed(
        self, name: str, each: Comparison, baseline: Result, threshold: float
    ) -> Iterator[Finding]:
        limit = f"{threshold * 100:g}%"
        seen = f"{name} is {change_text(each)}, by {metric_words(each)}"
        if verdicts.is_regression(each, threshold):
            yield Finding("failed", f"regression: slower by more than {limit}: {seen}")
        elif self.metric is None and verdicts.is_mean_regression(each, threshold):
            assert each.mean_ratio and each.mean_interval
            yield Finding(
                "failed",
                f"regression: slower by more than {limit}: {name} is "
                f"{difference(each.mean_ratio)} ({ends_text(*each.mean_interval)}), by mean time; "
                "its slow runs cause that, since its median is not shown to be past the limit",
            )
        elif not verdicts.rules_out_regression(each, threshold):
            yield Finding(
                "undecided",
                f"error: a slowdown of over {limit} is not ruled out: {seen}, but "
                f"{_obstacle(each, baseline, threshold)}",
            )


def _unmeasured(report: Report) -> Iterator[Finding]:
    for notice in report.warnings:
        if notice.code == PARTNER_MISSING:
            yield Finding("unmeasured", f"error: the gate fails, since {notice.message}")
    compared = {row for each in report.comparisons for row in (each.baseline, each.candidate)}
    for name, row in zip(full_names(report.results), report.results, strict=True):
        if row.id not in compared:
            yield Finding(
                "unmeasured", f"error: the gate fails, since {name} has no verdict; run again"
            )


def _obstacle(each: Comparison, baseline: Result, threshold: float) -> str:
    """Says why the interval holds the limit, and what would settle it."""
    is_unpaired, cost = each.method == "unpaired", verdicts.as_cost(each)
    if each.pairs < ENOUGH_PROCESSES:
        remedy = _REMEDY if is_unpaired else "give --processes 10 or more"
        count = plural(each.pairs, "process", "processes")
        return f"there are too few processes to judge it ({count} per side); {remedy}"
    if cost.interval is None:
        remedy = "save both files again with" if is_unpaired else "give"
        return f"there are too few runs to judge it; {remedy} a longer --duration"
    if is_unpaired:
        return f"the files cannot tell it from drift (interval {interval_text(each)}); {_REMEDY}"
    half_width = math.log(cost.interval[1] / cost.interval[0]) / 2
    room = abs(math.log(cost.ratio / (1 + threshold)))
    factor = max((half_width / room) ** 2, 1.5) if room else math.inf
    advice = longer_run_text(factor, each, baseline, "--fail-if-slower")
    return f"the ratio's interval is {interval_text(each)}; {advice}"


def _not_compared(name: str, found: Agreement | None) -> Finding:
    if found is None:
        return Finding(
            "undecided", f"error: {name}: the answers were not compared; give both the same inputs"
        )
    advice = "seed its random operators" if found.status == "random" else "check the data"
    return Finding("undecided", f"error: {name}: {answers_text(found)}; {advice}")


def _about_answers(name: str, found: Agreement | None) -> Iterator[Finding]:
    if found is None or found.status == "unknown":
        yield _not_compared(name, found)
    elif found.status == "random":
        message = "the baseline's outputs are random, so equal answers cannot be shown"
        yield Finding("failed", f"different answers: {name}: {message}; seed its random operators")
    elif not found.agrees:
        yield Finding("failed", f"different answers: {name}: {answers_text(found)}")


def _about_loss(name: str, found: Agreement | None, limit: float) -> Iterator[Finding]:
    """Rounding is within any limit. Every other output that counts must be shown to be."""
    if found is None or found.status == "unknown":
        yield _not_compared(name, found)
    elif found.agrees:
        return
    elif found.loss and found.loss.scores:
        yield from _about_one_loss(name, found.loss, limit)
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
                yield from _about_one_loss(name, each.loss, limit)
            elif each.status == "random":
                yield _not_compared(name, Agreement(status="random"))
            elif each.status == "incomparable" or limit == 0:
                yield Finding("failed", f"different answers: {name}: {answers_text(found)}")
            else:
                problem = f"output '{each.name}' differs, but {each.problem}"
                yield Finding("undecided", f"error: {name}: {problem}; give other --data")


def _about_one_loss(name: str, loss: Loss, limit: float) -> Iterator[Finding]:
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
            # An interval shrinks with the root of the count, or with the count where none changed.
            excess = (loss.interval[1] - loss.value) / (limit - loss.value)
            factor = excess / (1 - min(loss.interval[1], 0.9)) if not loss.value else excess**2
            samples = f"about {math.ceil(1.1 * factor * loss.samples):,} samples"
        yield Finding(
            "undecided",
            f"error: a loss of over {allowed} is not ruled out: {seen}, on only "
            f"{plural(loss.samples, 'sample')}; give {samples} with --data, or raise --max-loss",
        )
