"""Show where a model's time goes, or which operators explain the difference between two."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from ...core.errors import BenchmarkError, UsageError
from .. import flags

if TYPE_CHECKING:
    from pathlib import Path

    from ...core.case import Case
    from ...options import Options
    from ...records import Report
    from ...studies.profile.profiler import Profiler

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
    flags.add_formats(parser)


def execute(arguments: Namespace) -> int:
    from ...records import Report
    from ...sides import are_result_files, compare_profiles
    from ...sites import open_target
    from ...studies.profile.profiler import Profiler
    from ..outputs import Outputs
    from ..pairing import deliver_partial
    from ..progress import ProgressListener

    options, outputs = flags.options_from(arguments), Outputs(arguments, arguments.models)
    if are_result_files(arguments.models):
        if arguments.trace is not None:
            raise UsageError("saved results have no new trace; leave out --trace")
        return outputs.deliver(compare_profiles(arguments.models, options))
    trace = None if arguments.trace is None else outputs.another("--trace", arguments.trace)
    _sides(arguments.models, options)
    with open_target(options) as (target, options):
        listener = ProgressListener(Report(environment=target.environment))
        profiler = Profiler(target, listener, _sides(arguments.models, options))
        try:
            with listener:
                profiler.run()
        except (KeyboardInterrupt, BenchmarkError) as stop:
            return deliver_partial(_with_trace(profiler, trace), outputs, stop)
    return outputs.deliver(_with_trace(profiler, trace))


def _sides(names: list[str], options: Options) -> list[Case]:

    from ...models.discovery import find_models
    from ...options import cases_of, workloads_of
    from ...sides import groups_of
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


def _with_trace(profiler: Profiler, path: Path | None) -> Report:
    """A trace that cannot be written must not cost the profile."""
    import time

    from msgspec.structs import replace

    from ...analysis.profiles.trace import kept_trace
    from ...core.files import expiring_cache_folder, write_atomically
    from ...core.text import printable
    from ...records import Notice
    from ...report.sections.profile import side_names

    report = profiler.report
    if not report.profiles:
        return report
    try:
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{report.results[0].id[:8]}.json"
        path = path or expiring_cache_folder("traces") / name
        sides = zip(side_names(report), profiler.traced_runs, strict=True)
        write_atomically(path, kept_trace(list(sides)))
    except BenchmarkError as error:
        return replace(report, warnings=(*report.warnings, Notice("no_trace", str(error))))
    profiles = tuple(replace(each, trace=printable(str(path))) for each in report.profiles)
    return replace(report, profiles=profiles)
