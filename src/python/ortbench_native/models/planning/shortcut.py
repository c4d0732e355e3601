"""Recognises a model that leaves nothing to plan, without importing onnx or NumPy.

It must give what the planner would, so it gives up wherever a rule might apply.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence

from ... import _core
from ...core.case import Workload
from ...core.tensors import Feed, InputSet, Port, Tensor
from ..skeleton import Skeleton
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
# Their first input has a rule only once the graph has scaled or shifted it.
TAKING_SIGNALS = frozenset(
    {"Conv", "DynamicQuantizeLinear", "FusedConv", "MatMul", "QuantizeLinear", "STFT"}
)
PASSING = CARRIERS | {"Add", "Concat", "Div", "Max", "Min", "Mul", "Neg", "Not", "Sub"}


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
        weights = set(_core.weight_names(skeleton.content))
        inputs = frozenset(port for port in skeleton.inputs() if port.name not in weights)
        nodes = _core.flat_nodes(skeleton.content) if all(map(_is_fixed_float, inputs)) else None
    except ValueError:
        return None  # it is malformed, which reading the graph will report
    return None if nodes is None or _may_meet_a_rule(nodes, inputs, weights) else inputs


def ignores_inputs(skeleton: Skeleton) -> bool:
    """Whether no output depends on an input's values. With subgraphs, it is taken to."""
    if (nodes := _core.flat_nodes(skeleton.content)) is None:
        return False
    reached = {port.name for port in skeleton.inputs()} - set(_core.weight_names(skeleton.content))
    readers = defaultdict(list)
    for op, operands, outputs in nodes:
        for name in operands if op not in ("Shape", "Size") else ():
            readers[name].append(outputs)
    pending = list(reached)
    while pending:
        fresh = {output for outputs in readers[pending.pop()] for output in outputs} - reached
        reached |= fresh
        pending += fresh
    return reached.isdisjoint(port.name for port in skeleton.outputs())


def _is_fixed_float(port: Port) -> bool:
    is_fixed = port.shape is not None and all(isinstance(size, int) for size in port.shape)
    is_float = port.dtype in ("float32", "float16", "bfloat16", "float64")
    is_tensor = port.kind == "tensor" and not port.optional
    return is_fixed and is_float and is_tensor and "mask" not in port.name.casefold()


def _may_meet_a_rule(
    nodes: Sequence["_core.NodeFields"], inputs: Collection[Port], weights: set[str]
) -> bool:
    """Follows the inputs at least as far as the planner's tracing would."""
    consumers = defaultdict(list)
    for op, operands, outputs in nodes:
        for position, name in enumerate(operands):
            consumers[name].append((op, position, operands, outputs))
    larger = {port.name for port in inputs if math.prod(map(int, port.shape or ())) > 1}
    pending = [(port.name, False, False) for port in inputs]
    seen = set(pending)
    while pending:
        name, is_scaled, is_changed = pending.pop()
        for op, position, operands, outputs in consumers[name]:
            is_ruled = op not in FREE_LATER_INPUTS if position else op in RULED_FIRST_INPUT
            may_be_mask = op == "Add" and is_scaled
            may_be_factor = op == "Mul" and name not in larger and weights.isdisjoint(operands)
            # A recurrence has no rule, but it decides which axis is the batch.
            may_be_raw = is_changed and not position and op in TAKING_SIGNALS
            if is_ruled or may_be_mask or may_be_factor or may_be_raw or op in RECURRENCES:
                return True
            if op in PASSING:
                scales = op in ("Mul", "Div")
                changes = scales or op in ("Add", "Sub")
                onward = {(each, is_scaled or scales, is_changed or changes) for each in outputs}
                pending += onward - seen
                seen |= onward
    return False
