"""Turns a comparison into an exit status. What it cannot judge does not pass."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import NamedTuple

from ..analysis.ratios import metric_named
from ..analysis.stopping import ENOUGH_PROCESSES
from ..analysis.unpaired import PARTNER_MISSING
from ..analysis.verdicts import DEFAULT_MARGIN, as_cost, is_regression
from ..core import values as v
from ..core.text import plural
from ..records import Comparison, Report
from ..report import terminal
from ..report.document import Line
from ..report.labels import full_names
from ..report.sections.answers import agreement_text
from ..report.sections.compare import interval_text, metric_words, pair_names
from .status import FAILED, OK, REGRESSION

_REMEDY = "save both files with --processes 10 or more on a quiet machine, or compare the models"


class Finding(NamedTuple):
    status: int
    text: str


class Gate(NamedTuple):
    margin: float
    metric: str | None
    slower_by: float | None
    on_answers: bool

    @property
    def is_set(self) -> bool:
        return self.slower_by is not None or self.on_answers

    def status_of(self, report: Report) -> int:
        """Says why on standard error. A side that was not measured outranks any verdict."""
        if not self.is_set:
            return OK
        unmeasured, judged = list(_unmeasured(report)), list[Finding]()
        for name, each in zip(pair_names(report), report.comparisons, strict=True):
            if self.slower_by is not None:
                judged += _about_speed(name, each, self.slower_by)
            if self.on_answers:
                judged += _about_answers(name, each)
        findings = dict.fromkeys(unmeasured + judged)  # a pair's phases share their answers
        terminal.show(
            (Line(f.text, "error" if f.status else "warning") for f in findings), sys.stderr
        )
        return FAILED if unmeasured else max((each.status for each in judged), default=OK)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("verdicts").add_argument
    add(
        "--margin",
        type=v.share,
        metavar="PERCENT",
        help="a smaller difference counts as the same (default: 1%%)",
    )
    add(
        "--metric",
        metavar="NAME",
        help="what to compare: median (the default), mean (the default with several data sets), "
        "p90, p95, p99, p99.9, or a metric such as cpu_ns; generations go by each phase",
    )
    add(
        "--fail-if-slower",
        type=v.share,
        metavar="PERCENT",
        help="exit 3 if a side is surely slower than the baseline by more than this, such as 2%%",
    )
    add(
        "--fail-if-different",
        action="store_true",
        help="exit 3 unless each side's outputs match the baseline's, within --rtol and --atol",
    )


def gate_of(arguments: Namespace) -> Gate:
    margin = DEFAULT_MARGIN if arguments.margin is None else arguments.margin
    metric = None if arguments.metric is None else metric_named(arguments.metric)
    return Gate(margin, metric, arguments.fail_if_slower, arguments.fail_if_different)


def _unmeasured(report: Report) -> Iterator[Finding]:
    for notice in report.warnings:
        if notice.code == PARTNER_MISSING:
            yield Finding(FAILED, f"error: the gate fails, since {notice.message}")
    compared = {row for each in report.comparisons for row in (each.baseline, each.candidate)}
    for name, row in zip(full_names(report.results), report.results, strict=True):
        if row.id not in compared:
            yield Finding(FAILED, f"error: the gate fails, since {name} has no verdict; run again")


def _about_speed(name: str, each: Comparison, threshold: float) -> Iterator[Finding]:
    limit = f"{threshold * 100:g}%"
    seen = f"{name} takes {each.ratio:.3f}× the {metric_words(each)}"
    each = as_cost(each)
    if is_regression(each, threshold):
        yield Finding(REGRESSION, f"regression: slower by more than {limit}: {seen}")
    elif each.ratio > 1 + threshold and (obstacle := _obstacle(each)):
        yield Finding(FAILED, f"error: {seen}, which is past the limit of {limit}, but {obstacle}")
    elif each.interval is None or each.interval[1] > 1 + threshold:
        advice = "compare the models" if each.method == "unpaired" else "give a longer --duration"
        message = f"a slowdown of {limit} is neither shown nor ruled out for {name}; {advice}"
        yield Finding(OK, f"warning: {message}")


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
            REGRESSION, f"different answers: {name}: {message}; seed its random operators"
        )
    elif not (found and found.agrees):
        problem = f" ({found.problem})" if found and found.problem else ""
        yield Finding(REGRESSION, f"different answers: {name}: {agreement_text(found)}{problem}")
