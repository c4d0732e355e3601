"""The labels that tell one case from another."""

import itertools
import re
from collections.abc import Container, Iterable, Mapping, Sequence

from msgspec.structs import asdict

from .. import engines
from ..core.case import Case, Settings, Workload
from ..core.text import duration, plural, shape_text
from ..results.placement import has_idle_pool
from ..results.records import Environment, Result
from .document import Table, table_of

Row = Result | Case
_PHASES = {"decode": "one decode step", "prefill": "the prefill"}
_ABSENT = {"with": "as recorded", "host": "this machine"}  # any other absent label is a default
_DEVICE_LABELS = ("provider-options", "tensors", "graph", "flush-l2")


def setting_text(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, dict):
        return " ".join(f"{key}={item}" for key, item in value.items())
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    if isinstance(value, float):
        return f"{value:g}"
    return "default" if value is None else str(value)


def labels_of(row: Row) -> dict[str, str]:
    workload, result = row.workload, row if isinstance(row, Result) else None
    labels = {"file": result.file} if result and result.file else {}
    has_label = workload.label != workload.model
    labels["model"] = result.model if result and not has_label else workload.label
    labels |= workload.labels()
    if workload.batch:
        labels["batch"] = str(workload.batch)
    labels |= {f"dim {name}": str(size) for name, size in workload.dims.items()}
    labels |= {f"shape {name}": shape_text(shape) for name, shape in workload.shapes.items()}
    labels |= {name.replace("_", "-"): setting_text(v) for name, v in asdict(row.settings).items()}
    labels["pause"] = duration(row.settings.pause_ns) if row.settings.pause else "0"
    labels["tensors"] = row.settings.tensors or "-"
    if not row.settings.threads:
        used = result and result.threads
        labels["threads"] = f"{used} (default)" if used else "default"
    if result and result.runtime and row.settings.runtime == "installed":
        is_usual = engines.find(result.engine).library == engines.default().library
        labels["runtime"] = f"{result.runtime.version} ({'installed' if is_usual else 'default'})"
    elif (
        result and result.runtime and result.runtime.version.startswith(f"{row.settings.runtime}.")
    ):
        labels["runtime"] = result.runtime.version
    elif result and result.runtime and row.settings.runtime.partition(":")[0] == "gpu":
        labels["runtime"] = f"gpu:{result.runtime.version}"
    if result and result.host:
        labels["host"] = result.host
    return labels


def varying(rows: Sequence[Row], without: Container[str] = ()) -> list[str]:
    """The names of the labels whose requested values differ between rows."""
    requested = [labels_of(Case(row.workload, row.settings)) for row in rows]
    for labels, row in zip(requested, rows, strict=True):
        if isinstance(row, Result) and row.file:
            labels |= labels_of(row)
        elif isinstance(row, Result) and row.host:
            labels["host"] = row.host
    for labels in requested:
        if labels["tensors"] == "-":  # on the CPU, so it need not stand out from a GPU's default
            labels["tensors"] = "copied"
    names = dict.fromkeys(name for labels in requested for name in labels if name not in without)
    return [name for name in names if len({labels.get(name) for labels in requested}) > 1]


def column_title(name: str) -> str:
    return name.removeprefix("dim ").removeprefix("shape ")


def commit_text(machine: Environment) -> str:
    states = {True: " with uncommitted changes", None: ", perhaps with uncommitted changes"}
    state = states.get(machine.has_uncommitted_changes, "")
    return f"{machine.commit[:12]}{state}" if machine.commit else ""


def machine_text(machine: Environment) -> str:
    where = f"{machine.host}: " if machine.target else ""
    cores = plural(len(machine.available_cores), "core")
    origin = [machine.label, machine.commit and f"commit {commit_text(machine)}"]
    facts = [machine.cpu, cores, machine.os, machine.date, *filter(None, origin)]
    return where + ", ".join(facts)


def runtime_text(result: Result) -> str:
    library = engines.find(result.engine).library
    return f"{library} {result.runtime.version}" if result.runtime else ""


def shared_conditions(results: Sequence[Result]) -> str:
    """The runtime, threads and any unusual settings that all these results have in common."""
    differing, first = varying(results), results[0]
    runtimes = {runtime_text(result) for result in results if result.runtime}
    threads = {result.threads for result in results if result.threads and not has_idle_pool(result)}
    parts = list(runtimes) if len(runtimes) == 1 else []
    if 1 < len(runtimes) <= 4 and "engine" in differing:
        parts = list(dict.fromkeys(runtime_text(each) for each in results if each.runtime))
    if "engine" not in differing:
        parts.append(f"{first.engine} engine")
    if len(threads) == 1 and "threads" not in differing:
        parts.append(plural(threads.pop(), "thread"))
    if first.cores and all(result.cores == first.cores for result in results):
        parts.append(f"{'cores' if len(first.cores) > 1 else 'core'} {setting_text(first.cores)}")
    defaults = labels_of(Case(Workload(model=""), Settings()))
    if "provider" in differing:
        differing.append("tensors")  # it applies only to the sides that are not on the CPU
    handled = {"phase", "model", "runtime", "engine", "threads", "cores", *differing}
    for name, value in labels_of(first).items():
        if name not in handled and value not in (defaults.get(name), "-"):
            parts.append(f"{column_title(name)} {value}")
    if len(gpus := {result.gpu.name for result in results if result.gpu and result.gpu.name}) == 1:
        parts.append(gpus.pop())
    if first.settings.graph is None and all(
        r.provider and r.provider.replays_graph for r in results
    ):
        parts.append("graph on (default)")
    if first.plan.refill:
        parts.append("inputs refilled")
    if all(result.feedback for result in results):
        parts.append("state fed back")
    return ", ".join(parts) + _decoder_calls_text(results)


def _decoder_calls_text(results: Sequence[Result]) -> str:
    calls = list(dict.fromkeys(each.decoder_call for each in results if each.decoder_call))
    if not calls:
        return ""
    phases = " or ".join(dict.fromkeys(_PHASES.get(call.phase, call.phase) for call in calls))
    sizes = ""
    if len(calls) == 1:
        cache = f" on a cache of {calls[0].cached:,}" if calls[0].cached else ""
        sizes = f" of {plural(calls[0].new, 'token')}{cache}"
    return f"; a decoder's run is {phases}{sizes} ('ortbench generate' times whole answers)"


def shared_folder(rows: Sequence[Row]) -> str:
    """Returns the folder that holds all the models, if there are several. Case names omit it."""
    models = {labels_of(row)["model"] for row in rows}
    folders = zip(*(re.findall(r"[^/\\]*[/\\]", model) for model in models), strict=False)
    shared = itertools.takewhile(lambda parts: len(set(parts)) == 1, folders)
    return "".join(parts[0] for parts in shared) if len(models) > 1 else ""


def _cells(row: Row, names: Sequence[str], folder: str) -> dict[str, str]:
    labels = labels_of(row)
    labels["model"] = labels["model"].removeprefix(folder)
    return {name: labels.get(name, _ABSENT.get(name, "default")) or "none" for name in names}


def labelled_table(
    rows: Sequence[Row], names: Sequence[str], figures: Iterable[Mapping[str, str]]
) -> Table:
    """Builds a table with a column for each label in `names`, followed by the figures."""
    table, folder = table_of(list(figures)), shared_folder(rows)
    cells = [
        [*_cells(row, names, folder).values(), *rest]
        for row, rest in zip(rows, table.rows, strict=True)
    ]
    return Table([*map(column_title, names), *table.header], cells, len(names))


def name_of(result: Result, names: Sequence[str], folder: str = "") -> str:
    cells = _cells(result, names or ["model"], folder)
    parts = [cells.pop("model")] if "model" in cells else []
    if not result.host:
        cells.pop("host", None)
    if swapped := cells.pop("with", None):
        parts.append(f"with {swapped}" if result.workload.replacements else swapped)
    if result.settings.provider == "cpu" and "provider" in cells:
        cells = {name: cell for name, cell in cells.items() if name not in _DEVICE_LABELS}
    cells = {name: cell for name, cell in cells.items() if cell != "-"}
    if "model" in names and cells.get("engine") == engines.for_suffix(result.model).name:
        del cells["engine"]  # the model's suffix implies it
    return " ".join(parts + [f"{column_title(name)}={cell}" for name, cell in cells.items()])


def case_names(results: Sequence[Result], among: Sequence[str] | None = None) -> list[str]:
    """Names each result by the labels that vary, or by those in `among`."""
    names, folder = varying(results) if among is None else among, shared_folder(results)
    return [name_of(result, names, folder) for result in results]


def full_names(results: Sequence[Result]) -> list[str]:
    """Names each result, always including its model, for messages that appear out of context."""
    names = ["model", *varying(results, without=["model"])]
    return [name_of(result, names) for result in results]
