"""Finds the nodes whose work depends on generated values, and whether a run gave them any."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from onnx import GraphProto

from ...core.tensors import InputSet
from ..graph import Graph, Node
from .value_rules import work_in

# For each operator, the inputs that decide its work.
_DECIDING = {
    "NonMaxSuppression": (0, 1),
    "NonZero": (0,),
    "Compress": (1,),
    "If": (0,),
    "Loop": (0, 1),
}
_BLIND = ("Shape", "Size")

Call = tuple[str, Any]  # an operator that ran, and its outputs' types and shapes in the trace


def may_depend(graph: Graph) -> bool:
    return any(node.op in _DECIDING for node in graph.nodes)


def dependent_nodes(graph: Graph, feeds: InputSet) -> list[Node]:
    """An input with one value throughout, such as a mask, was chosen to do all the work."""
    bounds = ((feed.name, feed.tensors[0].bounds) for feed in feeds if feed.tensors)
    reached = {name for name, ends in bounds if ends and ends[0] != ends[1]}
    for node in graph.nodes:
        # A subgraph's own links say which of its owner's outputs are reached.
        is_owner = node.op in ("If", "Loop")
        if node.op not in _BLIND and not reached.isdisjoint(node.inputs[: 1 if is_owner else None]):
            reached.update(filter(None, node.outputs))
    return [
        node
        for node in graph.nodes
        if not reached.isdisjoint(
            [
                *map(node.input, _DECIDING.get(node.op, ())),
                *graph.loop_conditions.get(node.index, ()),
            ]
        )
        and (node.op != "If" or _heavier_branch(node))
    ]


def _heavier_branch(node: Node) -> tuple[GraphProto, GraphProto] | None:
    """Returns it with the other, or None where both do about as much."""
    light, heavy = sorted((node.attribute(f"{b}_branch") for b in ("then", "else")), key=work_in)
    return (heavy, light) if work_in(heavy) > 2 * work_in(light) + 2 else None


def _operators(graph: GraphProto) -> Counter[str]:
    return Counter(
        node.op_type for node in graph.node if node.op_type not in ("Constant", "Identity")
    )


def idle_nodes(graph: Graph, nodes: Sequence[Node], calls: Sequence[Call]) -> Iterator[Node]:
    """Of a run without graph optimisation. No run can show that a loop went on for long enough."""
    ran = Counter(op for op, _ in calls)
    always = Counter(node.op for node in graph.nodes if not node.conditional)
    for node in nodes:
        if branches := node.op == "If" and _heavier_branch(node):
            heavy, light = map(_operators, branches)
            is_busy = all(ran[op] >= always[op] + heavy[op] for op in heavy - light)
        else:
            sizes = [_elements(outputs) for op, outputs in calls if op == node.op]
            # Of several such nodes, as for each class or scale, some may well find nothing.
            is_busy = node.op != "Loop" and 2 * sum(map(bool, sizes)) > len(sizes)
        if not is_busy:
            yield node


def _elements(outputs: Iterable[dict[str, list[int]]] | None) -> int:
    return sum(math.prod(shape) for each in outputs or () for shape in each.values())


def label_of(node: Node) -> str:
    return f"{node.op} '{node.proto.name or next(iter(node.outputs), '').partition('@')[0]}'"
