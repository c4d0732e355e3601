"""The tables that only the HTML page has: every case, and each machine's details."""

from collections.abc import Sequence

from ...core.text import listing, size
from ...results.records import Environment, Result
from ..document import Pairs, Table
from ..figures import (
    figure_cells,
    is_measured,
    metric_cells,
    precision_of,
    rate_titles,
    supported_titles,
)
from ..labels import commit_text, labelled_table, runtime_text, varying


def cases_table(results: Sequence[Result]) -> Table:
    titles = supported_titles(results, "p50", "±", "mean", "min", "p90", "p99", "max")
    titles += rate_titles(results)
    titles += ["CPU (cores)", "memory", "load", "runs", "nodes on CPU"]
    if all(precision_of(result) is None for result in results):
        titles.remove("±")
    figures = (_case_cells(result, titles) for result in results)
    return labelled_table(results, varying(results) or ["model"], figures)


def _case_cells(result: Result, titles: Sequence[str]) -> dict[str, str]:
    if not is_measured(result):
        return {"status": "failed"}
    celsius = result.conditions and result.conditions.hottest_celsius
    return {
        **figure_cells(result, *titles),
        **metric_cells(result, every=True),
        "hottest": f"{celsius:.0f} °C" if celsius else "",
        "status": "verified" if result.verified else "",
        "warnings": ", ".join(notice.code.replace("_", " ") for notice in result.warnings),
    }


def machine_facts(machine: Environment, results: Sequence[Result]) -> Pairs:
    quota, load = machine.cgroup_quota_cores, machine.load_average
    speeds = sorted({khz // 1000 for khz in machine.top_frequencies_khz.values()})
    steady = machine.machine()
    on_machine = [each for each in results if (each.environment or machine).machine() == steady]
    facts = {
        "Host": machine.host + (f" ({machine.target})" if machine.target else ""),
        "CPU": f"{machine.cpu}, {machine.architecture}{', emulated' if machine.emulated else ''}",
        "Cores": f"{machine.physical_cores} physical, {machine.logical_cores} logical, "
        f"{len(machine.available_cores)} available" + (f", a quota of {quota:g}" if quota else ""),
        "Top frequency": f"{listing(speeds)} MHz" if speeds else "",
        "Governor": machine.governor,
        "Memory": size(machine.memory_bytes),
        "System": machine.os,
        "Load average": "" if load is None else f"{load:g}, at the start",
        "Runtime": listing(sorted({runtime_text(each) for each in on_machine if each.runtime})),
        "Versions": listing((f"{name} {each}" for name, each in machine.versions.items()), 20),
        "Date": machine.date,
        "Label": machine.label,
        "Commit": commit_text(machine),
    }
    return Pairs([(name, text) for name, text in facts.items() if text])
