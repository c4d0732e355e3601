"""Show where a model's time goes, or which operators explain the difference between two."""

from argparse import ArgumentParser, Namespace

from ...core.errors import UsageError
from ...report.labels import full_names
from ...report.sections.profile import side_names
from ...studies.grouping import are_result_files, compare_profiles
from ...studies.profile.cases import profiled_cases
from ...studies.profile.profiler import Profiler
from .. import flags
from ..driver import Driver

_LEFT_OUT = ("engine", "streams", "rate", "cooldown")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "models",
        nargs="+",
        metavar="MODEL",
        help="one model; two, or one and a setting with two values; or two saved .json profiles",
    )
    parser.add_argument(
        "--trace", metavar="FILE", help="where to keep the trace for Perfetto (default: the cache)"
    )
    inputs = "inputs", flags.INPUTS[1]
    session = "session (two values give two sides)", flags.SESSION[1]
    flags.add_options(parser, inputs, session, *flags.EVERY_SECTION[2:], without=_LEFT_OUT)
    flags.add_resume(parser)
    flags.add_formats(parser)


def execute(arguments: Namespace) -> int:
    options, names = flags.options_from(arguments), arguments.models
    driver, trace = Driver("profile", arguments, names), arguments.trace
    if are_result_files(names):
        if trace is not None:
            raise UsageError("saved results have no new trace; leave out --trace")
        return driver.outputs.deliver(compare_profiles(names, options, full_names))
    path = None if trace is None else driver.outputs.another("--trace", trace)
    profiled_cases(names, options)  # a wrong request is refused before a device is reached
    with driver.connected(options, takes_cluster=False) as options:
        cases = profiled_cases(names, options)
        return driver.run(lambda study: Profiler(study, cases, path, side_names).run(), names)
