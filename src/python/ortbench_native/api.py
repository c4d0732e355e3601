"""The commands, as Python functions."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from .analysis.verdicts import DEFAULT_MARGIN
from .errors import UsageError
from .measure.comparison import Comparer, Rules
from .measure.machine import describe_environment
from .measure.sweep import Listener, run_sweep
from .models.discovery import find_models
from .options import parse_options
from .records import Report, Result
from .sides import are_result_files, compare_files, groups_of

Model = str | os.PathLike[str]


class _Collector(Listener):
    def __init__(self) -> None:
        self.results: list[Result] = []

    def finished(self, result: Result, is_new: bool = True) -> None:
        self.results.append(result)


def _names(models: Model | Iterable[Model]) -> list[str]:
    try:
        listed = [models] if isinstance(models, str | os.PathLike) else list(models)
        return [os.fsdecode(model) for model in listed]
    except TypeError as error:
        raise UsageError("a model is a path or a name; save a loaded one to a file") from error


def run(models: Model | Iterable[Model], /, **options: Any) -> Report:
    """Benchmark models as `ortbench run` does; the options are its flags, and lists sweep.

    A case that fails is a result whose status is "failed". A wrong request raises
    BenchmarkError. After Ctrl-C, the KeyboardInterrupt's `report` holds what was measured.
    """
    cases = parse_options(options).cases(find_models(_names(models)))
    environment, collector = describe_environment(), _Collector()
    try:
        run_sweep(cases, environment, collector)
    except KeyboardInterrupt as interrupt:
        vars(interrupt)["report"] = Report(
            environment=environment, results=tuple(collector.results)
        )
        raise
    return Report(environment=environment, results=tuple(collector.results))


def compare(*models: Model, margin: float = DEFAULT_MARGIN, **options: Any) -> Report:
    """Compare models, one model's settings or saved results, as `ortbench compare` does.

    The first is the baseline. `margin` is a share: 0.01 is 1%. Errors are as for `run`.
    """
    names, parsed = _names(models), parse_options(options)
    if not isinstance(margin, int | float) or not 0 <= margin < 1:
        raise UsageError(f"margin is a share from 0 to 1, not {margin!r}; write 0.01 for 1%")
    if are_result_files(names):
        return compare_files(names, parsed, margin)
    comparer = Comparer(describe_environment(), Listener())
    try:
        comparer.run(groups_of(names, parsed), Rules(margin))
    except KeyboardInterrupt as interrupt:
        vars(interrupt)["report"] = comparer.report
        raise
    return comparer.report
