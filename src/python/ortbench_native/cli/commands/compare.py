"""Say whether B is faster than A: two or more models, one model's settings, or saved results."""

from argparse import ArgumentParser, Namespace

from ...analysis.ratios import metric_named
from ...analysis.verdicts import DEFAULT_MARGIN
from ...core import values as v
from ...core.errors import BenchmarkError, NothingPaired, UsageError
from ...report.labels import full_names
from ...studies.compare import Paired, compare
from ...studies.grouping import are_result_files, compare_files, groups_of
from .. import flags
from ..driver import Driver
from ..gate import Gate


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "models",
        nargs="+",
        metavar="MODEL",
        help="the baseline first; or one model and a swept setting; or saved .json results",
    )
    parser.add_argument(
        "--margin",
        type=v.share,
        metavar="PERCENT",
        help="a smaller difference counts as the same (default: 1%%)",
    )
    parser.add_argument(
        "--metric",
        metavar="NAME",
        help="what to compare: median (the default), mean (the default with several data sets), "
        "p90, p95, p99, p99.9, cpu_ns or enqueue_ns",
    )
    parser.add_argument(
        "--fail-if-slower",
        type=v.share,
        metavar="PERCENT",
        help="exit 3 if a side is surely slower than the baseline by more than this, such as 2%%",
    )
    parser.add_argument(
        "--fail-if-different",
        action="store_true",
        help="exit 3 unless each side's outputs match the baseline's, within --rtol and --atol",
    )
    flags.add_options(parser, *flags.EVERY_SECTION)
    flags.add_resume(parser)
    flags.add_formats(parser)


def execute(arguments: Namespace) -> int:
    options, names = flags.options_from(arguments), arguments.models
    driver = Driver("compare", arguments, names)
    gate = Gate(arguments.fail_if_slower, arguments.fail_if_different)
    margin = DEFAULT_MARGIN if arguments.margin is None else arguments.margin
    metric = None if arguments.metric is None else metric_named(arguments.metric)
    if not are_result_files(names):
        with driver.connected(options) as options:
            groups, method = groups_of(names, options), Paired(margin, gate.slower_by, metric)
            status = driver.run(lambda study: compare(study, groups, method), names)
        return status or gate.status_of(driver.report)
    if gate.on_answers:
        raise UsageError("saved results hold no outputs; give --fail-if-different the models")
    try:
        report = compare_files(names, options, full_names, margin, metric)
    except NothingPaired as error:
        if gate.is_set:  # the command was right, and the candidate is at fault
            raise BenchmarkError(str(error)) from error
        raise
    return driver.outputs.deliver(report) or gate.status_of(report)
