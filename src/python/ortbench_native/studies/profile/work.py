"""Counts the floating-point operations of a traced kernel.

The trace has shapes, but no attributes or prepacked weights, so those are read from the graph.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from .kernels import NodePath

if TYPE_CHECKING:
    from onnx import GraphProto, NodeProto

Shape = Sequence[int]

BLOCKED = "com.microsoft.nchwc"
# Maps each convolution operator to the index of its weight input.
_CONVOLUTIONS = {
    **dict.fromkeys(("Conv", "FusedConv", "NhwcConv", "NhwcFusedConv", "ConvInteger"), 1),
    "ConvTranspose": 1,
    "QLinearConv": 3,
}
_GEMMS = ("Gemm", "FusedGemm", "QGemm")
_MATMULS = (
    "MatMul", "MatMulInteger", "MatMulIntegerToFloat", "DynamicQuantizeMatMul", "QLinearMatMul",
    "MatMulNBits", "MatMulBnb4", "GemmFastGelu",
)  # fmt: skip
_TRANSPOSING_MATMULS = ("FusedMatMul", "FusedMatMulActivation", "TransposeMatMul")
_ATTENTIONS = ("Attention", "QAttention")
# These take float32, but multiply integers.
QUANTIZING = ("DynamicQuantizeMatMul", "MatMulNBits", "MatMulBnb4")


class NodeFacts(NamedTuple):
    proto: NodeProto
    weights: dict[int, Shape]  # by input index
    unpadded: Shape | None = None  # the shape of a blocked convolution's weights before padding

    def flag(self, name: str) -> bool:
        return any(each.name == name and each.i for each in self.proto.attribute)


def subgraphs(node: NodeProto) -> list[GraphProto]:
    return [each.g for each in node.attribute if each.HasField("g")]


def all_graphs(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for inner in subgraphs(node):
            yield from all_graphs(inner)


def all_nodes(model: GraphProto) -> list[NodeProto]:
    return [node for graph in all_graphs(model) for node in graph.node]


def _weight_shapes(model: GraphProto) -> dict[str, Shape]:
    found = [(each.name, tuple(each.dims)) for g in all_graphs(model) for each in g.initializer]
    for node in all_nodes(model):
        if node.op_type == "Constant" and node.attribute and node.output:
            found.append((node.output[0], tuple(node.attribute[0].t.dims)))
    counts = Counter(name for name, _ in set(found))  # two branches may use one name
    return {name: shape for name, shape in found if counts[name] == 1}


class NodeFinder:
    """Finds a traced node in the graphs.

    A node without a name can only be found by its index in the original graph.
    """

    def __init__(self, original: GraphProto | None, optimized: GraphProto | None) -> None:
        self._original, self._named = original, dict[tuple[str, str], list[NodeFacts]]()
        self._original_weights = _weight_shapes(original) if original else {}
        nodes = all_nodes(original) if original else []
        self._producers = {name: node for node in nodes for name in node.output}
        self._numbered: dict[int, tuple[GraphProto, list[NodeProto]]] = {}
        if graph := optimized or original:
            weights = _weight_shapes(graph)
            for node in all_nodes(graph):
                facts = _facts(node, weights)
                if node.domain == BLOCKED and node.op_type == "Conv" and 1 in facts.weights:
                    facts = facts._replace(unpadded=self._unpadded(node, facts.weights[1]))
                self._named.setdefault((node.name, node.op_type), []).append(facts)

    def _unpadded(self, blocked: NodeProto, padded: Shape) -> Shape | None:
        """Returns the shape that a blocked convolution's weights have in the original graph.

        A blocked node is named after the output of the last node that was fused into it, so the
        search walks back from that output to the Conv.
        """
        node = self._producers.get(blocked.name.removesuffix("_nchwc"))
        while node and node.op_type != "Conv":
            varying = [name for name in node.input if name and name not in self._original_weights]
            node = self._producers.get(varying[0]) if len(varying) == 1 else None
        shape = self._original_weights.get(node.input[1]) if node else None
        return shape if shape and shape[2:] == padded[2:] and shape[0] <= padded[0] else None

    def find(self, path: NodePath) -> NodeFacts | None:
        name, operator, _ = path[-1]
        found = self._named.get((name, operator)) or [
            _facts(node, self._original_weights) for node in self._by_number(path)
        ]
        return found[0] if len(found) == 1 else None

    def _by_number(self, path: NodePath) -> list[NodeProto]:
        graphs, found = [self._original] if self._original else [], []
        for step in path:
            found = [
                node
                for graph in graphs
                for node in self._nodes(graph)[step.number : step.number + 1]
                if node.op_type == step.operator and node.name in ("", step.name)
            ]
            graphs = [graph for node in found for graph in subgraphs(node)]
        return found

    def _nodes(self, graph: GraphProto) -> list[NodeProto]:
        """Returns a graph's nodes as ONNX Runtime numbers them, which is without Constants."""
        if id(graph) not in self._numbered:
            self._numbered[id(graph)] = graph, [n for n in graph.node if n.op_type != "Constant"]
        return self._numbered[id(graph)][1]


def _facts(node: NodeProto, weights: dict[str, Shape]) -> NodeFacts:
    return NodeFacts(
        node, {n: weights[name] for n, name in enumerate(node.input) if name in weights}
    )


def flops(
    operator: str, inputs: Sequence[Shape], outputs: Sequence[Shape], node: NodeFacts | None
) -> int | None:
    """Returns the FLOPs of a kernel's matrix products, at two per multiply-add, or None."""
    if not (inputs and outputs and inputs[0]):
        return None
    first, output_elements = inputs[0], math.prod(outputs[0])
    if operator in _MATMULS:
        return 2 * output_elements * first[-1]
    if operator in _GEMMS:
        return 2 * math.prod(first) * outputs[0][-1]
    if node and node.unpadded:
        return 2 * output_elements // outputs[0][1] * math.prod(node.unpadded)
    if operator in _CONVOLUTIONS:
        weights = node.weights.get(_CONVOLUTIONS[operator]) if node else None
        if weights is None and operator != "QLinearConv" and inputs[1:]:
            weights = inputs[1] if len(inputs[1]) == len(first) else None  # not its bias
        elements = math.prod(first) if operator == "ConvTranspose" else output_elements
        return 2 * elements * math.prod(weights[1:]) if weights else None
    if node is None:
        return None
    if operator in _TRANSPOSING_MATMULS:
        axis = -1
        if node.flag("transA"):
            axis = 0 if node.flag("transBatchA") else -2
        return 2 * output_elements * first[axis if len(first) > 1 else 0]
    return _attention_flops(first, outputs, node) if operator in _ATTENTIONS else None


def _attention_flops(first: Shape, outputs: Sequence[Shape], node: NodeFacts) -> int | None:
    """Counts the projections, scores and context of com.microsoft's Attention, without a cache."""
    weights = node.weights.get(1)
    if node.proto.domain != "com.microsoft" or not weights or len(outputs) > 1 or len(first) != 3:
        return None
    batch, length, width = first
    values = outputs[0][-1]
    return 2 * batch * length * (width * weights[1] + length * (weights[1] + values) // 2)
