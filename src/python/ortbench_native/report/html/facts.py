"""The page's own tables: every case, and the machines."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...core.text import duration, figure, listing, size
from ...records import Environment, Result
from ..document import Pairs, Table
from ..labels import column_title, fallback_text, label_columns, varying
from ..sections.results import percentile_text


def _figures(result: Result) -> dict[str, str]:
    if result.status != "ok" or (latency := result.latency_ns) is None:
        return {"status": "failed"}
    precision, heat = (
        result.median_precision,
        result.conditions and result.conditions.hottest_celsius,
    )
    return {
        "p50": percentile_text(result, "p50"),
        "±": "" if precision is None else f"{precision:.1%}",
        "mean": duration(latency.mean),
        "min": duration(latency.min),
        **{name: percentile_text(result, name) for name in ("p90", "p99")},
        "max": duration(latency.max),
        "runs/s": figure(result.throughput_per_s or 0),
        "items/s": figure(result.items_per_s or 0) if (result.batch or 1) > 1 else "",
        "CPU (cores)": f"{result.cpu_cores or 0:.2f}",
        "memory": size(result.peak_memory_bytes or 0),
        "load": duration(result.load_ns or 0),
        "runs": f"{result.runs:,}",
        "nodes on CPU": fallback_text(result),
        "hottest": f"{heat:.0f} °C" if heat else "",
        "status": ", ".join(
            ["verified"] * bool(result.verified) + [notice.code for notice in result.warnings]
        ),
    }


def cases_table(results: Sequence[Result]) -> Table:
    names, rows = varying(results) or ["model"], list(map(_figures, results))
    if any(row.get("items/s") for row in rows):
        for row, result in zip(rows, results, strict=True):
            row["items/s"] = figure(result.items_per_s or 0) if "p50" in row else ""
    titles = [title for title in max(rows, key=len) if any(row.get(title) for row in rows)]
    cells = [
        [*labels, *(row.get(title, "") for title in titles)]
        for labels, row in zip(label_columns(results, names)[0], rows, strict=True)
    ]
    return Table([*map(column_title, names), *titles], cells, len(names))


def machine_facts(machine: Environment, results: Sequence[Result]) -> Pairs:
    return Pairs([(name, text) for name, text in _machine_facts(machine, results) if text])


def _machine_facts(machine: Environment, results: Sequence[Result]) -> Iterator[tuple[str, str]]:
    yield "Host", machine.host + (f" ({machine.target})" if machine.target else "")
    yield "CPU", f"{machine.cpu}, {machine.architecture}" + ", emulated" * machine.emulated
    quota = machine.cgroup_quota_cores
    yield "Cores", (
        f"{machine.physical_cores} physical, {machine.logical_cores} logical, "
        f"{len(machine.available_cores)} available" + (f", a quota of {quota:g}" if quota else "")
    )  # fmt: skip
    speeds = sorted({khz // 1000 for khz in machine.top_frequencies_khz.values()})
    yield "Top frequency", f"{listing(speeds)} MHz" if speeds else ""
    yield "Governor", machine.governor or ""
    yield "Memory", size(machine.memory_bytes)
    yield "System", machine.os
    yield "Load average", f"{machine.load_average:g}, at the start"
    own = [each for each in results if each.environment is None or each.host == machine.host]
    runtimes = {
        f"{'PyTorch' if runtime.library == 'torch' else 'ONNX Runtime'} {runtime.version}"
        for result in own
        if (runtime := result.runtime)
    }
    yield "Runtime", listing(sorted(runtimes))
    yield "Versions", listing((f"{name} {each}" for name, each in machine.versions.items()), 20)
    yield "Date", machine.date
