"""Turns a comparison's arguments into groups of cases that are measured against each other."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from .. import engines
from ..core.case import Case
from ..core.errors import UsageError
from ..core.schema import SWEPT_SETTINGS
from ..models.discovery import find_models
from .options import Options, cases_of, settings_of, single_valued, with_changes

_MOST_SIDES = 32


def one_model(name: str) -> str:
    models = find_models([name])
    if len(models) > 1:
        raise UsageError(f"'{name}' holds {len(models)} models; name one of them")
    return models[0]


def groups_of(names: Sequence[str], options: Options, across: str = "") -> list[list[Case]]:
    """Returns the groups to compare.

    With several models, the models are the sides. With one model, the sides are the values of the
    setting `across`, or by default of the first swept setting.
    """
    models = [model for name in names for model in find_models([name])]  # A against A is allowed
    cases = cases_of(options, models or find_models([]))
    if len({engines.for_suffix(model).name for model in models}) > 1:
        groups = _groups_across_formats(cases)
    elif len(models) > 1:
        per_model = len(cases) // len(models)
        groups = [cases[start::per_model] for start in range(per_model)]
    elif "replace" in options:  # the recording with its original models, against the replacements
        groups = [[replace(c, workload=replace(c.workload, replacements={})), c] for c in cases]
    else:
        swept = [name for name in SWEPT_SETTINGS if len(options.get(name, ())) > 1]
        if not swept or len(settings_of(options)) < 2:
            raise UsageError(
                "there is nothing to compare; give a second model, a list such as --threads 1,2, "
                "or --vs"
            )
        groups = groups_across(cases, across or swept[0])
    check_sides(groups)
    return groups


def _groups_across_formats(cases: Sequence[Case]) -> list[list[Case]]:
    """Groups the cases that differ only in the model and the engine."""
    groups: dict[str, list[Case]] = {}
    for case in cases:
        key = repr((replace(case.workload, model=""), replace(case.settings, engine="")))
        groups.setdefault(key, []).append(case)
    return list(groups.values())


def groups_with(
    names: Sequence[str], options: Options, changes: Sequence[Options]
) -> list[list[Case]]:
    """Returns the groups to compare, with a further side for each entry of `changes` (--vs).

    A further side is the first model with those options changed. Each combination of the values
    that `options` sweeps gives a separate group.
    """
    if not changes:
        return groups_of(names, options)
    models = [model for name in names for model in find_models([name])] or find_models([])
    cases_of(options, models)  # rejects an oversized sweep before the loop below expands it
    groups: dict[str, list[Case]] = {}
    for single in single_valued(options):
        sides = cases_of(single, models)
        for change in changes:
            further = cases_of(with_changes(single, change), models[:1])
            if sides[0] in further:
                raise UsageError("--vs changes nothing of the baseline; give it other flags")
            sides += further
        groups[repr(sides)] = sides
    check_sides(found := list(groups.values()))
    return found


def check_sides(groups: Sequence[Sequence[Case]]) -> None:
    if len(groups[0]) > _MOST_SIDES:
        raise UsageError(f"that is {len(groups[0])} sides and the limit is {_MOST_SIDES}; use run")


def groups_across(cases: Sequence[Case], setting: str) -> list[list[Case]]:
    """Groups the cases that differ only in the given setting."""
    ignored: dict[str, Any] = {setting: None}
    if setting == "provider":
        ignored |= dict.fromkeys(("provider_options", "tensors", "graph", "flush_l2"))
    by_other_fields: dict[str, list[Case]] = {}
    for case in cases:
        by_other_fields.setdefault(
            repr((case.workload, replace(case.settings, **ignored))), []
        ).append(case)
    return list(by_other_fields.values())
