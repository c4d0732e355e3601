"""Compares models, one model's settings, or saved results."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from ...core.errors import BenchmarkError, NothingPaired, UsageError
from ...measure.paired import Paired, compare
from ...results.records import Report
from ...results.warnings import reworded
from ..frontend import Frontend, connected, options_on
from ..grouping import groups_with
from ..options import Options, parse_changes
from ..protection import files_in_options
from .gate import Gate, gate_of
from .saved import are_result_files, compare_files


def measure(
    names: Sequence[str],
    options: Options,
    frontend: Frontend,
    vs: object = (),
    layers: bool = False,
    **verdicts: Any,
) -> Report:
    gate, changes = gate_of(**verdicts), _changes(vs)
    if are_result_files(names):
        gate.check_saved_results(bool(changes), layers)
        return reworded(_compare_saved(names, options, gate), frontend.audience)
    frontend.protect(name for each in changes for name in files_in_options(each))
    with connected(options) as (target, options):
        changes = [options_on(target, each, options) for each in changes]
        method = Paired(
            gate.margin,
            gate.slower_by,
            gate.metric,
            loss=gate.loss,
            limits_loss=gate.max_loss is not None,
            limits=gate.worse_by,
        )
        method.compares_layers, method.extra_key = layers, (method.extra_key, layers)
        work = partial(compare, groups=groups_with(names, options, changes), method=method)
        return frontend.run(target, work, judge=gate.outcome)


def _changes(vs: object) -> list[Options]:
    sides: list[Any] = list(vs) if isinstance(vs, list | tuple) else [vs]
    if not all(isinstance(each, Mapping) for each in sides):
        raise UsageError("--vs needs a dict of options, or a list of them, such as {'threads': 1}")
    return list(map(parse_changes, sides))


def _compare_saved(names: Sequence[str], options: Options, gate: Gate) -> Report:
    try:
        report = compare_files(names, options, gate.margin, gate.metric, list(gate.worse_by))
    except NothingPaired as error:
        if gate.is_set:  # with a gate, this is the candidate's failure and not a usage error
            raise BenchmarkError(str(error)) from error
        raise
    return replace(report, gate=gate.outcome(report))
