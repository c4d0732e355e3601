"""A result's memory: its parts, and how it grew from run to run."""

import itertools
from collections.abc import Iterator

from ...core.text import size
from ...results.records import Memory, MemoryPoint, Result
from ..document import Part, Table

_LEAST_STEP_BYTES, _MOST_STEPS = 1_000_000, 6


def memory_figures(result: Result) -> Iterator[tuple[str, str]]:
    if result.peak_memory_bytes:
        yield "Peak memory", size(result.peak_memory_bytes)
    if (memory := result.memory) and (kept := result.kept_memory_bytes):
        private, mapped = size(memory.private_bytes), size(kept - memory.private_bytes)
        yield "Kept memory", f"{size(kept)}: {private} private, {mapped} mapped from files"
        model, runs = memory.loaded_bytes - memory.base_bytes, kept - memory.loaded_bytes
        shares = f"runtime {size(memory.base_bytes)}, loaded model {size(model)}"
        yield "Of that", f"{shares}, runs {size(runs)}"


def has_growth(result: Result) -> bool:
    """Returns whether memory was followed over several shapes, or over a leak."""
    memory = result.memory
    if memory is None or not memory.growth:
        return False
    return bool(memory.leak_bytes_per_run) or len({p.shape for p in memory.growth[1:]}) > 1


def growth_text(memory: Memory) -> str:
    first, last = memory.growth[0], memory.growth[-1]
    span = f"from {size(first.bytes)} after loading to {size(last.bytes)} after run {last.run:,}"
    if memory.leak_bytes_per_run:
        rate = size(memory.leak_bytes_per_run)
        return f"Memory LEAKS: it went {span}, and keeps rising by {rate} per run."
    if memory.leak_bytes_per_run is None:
        return f"Memory went {span}. It could not be tested for a leak."
    text = f"Memory levels off: it went {span}, and shapes that have run before add nothing."
    if steps := [step for step in steps_of(memory) if step[0].shape]:
        point, added = max(steps, key=lambda step: step[1])
        text += f" Room is kept for larger inputs: {point.shape} added most, {size(added)}."
    return text


def cause_text(point: MemoryPoint) -> str:
    return f"{point.shape}, again" if point.repeat else point.shape


def steps_of(memory: Memory) -> list[tuple[MemoryPoint, int]]:
    """Returns the runs that added the most memory, in their order, with what each added."""
    pairs = itertools.pairwise(memory.growth)
    steps = [(after, after.bytes - before.bytes) for before, after in pairs]
    largest = sorted(steps, key=lambda step: -step[1])[:_MOST_STEPS]
    return [step for step in steps if step in largest and step[1] >= _LEAST_STEP_BYTES]


def growth(result: Result) -> Iterator[Part]:
    if not has_growth(result):
        return
    assert result.memory is not None
    rows = [
        (cause_text(point), f"{point.run:,}", f"+{size(added)}", size(point.bytes))
        for point, added in steps_of(result.memory)
        if point.shape
    ]
    if rows:
        yield Table(("shape", "run", "step", "memory"), rows, 1, "The runs that added memory")
