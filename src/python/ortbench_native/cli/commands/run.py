"""Time models, on one setting or a sweep of them."""

import sys
from argparse import ArgumentParser, Namespace

from .. import flags
from ..status import OK


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "models", nargs="+", metavar="MODEL", help=f"{flags.MODEL_HELP}; folders and globs sweep"
    )
    flags.add_resume(parser, with_dry_run=True)
    flags.add_options(parser, *flags.EVERY_SECTION)
    flags.add_formats(parser)


def execute(arguments: Namespace) -> int:
    from ...connect import open_target
    from ...models.discovery import find_models
    from ...options import cases_of
    from ...records import Report
    from ...report import terminal
    from ...report.sections.results import planned
    from ..outputs import Outputs

    options, models = flags.options_from(arguments), find_models(arguments.models)
    outputs = Outputs(arguments, [*models, *options.get("custom_ops", ())])
    with open_target(options) as (target, options):
        cases = cases_of(options, models)
        if arguments.dry_run:
            terminal.show(planned(cases), sys.stdout)
            return OK
        target.expect(cases[0])
        from ..driver import drive

        header, names = Report(environment=target.environment), arguments.models
        return drive(
            lambda study: study.sweep(cases),
            target,
            header,
            outputs,
            names,
            arguments.resume,
            len(cases) == 1,
        )[1]
