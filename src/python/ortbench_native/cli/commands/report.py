"""Show saved result files again, or convert them."""

from argparse import ArgumentParser, Namespace

from ...core.errors import BenchmarkError, UsageError
from ...core.text import listing
from ...store.result_file import load_results
from .. import flags
from ..outputs import Outputs


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="RESULT", help="a file saved by --json")
    flags.add_formats(parser)


def execute(arguments: Namespace) -> int:
    if len(arguments.files) > 1 and arguments.json is not None:
        raise UsageError("a result file holds one command's work; leave out --json, or name one")
    outputs = Outputs(arguments, arguments.files)
    try:
        reports = [load_results(file) for file in arguments.files]
    except BenchmarkError as error:
        raise UsageError(str(error)) from error
    try:
        return outputs.deliver(*reports)
    except (ArithmeticError, AssertionError, AttributeError, LookupError, ValueError) as error:
        # Each field has its type, but an edit has made them contradict each other.
        raise UsageError(
            f"{listing(arguments.files)} cannot be shown ({error!r}), so it may be damaged; "
            "restore it, or report this"
        ) from error
