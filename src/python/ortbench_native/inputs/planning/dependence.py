"""Finds the nodes whose work depends on generated values, and checks whether they did any."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from onnx import GraphProto

from ...core.tensors import InputSet
from ...models.graph import Graph, Node
from .value_rules import work_in

# For each operator, the inputs that decide its work.
_WORK_DECIDING_INPUTS = {
    "NonMaxSuppression": (0, 1),
    "NonZero": (0,),
    "Compress": (1,),
    "If": (0,),
    "Loop": (0, 1),
}
_SHAPE_ONLY_OPS = ("Shape", "Size")

Call = tuple[str, Any]  # an operator that ran, and its outputs' types and shapes in the trace


def may_depend(graph: Graph) -> bool:
    return any(node.op in _WORK_DECIDING_INPUTS for node in graph.nodes)


def dependent_nodes(graph: Graph, feeds: InputSet) -> list[Node]:
    """Returns the nodes whose amount of work depends on random input values.

    Constant inputs, such as masks, are ignored: their value was chosen so that no work is skipped.
    """
    bounds = ((feed.name, feed.tensors[0].bounds) for feed in feeds if feed.tensors)
    reached = {name for name, ends in bounds if ends and ends[0] != ends[1]}
    for node in graph.nodes:
        # For If and Loop, only the first input is followed here. The link nodes of their subgraphs
        # determine which outputs depend on the other inputs.
        has_subgraph = node.op in ("If", "Loop")
        if node.op not in _SHAPE_ONLY_OPS and not reached.isdisjoint(
            node.inputs[: 1 if has_subgraph else None]
        ):
            reached.update(filter(None, node.outputs))
    return [
        node
        for node in graph.nodes
        if not reached.isdisjoint(
            [
                *map(node.input, _WORK_DECIDING_INPUTS.get(node.op, ())),
                *graph.loop_conditions.get(node.index, ()),
            ]
        )
        and (node.op != "If" or _heavier_branch(node))
    ]


def _heavier_branch(node: Node) -> tuple[GraphProto, GraphProto] | None:
    """Returns the (heavier, lighter) branches of an If, or None if their work is similar."""
    light, heavy = sorted((node.attribute(f"{b}_branch") for b in ("then", "else")), key=work_in)
    return (heavy, light) if work_in(heavy) > 2 * work_in(light) + 2 else None


def _operators(graph: GraphProto) -> Counter[str]:
    return Counter(
        node.op_type for node in graph.node if node.op_type not in ("Constant", "Identity")
    )


def idle_nodes(graph: Graph, nodes: Sequence[Node], calls: Sequence[Call]) -> Iterator[Node]:
    """Yields the nodes that may have skipped their work in a profiled run.

    `calls` must come from a run without graph optimisation. A Loop is always yielded, because a run
    cannot show that its trip count was realistic.
    """
    ran = Counter(op for op, _ in calls)
    always = Counter(node.op for node in graph.nodes if not node.conditional)
    for node in nodes:
        if branches := node.op == "If" and _heavier_branch(node):
            heavy, light = map(_operators, branches)
            is_busy = all(ran[op] >= always[op] + heavy[op] for op in heavy - light)
        else:
            sizes = [_elements(outputs) for op, outputs in calls if op == node.op]
            # With one such node for each class or scale, it is normal for some outputs to be empty.
            is_busy = node.op != "Loop" and 2 * sum(map(bool, sizes)) > len(sizes)
        if not is_busy:
            yield node


def _elements(outputs: Iterable[dict[str, list[int]]] | None) -> int:
    return sum(math.prod(shape) for each in outputs or () for shape in each.values())


def label_of(node: Node) -> str:
    return f"{node.op} '{node.proto.name or next(iter(node.outputs), '').partition('@')[0]}'"
