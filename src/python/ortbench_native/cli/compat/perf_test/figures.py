"""Adds up perf-test's samples in flat memory, and words them as the original does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ....analysis.distribution import Distribution
from ....workers.worker import Block
from .inputs import Group

_PERCENTILES = {"P50": 0.5, "P90": 0.9, "P95": 0.95, "P99": 0.99, "P999": 0.999}


def latencies(samples: Distribution) -> dict[str, int]:
    """The original's rule: the sample at index trunc(n × p), counted from 0."""
    latency = samples.latency()
    ranked = {name: samples.ranked(int(samples.count * p) + 1) for name, p in _PERCENTILES.items()}
    return {"Min": latency.min, "Max": latency.max, **ranked}


def iteration_lines(block: Block, before: int) -> Iterator[str]:
    submissions = block.samples if block.submissions is None else block.submissions
    times = zip((submissions / 1e9).tolist(), (block.samples / 1e9).tolist(), strict=True)
    for number, (submission, total) in enumerate(times, before + 1):
        yield f"iteration:{number},time_cost_submission:{submission:g},time_cost_total:{total:g}"


class Figures:
    def __init__(self, groups: Sequence[Group], physical_cores: int) -> None:
        self.samples = Distribution()
        self.creation_ns = self.first_ns = self.peak_bytes = 0
        self._groups = [(group, Distribution()) for group in groups]
        self._cores = physical_cores
        self._wall_ns = self._cpu_ns = 0
        self._submission_ns: int | None = None

    def add(self, block: Block) -> None:
        count = len(self._groups)
        for place, (_, samples) in enumerate(self._groups):
            if len(own := block.samples[(place - self.samples.count) % count :: count]):
                samples.add(own)
        self.samples.add(block.samples)
        self._wall_ns += block.elapsed_ns
        self._cpu_ns += block.cpu_ns
        if block.submissions is not None:
            self._submission_ns = (self._submission_ns or 0) + int(block.submissions.sum())

    @property
    def cpu_percent(self) -> int:
        return 100 * self._cpu_ns // (self._wall_ns * self._cores)

    def summary(self) -> Iterator[str]:
        runs = self.samples.count
        yield creation_line(self.creation_ns)
        yield f"First inference time cost: {self.first_ns // 1_000_000} ms"
        yield f"Total inference time cost: {self.samples.total / 1e9:g} s"
        yield f"Total inference requests: {runs}"
        yield f"Average inference time cost total: {self.samples.total / runs / 1e6:.6f} ms"
        if self._submission_ns is not None:
            submission_ms = self._submission_ns / runs / 1e6
            yield f"Average inference time cost submission: {submission_ms:.6f} ms"
        yield f"Total inference run time: {self._wall_ns / 1e9:g} s"
        yield f"Number of inferences per second: {runs * 1e9 / self._wall_ns:g} "
        yield f"Avg CPU usage: {self.cpu_percent} %"
        yield f"Peak working set size: {self.peak_bytes} bytes"
        yield from ["", "Latency per shape group:"] * bool(self._groups)
        for number, (group, samples) in enumerate(self._groups, 1):
            shapes = (f"{name} : [{','.join(map(str, shape))}]" for name, shape in group.items())
            yield f"  {number}. {', '.join(shapes)}"
            yield f"      Iterations: {samples.count}"
            if samples.count:
                found = {"Average": samples.total / samples.count, **latencies(samples)}
                del found["P999"]
                yield from (f"      {name} Latency: {ns / 1e6:g} ms" for name, ns in found.items())

    def usage(self) -> Iterator[str]:
        yield f"Avg CPU usage:{self.cpu_percent}"
        yield f"Peak working set size:{self.peak_bytes}"
        yield f"Runs:{self.samples.count}"

    def statistics(self) -> Iterator[str]:
        yield from _latency_lines(self.samples, "")
        for number, (_, samples) in enumerate(self._groups, 1):
            yield f"Shape group {number} ({samples.count} iterations):"
            yield from _latency_lines(samples, "  ") if samples.count else ()


def creation_line(ns: int) -> str:
    return f"Session creation time cost: {ns / 1e9:g} s"


def _latency_lines(samples: Distribution, indent: str) -> list[str]:
    return [f"{indent}{name} Latency: {ns / 1e9:g} s" for name, ns in latencies(samples).items()]
