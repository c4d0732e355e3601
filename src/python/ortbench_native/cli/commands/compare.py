"""Say whether B is faster than A: two or more models, one model's settings, or saved results."""

from argparse import ArgumentParser, Namespace

from ...core.errors import BenchmarkError, NothingPaired, UsageError
from ...report.labels import full_names
from ...studies.compare import Paired, compare
from ...studies.grouping import are_result_files, compare_files, groups_of
from .. import flags, gate
from ..driver import Driver


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "models",
        nargs="+",
        metavar="MODEL",
        help="the baseline first; or one model and a swept setting; or saved .json results",
    )
    gate.add_arguments(parser)
    flags.add_options(parser, *flags.EVERY_SECTION)
    flags.add_resume(parser)
    flags.add_formats(parser)


def execute(arguments: Namespace) -> int:
    options, names = flags.options_from(arguments), arguments.models
    driver = Driver("compare", arguments, names)
    checks = gate.gate_of(arguments)
    margin, metric = checks.margin, checks.metric
    if not are_result_files(names):
        with driver.connected(options) as options:
            groups, method = groups_of(names, options), Paired(margin, checks.slower_by, metric)
            status = driver.run(lambda study: compare(study, groups, method), names)
        return status or gate.status_of(checks, driver.report)
    if checks.on_answers:
        raise UsageError("saved results hold no outputs; give --fail-if-different the models")
    try:
        report = compare_files(names, options, full_names, margin, metric)
    except NothingPaired as error:
        if checks.is_set:  # the command was right, and the candidate is at fault
            raise BenchmarkError(str(error)) from error
        raise
    return driver.outputs.deliver(report) or gate.status_of(checks, report)
