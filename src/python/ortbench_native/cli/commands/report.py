"""Show saved result files again, convert them, or draw many as a trend."""

from argparse import ArgumentParser, Namespace

from ...core.errors import BenchmarkError, UsageError
from ...core.text import listing
from ...results.result_file import load_results
from .. import flags
from ..outputs import Outputs


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="RESULT", help="a file saved by --json")
    parser.add_argument(
        "--metric",
        metavar="NAME",
        help="what a trend follows (default: the time and the peak memory)",
    )
    flags.add_formats(parser, with_label=False)


def execute(arguments: Namespace) -> int:
    outputs = Outputs(arguments, arguments.files)
    try:
        reports = [load_results(file) for file in arguments.files]
    except BenchmarkError as error:
        raise UsageError(str(error)) from error
    try:
        shown = reports
        if len(reports) > 1:
            # Imported late, because showing a single file needs no statistics.
            from ...stats.ratios import metric_named
            from ...studies.trend.series import with_trend

            metric = arguments.metric and metric_named(arguments.metric)
            shown = with_trend(list(zip(arguments.files, reports, strict=True)), metric)
        if arguments.metric and shown[0].metric is None:
            raise UsageError("--metric is for a trend; give three or more files of the same case")
        if len(shown) > 1 and arguments.json is not None:
            raise UsageError(
                "a result file holds one command's work or one trend; leave out --json, or name one"
            )
        return outputs.deliver(*shown, sources=reports)
    except (ArithmeticError, AssertionError, AttributeError, LookupError, ValueError) as error:
        # The fields have valid types, but the file was edited so that they contradict each other.
        raise UsageError(
            f"{listing(arguments.files)} cannot be shown ({error!r}), so it may be damaged; "
            "restore it, or report this"
        ) from error
