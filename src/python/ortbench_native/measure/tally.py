"""Adds up a case's blocks, process by process."""

from __future__ import annotations

import time
from typing import Any

from ..analysis.distribution import Distribution, median, unsupported_percentiles
from ..analysis.intervals import median_precision
from ..core.case import Settings
from ..records import Load, Process
from ..workers.worker import Block

_TIMELINE_POINTS = 24
_OVERLOADED_FROM = 0.98

Point = tuple[int, int]


class ProcessTally:
    def __init__(self, load_ns: int, first_run_ns: int) -> None:
        self.load_ns, self.first_run_ns = load_ns, first_run_ns
        self.samples = Distribution()
        self.timed_ns = self.warmup_runs = self.peak_memory = 0
        self.warmup_timeline: list[Point] = []
        self.timeline: list[Point] = []

    def record(self) -> Process:
        return Process(
            load_ns=self.load_ns,
            first_run_ns=self.first_run_ns,
            warmup_runs=self.warmup_runs,
            runs=self.samples.count,
            median_ns=self.samples.percentile(0.5),
            peak_memory_bytes=self.peak_memory,
            warmup_timeline=_thinned(self.warmup_timeline),
            timeline=_thinned(self.timeline),
        )


def _thinned(points: list[Point]) -> tuple[Point, ...]:
    return tuple(points[:: -(-len(points) // _TIMELINE_POINTS) or 1])


class Tally:
    def __init__(self) -> None:
        self.samples = Distribution()
        self.processes: list[Process] = []
        self.current: ProcessTally | None = None
        self.timed_ns = 0
        self._cpu_ns = self._service_ns = self._unserved = 0
        self._busy_s = 0.0
        self._began = time.monotonic()

    def add_warmup(self, block: Block) -> int:
        assert self.current is not None
        self.current.warmup_runs += len(block.samples)
        self.current.warmup_timeline.append(point := self._point(block))
        return point[1]

    def add(self, block: Block) -> int:
        """Returns the block's median."""
        assert self.current is not None
        self.current.timeline.append(point := self._point(block))
        self.current.samples.add(block.samples)
        self.current.timed_ns += block.elapsed_ns
        self.timed_ns += block.elapsed_ns
        self._cpu_ns += block.cpu_ns
        self._service_ns += block.service_ns
        self._unserved += block.unserved
        self._busy_s += len(block.samples) / block.runs_per_s
        self.samples.add(block.samples)
        return point[1]

    def end_process(self) -> None:
        current, self.current = self.current, None
        if current and current.samples.count:
            self.processes.append(current.record())

    def medians(self) -> list[int]:
        return [process.median_ns for process in self.processes]

    def figures(self, settings: Settings, items_per_run: float) -> dict[str, Any]:
        """The measured fields of a result."""
        runs = self.samples.count
        if not runs or not self.processes:
            return {}
        latency, throughput = self.samples.latency(), runs / self._busy_s
        # The first process also held copies of the outputs, for checking them.
        unburdened = self.processes[1:] or self.processes
        return {
            "runs": runs,
            "timed_ns": self.timed_ns,
            "latency_ns": latency,
            "unsupported_percentiles": unsupported_percentiles(runs),
            "median_precision": median_precision(self.medians()),
            "per_item_ns": latency.mean / items_per_run,
            "throughput_per_s": throughput,
            "items_per_s": throughput * items_per_run,
            "cpu_cores": self._cpu_ns / self.timed_ns,
            "peak_memory_bytes": max(process.peak_memory_bytes for process in unburdened),
            "load_ns": _middle([process.load_ns for process in self.processes]),
            "first_run_ns": _middle([process.first_run_ns for process in self.processes]),
            "load": self._load(settings),
            "processes": tuple(self.processes),
            "histogram": self.samples.histogram(),
        }

    def _load(self, settings: Settings) -> Load | None:
        if settings.rate is None:
            return None
        service_ns = max(self._service_ns / self.samples.count, 1)
        utilisation = settings.rate * service_ns / 1e9 / settings.streams
        return Load(
            service_mean_ns=service_ns,
            utilisation=utilisation,
            unserved=self._unserved,
            overloaded=utilisation >= _OVERLOADED_FROM or self._unserved > 0,
        )

    def _point(self, block: Block) -> Point:
        return round((time.monotonic() - self._began) * 1000), median(block.samples)


def _middle(values: list[int]) -> int:
    return sorted(values)[(len(values) - 1) // 2]
