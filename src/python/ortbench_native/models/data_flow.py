"""Follows a model's inputs through its nodes, without importing onnx or NumPy.

This recognises models whose inputs need no planning. The check is conservative: a model goes to the
planner whenever one of the planner's rules might apply.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence

from .. import _core
from ..core.tensors import Port
from .operators import RECURRENCES, VALUE_PRESERVING
from .skeleton import Skeleton

# Tests check that the next three sets agree with the planner's rule tables and its tracing.
# RULED_FIRST_INPUT lists the operators that have a rule for their first input. FREE_LATER_INPUTS
# lists those whose other inputs have no rule, except in the cases that `_may_trigger_rule` checks
# itself.
RULED_FIRST_INPUT = frozenset({
    "Acos", "Acosh", "And", "Asin", "Atanh", "Bernoulli", "BlackmanWindow", "ConstantOfShape",
    "EmbedLayerNormalization", "Equal", "Greater", "GreaterOrEqual", "HammingWindow", "HannWindow",
    "If", "Less", "LessOrEqual", "Log", "Loop", "LoopCounter", "MelWeightMatrix", "NonZero",
    "OneHot", "Or", "Pow", "QEmbedLayerNormalization", "Range", "Reciprocal", "Sqrt", "Where",
})  # fmt: skip
FREE_LATER_INPUTS = frozenset({"Add", "Concat", "Conv", "Gemm", "MatMul", "Mul", "Sub", "Sum"})
# These operators have a rule for their first input only if the graph has scaled or shifted it.
RAW_SIGNAL_OPS = frozenset(
    {"Conv", "DynamicQuantizeLinear", "FusedConv", "MatMul", "QuantizeLinear", "STFT"}
)
# An input is followed through these operators to their outputs.
TRACED_THROUGH = VALUE_PRESERVING | {
    "Add",
    "Concat",
    "Div",
    "Max",
    "Min",
    "Mul",
    "Neg",
    "Not",
    "Sub",
}


def unconstrained_inputs(skeleton: Skeleton) -> frozenset[Port] | None:
    """Returns the model's inputs if they need no planning, and otherwise None.

    They need none if all are floats of fixed shape, and no rule could restrict their values.
    """
    try:
        weights = set(_core.weight_names(skeleton.content))
        inputs = frozenset(port for port in skeleton.inputs() if port.name not in weights)
        nodes = _core.flat_nodes(skeleton.content) if all(map(_is_fixed_float, inputs)) else None
    except ValueError:
        return None  # the model is malformed, which is reported when its graph is read
    return None if nodes is None or _may_trigger_rule(nodes, inputs, weights) else inputs


def _is_fixed_float(port: Port) -> bool:
    is_fixed = port.shape is not None and all(isinstance(size, int) for size in port.shape)
    is_float = port.dtype in ("float32", "float16", "bfloat16", "float64")
    is_tensor = port.kind == "tensor" and not port.optional
    return is_fixed and is_float and is_tensor and "mask" not in port.name.casefold()


def _may_trigger_rule(
    nodes: Sequence["_core.NodeFields"], inputs: Collection[Port], weights: set[str]
) -> bool:
    """Returns whether an input may reach an operator for which the planner has a rule.

    The inputs are followed at least as far as the planner's own tracing would follow them.
    """
    consumers = defaultdict(list)
    for op, operands, outputs in nodes:
        for position, name in enumerate(operands):
            consumers[name].append((op, position, operands, outputs))
    multi_element = {port.name for port in inputs if math.prod(map(int, port.shape or ())) > 1}
    pending = [(port.name, False, False) for port in inputs]
    seen = set(pending)
    while pending:
        name, is_scaled, is_changed = pending.pop()
        for op, position, operands, outputs in consumers[name]:
            has_rule = op not in FREE_LATER_INPUTS if position else op in RULED_FIRST_INPUT
            may_be_mask = op == "Add" and is_scaled
            may_be_factor = (
                op == "Mul" and name not in multi_element and weights.isdisjoint(operands)
            )
            may_be_raw = is_changed and not position and op in RAW_SIGNAL_OPS
            # A recurrent operator has no rule, but it decides which axis is the batch.
            if has_rule or may_be_mask or may_be_factor or may_be_raw or op in RECURRENCES:
                return True
            if op in TRACED_THROUGH:
                scales = op in ("Mul", "Div")
                changes = scales or op in ("Add", "Sub")
                successors = {
                    (each, is_scaled or scales, is_changed or changes) for each in outputs
                }
                pending += successors - seen
                seen |= successors
    return False


def ignores_inputs(skeleton: Skeleton) -> bool:
    """Returns whether no output depends on an input's values.

    A model with subgraphs is assumed to depend on its inputs.
    """
    if (nodes := _core.flat_nodes(skeleton.content)) is None:
        return False
    reached = {port.name for port in skeleton.inputs()} - set(_core.weight_names(skeleton.content))
    readers = defaultdict(list)
    for op, operands, outputs in nodes:
        if op not in ("Shape", "Size"):
            for name in operands:
                readers[name].append(outputs)
    pending = list(reached)
    while pending:
        fresh = {output for outputs in readers[pending.pop()] for output in outputs} - reached
        reached |= fresh
        pending += fresh
    return reached.isdisjoint(port.name for port in skeleton.outputs())
