"""Say whether B is faster than A: two or more models, one model's settings, or saved results."""

import sys
from argparse import ArgumentParser, Namespace

from ...analysis.verdicts import DEFAULT_MARGIN, is_regression
from ...core import values as v
from ...studies.compare import Paired, compare
from ...studies.grouping import are_result_files, compare_files, groups_of
from .. import flags
from ..driver import Driver
from ..status import REGRESSION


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
        "--fail-if-slower",
        type=v.share,
        metavar="PERCENT",
        help="exit 3 if a side is surely slower than the baseline by more than this, such as 2%%",
    )
    flags.add_options(parser, *flags.EVERY_SECTION)
    flags.add_resume(parser)
    flags.add_formats(parser)


def execute(arguments: Namespace) -> int:
    options, names = flags.options_from(arguments), arguments.models
    driver, threshold = Driver("compare", arguments, names), arguments.fail_if_slower
    margin = DEFAULT_MARGIN if arguments.margin is None else arguments.margin
    if are_result_files(names):
        report = compare_files(names, options, margin)
        status = driver.outputs.deliver(report)
    else:
        with driver.connected(options) as options:
            groups, method = groups_of(names, options), Paired(margin, threshold)
            status = driver.run(lambda study: compare(study, groups, method), names)
        report = driver.report
    if threshold is None or status:
        return status
    if any(is_regression(comparison, threshold) for comparison in report.comparisons):
        print(f"regression: slower by more than {threshold * 100:g}%", file=sys.stderr)
        return REGRESSION
    if any(not each.interval or each.interval[1] > 1 + threshold for each in report.comparisons):
        print(
            f"warning: a slowdown of {threshold * 100:g}% is neither shown nor ruled out; "
            "give a longer --duration",
            file=sys.stderr,
        )
    return status
