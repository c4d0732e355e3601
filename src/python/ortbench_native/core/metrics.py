"""The table of metrics.

Most metrics are computed from a single block, so that the sides' blocks can be compared in pairs.
"""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple


class Block(NamedTuple):
    """What a worker measured in one turn."""

    samples: memoryview  # of int64 nanoseconds
    median_ns: int
    total_ns: int  # the sum of the samples
    elapsed_ns: int
    cpu_ns: int
    service_ns: int  # the time inside Run; with --rate, the samples also include the queueing time
    runs_per_s: float
    unserved: int = 0
    # The time of each named part of the samples, such as a phase.
    parts: Mapping[str, memoryview] = {}
    # The time of the reference workload, which runs after some blocks.
    reference_ns: int | None = None
    pause_cpu_ns: int | None = None  # what spinning threads used in the pauses of --pause

    @property
    def runs(self) -> int:
        return len(self.samples)


Need = Literal["generation", "device", "pause", "saved results"]


class Metric(NamedTuple):
    name: str
    title: str
    unit: str  # "ns" and "bytes" are scaled for reading; any other is shown as it is
    of_block: Callable[[Block], float | None]  # None where the block did not measure it
    higher_is_better: bool = False
    in_sweeps: bool = True  # False where a sweep's table has a similar column already
    # The metric from which this one is derived, and which is compared in its place.
    follows: str | None = None
    needs: Need | None = None  # what a comparison requires in order to use this metric


def mean_of_part(name: str) -> Callable[[Block], float | None]:
    return lambda block: sum(block.parts[name]) / block.runs if name in block.parts else None


def _encoder_ns(block: Block) -> float | None:
    return mean_of_part("encoder")(block) or None


def _step_ns(block: Block) -> float | None:
    return sum(steps) / len(steps) if (steps := block.parts.get("step")) else None


def _pause_cpu_ns(block: Block) -> float | None:
    return None if block.pause_cpu_ns is None else block.pause_cpu_ns / block.runs


def _not_per_block(block: Block) -> None:
    return None


def _result_metric(
    name: str, title: str, unit: str, follows: str | None = None, needs: Need | None = None
) -> Metric:
    """Makes a metric that is computed from a whole result, and not from a single block."""
    is_rate = unit.endswith(("/s", "streams"))
    return Metric(name, title, unit, _not_per_block, is_rate, follows=follows, needs=needs)


# A result stores these three in fields of their own, so these entries are used only for
# comparisons.
MEDIAN = Metric("median", "Median", "ns", lambda block: block.median_ns)
MEAN = Metric("mean", "Mean", "ns", lambda block: block.total_ns / block.runs)
TIME_PER_ITEM = Metric("time_per_item", "Time per item", "ns", lambda block: 1e9 / block.runs_per_s)

MAX_RATE = _result_metric("max_rate_per_s", "Highest rate", "arrivals/s", needs="saved results")

# Each fresh process gives one value of these. A result has a field for the median of each.
LOAD = _result_metric("load_ns", "Load time", "ns")
FIRST_RUN = _result_metric("first_run_ns", "First run", "ns")
COLD_START = _result_metric("cold_start_ns", "Cold start", "ns")
PEAK_MEMORY = _result_metric("peak_memory_bytes", "Peak memory", "bytes")
KEPT_MEMORY = _result_metric("kept_memory_bytes", "Kept memory", "bytes")
PROCESS_METRICS = (LOAD, FIRST_RUN, COLD_START, PEAK_MEMORY, KEPT_MEMORY)

# A result records each of these that its blocks measured, and every view shows it.
METRICS = (
    Metric(
        "cpu_ns", "CPU time per run", "ns", lambda block: block.cpu_ns / block.runs, in_sweeps=False
    ),
    Metric("pause_cpu_ns", "CPU time per pause", "ns", _pause_cpu_ns, needs="pause"),
    Metric("enqueue_ns", "Enqueue time", "ns", mean_of_part("enqueue"), needs="device"),
    Metric("h2d_ns", "Copy to the GPU", "ns", mean_of_part("h2d"), needs="device"),
    Metric("compute_ns", "GPU compute time", "ns", mean_of_part("compute"), needs="device"),
    Metric("d2h_ns", "Copy from the GPU", "ns", mean_of_part("d2h"), needs="device"),
    Metric("ttft_ns", "Time to first token", "ns", mean_of_part("first_token"), needs="generation"),
    Metric("encoder_ns", "Encoder time", "ns", _encoder_ns, needs="generation"),
    Metric("decode_step_ns", "Decode step time", "ns", _step_ns, needs="generation"),
    _result_metric("decode_step_p50_ns", "Decode step p50", "ns", needs="generation"),
    _result_metric("decode_step_p99_ns", "Decode step p99", "ns", needs="generation"),
    _result_metric("prefill_tokens_per_s", "Prefill rate", "tokens/s", "ttft_ns"),
    _result_metric("decode_tokens_per_s", "Decode rate", "tokens/s", "decode_step_ns"),
    _result_metric("real_time_factor", "Real-time factor", "", "mean"),
    _result_metric("streams_per_core", "Live streams per core", "streams", "cpu_ns"),
    MAX_RATE,
    _result_metric("gpu_memory_bytes", "GPU memory", "bytes", needs="saved results"),
    _result_metric("energy_j", "Energy per run", "J", needs="saved results"),
    _result_metric("energy_per_token_j", "Energy per token", "J", needs="saved results"),
)


def is_of_blocks(name: str) -> bool:
    metric = named(name)
    return metric is not None and metric.of_block is not _not_per_block


def named(name: str) -> Metric | None:
    """Returns the metric with this name, or None. Percentiles have no entry in the table."""
    every = (MEDIAN, MEAN, TIME_PER_ITEM, *PROCESS_METRICS, *METRICS)
    return next((each for each in every if each.name == name), None)


def is_of_processes(name: str) -> bool:
    return any(each.name == name for each in PROCESS_METRICS)


def is_memory(name: str) -> bool:
    """Returns whether this is a process's memory, which does not depend on the machine's speed."""
    return name in (PEAK_MEMORY.name, KEPT_MEMORY.name)


def is_higher_better(name: str) -> bool:
    return any(each.higher_is_better for each in METRICS if each.name == name)
