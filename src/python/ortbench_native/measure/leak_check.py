"""Tells a leak from an arena that grows to a plateau, by repeating runs that need nothing new."""

from statistics import median
from typing import NamedTuple

from .. import engines
from ..results.records import MemoryPoint
from ..workers.process import WorkerError
from ..workers.worker import MemoryReading
from .side import Side
from .warmup import MOST_BLOCK_RUNS

_LEAST_BYTES_PER_RUN = 16  # no allocation is smaller
_STRETCH_NS, _LONG_BLOCK_NS = 20_000_000, 3600 * 10**9
_SETTLING_STRETCHES = 2  # a shape's second run allocates its memory pattern
_RISING_STRETCHES = 6  # a fragmented heap may grow for a few stretches, but not in every one
_FEWEST_RUNS = 3


class Leak(NamedTuple):
    bytes_per_run: float  # 0 if memory levels off
    points: tuple[MemoryPoint, ...] = ()


def _rise(before: MemoryReading, after: MemoryReading) -> int:
    """Private memory moves by whole pages, so it counts only for what bypasses the allocator."""
    allocated, private = (
        after.allocated_bytes - before.allocated_bytes,
        after.private_bytes - before.private_bytes,
    )
    return allocated if 2 * allocated >= private else private


def check_for_leak(side: Side) -> Leak | None:
    """Tests a worker that has just been timed. Returns None where that cannot be told."""
    process = side.tally.current
    if process.samples.count + process.warmup_runs < _FEWEST_RUNS:
        return None
    if engines.find(side.case.settings.engine).compiles_while_running:
        return None
    if _rise(side.warm_memory, side.final_memory) < _LEAST_BYTES_PER_RUN * process.samples.count:
        return Leak(0.0)
    try:
        return _repeat(side)
    except WorkerError:  # a model with state may fail in runs that the user did not ask for
        return None


def _repeat(side: Side) -> Leak:
    process, worker = side.tally.current, side.worker
    run_ns = max(side.mean_run_ns() - side.case.settings.pause_ns, 1)
    runs = min(int(_STRETCH_NS / run_ns) + 1, process.samples.count, MOST_BLOCK_RUNS)
    for _ in range(_SETTLING_STRETCHES):
        worker.run_block(runs, _LONG_BLOCK_NS)
    done = process.warmup_runs + process.samples.count + _SETTLING_STRETCHES * runs
    before, rises = worker.memory(), []
    points = [MemoryPoint(done, before.resident_bytes)]
    for stretch in range(1, _RISING_STRETCHES + 1):
        worker.run_block(runs, _LONG_BLOCK_NS)
        after = worker.memory()
        rises.append(_rise(before, after) / runs)
        if rises[-1] < _LEAST_BYTES_PER_RUN:
            return Leak(0.0)
        points.append(MemoryPoint(done + stretch * runs, after.resident_bytes))
        before = after
    return Leak(median(rises), tuple(points))
