"""One result in detail, or many in a table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...analysis.distribution import SAMPLES_BEYOND_A_PERCENTILE, bin_width
from ...analysis.stopping import BUDGET_NS
from ...core.case import Case
from ...core.text import duration, figure, listing, plural, shape_text, size
from ...records import PERCENTILES, Conditions, Input, Output, Result
from ..document import Histogram, Line, Pairs, Part, Table
from ..labels import (
    case_names,
    column_title,
    fallback_text,
    label_columns,
    labels_of,
    name_of,
    shared_conditions,
    varying,
)

_BARS = 10
_STOPS = {
    "precise": "stopped because the median is precise",
    "decided": "stopped because the verdict is clear",
    "budget": f"stopped because the budget of {BUDGET_NS / 1e9:g} timed seconds ended",
    "runs": "stopped at --runs",
    "duration": "stopped at --duration",
    "other_side_failed": "stopped because another side failed",
    "interrupted": "interrupted",
}
_TENSORS = {
    "copied": "in host memory; any copies to the device and back are in the time",
    "resident": "resident on the device; the time has no copies, and waits for the work",
}
UNSUPPORTED_NOTE = Line(
    f"* Too few runs for this percentile: under {SAMPLES_BEYOND_A_PERCENTILE} lie beyond it.",
    "note",
)


def percentile_text(result: Result, name: str) -> str:
    return duration(getattr(result.latency_ns, name)) + "*" * (
        name in result.unsupported_percentiles
    )


def _type_text(port: Input | Output) -> str:
    return port.dtype if port.kind == "tensor" else f"{port.kind} {port.dtype}".strip()


def _shape_text(port: Input | Output) -> str:
    return "-" if port.shape is None else shape_text(port.shape)


def inputs_table(inputs: Sequence[Input]) -> Table:
    rows = [(i.name, _type_text(i), _shape_text(i), i.values, i.reason) for i in inputs]
    return Table(("input", "type", "shape", "values", "why"), rows)


def detail(result: Result) -> Iterator[Part]:
    latency = result.latency_ns
    assert latency is not None
    yield Line(result.model, "title")
    yield Line(shared_conditions([result]), "note")
    if result.inputs:
        yield inputs_table(result.inputs)
    rows = [
        (o.name, _type_text(o), _shape_text(o), "reused" if o.reused else "allocated by each run")
        for o in result.outputs
    ]
    yield Table(("output", "type", "shape", "buffer"), rows)
    yield Pairs(list(_figures(result)))
    spread = "-" if latency.stddev is None else duration(latency.stddev)
    percentiles = [percentile_text(result, name) for name in PERCENTILES]
    cells = [
        duration(latency.mean),
        spread,
        duration(latency.min),
        *percentiles,
        duration(latency.max),
    ]
    header = ("mean", "stddev", "min", "p50", "p90", "p95", "p99", "p99.9", "max")
    yield Table(header, [cells], 0)
    if result.unsupported_percentiles:
        yield UNSUPPORTED_NOTE
    if len(result.histogram) > 2:
        yield Histogram(_bars(result.histogram, latency.p95))


def _figures(result: Result) -> Iterator[tuple[str, str]]:
    precision = result.median_precision
    margin = "" if precision is None else f" ± {precision:.1%} (95%, across processes)"
    yield "Median", percentile_text(result, "p50") + margin
    if result.per_item_ns is not None:
        varies = "batch varies by data set" if result.data_sets > 1 else "no batch axis"
        batch = f"batch {result.batch}" if result.batch else varies
        yield "Per item", f"{duration(result.per_item_ns)} (mean; {batch})"
    items = f", {figure(result.items_per_s or 0)} items/s" if (result.batch or 1) > 1 else ""
    yield "Throughput", f"{figure(result.throughput_per_s or 0)} runs/s{items}"
    if load := result.load:
        state = "OVERLOADED" if load.overloaded else f"{load.utilisation:.0%} utilised"
        yield "Load", (
            f"{state}; mean {duration(load.service_mean_ns)} in Run, the rest is queueing"
            + (f"; {load.unserved:,} arrivals were never served" if load.unserved else "")
        )  # fmt: skip
    if result.provider and result.settings.tensors:
        where = f" on {result.provider.device}" if result.provider.device else ""
        yield "Provider", f"{result.provider.name}{where}; {fallback_text(result)} nodes on the CPU"
        yield "Tensors", _TENSORS.get(result.settings.tensors, result.settings.tensors)
    yield "Load time", duration(result.load_ns or 0)
    yield "First run", duration(result.first_run_ns or 0)
    yield "CPU use", f"{result.cpu_cores or 0:.2f} cores"
    yield "Peak memory", size(result.peak_memory_bytes or 0)
    if result.conditions:
        yield "Device", _conditions_text(result.conditions)
    if result.verified and not result.data_sets:
        yield "Outputs", "match Paddle's own"
    if result.data_sets:
        checked = "outputs verified" if result.verified else "no expected outputs"
        shown = ", cycled (the first is shown)" if result.data_sets > 1 else ""
        yield "Data", f"{plural(result.data_sets, 'set')}{shown}; {checked}"
    processes = plural(len(result.processes), "process", "processes")
    warmup = plural(sum(process.warmup_runs for process in result.processes), "warm-up run")
    yield "Sampled", (
        f"{plural(result.runs, 'run')} in {duration(result.timed_ns)} over {processes}, after "
        f"{warmup}; {_STOPS.get(result.stop_reason or '', result.stop_reason)}"
    )  # fmt: skip
    yield "Clock cost", f"{duration(result.clock_ns or 0)} a sample, not subtracted"


def _conditions_text(state: Conditions) -> str:
    parts = []
    if state.start_celsius and state.hottest_celsius:
        parts.append(f"{state.start_celsius:.0f} °C before, {state.hottest_celsius:.0f} °C at most")
    if speeds := sorted({khz // 1000 for khz in state.frequencies_khz.values()}):
        parts.append(f"cores at {listing(speeds)} MHz just after timing")
    return "; ".join(parts) or "no temperature or frequency can be read"


def _bars(histogram: Sequence[tuple[int, int]], p95: int) -> list[tuple[str, int]]:
    """Even bins over the bulk, and one for the tail, which would otherwise flatten them."""
    values = sorted({value for value, _ in histogram})
    low = values[0]
    bulk = [value for value in values if value <= low + 1.5 * (p95 - low)] or values[:1]
    width = bin_width([histogram], low, bulk[-1], _BARS)
    counts = [0] * ((bulk[-1] - low) // width + 1)
    tail = 0
    for value, count in histogram:
        if (index := (value - low) // width) < len(counts):
            counts[index] += count
        else:
            tail += count
    edges = [low + index * width for index in range(len(counts) + 1)]
    labels = _edge_labels(edges)
    bars = list(zip(labels, counts, strict=False))
    return [*bars, (f"≥ {labels[-1]}", tail)] if tail else bars


def _edge_labels(edges: Sequence[int]) -> list[str]:
    """With as many digits as tell the edges apart."""
    units = ((1e9, "s"), (1e6, "ms"), (1e3, "µs"), (1, "ns"))
    scale, unit = next((pair for pair in units if edges[0] >= pair[0]), units[-1])
    decimals = next((n for n in range(9) if (edges[1] - edges[0]) / scale * 10**n >= 1), 9)
    return [f"{edge / scale:.{decimals}f} {unit}" for edge in edges]


def sweep(results: Sequence[Result]) -> Iterator[Part]:
    names = varying(results) or ["model"]
    cells, folder = label_columns(results, names)
    failed = sum(result.status != "ok" for result in results)
    subject = results[0].model if "model" not in names else folder
    count = plural(len(results), "case") + (f", {failed:,} failed" if failed else "")
    yield Line(f"{subject}: {count}" if subject else count, "title")
    yield Line(shared_conditions(results), "note")
    figures = [_sweep_figures(result) for result in results]
    columns = list(dict.fromkeys(name for row in figures for name in row))
    if not any((result.batch or 1) > 1 for result in results):
        columns = [name for name in columns if name != "items/s"]
    columns.sort(key=lambda name: name == "status")
    rows = [
        [*labels, *(row.get(name, "") for name in columns)]
        for labels, row in zip(cells, figures, strict=True)
    ]
    yield Table([*map(column_title, names), *columns], rows, len(names))
    if any("p99" in result.unsupported_percentiles for result in results):
        yield UNSUPPORTED_NOTE


def _sweep_figures(result: Result) -> dict[str, str]:
    if result.status != "ok" or result.latency_ns is None:
        return {"status": "failed"}
    figures = {
        "p50": percentile_text(result, "p50"),
        "±": "-" if result.median_precision is None else f"{result.median_precision:.1%}",
        "p99": percentile_text(result, "p99"),
        "runs/s": figure(result.throughput_per_s or 0),
        "items/s": figure(result.items_per_s or 0),
        "CPU": f"{result.cpu_cores or 0:.1f}",
        "memory": size(result.peak_memory_bytes or 0),
    }
    if fallback := fallback_text(result):
        figures["nodes on CPU"] = fallback
    if result.load and result.load.overloaded:
        return figures | {"status": "overload"}
    return figures | ({"status": "verified"} if result.verified else {})


def planned(cases: Sequence[Case]) -> Iterator[Part]:
    asked = [name for name in labels_of(cases[0]) if name.startswith(("batch", "dim ", "shape "))]
    names = list(dict.fromkeys(["model", *asked, *varying(cases)]))
    labels = [labels_of(case) for case in cases]
    yield Line(plural(len(cases), "case"), "title")
    yield Table([*map(column_title, names)], [[each[name] for name in names] for each in labels])


def problems(results: Sequence[Result], name_warnings: bool) -> Iterator[Line]:
    """Every failure, and each kind of warning once."""
    names = varying(results)
    by_code: dict[str, list[tuple[str, str]]] = {}
    for result, name in zip(results, case_names(results), strict=True):
        for notice in result.warnings:
            by_code.setdefault(notice.code, []).append((name, notice.message))
    for (first, message), *others in by_code.values():
        where = f"{first}: " if len(results) > 1 and name_warnings else ""
        also = f" (also {listing((name for name, _ in others), 3)})" if others else ""
        yield Line(f"warning: {where}{message}{also}", "warning")
    for result in results:
        if result.status != "ok":
            yield Line(f"error: {name_of(result, names)}: {result.error}", "error")
