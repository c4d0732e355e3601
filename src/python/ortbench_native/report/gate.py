"""Holds a comparison to limits on speed and answers. What it cannot judge does not pass."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from ..analysis.stopping import ENOUGH_PROCESSES
from ..analysis.unpaired import PARTNER_MISSING
from ..analysis.verdicts import as_cost, is_regression
from ..core.text import plural
from ..records import Comparison, Report
from .labels import full_names
from .sections.answers import agreement_text
from .sections.compare import change_text, interval_text, metric_words, pair_names

_REMEDY = "save both files with --processes 10 or more on a quiet machine, or compare the models"


class Finding(NamedTuple):
    kind: Literal["unmeasured", "regression", "unjudged", "warning"]
    text: str


class Gate(NamedTuple):
    margin: float
    metric: str | None
    slower_by: float | None
    on_answers: bool

    @property
    def is_set(self) -> bool:
        return self.slower_by is not None or self.on_answers

    def findings(self, report: Report) -> list[Finding]:
        if not self.is_set:
            return []
        judged = list[Finding]()
        for name, each in zip(pair_names(report), report.comparisons, strict=True):
            if self.slower_by is not None:
                judged += _about_speed(name, each, self.slower_by)
            if self.on_answers:
                judged += _about_answers(name, each)
        # A pair's phases share their answers.
        return list(dict.fromkeys([*_unmeasured(report), *judged]))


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


def _about_speed(name: str, each: Comparison, threshold: float) -> Iterator[Finding]:
    limit = f"{threshold * 100:g}%"
    seen = f"{name} is {change_text(each)}, by {metric_words(each)}"
    each = as_cost(each)
    if is_regression(each, threshold):
        yield Finding("regression", f"regression: slower by more than {limit}: {seen}")
    elif each.ratio > 1 + threshold and (obstacle := _obstacle(each)):
        yield Finding(
            "unjudged", f"error: {seen}, which is past the limit of {limit}, but {obstacle}"
        )
    elif each.interval is None or each.interval[1] > 1 + threshold:
        advice = "compare the models" if each.method == "unpaired" else "give a longer --duration"
        message = f"a slowdown of {limit} is neither shown nor ruled out for {name}; {advice}"
        yield Finding("warning", f"warning: {message}")


def _obstacle(each: Comparison) -> str | None:
    """Why an interval that reaches below the limit is no evidence for the candidate."""
    is_unpaired = each.method == "unpaired"
    if each.pairs < ENOUGH_PROCESSES:
        remedy = _REMEDY if is_unpaired else "give --processes 10 or more"
        count = plural(each.pairs, "process", "processes")
        return f"there are too few processes to judge it ({count} per side); {remedy}"
    if each.interval is None:
        remedy = "save both files again with" if is_unpaired else "give"
        return f"there are too few runs to judge it; {remedy} a longer --duration"
    if is_unpaired and not each.unchanged:
        return f"the files cannot tell it from drift (interval {interval_text(each)}); {_REMEDY}"
    return None


def _about_answers(name: str, each: Comparison) -> Iterator[Finding]:
    found = each.outputs
    if found and found.status == "random":
        message = "the baseline's outputs are random, so equal answers cannot be shown"
        yield Finding(
            "regression", f"different answers: {name}: {message}; seed its random operators"
        )
    elif not (found and found.agrees):
        problem = f" ({found.problem})" if found and found.problem else ""
        yield Finding("regression", f"different answers: {name}: {agreement_text(found)}{problem}")
