"""A model's graph as one flat list of nodes, with subgraphs and local functions inlined."""

import graphlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx import helper, numpy_helper

from ..core.tensors import Array
from .skeleton import KEPT_TENSOR_BYTES, Skeleton

# Synthetic nodes that carry a value into or out of a subgraph. LINK keeps the value's shape, and
# LOOSE_LINK does not.
LINK, LOOSE_LINK = "Link", "LooseLink"
COUNTER = "LoopCounter"  # a synthetic node from a Loop's trip count to its iteration number
SYNTHETIC_OPS = (LINK, LOOSE_LINK, COUNTER)
SEARCHES = ("GreedySearch", "Sampling", "BeamSearch", "WhisperBeamSearch")


@dataclass(frozen=True, eq=False)
class Node:
    index: int
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    conditional: bool  # inside a branch that may not be taken
    proto: onnx.NodeProto

    def input(self, position: int) -> str:
        return self.inputs[position] if position < len(self.inputs) else ""

    def attribute(self, name: str, default: Any = None) -> Any:
        for attribute in self.proto.attribute:
            if attribute.name == name:
                return helper.get_attribute_value(attribute)
        return default

    @cached_property
    def signature(self) -> tuple[object, ...]:
        """A key that is equal for nodes that compute the same outputs from the same inputs."""
        attributes = tuple(attribute.SerializeToString() for attribute in self.proto.attribute)
        return self.proto.domain, self.op, attributes, tuple(map(bool, self.outputs))


class Graph:
    def __init__(self, skeleton: Skeleton, folder: Path) -> None:
        model = skeleton.model
        self._folder = folder
        self.ir_version = model.ir_version
        self.opsets = {entry.domain or "ai.onnx": entry.version for entry in model.opset_import}
        if model.functions:
            # If inlining fails, only the constraints inside the functions are missed.
            with suppress(Exception):
                model = onnx.inliner.inline_local_functions(model)
        self.nodes: list[Node] = []
        self.weights: dict[str, onnx.TypeProto] = {}
        self.constants: dict[str, Array] = {}  # the weights that are small enough to have been read
        self.consumers: dict[str, list[tuple[Node, int]]] = defaultdict(list)
        self.producers: dict[str, list[Node]] = defaultdict(list)
        self.declared = {info.name: info.type for info in (*model.graph.input, *model.graph.output)}
        self.metadata = {entry.key: entry.value for entry in model.metadata_props}
        # Maps a Loop node's index to the name of the condition that its body outputs.
        self.loop_conditions: dict[int, tuple[str]] = {}
        self._scopes = 0
        self._add_graph(model.graph, {}, conditional=False)
        self.overridable = [info.name for info in model.graph.input if info.name in self.weights]
        self.inputs = [port for port in skeleton.inputs() if port.name not in self.weights]
        self.input_names = {port.name for port in self.inputs}
        self.outputs = skeleton.outputs()

    def operator_counts(self) -> Counter[str]:
        return Counter(
            f"{node.proto.domain}.{node.op}" if node.proto.domain else node.op
            for node in self.nodes
            if node.op not in SYNTHETIC_OPS
        )

    def ancestors(self, nodes: Iterable[Node]) -> set[str]:
        """The names of all values that these nodes depend on."""
        found: set[str] = set()
        pending = list(nodes)
        while pending:
            fresh = set(pending.pop().inputs) - found
            found |= fresh
            pending += [node for name in fresh for node in self.producers.get(name, ())]
        return found

    def _add_graph(
        self, graph: onnx.GraphProto, names: Mapping[str, str], conditional: bool
    ) -> None:
        for tensor in graph.initializer:
            self._add_weight(names.get(tensor.name, tensor.name), tensor)
        for proto in _in_dependency_order(graph.node):
            inputs = [names.get(name, name) for name in proto.input]
            outputs = [names.get(name, name) for name in proto.output]
            if proto.op_type == "Constant" and proto.attribute and outputs:
                self._add_constant(outputs[0], proto.attribute[0])
                continue
            node = self._add_node(proto, inputs, outputs, conditional)
            for attribute in proto.attribute:
                if attribute.HasField("g"):
                    self._add_subgraph(node, attribute.g, names)

    def _add_subgraph(self, owner: Node, graph: onnx.GraphProto, outer: Mapping[str, str]) -> None:
        self._scopes += 1
        local_names = [info.name for info in graph.input]
        local_names += [tensor.name for tensor in graph.initializer]
        local_names += [name for node in graph.node for name in node.output if name]
        names = {**outer, **{name: f"{name}@{self._scopes}" for name in local_names}}
        conditional = owner.conditional or owner.op == "If"
        skipped = 2 if owner.op == "Loop" else 0  # the trip count and the condition
        link = onnx.NodeProto(op_type=LINK if owner.op == "Loop" else LOOSE_LINK)
        # A search operator passes only its first input to its body. The others configure the
        # search.
        passed = owner.inputs[:1] if owner.op in SEARCHES else owner.inputs
        for actual, formal in list(zip(passed, graph.input, strict=False))[skipped:]:
            self._add_node(link, [actual], [names[formal.name]], conditional)
        if owner.op == "Loop" and owner.input(0) and graph.input:
            counter = onnx.NodeProto(op_type=COUNTER)
            self._add_node(counter, [owner.inputs[0]], [names[graph.input[0].name]], conditional)
        self._add_graph(graph, names, conditional)
        if owner.op == "Loop" and owner.input(1) and graph.output:
            self.loop_conditions[owner.index] = (names.get(graph.output[0].name, ""),)
        link = onnx.NodeProto(op_type=LINK if owner.op == "If" else LOOSE_LINK)
        for formal, actual in zip(graph.output[skipped // 2 :], owner.outputs, strict=False):
            self._add_node(link, [names.get(formal.name, formal.name)], [actual], conditional)

    def _add_node(
        self, proto: onnx.NodeProto, inputs: list[str], outputs: list[str], conditional: bool
    ) -> Node:
        op = proto.op_type
        node = Node(len(self.nodes), op, tuple(inputs), tuple(outputs), conditional, proto)
        self.nodes.append(node)
        for position, name in enumerate(inputs):
            self.consumers[name].append((node, position))
        for name in filter(None, outputs):
            self.producers[name].append(node)
        return node

    def _add_constant(self, name: str, attribute: onnx.AttributeProto) -> None:
        if attribute.name == "value":
            self._add_weight(name, attribute.t)
        elif attribute.name.startswith(("value_int", "value_float")):
            dtype = np.int64 if "int" in attribute.name else np.float32
            values = np.array(helper.get_attribute_value(attribute), dtype)
            self._add_weight(name, numpy_helper.from_array(values))

    def _add_weight(self, name: str, tensor: onnx.TensorProto) -> None:
        self.weights[name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
        if math.prod(tensor.dims) > KEPT_TENSOR_BYTES // 8:
            return
        with suppress(Exception):  # a malformed tensor is left for ONNX Runtime to report
            if tensor.data_location == tensor.EXTERNAL:
                tensor = self._read_external(tensor)
            values = numpy_helper.to_array(tensor)
            if values.dtype.kind in "biuf":
                self.constants[name] = values
            elif values.dtype.kind != "O":
                self.constants[name] = values.astype("f4")

    def _read_external(self, tensor: onnx.TensorProto) -> onnx.TensorProto:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        length = int(entries.get("length", 0)) or KEPT_TENSOR_BYTES
        with (self._folder / entries["location"]).open("rb") as file:
            file.seek(int(entries.get("offset", 0)))
            content = file.read(min(length, KEPT_TENSOR_BYTES))
        return onnx.TensorProto(data_type=tensor.data_type, dims=tensor.dims, raw_data=content)


def _in_dependency_order(nodes: Iterable[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """Sorts nodes topologically.

    ONNX requires this order, but ONNX Runtime does not, and some optimisers save other orders.
    """
    listed = list(nodes)
    producers = {name: index for index, node in enumerate(listed) for name in node.output if name}
    needs = {
        index: [producers[name] for name in node.input if name in producers]
        for index, node in enumerate(listed)
    }
    if all(producer < index for index, needed in needs.items() for producer in needed):
        return listed
    try:
        return [listed[index] for index in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError:
        return listed  # the engine rejects the cycle with an error of its own
