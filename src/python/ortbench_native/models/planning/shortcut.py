"""Recognises a model that leaves nothing to plan, without importing onnx or NumPy.

It must give what the planner would, so it gives up wherever a rule might apply.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from ... import _core
from ...core.case import Workload
from ...core.dtypes import NAMES_IN_ONNX
from ...core.errors import BenchmarkError
from ...core.tensors import Feed, InputSet, Port, Tensor
from ..skeleton import Skeleton, fields_of
from .operators import CARRIERS, RECURRENCES

USUAL_FLOATS, UNLIMITED = (-1, 1), "nothing in the graph limits it"

# Tests hold these three to the rule tables and to the tracing.
RULED_FIRST_INPUT = frozenset({
    "Acos", "Acosh", "And", "Asin", "Atanh", "Bernoulli", "BlackmanWindow", "ConstantOfShape",
    "EmbedLayerNormalization", "Equal", "Greater", "GreaterOrEqual", "HammingWindow", "HannWindow",
    "If", "Less", "LessOrEqual", "Log", "Loop", "LoopCounter", "MelWeightMatrix", "NonZero",
    "OneHot", "Or", "Pow", "QEmbedLayerNormalization", "Range", "Reciprocal", "Sqrt", "Where",
})  # fmt: skip
FREE_LATER_INPUTS = frozenset({"Add", "Concat", "Conv", "Gemm", "MatMul", "Mul", "Sub", "Sum"})
PASSING = CARRIERS | {"Add", "Concat", "Div", "Max", "Min", "Mul", "Neg", "Not", "Sub"}

# The numbers of fields in onnx.proto.
_GRAPH, _FUNCTIONS = 7, 25
_NODES, _INITIALIZERS, _GRAPH_INPUTS = 1, 5, 11
_INPUTS, _OUTPUTS, _OPERATOR, _ATTRIBUTES = 1, 2, 4, 5
_SUBGRAPH, _LISTS = 6, (7, 8, 9)
_TENSOR_NAME = 8


def seed_for(workload: Workload, index: int, item: int = 0) -> int:
    """For the input at `index`, or for one item of it if it is a sequence."""
    return _core.derive_seed(_core.derive_seed(workload.seed, index), item)


def usual_feeds(ports: Sequence[Port], workload: Workload) -> InputSet:
    feeds = []
    for index, port in enumerate(ports):
        shape = tuple(map(int, port.shape or ()))
        tensor = Tensor(port.dtype, shape, USUAL_FLOATS, seed_for(workload, index))
        feeds.append(Feed(port.name, (tensor,), reason=UNLIMITED))
    return tuple(feeds)


def unconstrained_inputs(skeleton: Skeleton) -> frozenset[Port] | None:
    """All inputs, if they are floats of fixed shape whose values no rule could limit."""
    try:
        model = fields_of(skeleton.content)
        (content,) = model[_GRAPH]
        graph = fields_of(content)
        weights = {fields_of(tensor)[_TENSOR_NAME][-1] for tensor in graph[_INITIALIZERS]}
        declared = {info[1][-1]: info[2][-1] for info in map(fields_of, graph[_GRAPH_INPUTS])}
        tensors = {name: _fixed_float(name, declared[name]) for name in declared.keys() - weights}
        if model[_FUNCTIONS] or _may_meet_a_rule(graph[_NODES], tensors, weights):
            return None
    except (BenchmarkError, LookupError, OverflowError, TypeError, ValueError):
        return None  # it is malformed or has another kind of input, and the planner handles both
    return frozenset(tensors.values())


def _fixed_float(name: bytes, declared_type: bytes) -> Port:
    (tensor_type,) = map(fields_of, fields_of(declared_type)[1])
    dtype, dims = NAMES_IN_ONNX[tensor_type[1][-1]], fields_of(tensor_type[2][-1])[1]
    shape = tuple(fields_of(dim)[1][-1] for dim in dims)
    is_usual = dtype in ("float32", "float16", "bfloat16", "float64")
    if not is_usual or "mask" in name.decode().casefold() or any(n >= 1 << 63 for n in shape):
        raise ValueError
    return Port(name.decode(), "tensor", dtype, shape)


def _may_meet_a_rule(
    nodes: Sequence[bytes], inputs: Mapping[bytes, Port], weights: Collection[bytes]
) -> bool:
    """Follows the inputs at least as far as the planner's tracing would."""
    consumers = defaultdict(list)
    for node in map(fields_of, nodes):
        if any(fields_of(attribute, _LISTS)[_SUBGRAPH] for attribute in node[_ATTRIBUTES]):
            return True
        for position, name in enumerate(node[_INPUTS]):
            consumers[name].append((node, position))
    larger = {name for name, port in inputs.items() if math.prod(map(int, port.shape or ())) > 1}
    pending = [(name, False) for name in inputs]
    seen = set(pending)
    while pending:
        name, is_scaled = pending.pop()
        for node, position in consumers[name]:
            op = node[_OPERATOR][-1].decode()
            is_ruled = op not in FREE_LATER_INPUTS if position else op in RULED_FIRST_INPUT
            may_be_mask = op == "Add" and is_scaled
            may_be_factor = op == "Mul" and not (
                name in larger or node[_INPUTS][1 - position] in weights
            )
            # A recurrence has no rule, but it decides which axis is the batch.
            if is_ruled or may_be_mask or may_be_factor or op in RECURRENCES:
                return True
            if op in PASSING:
                onward = {(output, is_scaled or op in ("Mul", "Div")) for output in node[_OUTPUTS]}
                pending += onward - seen
                seen |= onward
    return False
