"""Show where a model's time goes, or which operators explain the difference between two."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from ...core.errors import UsageError
from .. import flags

if TYPE_CHECKING:
    from ...core.case import Case
    from ...options import Options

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
    inputs, session = (
        ("inputs", flags.INPUTS[1]),
        ("session (two values give two sides)", flags.SESSION[1]),
    )
    flags.add_options(parser, inputs, session, *flags.EVERY_SECTION[2:], without=_LEFT_OUT)
    flags.add_resume(parser)
    flags.add_formats(parser)


def execute(arguments: Namespace) -> int:
    from ...connect import open_target
    from ...records import Report
    from ...report.sections.profile import side_names
    from ...studies.grouping import are_result_files, compare_profiles
    from ...studies.profile.profiler import Profiler
    from ..driver import drive
    from ..outputs import Outputs

    options, outputs = flags.options_from(arguments), Outputs(arguments, arguments.models)
    if are_result_files(arguments.models):
        if arguments.trace is not None:
            raise UsageError("saved results have no new trace; leave out --trace")
        return outputs.deliver(compare_profiles(arguments.models, options))
    trace = None if arguments.trace is None else outputs.another("--trace", arguments.trace)
    _sides(arguments.models, options)
    with open_target(options, takes_cluster=False) as (target, options):
        cases = _sides(arguments.models, options)
        return drive(
            lambda study: Profiler(study, cases, trace, side_names).run(),
            target,
            Report(kind="profile", environment=target.environment),
            outputs,
            arguments.models,
            arguments.resume,
        )[1]


def _sides(names: list[str], options: Options) -> list[Case]:

    from ...models.discovery import find_models
    from ...options import cases_of, workloads_of
    from ...studies.grouping import groups_of
    from ...studies.profile.profiler import TIMED_PROCESSES, TIMED_SECONDS

    if "runs" not in options and "duration" not in options:
        options = {"duration": TIMED_SECONDS, "processes": TIMED_PROCESSES} | options
    cases = cases_of(options, [model for name in names for model in find_models([name])])
    if len(workloads_of(options, "")) > 1:
        raise UsageError("both sides need the same inputs; give each size one value")
    if len(cases) > 2:
        raise UsageError(
            "profile takes one case or two sides; name at most two models, or give one session "
            "setting two values"
        )
    return groups_of(names, options)[0] if len(cases) == 2 else cases
