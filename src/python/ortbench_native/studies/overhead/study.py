"""Compares the default engine with each other way of calling its library."""

from collections.abc import Sequence
from functools import partial

from ... import engines
from ...core.errors import UsageError
from ...measure.paired import Paired, compare
from ...results.records import Report
from ..frontend import Frontend, connected
from ..grouping import groups_of, one_model
from ..options import Options


def measure(names: Sequence[str], options: Options, frontend: Frontend) -> Report:
    library = engines.default().library
    callers = tuple(each.name for each in engines.every() if each.library == library)
    options = {"engine": callers, "threads": (1,)} | options
    model = one_model(names[0] if names else "example:tiny")
    with connected(options) as (target, options):
        if target.is_remote:
            raise UsageError(
                "a device has no Python to compare with; install ortbench there, or use "
                "'ortbench run' for the C++ loop alone"
            )
        groups = groups_of([model], options, "engine")
        return frontend.run(target, partial(compare, groups=groups, method=Paired()))
