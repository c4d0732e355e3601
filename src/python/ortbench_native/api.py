"""The commands, as Python functions."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from .errors import UsageError
from .measure.machine import describe_environment
from .measure.sweep import Listener, run_sweep
from .models.discovery import find_models
from .options import parse_options
from .records import Report, Result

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
