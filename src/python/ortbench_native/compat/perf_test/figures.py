"""Accumulates perf-test's samples in bounded memory, and formats the original tool's lines."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from ...core.errors import BenchmarkError
from ...core.metrics import Block
from ...measure.meters import Meter
from ...measure.side import Side
from ...stats.distribution import Distribution
from ...workers.protocol import Fields
from .flags import ParsedFlags
from .inputs import Group
from .result_file import ResultFile

_PERCENTILES = {"P50": 0.5, "P90": 0.9, "P95": 0.95, "P99": 0.99, "P999": 0.999}


def latencies(samples: Distribution) -> dict[str, int]:
    """Returns the minimum, the maximum and the percentiles.

    As in the original tool, percentile p is the sorted sample at 0-based index trunc(n × p).
    """
    latency = samples.latency()
    ranked = {name: samples.ranked(int(samples.count * p) + 1) for name, p in _PERCENTILES.items()}
    return {"Min": latency.min, "Max": latency.max, **ranked}


def show(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{line}\n" for line in lines)
    sys.stdout.flush()


class PerfTestMeter(Meter):
    def __init__(
        self, open_fields: Fields, given: ParsedFlags, groups: Sequence[Group] = ()
    ) -> None:
        self._open_fields, self._given = open_fields, given
        self._groups = [(group, Distribution()) for group in groups]
        self._runs = self.creation_ns = 0
        self.result_file: ResultFile | None = None
        self.profile, self.has_flawed_outputs = "", False

    def before_open(self, side: Side) -> Fields:
        return self._open_fields

    def add(self, block: Block, lead_in: int) -> None:
        if self._given.has("v"):
            times = zip(block.parts.get("enqueue", block.samples), block.samples, strict=True)
            show(
                f"iteration:{n},time_cost_submission:{part / 1e9:g},time_cost_total:{whole / 1e9:g}"
                for n, (part, whole) in enumerate(times, self._runs + 1)
            )
        count = len(self._groups)
        for index, (_, samples) in enumerate(self._groups):
            if group_samples := block.samples[(index - self._runs) % count :: count].tobytes():
                samples.add(group_samples)
        if self.result_file:
            self.result_file.add(block.samples)
        self._runs += block.runs

    def after_timing(self, side: Side) -> None:
        if self._given.has("p"):
            self.profile = side.worker.end_profile()
        if self._given.has("I"):
            with suppress(BenchmarkError):  # this extra run is not counted in the figures
                outputs = side.worker.probe().outputs
                self.has_flawed_outputs = any(o.is_empty or o.non_finite_count for o in outputs)

    def whole_run(self, side: Side) -> tuple[int, int]:
        """Returns the peak memory, and the CPU use as a percentage of the physical cores."""
        tally, cores = side.tally, side.target.environment.physical_cores
        return tally.processes[0].peak_memory_bytes, 100 * tally.cpu_ns // (tally.timed_ns * cores)

    def summary(self, side: Side) -> Iterator[str]:
        tally, runs, (peak_bytes, cpu_percent) = side.tally, self._runs, self.whole_run(side)
        yield creation_line(self.creation_ns)
        yield f"First inference time cost: {tally.processes[0].first_run_ns // 1_000_000} ms"
        yield f"Total inference time cost: {tally.samples.total / 1e9:g} s"
        yield f"Total inference requests: {runs}"
        yield f"Average inference time cost total: {tally.samples.total / runs / 1e6:.6f} ms"
        for submission_ns in tally.metrics.get("enqueue_ns", ()):
            yield f"Average inference time cost submission: {submission_ns / 1e6:.6f} ms"
        yield f"Total inference run time: {tally.timed_ns / 1e9:g} s"
        yield f"Number of inferences per second: {runs * 1e9 / tally.timed_ns:g} "
        yield f"Avg CPU usage: {cpu_percent} %"
        yield f"Peak working set size: {peak_bytes} bytes"
        if self._groups:
            yield from ("", "Latency per shape group:")
        for number, (group, samples) in enumerate(self._groups, 1):
            shapes = (f"{name} : [{','.join(map(str, shape))}]" for name, shape in group.items())
            yield f"  {number}. {', '.join(shapes)}"
            yield f"      Iterations: {samples.count}"
            if samples.count:
                found = {"Average": samples.total / samples.count, **latencies(samples)}
                del found["P999"]
                yield from (f"      {name} Latency: {ns / 1e6:g} ms" for name, ns in found.items())

    def usage(self, side: Side) -> Iterator[str]:
        peak_bytes, cpu_percent = self.whole_run(side)
        yield f"Avg CPU usage:{cpu_percent}"
        yield f"Peak working set size:{peak_bytes}"
        yield f"Runs:{self._runs}"

    def statistics(self, side: Side) -> Iterator[str]:
        yield from _latency_lines(side.tally.samples, "")
        for number, (_, samples) in enumerate(self._groups, 1):
            yield f"Shape group {number} ({samples.count} iterations):"
            if samples.count:
                yield from _latency_lines(samples, "  ")


def creation_line(ns: int) -> str:
    return f"Session creation time cost: {ns / 1e9:g} s"


def _latency_lines(samples: Distribution, indent: str) -> list[str]:
    return [f"{indent}{name} Latency: {ns / 1e9:g} s" for name, ns in latencies(samples).items()]
