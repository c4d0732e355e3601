"""Adds up profiled runs, process by process."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import mean, median

from ...core.text import printable, shape_text
from ...results.records import ProfiledNode
from ...workers.trace import Event, Run
from .kernels import NodePath, calls_in
from .memory import memory_by_node
from .work import QUANTIZING, NodeFinder, flops

_DTYPE_NAMES = {"float": "float32", "double": "float64"}
# The first factor turns a median absolute deviation into a standard deviation. The second turns the
# standard error of a mean into that of a median.
_MAD_TO_ERROR = 1.4826 * 1.2533


def _tensors(event: Event, side: str) -> list[tuple[str, list[int]]]:
    listed = event.args.get(f"{side}_type_shape") or []
    return [
        (_DTYPE_NAMES.get(kind, kind), shape) for each in listed for kind, shape in each.items()
    ]


def _shapes(event: Event) -> object:
    return event.args.get("input_type_shape"), event.args.get("output_type_shape")


class ProfileTally:
    """Accumulates each node's time over the profiled processes.

    A node's time is the median of its per-process means, so one stall cannot change its rank.
    """

    def __init__(self, finder: NodeFinder, first_run: Run | None = None) -> None:
        self._finder, self._memory = finder, memory_by_node(first_run) if first_run else {}
        self._first: dict[NodePath, Event] = {}
        self._with_varying_shapes: set[NodePath] = set()
        self._calls = Counter[NodePath]()
        self._flops: dict[NodePath, int | None] = {}
        self._node_ns: list[dict[NodePath, float]] = []
        self._outside_ns: list[float] = []
        self.runs = 0

    def add_process(self, runs: Sequence[Run]) -> None:
        own_us, outside_us = Counter[NodePath](), 0
        for run in runs:
            calls, gaps_us = calls_in(run)
            outside_us += gaps_us
            for path, us, event in calls:
                if _shapes(self._first.setdefault(path, event)) != _shapes(event):
                    self._with_varying_shapes.add(path)
                self._calls[path] += 1
                own_us[path] += us
                if (before := self._flops.get(path, 0)) is not None:
                    work = self._work(path, event)
                    self._flops[path] = None if work is None else before + work
        self._node_ns.append({path: 1000 * us / len(runs) for path, us in own_us.items()})
        self._outside_ns.append(1000 * outside_us / len(runs))
        self.runs += len(runs)

    def _work(self, path: NodePath, event: Event) -> int | None:
        inputs, outputs = ([shape for _, shape in _tensors(event, s)] for s in ("input", "output"))
        return flops(path[-1].operator, inputs, outputs, self._finder.find(path))

    @property
    def outside_ns(self) -> float:
        return median(self._outside_ns)

    def nodes(self) -> tuple[ProfiledNode, ...]:
        return tuple(sorted(self._nodes(), key=lambda node: -node.ns))

    def _nodes(self) -> Iterator[ProfiledNode]:
        for path, event in self._first.items():
            times = [process.get(path, 0.0) for process in self._node_ns]
            # A node in a rarely taken branch is missing from some processes, so use its mean.
            ns = (median if all(path in each for each in self._node_ns) else mean)(times)
            deviation = median(abs(time - ns) for time in times)
            inputs, outputs = (_tensors(event, side) for side in ("input", "output"))
            (name, operator, _), work = path[-1], self._flops[path]
            peak_bytes, added_bytes = self._memory.get(path, (None, None))
            input_dtype = inputs[0][0] if inputs else ""
            yield ProfiledNode(
                name=printable(name),
                is_named=path[-1].is_named,
                operator=printable(operator),
                provider=str(event.args.get("provider", "")),
                within=printable(" > ".join(each.name for each in path[:-1])) or None,
                inputs=tuple(shape_text(shape) for _, shape in inputs),
                outputs=tuple(shape_text(shape) for _, shape in outputs),
                dtype="quantized" if operator in QUANTIZING else input_dtype,
                shapes_vary=path in self._with_varying_shapes,
                calls=self._calls[path] / self.runs,
                ns=ns,
                error_ns=_MAD_TO_ERROR * deviation / math.sqrt(len(times)),
                flops=None if work is None else work / self.runs,
                peak_bytes=peak_bytes,
                added_bytes=added_bytes,
            )
