"""Infers the type, the shape and any constant value of each tensor, given the input shapes.

ONNX's shape inference is applied node by node, and we constant-fold shape arithmetic between the
nodes. ONNX's whole-graph pass is not used because it loses shapes at Range, Slice and Expand.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference

from ...core.dtypes import DTYPES
from ...core.tensors import Array, Port
from ...models.graph import LINK, SYNTHETIC_OPS, Graph, Node
from .folding import FOLDS, fold

Dim = int | str | None
Dims = tuple[Dim, ...]
Span = tuple[float, float]

# The errors that a rule may raise on unexpected operands. Such a rule is skipped, which is safe
# because a trial run still checks the planned inputs.
UNFORESEEN = (ArithmeticError, IndexError, TypeError, ValueError)


@lru_cache(maxsize=4096)
def _dims_of(serialized_type: bytes) -> Dims | None:
    declared = onnx.TypeProto.FromString(serialized_type)
    for wrapper in ("optional_type", "sequence_type"):
        if declared.HasField(wrapper):
            declared = getattr(declared, wrapper).elem_type
    tensor = declared.tensor_type
    if not tensor.HasField("shape"):
        return None
    return tuple(
        dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None
        for dim in tensor.shape.dim
    )


def _type_of(port: Port, shape: Sequence[int | str]) -> bytes:
    type_proto = helper.make_tensor_type_proto(DTYPES[port.dtype].onnx_number, shape)
    if port.kind == "sequence":
        type_proto = helper.make_sequence_type_proto(type_proto)
    if port.optional:
        type_proto = helper.make_optional_type_proto(type_proto)
    return bytes(type_proto.SerializeToString())


class Inference:
    """Runs shape inference and caches each node's result, since layers and attempts repeat."""

    def __init__(self, graph: Graph, ports: Sequence[Port]) -> None:
        self.graph = graph
        self.ports = ports
        self._weights = {name: proto.SerializeToString() for name, proto in graph.weights.items()}
        self._cache: dict[object, tuple[bytes | None, ...]] = {}

    def facts(
        self,
        shapes: Mapping[str, Sequence[int | str]],
        upto: int | None = None,
        values: Mapping[str, Array] | None = None,
    ) -> Facts:
        """Infers the nodes before index `upto`, or all. `values` has the values of small inputs."""
        facts = Facts(self.graph)
        facts.values |= values or {}
        facts.types = self._weights | {
            p.name: _type_of(p, shapes[p.name]) for p in self.ports if p.dtype
        }
        for node in self.graph.nodes[:upto]:
            for name, found in zip(node.outputs, self._output_types(node, facts), strict=False):
                if found:  # if two branches give different types, the type becomes unknown
                    facts.types[name] = found if facts.types.get(name, found) == found else b""
            with suppress(*UNFORESEEN):
                facts.evaluate(node)
        return facts

    def _output_types(self, node: Node, facts: Facts) -> tuple[bytes | None, ...]:
        if node.op == LINK:
            return (facts.types.get(node.inputs[0]),)
        types = tuple(facts.types.get(name) if name else b"absent" for name in node.inputs)
        if not all(types) or node.op in (*SYNTHETIC_OPS, "If", "Loop", "Scan", "SequenceMap"):
            return ()
        values = [facts.values.get(name) for name in node.inputs]
        key = (node.signature, types, *(None if v is None else v.tobytes() for v in values))
        if key not in self._cache:
            self._cache[key] = self._infer(node, types, values)
        return self._cache[key]

    def _infer(
        self, node: Node, types: Sequence[bytes | None], values: Sequence[Array | None]
    ) -> tuple[bytes | None, ...]:
        proto = node.proto
        domain = "" if proto.domain == "ai.onnx" else proto.domain
        given = [item for item in zip(proto.input, types, values, strict=True) if item[0]]
        try:
            outputs = shape_inference.infer_node_outputs(
                onnx.defs.get_schema(node.op, self.graph.opsets[domain or "ai.onnx"], domain),
                proto,
                {name: onnx.TypeProto.FromString(data or b"") for name, data, _ in given},
                {name: numpy_helper.from_array(v) for name, _, v in given if v is not None},
            )
        except Exception:  # an operator that ONNX does not know, or shapes that do not fit
            return ()
        found = (outputs.get(name) for name in proto.output)
        return tuple(type_proto.SerializeToString() if type_proto else None for type_proto in found)


class Facts:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.types: dict[str, bytes] = {}
        self.values = dict(graph.constants)
        # The minimum and maximum of tensors that hold positions, such as the output of Range.
        self.ramps: dict[str, Span] = {}
        self.last_joins: dict[tuple[str, bool], tuple[str, bool]] = {}  # a cache for tracing.py

    def shape(self, name: str) -> Dims | None:
        return _dims_of(self.types[name]) if self.types.get(name) else None

    def sizes(self, name: str) -> list[int] | None:
        return _if_fixed(self.shape(name))

    def declared_sizes(self, name: str) -> list[int] | None:
        declared = self.graph.declared.get(name)
        return _if_fixed(_dims_of(declared.SerializeToString())) if declared else None

    def dim(self, name: str, axis: int) -> Dim:
        shape = self.shape(name) or ()
        return shape[axis] if -len(shape) <= axis < len(shape) else None

    def count(self, name: str) -> int | None:
        sizes = self.sizes(name)
        return None if sizes is None else math.prod(sizes)

    def span(self, name: str) -> Span | None:
        values = self.values.get(name)
        if values is None or not values.size:
            return self.ramps.get(name)
        return float(values.min()), float(values.max())

    def scalar(self, name: str) -> float | None:
        """Returns the value of a tensor whose elements are all equal, or else None."""
        span = self.span(name)
        return span[0] if span and span[0] == span[1] else None

    def parts(self, name: str) -> list[int | None] | None:
        """Returns a vector's elements, with None for those that depend on an input's values."""
        if name in self.values:
            return [int(item) for item in self.values[name].flat]
        for node in self.graph.producers.get(name, ()):
            if node.op == "Cast":
                return self.parts(node.inputs[0])
            if node.op == "Concat" and all(pieces := [self.parts(n) for n in node.inputs]):
                return [item for piece in pieces for item in piece or ()]
        count = self.count(name)
        return None if count is None or count > 64 else [None] * count

    def evaluate(self, node: Node) -> None:
        results: list[Array] = []
        if node.op == "Shape" and (shape := self.shape(node.inputs[0])) is not None:
            sizes = _if_fixed(shape[node.attribute("start") : node.attribute("end")])
            results = [] if sizes is None else [np.array(sizes, np.int64)]
        elif node.op in FOLDS and all(name in self.values for name in node.inputs if name):
            results = fold(node, [self.values.get(name) for name in node.inputs])
        self.values.update(zip(node.outputs, results, strict=False))
        if not results and node.outputs and (ramp := self._ramp(node)):
            self.ramps[node.outputs[0]] = ramp

    def _ramp(self, node: Node) -> Span | None:
        if node.op == "Range":
            start, limit, step = (self.scalar(name) for name in node.inputs)
            if start is None or limit is None or not step or not 0 < (limit - start) / step < 1e18:
                return None
            last = start + (math.ceil((limit - start) / step) - 1) * step
            return min(start, last), max(start, last)
        if node.op in ("Add", "Sub") and any(name in self.ramps for name in node.inputs):
            left, right = (self.span(name) for name in node.inputs)
            if left and right and node.op == "Add":
                return left[0] + right[0], left[1] + right[1]
            return (left[0] - right[1], left[1] - right[0]) if left and right else None
        if node.op in ("Cast", "Identity", "Reshape", "Unsqueeze", "Squeeze", "Expand", "Tile"):
            return self.span(node.inputs[0])
        return None


def _if_fixed(shape: Dims | None) -> list[int] | None:
    sizes = [dim for dim in shape or () if isinstance(dim, int) and dim >= 0]
    return sizes if shape is not None and len(sizes) == len(shape) else None
