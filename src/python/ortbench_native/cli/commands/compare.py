"""Say whether B is faster than A: two or more models, one model's settings, or saved results."""

import shlex
from argparse import ArgumentParser, Namespace
from functools import partial

from msgspec.structs import replace

from ...connect import options_on
from ...core import schema
from ...core.errors import BenchmarkError, NothingPaired, UsageError, errors_about
from ...options import parse_changes
from ...report.labels import full_names
from ...studies.compare import Paired, compare
from ...studies.grouping import are_result_files, compare_files, groups_with
from .. import flags, gate
from ..driver import Driver
from ..main import Parser
from ..protection import files_in_options

TAKES_FLAGS = "--vs"  # its value may start with a dash


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "models",
        nargs="+",
        metavar="MODEL",
        help="the baseline first; or one model and a swept setting; or saved .json results",
    )
    parser.add_argument(
        "--vs",
        action="append",
        metavar="'FLAGS'",
        help="a further side: the baseline with these settings or sizes changed; repeatable",
    )
    gate.add_arguments(parser)
    flags.add_options(parser, *flags.EVERY_SECTION)
    flags.add_resume(parser)
    flags.add_formats(parser)


def _further_side(text: str) -> Namespace:
    parser = Parser(prog="ortbench compare", add_help=False)
    flags.add_options(parser, ("", schema.CHANGEABLE))
    with errors_about(f"--vs '{text}'"):
        try:
            changes, others = parser.parse_known_args(shlex.split(text))
        except ValueError as error:
            raise UsageError(f"{str(error).lower()}; check its quotes") from error
        if others:
            raise UsageError(
                f"it takes settings and sizes, and {others[0]} is neither; move it out"
            )
    return changes


def execute(arguments: Namespace) -> int:
    options, names = flags.options_from(arguments), arguments.models
    further = list(map(_further_side, arguments.vs or ()))
    changes = [parse_changes(flags.given_options(each)) for each in further]
    read = [*names, *(name for each in further for name in files_in_options(each))]
    driver, checks = Driver("compare", arguments, read), gate.gate_of(arguments)
    margin, metric = checks.margin, checks.metric
    if not are_result_files(names):
        with driver.connected(options) as options:
            changes = [options_on(driver.target, each, options) for each in changes]
            limits_loss = checks.max_loss is not None
            method = Paired(
                margin, checks.slower_by, metric, loss=checks.loss, limits_loss=limits_loss
            )
            work = partial(compare, groups=groups_with(names, options, changes), method=method)
            status = driver.run(work, names, gate=checks.outcome)
        return status or gate.status_of(driver.report)
    checks.check_saved_results(bool(changes))
    try:
        report = compare_files(names, options, full_names, margin, metric)
    except NothingPaired as error:
        if checks.is_set:  # the command was right, and the candidate is at fault
            raise BenchmarkError(str(error)) from error
        raise
    report = replace(report, gate=checks.outcome(report))
    return driver.outputs.deliver(report) or gate.status_of(report)
