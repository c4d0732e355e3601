"""Show a saved result file again, or convert it."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from . import flags


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a result file, as saved by --json")
    flags.add_flags(parser, flags.FORMATS)


def execute(arguments: Namespace) -> int:
    from ..errors import BenchmarkError, UsageError
    from ..report.result_file import load_results
    from .outputs import Outputs

    outputs = Outputs(arguments, [arguments.file])
    try:
        report = load_results(arguments.file)
    except BenchmarkError as error:
        raise UsageError(str(error)) from error
    return outputs.deliver(report)
