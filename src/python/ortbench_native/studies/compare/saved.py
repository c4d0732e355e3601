"""Opens the result files that are to be compared."""

from collections.abc import Sequence

from msgspec.structs import replace

from ...core.case import Workload
from ...core.errors import BenchmarkError, UsageError
from ...core.text import plural
from ...report.labels import full_names
from ...results.records import Report
from ...results.result_file import load_results
from ...stats.verdicts import DEFAULT_MARGIN
from ...targets.machine import command_line
from ..options import Options, workloads_of
from .unpaired import compare_reports


def are_result_files(names: Sequence[str]) -> bool:
    return any(name.lower().endswith(".json") for name in names)


def compare_files(
    names: Sequence[str],
    options: Options,
    margin: float = DEFAULT_MARGIN,
    metric: str | None = None,
    gated: Sequence[str] = (),
) -> Report:
    if len(names) < 2 or not all(are_result_files([name]) for name in names):
        raise UsageError("a result file is compared with other result files; give two or more")
    other_options = options.keys() - {"seed", "rtol", "atol"}
    if other_options or workloads_of(options, "") != [Workload(model="")]:
        raise UsageError("saved results are not measured again; leave out the measuring flags")
    try:
        reports = [(name, load_results(name)) for name in names]
    except BenchmarkError as error:
        raise UsageError(str(error)) from error
    report = compare_reports(reports, margin, metric, full_names, gated)
    return replace(report, environment=replace(report.environment, command=command_line()))


def compare_profiles(names: Sequence[str], options: Options) -> Report:
    if len(names) != 2:
        raise UsageError("saved profiles are compared in twos; show one with 'ortbench report'")
    report = compare_files(names, options)
    for name in names:
        if (count := len(load_results(name).profiles)) != 1:
            raise UsageError(
                f"{name} holds {plural(count, 'finished profile')}; "
                "give a file that 'ortbench profile' saved for one model"
            )
    return replace(report, kind="profile")
