"""Time models, on one setting or a sweep of them."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace

from . import flags
from .status import OK


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "models", nargs="+", metavar="MODEL", help=f"{flags.MODEL_HELP}; folders and globs sweep"
    )
    flags.add_flags(parser, flags.SWEEPING, *flags.EVERY_GROUP)


def execute(arguments: Namespace) -> int:
    from ..measure.machine import describe_environment
    from ..models.discovery import find_models
    from ..records import Report
    from ..report import results_view, terminal
    from .outputs import Outputs
    from .sweeping import execute_sweep

    options, models = flags.options_from(arguments), find_models(arguments.models)
    cases = options.cases(models)
    outputs = Outputs(arguments, [*models, *options.custom_ops])
    if arguments.dry_run:
        terminal.show(results_view.planned(cases), sys.stdout)
        return OK
    empty = Report(environment=describe_environment())
    return execute_sweep(cases, empty, outputs, arguments.models, arguments.resume)
