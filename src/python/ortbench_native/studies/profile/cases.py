"""Builds the one or two cases to profile."""

from collections.abc import Sequence
from pathlib import Path

from ... import engines
from ...core.case import Case
from ...core.errors import UsageError
from ...models.discovery import find_models
from ...recording.entries import is_recording
from ..grouping import groups_of
from ..options import Options, cases_of, workloads_of

_DEFAULT_PLAN = {"duration": 1.0, "processes": 8}
# One run of a recording is already many calls, and each process's first pass warms it up.
_RECORDING_PLAN = {"duration": 1.0, "processes": 2, "warmup": 0}


def profiled_cases(names: Sequence[str], options: Options) -> list[Case]:
    if "runs" not in options and "duration" not in options:
        has_recording = any(is_recording(Path(name)) for name in names)
        options = (_RECORDING_PLAN if has_recording else _DEFAULT_PLAN) | options
    cases = cases_of(options, [model for name in names for model in find_models([name])])
    for engine in (engines.find(case.settings.engine) for case in cases):
        if not engine.has_profiler:
            raise UsageError(f"the {engine.name} engine has no profiler; time it with 'run'")
    if len(workloads_of(options, "")) > 1:
        raise UsageError("both sides need the same inputs; give each size one value")
    if len(cases) > (1 if "replace" in options else 2):
        raise UsageError(
            "profile takes one case or two sides; name at most two models, or give one session "
            "setting two values"
        )
    return groups_of(names, options)[0] if len(cases) == 2 or "replace" in options else cases
