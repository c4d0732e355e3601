"""Time models, on one setting or a sweep of them."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from functools import partial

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
    from ...models.discovery import find_models
    from ...options import cases_of
    from ...records import Report
    from ...report import terminal
    from ...report.sections import results as results_view
    from ...sites import open_site
    from ..outputs import Outputs
    from ..sweeping import execute_recorded

    options, models = flags.options_from(arguments), find_models(arguments.models)
    outputs = Outputs(arguments, [*models, *options.get("custom_ops", ())])
    with open_site(options) as (site, options):
        cases = cases_of(options, models)
        if arguments.dry_run:
            terminal.show(results_view.planned(cases), sys.stdout)
            return OK
        measure, empty = partial(site.sweep, cases), Report(environment=site.environment)
        return execute_recorded(
            measure, len(cases), empty, outputs, arguments.models, arguments.resume
        )
