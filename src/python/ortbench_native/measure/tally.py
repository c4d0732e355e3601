"""Adds up a side's blocks, process by process."""

import math
import time
from collections import Counter, defaultdict
from statistics import median_low
from typing import NamedTuple

from ..core import metrics
from ..core.metrics import Block
from ..results.records import Process
from ..stats.distribution import Distribution, Histogram

_TIMELINE_POINTS = 24

Point = tuple[int, int]  # milliseconds since the case began, and a block's median


class Footprint(NamedTuple):
    """The resident memory of one process, without our copies of the data."""

    base_bytes: int
    loaded_bytes: int
    peak_memory_bytes: int
    kept_memory_bytes: int
    private_bytes: int


class ProcessTally:
    def __init__(self, load_ns: int, first_run_ns: int, cold_start_ns: int | None = None) -> None:
        self.load_ns, self.first_run_ns, self.cold_start_ns = load_ns, first_run_ns, cold_start_ns
        self.samples = Distribution()
        self.timed_ns = self.warmup_runs = self.peak_memory = 0
        self.warmup_timeline: list[Point] = []
        self.timeline: list[Point] = []
        self.references_ns: list[int] = []
        self.metric_sums: dict[str, float] = defaultdict(float)  # blocks are weighted by their runs
        self.metric_runs = Counter[str]()

    def record(self) -> Process:
        return Process(
            load_ns=self.load_ns,
            first_run_ns=self.first_run_ns,
            cold_start_ns=self.cold_start_ns,
            warmup_runs=self.warmup_runs,
            runs=self.samples.count,
            median_ns=self.samples.percentile(0.5),
            mean_ns=self.samples.total / self.samples.count,
            reference_ns=median_low(self.references_ns) if self.references_ns else None,
            peak_memory_bytes=self.peak_memory,
            warmup_timeline=_downsampled(self.warmup_timeline),
            timeline=_downsampled(self.timeline),
        )


def _downsampled(points: list[Point]) -> tuple[Point, ...]:
    stride = max(math.ceil(len(points) / _TIMELINE_POINTS), 1)
    return tuple(points[::stride])


class Tally:
    def __init__(self) -> None:
        self.samples = Distribution()
        self.processes: list[Process] = []
        self.histograms: list[Histogram] = []  # one for each process
        self.footprints: list[Footprint] = []
        self.current = ProcessTally(0, 0)
        self.metrics: dict[str, list[float]] = defaultdict(list)  # one value for each process
        self.timed_ns = self.cpu_ns = self.pause_cpu_ns = self.service_ns = self.unserved = 0
        self.busy_s = 0.0
        self._began_ns = time.monotonic_ns()

    def add_warmup(self, block: Block) -> None:
        self.current.warmup_runs += block.runs
        self.current.warmup_timeline.append(self._point(block, time.monotonic_ns()))

    def add(self, block: Block, ended_ns: int) -> None:
        """Adds a timed block. `ended_ns` is a reading of the monotonic clock."""
        process, runs = self.current, block.runs
        process.timeline.append(self._point(block, ended_ns))
        process.samples.add(block.samples)
        process.timed_ns += block.elapsed_ns
        if block.reference_ns:
            process.references_ns.append(block.reference_ns)
        for metric in metrics.METRICS:
            if (value := metric.of_block(block)) is not None:
                process.metric_sums[metric.name] += value * runs
                process.metric_runs[metric.name] += runs
        self.timed_ns += block.elapsed_ns
        self.cpu_ns += block.cpu_ns
        self.pause_cpu_ns += block.pause_cpu_ns or 0
        self.service_ns += block.service_ns
        self.unserved += block.unserved
        self.busy_s += runs / block.runs_per_s
        self.samples.add(block.samples)

    def end_process(self) -> None:
        process, self.current = self.current, ProcessTally(0, 0)
        if process.samples.count:
            self.processes.append(process.record())
            self.histograms.append(process.samples.histogram())
            for name, runs in process.metric_runs.items():
                self.metrics[name].append(process.metric_sums[name] / runs)

    def process_values(self, metric: str) -> list[int | None]:
        """Returns each round's value of a metric that a process has once."""
        records = self.footprints if metrics.is_memory(metric) else self.processes
        return [getattr(each, metric) for each in records]

    def medians(self) -> list[int]:
        return [process.median_ns for process in self.processes]

    def _point(self, block: Block, ended_ns: int) -> Point:
        return (ended_ns - self._began_ns) // 1_000_000, block.median_ns
