"""One result in detail."""

from collections.abc import Iterator, Sequence

from ...core.text import duration, figure, listing, plural, shape_text
from ...results.records import Conditions, Gpu, Input, Output, Provider, Result
from ...stats.distribution import bin_width
from ...stats.stopping import BUDGET_NS
from ..document import Histogram, Pairs, Part, Table, table_of
from ..figures import (
    FEWEST_RUNS_FOR_A_HISTOGRAM,
    NO_INTERVAL,
    amount,
    fallback_text,
    few_runs_note,
    figure_cells,
    latency_of,
    metric_title,
    percentile_text,
    precision_of,
    supported_titles,
    tail_text,
)
from ..folding import fold_rows
from .engines import engine_table, loop_note
from .memory import growth, memory_figures
from .recording import application, models_table
from .shapes import guess_note

_BARS = 10
_STOP_REASONS = {
    "precise": "stopped because the median is precise",
    "decided": "stopped because the verdict is clear",
    "budget": f"stopped because the budget of {BUDGET_NS / 1e9:g} timed seconds ended",
    "runs": "stopped at --runs",
    "duration": "stopped at --duration",
    "other_side_failed": "stopped because another side failed",
    "interrupted": "interrupted",
}
_TENSOR_PLACEMENTS = {
    "copied": "in host memory; any copies to the device and back are in the time",
    "pinned": "in pinned host memory; the copies to the device and back are in the time",
    "resident": "resident on the device; the time has no copies, and waits for the work",
}


def _port_cells(port: Input | Output) -> tuple[str, str, str]:
    dtype = port.dtype if port.kind == "tensor" else f"{port.kind} {port.dtype}".strip()
    return port.name, dtype, "-" if port.shape is None else shape_text(port.shape)


def inputs_table(inputs: Sequence[Input]) -> Table:
    rows = []
    for each in inputs:
        name, dtype, shape = _port_cells(each)
        mark = " (guessed)" if each.guessed else ""
        rows.append((name, dtype, shape + mark, each.values, each.reason))
    return Table(("input", "type", "shape", "values", "why"), fold_rows(rows), title="Inputs")


def detail(result: Result) -> Iterator[Part]:
    if result.inputs:
        yield inputs_table(result.inputs)
        yield from guess_note([result])
    if result.recording:
        yield from application(result)
        yield models_table(result)
    else:
        rows = [(*_port_cells(output), _buffer_text(output, result)) for output in result.outputs]
        yield Table(("output", "type", "shape", "buffer"), fold_rows(rows), title="Outputs")
    yield Pairs(list(all_figures(result)))
    titles = "mean", "stddev", "min", "p50", "p90", "p95", "p99", "p99.9", "max"
    cells = figure_cells(result, *supported_titles([result], *titles))
    yield table_of([cells], 0).titled("Latency")
    yield from few_runs_note([result], "p50")
    if len(result.histogram) > 2 and result.runs >= FEWEST_RUNS_FOR_A_HISTOGRAM:
        yield Histogram(_bars(result.histogram, latency_of(result).p95))
    yield from growth(result)
    yield from engine_table([result])
    yield from loop_note([result])


def _buffer_text(output: Output, result: Result) -> str:
    if output.name in result.feedback:
        return "fed back to the next run"
    return "reused" if output.reused else "allocated by each run"


def sampled_text(result: Result) -> str:
    processes = plural(len(result.processes), "process", "processes")
    warmup = plural(sum(process.warmup_runs for process in result.processes), "warm-up run")
    return (
        f"{plural(result.runs, 'run')} in {duration(result.timed_ns)} over {processes}, after "
        f"{warmup}; {_STOP_REASONS.get(result.stop_reason or '', result.stop_reason)}"
    )


def all_figures(result: Result) -> Iterator[tuple[str, str]]:
    precision = precision_of(result)
    margin = (
        f" ({NO_INTERVAL})" if precision is None else f" ± {precision:.1%} (95%, across processes)"
    )
    if result.load:
        yield "Tail", tail_text(result, "p99") + ", with the wait in the queue"
    yield "Median", percentile_text(result, "p50") + margin
    if result.per_item_ns is not None and not (result.recording or result.load):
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
        yield "Tensors", _tensors_text(result.settings.tensors, result.provider)
    if result.gpu and (text := _gpu_text(result.gpu)):
        yield "GPU", text
    yield "Load time", duration(result.load_ns or 0)
    yield "First run", duration(result.first_run_ns or 0)
    if result.cold_start_ns:
        yield "Cold start", f"{duration(result.cold_start_ns)}, with loading the runtime"
    if result.new_shape_ns is not None:
        yield "New shape", f"{duration(result.new_shape_ns)} for its first run, which is not timed"
    yield "CPU use", f"{result.cpu_cores or 0:.2f} cores"
    for name, metric in result.metrics.items():
        ends = " to ".join(amount(end, metric.unit) for end in metric.interval or ())
        interval = f" (95% interval {ends})" if ends else ""
        yield metric_title(name), amount(metric.value, metric.unit) + interval
    if chunk := result.workload.chunk:
        worst = latency_of(result).max
        share = f"{worst / 1e9 / chunk:.1%} of its {duration(chunk * 1e9)}"
        yield "Worst chunk", f"{duration(worst)}, which is {share}"
    yield from memory_figures(result)
    if result.conditions:
        yield "Device", _conditions_text(result.conditions)
    if result.verified and not result.data_sets:
        yield "Outputs", "match the recorded ones" if result.recording else "match Paddle's own"
    if result.data_sets:
        checked = "outputs verified" if result.verified else "no expected outputs"
        shown = ", cycled (the first is shown)" if result.data_sets > 1 else ""
        yield "Data", f"{plural(result.data_sets, 'set')}{shown}; {checked}"
    yield "Sampled", sampled_text(result)
    yield "Clock cost", f"{duration(result.clock_ns or 0)} per sample, not subtracted"


def _tensors_text(tensors: str, provider: Provider) -> str:
    if tensors == "resident" and (copies := sum(provider.copy_nodes.values())):
        return (
            "resident on the device, except what nodes on the CPU read or write; the time has "
            f"the {plural(copies, 'copy', 'copies')} that those need"
        )
    return _TENSOR_PLACEMENTS.get(tensors, tensors)


def _gpu_text(gpu: Gpu) -> str:
    top = f" of {gpu.max_clock_mhz:,}" if gpu.max_clock_mhz else ""
    facts = [
        gpu.name,
        gpu.driver and f"driver {gpu.driver}",
        gpu.clock_mhz and f"{gpu.clock_mhz:,}{top} MHz",
        gpu.celsius and f"{gpu.celsius} °C",
        gpu.power_w and f"{gpu.power_w:.0f} W",
    ]
    return listing(filter(None, facts))


def _conditions_text(state: Conditions) -> str:
    parts = []
    if state.start_celsius and state.hottest_celsius:
        parts.append(f"{state.start_celsius:.0f} °C before, {state.hottest_celsius:.0f} °C at most")
    if speeds := sorted({khz // 1000 for khz in state.frequencies_khz.values()}):
        parts.append(f"cores at {listing(speeds)} MHz just after timing")
    return "; ".join(parts) or "no temperature or frequency can be read"


def _bars(histogram: Sequence[tuple[int, int]], p95: int) -> list[tuple[str, int]]:
    """Regroups the histogram into labelled bars of equal width, plus one bar for the tail.

    Without that last bar, a long tail would squeeze most of the samples into a few bars.
    """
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
    """Formats the bins' edges, with as many decimals as it takes to tell them apart."""
    units = ((1e9, "s"), (1e6, "ms"), (1e3, "µs"), (1, "ns"))
    scale, unit = next((pair for pair in units if edges[0] >= pair[0]), units[-1])
    decimals = next((n for n in range(9) if (edges[1] - edges[0]) / scale * 10**n >= 1), 9)
    return [f"{edge / scale:.{decimals}f} {unit}" for edge in edges]
