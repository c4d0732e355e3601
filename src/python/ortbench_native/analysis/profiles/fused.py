"""What graph optimisation made of which nodes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ...core.text import printable
from ...records import Fusion
from .work import BLOCKED, all_graphs, all_nodes, subgraphs

if TYPE_CHECKING:
    from onnx import GraphProto, NodeProto

_SUM_INPUT = 3


def operator_counts(model: GraphProto) -> dict[str, int]:
    counts = Counter(printable(n.op_type) for n in all_nodes(model) if n.op_type != "Constant")
    return dict(counts.most_common())


class _Original:
    def __init__(self, model: GraphProto) -> None:
        self._nodes = all_nodes(model)
        self._makers = {name: n for n, node in enumerate(self._nodes) for name in node.output}
        weights = {tensor.name for graph in all_graphs(model) for tensor in graph.initializer}
        inputs = {each.name for graph in all_graphs(model) for each in graph.input}
        self._varying = inputs - weights
        for node in self._nodes:
            if subgraphs(node) or not self._varying.isdisjoint(node.input):
                self._varying.update(node.output)
        self._varying.discard("")

    def replaced_by(self, node: NodeProto, surviving: set[str]) -> list[str]:
        """The operators between the node's inputs and outputs, where the names prove that."""
        taken, sources = set[int](), set[str]()
        pending = [self._makers[name] for name in node.output if name and name in self._makers]
        while pending:
            if (place := pending.pop()) not in taken:
                taken.add(place)
                varying = self._varying.intersection(self._nodes[place].input)
                sources |= varying & surviving
                pending += [self._makers[n] for n in varying - surviving if n in self._makers]
        if not sources.intersection(node.input):
            return []
        return [self._nodes[place].op_type for place in sorted(taken)]


def _blocked_parts(node: NodeProto) -> list[str]:
    """The blocked layout renames every value, but its nodes say what they took in."""
    activations = [each.s.decode() for each in node.attribute if each.name == "activation"]
    sums = ["Add"] if any(node.input[_SUM_INPUT:]) else []
    return [node.op_type, *sums, *activations]


def _summary(parts: Sequence[str]) -> str:
    counts = Counter(parts)
    return " + ".join(f"{count} {name}" if count > 1 else name for name, count in counts.items())


def fusions(original: GraphProto, optimized: GraphProto) -> Iterator[Fusion]:
    before, nodes = _Original(original), all_nodes(optimized)
    surviving = {name for node in nodes for name in node.output}
    surviving |= {each.name for graph in all_graphs(optimized) for each in graph.input}
    found = Counter[tuple[str, str]]()
    for node in nodes:
        if node.domain == BLOCKED:
            name, parts = f"{node.op_type} (blocked)", _blocked_parts(node)
        else:
            name, parts = node.op_type, before.replaced_by(node, surviving)
        if len(parts) > 1:
            found[name, _summary(parts)] += 1
    for (name, summary), count in found.most_common():
        yield Fusion(operator=printable(name), parts=printable(summary), count=count)
