"""Time models, on one setting or a sweep of them."""

from argparse import ArgumentParser, Namespace
from functools import partial

from ...core import values as v
from .. import flags
from ..status import OK, REGRESSION


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "models", nargs="+", metavar="MODEL", help=f"{flags.MODEL_HELP}; folders and globs sweep"
    )
    parser.add_argument(
        "--bound",
        type=v.bound,
        metavar="p99=20ms",
        help="exit 3 unless the latency stays within this; --rate max finds the highest such rate",
    )
    flags.add_resume(parser, with_dry_run=True)
    flags.add_options(parser, *flags.EVERY_SECTION)
    flags.add_formats(parser)


def execute(arguments: Namespace) -> int:
    # They are imported only now, so that `run --help` stays quick.
    from ...models.discovery import find_models
    from ...records import Bound
    from ...report.sections.results import planned
    from ...studies.bounds import bounded_cases, run_cases
    from ..driver import Driver

    options, models = flags.options_from(arguments), find_models(arguments.models)
    driver = Driver("run", arguments, models)
    bound = Bound(*arguments.bound) if arguments.bound else None
    with driver.connected(options) as options:
        cases, searches = bounded_cases(options, models, bound)
        if arguments.dry_run:
            return driver.dry_run(planned(cases))
        work = partial(run_cases, cases=cases, bound=bound, searches=searches)
        status = driver.run(work, arguments.models, len(cases) == 1)
    is_missed = any(row.keeps_bound is False for row in driver.report.results)
    return status or (REGRESSION if is_missed else OK)
