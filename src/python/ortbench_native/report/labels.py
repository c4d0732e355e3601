"""What tells one case from another."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence

from msgspec.structs import asdict

from .. import engines
from ..core.case import Case, Settings, Workload
from ..core.text import plural, shape_text
from ..records import Environment, Result

Row = Result | Case


def setting_text(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, dict):
        return " ".join(f"{key}={item}" for key, item in value.items())
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return "default" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def _workload_labels(workload: Workload) -> dict[str, str]:
    labels = workload.labels()
    labels |= {"batch": str(workload.batch)} if workload.batch else {}
    labels |= {f"dim {name}": str(size) for name, size in workload.dims.items()}
    return labels | {f"shape {name}": shape_text(shape) for name, shape in workload.shapes.items()}


def labels_of(row: Row) -> dict[str, str]:
    settings = {name.replace("_", "-"): setting_text(v) for name, v in asdict(row.settings).items()}
    model = row.workload.model
    settings["threads"] = str(row.settings.threads or "default")
    settings["tensors"] = row.settings.tensors or "-"
    if isinstance(row, Result):
        model = row.model
        if row.threads and not row.settings.threads:
            settings["threads"] = f"{row.threads} (default)"
        if row.runtime and row.settings.runtime == "installed":
            settings["runtime"] = f"{row.runtime.version} (installed)"
    if row.workload.label != row.workload.model:
        model = row.workload.label
    origin = {"file": row.file} if isinstance(row, Result) and row.file else {}
    host = {"host": row.host} if isinstance(row, Result) and row.host else {}
    return {**origin, "model": model, **_workload_labels(row.workload), **settings, **host}


def varying(rows: Sequence[Row]) -> list[str]:
    """The labels that were asked for differently, in their usual order."""
    asked = [labels_of(Case(row.workload, row.settings)) for row in rows]
    for labels, row in zip(asked, rows, strict=True):
        if isinstance(row, Result) and row.file:
            labels |= labels_of(row)
        elif isinstance(row, Result) and row.host:
            labels["host"] = row.host
    names = dict.fromkeys(name for labels in asked for name in labels)
    return [name for name in names if len({labels.get(name) for labels in asked}) > 1]


def fallback_text(result: Result) -> str:
    """How many nodes a provider left to the CPU."""
    provider = result.provider
    if provider is None or provider.cpu_nodes is None:
        return ""
    return f"{provider.cpu_nodes:,} of {sum(provider.nodes.values()):,}"


def column_title(name: str) -> str:
    return name.removeprefix("dim ").removeprefix("shape ")


def machine_text(machine: Environment) -> str:
    where = f"{machine.host}: " if machine.target else ""
    cores = plural(len(machine.available_cores), "core")
    return f"{where}{machine.cpu}, {cores}, {machine.os}, {machine.date}"


def shared_conditions(results: Sequence[Result]) -> str:
    """The runtime, threads and any unusual settings that all these results have in common."""
    differing, first = varying(results), results[0]
    versions = {result.runtime.version for result in results if result.runtime}
    threads = {result.threads for result in results if result.threads}
    library = engines.find(first.engine).library
    parts = [f"{library} {versions.pop()}"] if len(versions) == 1 else []
    if "engine" not in differing:
        parts.append(f"{first.engine} engine")
    if len(threads) == 1 and "threads" not in differing:
        parts.append(plural(threads.pop(), "thread"))
    if first.cores and all(result.cores == first.cores for result in results):
        parts.append(f"core{'s' * (len(first.cores) > 1)} {setting_text(first.cores)}")
    usual = labels_of(Case(Workload(model=""), Settings()))
    said = {"model", "runtime", "engine", "threads", "cores", *differing}
    for name, value in labels_of(first).items():
        if name not in said and value != usual.get(name):
            parts.append(f"{column_title(name)} {value}")
    return ", ".join(parts + ["inputs refilled"] * first.plan.refill)


def label_columns(rows: Sequence[Row], names: Sequence[str]) -> tuple[list[list[str]], str]:
    """The cells under `names`, and the folder that was cut from the front of every model."""
    labels = [labels_of(row) for row in rows]
    models = [each["model"] for each in labels]
    folders = zip(*(re.findall(r"[^/\\]*[/\\]", model) for model in models), strict=False)
    shared = itertools.takewhile(lambda parts: len(set(parts)) == 1, folders)
    folder = "".join(parts[0] for parts in shared) if len(set(models)) > 1 else ""
    for each in labels:
        each["model"] = each["model"][len(folder) :]
    return [[each.get(name, "-") for name in names] for each in labels], folder


def name_of(
    result: Result, names: Sequence[str], shortened: Mapping[str, str] | None = None
) -> str:
    labels = labels_of(result) | dict(shortened or {})
    parts = [labels["model"]] if "model" in names or not names else []
    others = (name for name in names if name != "model" and (name != "host" or result.host))
    return " ".join(parts + [f"{column_title(name)}={labels.get(name, '-')}" for name in others])


def case_names(results: Sequence[Result], among: Sequence[str] | None = None) -> list[str]:
    """By the labels that vary, or those in `among`, without a folder that all models share."""
    names = list(varying(results) if among is None else among) or ["model"]
    rows = label_columns(results, names)[0]
    return [
        name_of(result, names, dict(zip(names, cells, strict=True)))
        for result, cells in zip(results, rows, strict=True)
    ]
