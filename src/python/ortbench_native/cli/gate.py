"""The gate's flags, and its exit status."""

from argparse import ArgumentParser, Namespace

from ..analysis.ratios import metric_named
from ..analysis.verdicts import DEFAULT_MARGIN
from ..core import values as v
from ..quality.subject import NAMED_LOSSES
from ..records import Report
from ..report.gate import Gate
from ..studies.loss_choice import measure_named
from .status import FAILED, OK, REGRESSION

_STATUSES = {"passed": OK, "failed": REGRESSION, "undecided": FAILED}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("verdicts").add_argument
    add(
        "--margin",
        type=v.share,
        metavar="PERCENT",
        help="a smaller difference is too small to matter (default: 1%%)",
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
        help="exit 0 only if a slowdown of more than this, such as 2%%, is ruled out; exit 3 if "
        "one is shown, and 1 if neither",
    )
    add(
        "--fail-if-different",
        action="store_true",
        help="exit 3 unless each side's outputs match the baseline's, within --rtol and --atol",
    )
    add(
        "--max-loss",
        type=v.loss_limit,
        metavar="LIMIT",
        help="exit 0 only if each side's loss is shown to be within this, such as 1%%, or 0.05 "
        "for kl; exit 3 beyond it",
    )
    add(
        "--loss",
        metavar="NAME",
        help=f"how to measure the loss: {', '.join(NAMED_LOSSES)} or FILE.py:FUNCTION (default: "
        "by the kind of each output)",
    )


def gate_of(arguments: Namespace) -> Gate:
    margin = DEFAULT_MARGIN if arguments.margin is None else arguments.margin
    metric = None if arguments.metric is None else metric_named(arguments.metric)
    limits = arguments.fail_if_slower, arguments.fail_if_different, arguments.max_loss
    return Gate(margin, metric, *limits, measure_named(arguments.loss))


def status_of(report: Report) -> int:
    return _STATUSES[report.gate.status] if report.gate else OK
