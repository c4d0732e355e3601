"""Reads ONNX Runtime's trace, and writes the part of it that is kept."""

import gc
import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from ..core.errors import BenchmarkError

RUN, DEVICE_KERNEL = "model_run", "Kernel"
# ONNX Runtime does not escape names, so a quote in one breaks its JSON.
_NAME = re.compile(r'(?<="ph" : "X","name" :)"(.*?)"(?=,"args" : \{)', re.S)


class Event(msgspec.Struct):
    """Times are whole microseconds."""

    name: str
    ph: str
    pid: int
    tid: int
    cat: str = ""
    ts: int = 0
    dur: int = 0
    args: dict[str, Any] = {}

    @property
    def end(self) -> int:
        return self.ts + self.dur


Run = list[Event]  # one run's events by end time, so the run's own event comes last


def _decode(text: str) -> list[Event]:
    """Parses a trace. Garbage collection is paused, since it would take most of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return msgspec.json.decode(text, type=list[Event])
    finally:
        if was_enabled:
            gc.enable()


def _with_device_times(events: list[Event]) -> Iterator[Event]:
    """Yields the events, and adds each GPU kernel's duration to its node's `device_us`.

    In the trace, kernels follow the node that launched them.
    """
    node: Event | None = None
    for event in events:
        if event.cat != DEVICE_KERNEL:
            node = event if event.cat == "Node" else None
        elif node:
            node.args["device_us"] = node.args.get("device_us", 0) + event.dur
        yield event


def read_runs(content: bytes) -> list[Run]:
    text = content.decode(errors="replace")
    try:
        try:
            events = _decode(text)
        except msgspec.DecodeError:
            events = _decode(_NAME.sub(lambda name: msgspec.json.encode(name[1]).decode(), text))
    except msgspec.DecodeError as error:
        raise BenchmarkError(
            f"ONNX Runtime's trace cannot be read ({error}); free disk space, "
            "or try another --runtime"
        ) from error
    runs, pending = [], Run()
    for event in _with_device_times(events):
        pending.append(event)
        if event.cat == "Session" and event.name == RUN:
            runs.append([each for each in pending if each.ts >= event.ts])
            pending = []
    for run in runs:  # a GPU's own events are at the end of the trace, whenever they happened
        run[:0] = [event for event in reversed(pending) if run[-1].ts <= event.ts <= run[-1].end]
    return runs


def _clipped_to_parents(events: Sequence[Event]) -> Iterator[Event]:
    """Yields the events, shortened where necessary so that none outlasts its parent.

    Rounding can make an event outlast its parent by a microsecond, and viewers then drop it.
    """
    ends: dict[int, list[int]] = {}
    # If two events start together, the one that ended later is the parent.
    for _, event in sorted(enumerate(events), key=lambda each: (each[1].ts, -each[0])):
        open_ends = ends.setdefault(event.tid, [])
        while open_ends and open_ends[-1] <= event.ts:
            open_ends.pop()
        end = min(event.end, open_ends[-1]) if open_ends else event.end
        open_ends.append(end)
        yield replace(event, dur=end - event.ts)


def encode_trace(sides: Sequence[tuple[str, Sequence[Run]]]) -> bytes:
    """Returns the runs in the Trace Event format. Each side is a process that starts at zero."""
    events = []
    for pid, (name, runs) in enumerate(sides, 1):
        events.append(Event("process_name", "M", pid, 0, args={"name": name}))
        start = runs[0][-1].ts - 1
        for run in runs:
            events += (
                replace(each, pid=pid, ts=each.ts - start) for each in _clipped_to_parents(run)
            )
    rows = (msgspec.structs.asdict(event) for event in events)
    return b'{"traceEvents": [\n' + b",\n".join(map(msgspec.json.encode, rows)) + b"\n]}\n"
