"""Profiles one or two sides, or compares two saved profiles."""

from collections.abc import Sequence

from ...core.errors import UsageError
from ...results.records import Report
from ...results.warnings import reworded
from ..compare.saved import are_result_files, compare_profiles
from ..frontend import Frontend, connected
from ..options import Options
from .cases import profiled_cases
from .profiler import Profiler
from .view import side_names


def measure(
    names: Sequence[str], options: Options, frontend: Frontend, trace: str | None = None
) -> Report:
    if are_result_files(names):
        if trace is not None:
            raise UsageError("saved results have no new trace; leave out --trace")
        return reworded(compare_profiles(names, options), frontend.audience)
    path = None if trace is None else frontend.output_file("--trace", trace)
    with connected(options, takes_cluster=False) as (target, options):
        cases = profiled_cases(names, options)
        return frontend.run(
            target, lambda scheduler: Profiler(scheduler, cases, path, side_names).run()
        )
