"""What a comparison's arguments mean: which cases stand against each other."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from ..analysis.unpaired import NameRows, compare_reports
from ..analysis.verdicts import DEFAULT_MARGIN
from ..core.case import Case, Workload
from ..core.errors import BenchmarkError, UsageError
from ..core.schema import SWEPT_SETTINGS
from ..core.text import plural
from ..models.discovery import find_models
from ..options import Options, cases_of, settings_of, single_valued, with_changes, workloads_of
from ..records import Report
from ..store.result_file import load_results
from ..targets.machine import command_line

_MOST_SIDES = 32


def one_model(name: str) -> str:
    models = find_models([name])
    if len(models) > 1:
        raise UsageError(f"'{name}' holds {len(models)} models; name one of them")
    return models[0]


def groups_of(names: Sequence[str], options: Options, across: str = "") -> list[list[Case]]:
    """Several models are the sides. With one, the first swept setting gives them."""
    models = [model for name in names for model in find_models([name])]  # A against A is allowed
    cases = cases_of(options, models or find_models([]))
    if len(models) > 1:
        each = len(cases) // len(models)
        groups = [cases[start::each] for start in range(each)]
    elif "replace" in options:  # the recording as it is, against the swap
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


def groups_with(
    names: Sequence[str], options: Options, changes: Sequence[Options]
) -> list[list[Case]]:
    """Each change makes a further side of the first model. Every list gives further comparisons."""
    if not changes:
        return groups_of(names, options)
    models = [model for name in names for model in find_models([name])] or find_models([])
    cases_of(options, models)  # it refuses too many, before they are listed one by one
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
    """The cases that differ in nothing but this setting."""
    blanks: dict[str, Any] = {setting: None}
    if setting == "provider":
        blanks |= dict.fromkeys(("provider_options", "tensors", "graph", "flush_l2"))
    by_rest: dict[str, list[Case]] = {}
    for case in cases:
        by_rest.setdefault(repr((case.workload, replace(case.settings, **blanks))), []).append(case)
    return list(by_rest.values())


def are_result_files(names: Sequence[str]) -> bool:
    return any(name.lower().endswith(".json") for name in names)


def compare_files(
    names: Sequence[str],
    options: Options,
    name_rows: NameRows,
    margin: float = DEFAULT_MARGIN,
    metric: str | None = None,
) -> Report:
    if len(names) < 2 or not all(are_result_files([name]) for name in names):
        raise UsageError("a result file is compared with other result files; give two or more")
    if options.keys() - {"seed", "rtol", "atol"} or workloads_of(options, "") != [
        Workload(model="")
    ]:
        raise UsageError("saved results are not measured again; leave out the measuring flags")
    try:
        reports = [(name, load_results(name)) for name in names]
    except BenchmarkError as error:
        raise UsageError(str(error)) from error
    report = compare_reports(reports, margin, metric, name_rows)
    return replace(report, environment=replace(report.environment, command=command_line()))


def compare_profiles(names: Sequence[str], options: Options, name_rows: NameRows) -> Report:
    if len(names) != 2:
        raise UsageError("saved profiles are compared in twos; show one with 'ortbench report'")
    report = compare_files(names, options, name_rows)
    for name in names:
        if (count := len(load_results(name).profiles)) != 1:
            raise UsageError(
                f"{name} holds {plural(count, 'finished profile')}; "
                "give a file that 'ortbench profile' saved for one model"
            )
    return replace(report, kind="profile")
