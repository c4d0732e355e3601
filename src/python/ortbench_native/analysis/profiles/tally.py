"""Adds up profiled runs, process by process."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import mean, median

from ...core.text import printable, shape_text
from ...records import ProfiledNode
from .kernels import NodePath, calls_in
from .memory import memory_by_node
from .trace import Event, Run
from .work import QUANTIZING, NodeFinder, flops

_OUR_NAMES = {"float": "float32", "double": "float64"}
_MAD_TO_ERROR = 1.4826 * 1.2533  # to a deviation, and from a mean's error to a median's


def _tensors(event: Event, side: str) -> list[tuple[str, list[int]]]:
    listed = event.args.get(f"{side}_type_shape") or []
    return [(_OUR_NAMES.get(kind, kind), shape) for each in listed for kind, shape in each.items()]


def _shapes(event: Event) -> object:
    return event.args.get("input_type_shape"), event.args.get("output_type_shape")


class ProfileTally:
    """A node's time is the median over processes of its mean, so one stall cannot rank it."""

    def __init__(self, finder: NodeFinder, first_run: Run | None = None) -> None:
        self._finder, self._memory = finder, memory_by_node(first_run) if first_run else {}
        self._first: dict[NodePath, Event] = {}
        self._varying: set[NodePath] = set()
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
                    self._varying.add(path)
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
            # A branch that is seldom taken has no typical process.
            ns = (median if all(path in each for each in self._node_ns) else mean)(times)
            deviation = median(abs(time - ns) for time in times)
            inputs, outputs = (_tensors(event, side) for side in ("input", "output"))
            (name, operator, _), work = path[-1], self._flops[path]
            peak_bytes, added_bytes = self._memory.get(path, (None, None))
            yield ProfiledNode(
                name=printable(name),
                is_named=path[-1].is_named,
                operator=printable(operator),
                provider=str(event.args.get("provider", "")),
                within=printable(" > ".join(each.name for each in path[:-1])) or None,
                inputs=tuple(shape_text(shape) for _, shape in inputs),
                outputs=tuple(shape_text(shape) for _, shape in outputs),
                dtype="quantized" if operator in QUANTIZING else inputs[0][0] if inputs else "",
                shapes_vary=path in self._varying,
                calls=self._calls[path] / self.runs,
                ns=ns,
                error_ns=_MAD_TO_ERROR * deviation / math.sqrt(len(times)),
                flops=None if work is None else work / self.runs,
                peak_bytes=peak_bytes,
                added_bytes=added_bytes,
            )
