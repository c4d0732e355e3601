"""Extracts each kernel's own time from a traced run, excluding the time of its subgraphs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...workers.trace import Event, Run

_KERNEL, _GRAPH = "_kernel_time", "Executor::Execute"


class NodeId(NamedTuple):
    name: str
    operator: str
    number: int  # ONNX Runtime's index of the node within its graph

    @property
    def is_named(self) -> bool:
        return self.name != f"{self.operator}_{self.number}"


NodePath = tuple[NodeId, ...]  # the enclosing nodes, outermost first, and then the node itself


class Call(NamedTuple):
    path: NodePath
    own_us: int
    event: Event


class _Span(NamedTuple):
    event: Event
    inner: Sequence[_Span]  # a kernel's graphs, or a graph's kernels


def _is_kernel(event: Event) -> bool:
    return event.cat == "Node" and event.name.endswith(_KERNEL)


def _top_kernels(run: Run) -> list[_Span]:
    """Returns the top-level kernels, each with its subgraphs nested inside.

    Nesting follows the order of the events, because timestamps in whole microseconds cannot tell a
    child from a sibling.
    """
    threads: dict[int, list[_Span]] = {}
    for event in run:
        if not (_is_kernel(event) or event.name.endswith(_GRAPH)):
            continue
        ended, inner = threads.setdefault(event.tid, []), []
        while ended and ended[-1].event.ts >= event.ts:
            if _is_kernel(ended[-1].event) == _is_kernel(event):
                break
            inner.append(ended.pop())
        ended.append(_Span(event, inner[::-1]))
    return [
        kernel
        for spans in threads.values()
        for span in spans
        for kernel in ([span] if _is_kernel(span.event) else span.inner)
    ]


def _calls(kernel: _Span, owners: NodePath) -> Iterator[Call]:
    event = kernel.event
    name, number = event.name.removesuffix(_KERNEL), int(event.args.get("node_index", -1))
    path = (*owners, NodeId(name, event.args.get("op_name", "?"), number))
    host_us = max(event.dur - sum(graph.event.dur for graph in kernel.inner), 0)
    yield Call(path, event.args.get("device_us", host_us), event)
    for graph in kernel.inner:
        for each in graph.inner:
            yield from _calls(each, path)


def calls_in(run: Run) -> tuple[list[Call], int]:
    """Returns a run's kernel calls, and the microseconds spent outside any kernel."""
    top = _top_kernels(run)
    calls = [call for kernel in top for call in _calls(kernel, ())]
    # In parallel mode kernels overlap, so the time that they cover is less than their sum.
    covered = latest_end = 0
    for event in sorted((kernel.event for kernel in top), key=lambda each: each.ts):
        covered += max(event.end - max(event.ts, latest_end), 0)
        latest_end = max(latest_end, event.end)
    within_subgraphs = sum(kernel.event.dur for kernel in top) - sum(c.own_us for c in calls)
    return calls, max(run[-1].dur - covered + within_subgraphs, 0)
