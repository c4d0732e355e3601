"""Which one or two cases a profile is of."""

from collections.abc import Sequence

from ...core.case import Case
from ...core.errors import UsageError
from ...models.discovery import find_models
from ...options import Options, cases_of, workloads_of
from ..grouping import groups_of

_TIMED = {"duration": 1.0, "processes": 8}


def profiled_cases(names: Sequence[str], options: Options) -> list[Case]:
    if "runs" not in options and "duration" not in options:
        options = _TIMED | options
    cases = cases_of(options, [model for name in names for model in find_models([name])])
    if len(workloads_of(options, "")) > 1:
        raise UsageError("both sides need the same inputs; give each size one value")
    if len(cases) > (1 if "replace" in options else 2):
        raise UsageError(
            "profile takes one case or two sides; name at most two models, or give one session "
            "setting two values"
        )
    return groups_of(names, options)[0] if len(cases) == 2 or "replace" in options else cases
