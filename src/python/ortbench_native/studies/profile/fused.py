"""Works out which nodes of the original graph were fused into each optimised node."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ...core.text import printable
from ...results.records import Fusion
from .work import BLOCKED, all_graphs, all_nodes, subgraphs

if TYPE_CHECKING:
    from onnx import GraphProto, NodeProto

_SUM_INPUT = 3  # the input of a blocked Conv that holds the operand of a fused Add


def operator_counts(model: GraphProto) -> dict[str, int]:
    counts = Counter(printable(n.op_type) for n in all_nodes(model) if n.op_type != "Constant")
    return dict(counts.most_common())


class _OriginalGraph:
    def __init__(self, model: GraphProto) -> None:
        self._nodes = all_nodes(model)
        self._producers = {name: n for n, node in enumerate(self._nodes) for name in node.output}
        weights = {tensor.name for graph in all_graphs(model) for tensor in graph.initializer}
        inputs = {each.name for graph in all_graphs(model) for each in graph.input}
        self._non_constant = inputs - weights
        for node in self._nodes:
            if subgraphs(node) or not self._non_constant.isdisjoint(node.input):
                self._non_constant.update(node.output)
        self._non_constant.discard("")

    def replaced_by(self, node: NodeProto, surviving: set[str]) -> list[str]:
        """Returns the original operators between an optimised node's inputs and outputs.

        `surviving` holds the names of the values in the optimised graph. The result is empty if the
        names do not link the node's outputs to its inputs.
        """
        visited, sources = set[int](), set[str]()
        pending = [
            self._producers[name] for name in node.output if name and name in self._producers
        ]
        while pending:
            if (index := pending.pop()) not in visited:
                visited.add(index)
                non_constant = self._non_constant.intersection(self._nodes[index].input)
                sources |= non_constant & surviving
                pending += [
                    self._producers[n] for n in non_constant - surviving if n in self._producers
                ]
        if not sources.intersection(node.input):
            return []
        return [self._nodes[index].op_type for index in sorted(visited)]


def _blocked_parts(node: NodeProto) -> list[str]:
    """Returns the operators that were fused into a node of the blocked (NCHWc) layout.

    That layout renames every value, so they are read from the node's attributes and inputs instead.
    """
    activations = [each.s.decode() for each in node.attribute if each.name == "activation"]
    sums = ["Add"] if any(node.input[_SUM_INPUT:]) else []
    return [node.op_type, *sums, *activations]


def _summary(parts: Sequence[str]) -> str:
    counts = Counter(parts)
    return " + ".join(f"{count} {name}" if count > 1 else name for name, count in counts.items())


def fusions(original: GraphProto, optimized: GraphProto) -> Iterator[Fusion]:
    before, nodes = _OriginalGraph(original), all_nodes(optimized)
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
