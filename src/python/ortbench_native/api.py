"""The commands, as Python functions."""

import os
from collections.abc import Callable, Iterable
from typing import Any

from .analysis.ratios import metric_named
from .analysis.verdicts import DEFAULT_MARGIN
from .connect import empty_report, open_target, study_on
from .core.errors import TargetLost, UsageError
from .measure.events import Collector
from .models.discovery import find_models
from .options import cases_of, parse_options
from .records import Report
from .report.labels import full_names
from .studies import compare as comparing
from .studies.grouping import are_result_files, compare_files, groups_of
from .studies.study import Study
from .targets.target import Target

Model = str | os.PathLike[str]


def _collected(target: Target, kind: str, work: Callable[[Study], None]) -> Report:
    collector = Collector(empty_report(kind, target, None))
    try:
        work(study_on(target, collector))
    except (KeyboardInterrupt, TargetLost) as stop:
        vars(stop)["report"] = collector.report
        raise
    return collector.report


def _names(models: Model | Iterable[Model]) -> list[str]:
    try:
        listed = [models] if isinstance(models, str | os.PathLike) else list(models)
        return [os.fsdecode(model) for model in listed]
    except TypeError as error:
        raise UsageError("a model is a path or a name; save a loaded one to a file") from error


def run(models: Model | Iterable[Model], /, **options: Any) -> Report:
    """Benchmark models as `ortbench run` does; the options are its flags, and lists sweep.

    A case that fails is a result whose status is "failed". A wrong request raises
    BenchmarkError. After Ctrl-C or a lost link, the exception's `report` holds what was measured.
    """
    parsed, found = parse_options(options), find_models(_names(models))
    with open_target(parsed) as (target, resolved):
        cases = cases_of(resolved, found)
        return _collected(target, "run", lambda study: study.sweep(cases))


def compare(
    *models: Model, margin: float = DEFAULT_MARGIN, metric: str | None = None, **options: Any
) -> Report:
    """Compare models, one model's settings or saved results, as `ortbench compare` does.

    The first is the baseline. `margin` is a share: 0.01 is 1%. `metric` is what to compare,
    such as "p99". Errors are as for `run`.
    """
    names, parsed = _names(models), parse_options(options)
    if not isinstance(margin, int | float) or not 0 <= margin < 1:
        raise UsageError(f"margin is a share from 0 to 1, not {margin!r}; write 0.01 for 1%")
    metric = None if metric is None else metric_named(metric)
    if are_result_files(names):
        return compare_files(names, parsed, full_names, margin, metric)
    with open_target(parsed) as (target, resolved):
        groups, method = groups_of(names, resolved), comparing.Paired(margin, metric=metric)
        return _collected(target, "compare", lambda study: comparing.compare(study, groups, method))
