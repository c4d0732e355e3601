"""Measures the memory of a program that has data, without our copies of that data.

A timed worker holds all the sets at once. So another worker is given them one at a time, as an
application would run them.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from ..core.tensors import InputSet, byte_size_of
from ..core.text import listing, shape_text
from ..results.records import MemoryPoint
from ..workers.protocol import Fields, bind_request
from ..workloads.program import Program
from .binding import Binding
from .side import Side
from .tally import Footprint

# The runtime plans a shape's memory in its first run, and allocates that plan in the second.
_RUNS_PER_SHAPE = 3
_LONG_BLOCK_NS = 3600 * 10**9


class _Call(NamedTuple):
    place: int  # among the program's sets, or its recorded calls
    feeds: InputSet
    model: str = ""


def has_data(program: Program) -> bool:
    return bool(program.replay or (program.data and not program.generation))


def measure_footprint(timed: Side) -> tuple[Footprint, list[MemoryPoint]]:
    """Returns a fresh process's footprint, and its memory after each run."""
    program, streams = timed.program, timed.case.settings.streams
    with closing(timed.untimed_copy()) as side:
        side.cores, side.binding = timed.cores, Binding()  # a captured graph keeps its inputs
        session, worker = side.open(program.sources), side.worker
        points, peak = [MemoryPoint(0, session.loaded_bytes)], worker.memory().peak_bytes
        for call, point in _chosen_calls(program):
            worker.ask(bind_request(_bind_fields(program, call), streams), "making the inputs")
            worker.memory(reset_peak=True)  # the request was a further copy of the inputs
            worker.probe()
            if streams > 1:
                worker.run_block(streams, _LONG_BLOCK_NS, lead_in=1)
            # Beside the tensors that the model reads, a worker keeps the bytes that it was sent.
            memory, ours = worker.memory(), _sent_bytes(call.feeds)
            peak = max(peak, memory.peak_bytes - ours)
            points.append(MemoryPoint(point.run, memory.resident_bytes - ours, *point[1:]))
    kept, private = points[-1].bytes, memory.private_bytes - ours
    return Footprint(session.base_bytes, session.loaded_bytes, peak, kept, private), points


class _Position(NamedTuple):
    run: int
    shape: str
    repeat: int


def _chosen_calls(program: Program) -> Iterator[tuple[_Call, _Position]]:
    """Yields each shape's first few calls in the data's order, and then the last call.

    The other calls would allocate nothing new.
    """
    if plan := program.replay:
        names = plan.names if len(plan.names) > 1 else [""]
        calls = [_Call(n, plan.calls[n].feeds, names[plan.calls[n].model]) for n in plan.order]
    else:
        calls = [_Call(n, feeds) for n, feeds in enumerate(program.sets)]
        calls *= _RUNS_PER_SHAPE if len(calls) == 1 else 1
    seen = Counter[tuple[str, ...]]()
    for run, call in enumerate(calls, 1):
        shapes = tuple(shape_text(t.shape) for feed in call.feeds for t in feed.tensors)
        key = call.model, *shapes
        if seen[key] < _RUNS_PER_SHAPE or run == len(calls):
            text = f"{call.model} {listing(dict.fromkeys(shapes), 3)}".strip()
            yield call, _Position(run, text, seen[key])
        seen[key] += 1


def _bind_fields(program: Program, call: _Call) -> Fields:
    if plan := program.replay:
        alone = plan._replace(
            calls=(plan.calls[call.place],), order=(0,), pauses_ns=(0,), captured=()
        )
        return program._replace(replay=alone).bind_fields()
    return program._replace(sets=(call.feeds,), order=(), spare_sets=()).bind_fields()


def _sent_bytes(feeds: InputSet) -> int:
    return byte_size_of(tuple(f for f in feeds if all(t.bounds is None for t in f.tensors)))
