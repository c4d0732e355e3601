"""The commands, as Python functions.

Their keywords are the commands' flags, and lists sweep. A case that fails is a result whose status
is "failed". A wrong request raises BenchmarkError. After Ctrl-C or a lost link, the exception's
`report` holds what was measured.
"""

from __future__ import annotations

import os
import re
from argparse import ArgumentTypeError
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from msgspec.structs import replace

from .analysis import changes
from .analysis.ratios import metric_named
from .analysis.verdicts import DEFAULT_MARGIN
from .connect import empty_report, open_target, options_on, study_on
from .core import schema, values
from .core.errors import BenchmarkError, GateError, TargetLost, UsageError
from .measure.events import Collector
from .models import given
from .models.discovery import find_models
from .options import Options, cases_of, checked, parse_changes, parse_options
from .records import Bound, Report
from .report.gate import Gate
from .report.labels import full_names
from .report.sections.profile import side_names
from .studies import compare as comparing
from .studies import generate as generating
from .studies.bisect import Bisection
from .studies.bisect_cases import versions_of
from .studies.bounds import bounded_cases, run_cases
from .studies.generation_cases import generation_groups
from .studies.grouping import (
    are_result_files,
    compare_files,
    compare_profiles,
    groups_with,
    one_model,
)
from .studies.loss_choice import measure_named
from .studies.profile.cases import profiled_cases
from .studies.profile.profiler import Profiler
from .studies.study import Study
from .studies.tune import Tuner
from .studies.tune_stages import goal_of

if TYPE_CHECKING:
    from onnx import ModelProto
    from typing_extensions import Unpack

    from .keywords import GenerationKeywords, Keywords

Model: TypeAlias = "str | os.PathLike[str] | bytes | ModelProto"
LossChoice: TypeAlias = "str | Callable[[dict[str, Any], dict[str, Any]], Any] | None"
Work = Callable[[Study, Options], None]
_FLAG = re.compile(r"(?<![\w/'-])--([a-z][a-z0-9-]*)")


def run(
    models: Model | Iterable[Model], /, *, bound: str | None = None, **options: Unpack[Keywords]
) -> Report:
    """Time models, as `ortbench run` does. `bound` is a latency to keep, such as "p99=20ms"."""
    with _naming_keywords():
        is_one = isinstance(models, str | bytes | bytearray) or not isinstance(models, Iterable)
        several: Any = [models] if is_one else models
        found, limit = find_models(_names(several)), _bound(bound)

        def work(study: Study, parsed: Options) -> None:
            cases, searches = bounded_cases(parsed, found, limit)
            run_cases(study, cases, limit, searches)

        return _measured("run", _parsed(options), work)


def compare(
    *models: Model,
    margin: float = DEFAULT_MARGIN,
    metric: str | None = None,
    vs: Keywords | Sequence[Keywords] = (),
    loss: LossChoice = None,
    max_loss: float | None = None,
    fail_if_slower: float | None = None,
    fail_if_different: bool = False,
    **options: Unpack[Keywords],
) -> Report:
    """Compare models, one model's settings or saved results, as `ortbench compare` does.

    The first is the baseline. `margin` and the limits are shares: 0.01 is 1%. `metric` is what to
    compare, such as "p99". Unless the limits are shown to hold, it raises GateError.
    """
    with _naming_keywords():
        gate = _gate(margin, metric, loss, max_loss, fail_if_slower, fail_if_different)
        names, parsed = _names(models), _parsed(options)
        sides = [parse_changes(each) for each in _further_sides(vs)]
        if are_result_files(names):
            gate.check_saved_results(bool(sides))
            return _gated(gate, compare_files(names, parsed, full_names, gate.margin, gate.metric))
        method = comparing.Paired(
            gate.margin,
            gate.slower_by,
            gate.metric,
            loss=gate.loss,
            limits_loss=max_loss is not None,
        )

        def work(study: Study, parsed: Options) -> None:
            further = [options_on(study.target, each, parsed) for each in sides]
            comparing.compare(study, groups_with(names, parsed, further), method)

        return _gated(gate, _measured("compare", parsed, work))


def generate(
    *models: str | os.PathLike[str],
    margin: float = DEFAULT_MARGIN,
    metric: str | None = None,
    loss: LossChoice = None,
    max_loss: float | None = None,
    fail_if_slower: float | None = None,
    fail_if_different: bool = False,
    **options: Unpack[GenerationKeywords],
) -> Report:
    """Time token generation, as `ortbench generate` does. Several models are compared."""
    with _naming_keywords():
        rest: dict[str, Any] = dict(options)
        lists = {}
        for each in schema.GENERATION:
            value = rest.pop(each.name, None)
            lists[each.name] = () if value is None else checked(each, value)
        text = lists.pop("text") or None
        names = _names(models) or find_models([])
        gate = _gate(margin, metric, loss, max_loss, fail_if_slower, fail_if_different)
        paired = generating.PairedGenerating(gate.margin, gate.slower_by, gate.metric, gate.loss)

        def work(study: Study, parsed: Options) -> None:
            groups = generation_groups(names, parsed, lists, text, study.target.environment)
            if len(groups[0]) == 1 and (gate.is_set or gate.loss):
                raise UsageError("there is nothing to compare; give a second model")
            generating.generate(study, groups, paired)

        without = "engine", "streams", "rate", "refill", "phase", "shape", "chunk"
        return _gated(gate, _measured("generate", _parsed(rest, without), work))


def profile(*models: Model, **options: Unpack[Keywords]) -> Report:
    """Show where a model's time goes, or what explains two sides' difference."""
    with _naming_keywords():
        names, parsed = _names(models), _parsed(options, ("engine", "streams", "rate"))
        if are_result_files(names):
            return compare_profiles(names, parsed, full_names)

        def work(study: Study, parsed: Options) -> None:
            Profiler(study, profiled_cases(names, parsed), None, side_names).run()

        return _measured("profile", parsed, work, takes_cluster=False)


def tune(
    model: Model,
    /,
    *,
    objective: Literal["latency", "throughput"] | None = None,
    bound: str | None = None,
    budget: float | None = None,
    **options: Unpack[Keywords],
) -> Report:
    """Find a model's best settings within `budget` seconds, as `ortbench tune` does."""
    with _naming_keywords():
        name = one_model(*_names([model]))
        parsed = _parsed(options, ("engine", "streams", "runs", "duration", "processes"))
        kind = schema.Option("budget", schema.seconds(1e9), "")
        seconds = None if budget is None else checked(kind, budget)
        goal = goal_of(parsed, name, objective, _bound(bound), seconds)

        def work(study: Study, parsed: Options) -> None:
            Tuner(study, goal).run(cases_of(parsed, [name]))

        return _measured("tune", parsed, work, takes_cluster=False)


def bisect(
    model: Model,
    /,
    *,
    git: str | None = None,
    margin: float = changes.DEFAULT_MARGIN,
    **options: Unpack[Keywords],
) -> Report:
    """Find where the time changed, over `runtime="1.20.1.."` or over `git="v1.0..HEAD"`."""
    with _naming_keywords():
        (name,), least = _names([model]), _share("margin", margin)

        def work(study: Study, parsed: Options) -> None:
            Bisection(study, versions_of(name, parsed, git), least).run()

        return _measured("bisect", _parsed(options, ("rate",)), work, takes_cluster=False)


def _measured(kind: str, options: Options, work: Work, takes_cluster: bool = True) -> Report:
    with open_target(options, takes_cluster) as (target, resolved):
        collector = Collector(empty_report(kind, target, options.get("label")))
        try:
            work(study_on(target, collector), resolved)
        except (KeyboardInterrupt, TargetLost) as stop:
            vars(stop)["report"] = collector.report
            raise
        return collector.report


def _gate(
    margin: float,
    metric: str | None,
    loss: LossChoice,
    max_loss: float | None,
    slower_by: float | None,
    on_answers: bool,
) -> Gate:
    if slower_by is not None and not (isinstance(slower_by, int | float) and slower_by >= 0):
        raise UsageError(f"a slowdown is a share, not {slower_by!r}; write 0.02 for 2%")
    limit = None if max_loss is None else _share("max_loss", max_loss)
    measure = measure_named(loss)
    return Gate(_share("margin", margin), _metric(metric), slower_by, on_answers, limit, measure)


def _gated(gate: Gate, report: Report) -> Report:
    report = replace(report, gate=gate.outcome(report))
    if report.gate and report.gate.status != "passed":
        error = GateError(". ".join(each.removeprefix("error: ") for each in report.gate.reasons))
        error.report = report
        raise error
    return report


def _further_sides(vs: object) -> list[Mapping[str, Any]]:
    sides: list[Any] = list(vs) if isinstance(vs, list | tuple) else [vs]
    if not all(isinstance(each, Mapping) for each in sides):
        raise UsageError("--vs needs a dict of options, or a list of them, such as {'threads': 1}")
    return sides


@contextmanager
def _naming_keywords() -> Iterator[None]:
    """Messages are written for the command line, where the keyword `free_dim` is --free-dim."""
    try:
        yield
    except BenchmarkError as error:
        error.args = (_FLAG.sub(lambda flag: f"`{flag[1].replace('-', '_')}`", str(error)),)
        raise


def _names(models: Iterable[Any]) -> list[str]:
    return [os.fsdecode(model) if _is_path(model) else given.name_for(model) for model in models]


def _is_path(model: object) -> bool:
    """A model's own bytes start with a control character, as no file's name does."""
    if isinstance(model, bytes):
        return model[:1] >= b"!" and b"ORTM" not in model[:8]
    return isinstance(model, str | os.PathLike)


def _parsed(options: Mapping[str, Any], without: Iterable[str] = ()) -> Options:
    for name in without:
        if options.get(name) is not None:
            raise UsageError(f"this function has no `{name}`; leave it out")
    data = options.get("data")
    if isinstance(data, Iterable) and not isinstance(data, str | bytes):
        options = {
            **options,
            "data": given.folder_for([data] if isinstance(data, Mapping) else data),
        }
    return parse_options(options)


def _bound(text: str | None) -> Bound | None:
    try:
        return None if text is None else Bound(*values.bound(str(text)))
    except ArgumentTypeError as error:
        raise UsageError(f"--bound: {error}") from error


def _share(name: str, value: object) -> float:
    if not isinstance(value, int | float) or not 0 <= value < 1:
        raise UsageError(f"{name} is a share from 0 to 1, not {value!r}; write 0.01 for 1%")
    return value


def _metric(name: str | None) -> str | None:
    return None if name is None else metric_named(name)
