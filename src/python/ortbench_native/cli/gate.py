"""The gate's flags, and its exit status."""

import sys
from argparse import ArgumentParser, Namespace

from ..analysis.ratios import metric_named
from ..analysis.verdicts import DEFAULT_MARGIN
from ..core import values as v
from ..records import Report
from ..report import terminal
from ..report.document import Line
from ..report.gate import Gate
from .status import FAILED, OK, REGRESSION

_STATUSES = {"unmeasured": FAILED, "regression": REGRESSION, "unjudged": FAILED, "warning": OK}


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


def status_of(gate: Gate, report: Report) -> int:
    """Says why on standard error. A side that was not measured outranks any verdict."""
    findings = gate.findings(report)
    lines = (Line(f.text, "error" if _STATUSES[f.kind] else "warning") for f in findings)
    terminal.show(lines, sys.stderr)
    if any(each.kind == "unmeasured" for each in findings):
        return FAILED
    return max((_STATUSES[each.kind] for each in findings), default=OK)
