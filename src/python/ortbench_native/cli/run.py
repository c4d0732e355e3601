"""Time models, on one setting or a sweep of them."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from . import flags


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "models", nargs="+", metavar="MODEL", help=f"{flags.MODEL_HELP}; folders and globs sweep"
    )
    parser.add_argument("--dry-run", action="store_true", help="list the cases and stop")
    parser.add_argument("--resume", action="store_true", help="run only the cases that are missing")
    flags.add_flags(parser, *flags.EVERY_GROUP)


def execute(arguments: Namespace) -> int:
    from .sweeping import execute_sweep

    return execute_sweep(arguments)
