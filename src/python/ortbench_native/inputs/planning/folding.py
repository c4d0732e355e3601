"""Evaluates the few operators from which models compute shapes, on small arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from ...core.tensors import Array
from ...models.graph import Node

LARGEST = 128
Operands = Sequence[Any]  # arrays, and None for an optional input that is left out


def integers(node: Node, operands: Operands, position: int, name: str) -> list[int] | None:
    """Returns integers that are an input in newer opsets and an attribute in older ones."""
    given = operands[position] if position < len(operands) else None
    given = node.attribute(name) if given is None else given
    return None if given is None else [int(item) for item in np.ravel(given)]


def _slice(node: Node, operands: Operands) -> Array:
    starts, ends = integers(node, operands, 1, "starts"), integers(node, operands, 2, "ends")
    assert starts is not None and ends is not None
    axes = integers(node, operands, 3, "axes") or range(len(starts))
    steps = integers(node, operands, 4, "steps") or [1] * len(starts)
    index = [slice(None)] * operands[0].ndim
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        index[axis] = slice(start, end, step)
    return np.asarray(operands[0][tuple(index)])


def _reshape(node: Node, operands: Operands) -> Array:
    sizes = [size or operands[0].shape[axis] for axis, size in enumerate(operands[1].tolist())]
    return np.reshape(operands[0], sizes)


def _split(node: Node, operands: Operands) -> list[Array]:
    sizes = integers(node, operands, 1, "split")
    cuts = np.cumsum(sizes)[:-1] if sizes else len(node.outputs)
    return np.split(operands[0], cuts, node.attribute("axis", 0))


def _axes(node: Node, operands: Operands) -> Any:
    axes = integers(node, operands, 1, "axes")
    return None if axes is None else tuple(axes)


def _constant_of_shape(node: Node, operands: Operands) -> Array:
    if np.prod(operands[0], dtype=float) > LARGEST:
        raise ValueError
    if (value := node.attribute("value")) is None:
        return np.zeros(operands[0], np.float32)
    return np.full(operands[0], numpy_helper.to_array(value).reshape(()))


Fold = Callable[[Node, Operands], Any]


def _reduction(reduce: Callable[..., Any]) -> Fold:
    return lambda node, x: reduce(
        x[0], _axes(node, x), keepdims=bool(node.attribute("keepdims", 1))
    ).astype(x[0].dtype)


# These operators only rearrange elements, so tracing also uses them to find where each element of
# an input ends up.
MOVES: dict[str, Fold] = {
    "Identity": lambda node, x: x[0],
    "Reshape": _reshape,
    "Squeeze": lambda node, x: np.squeeze(x[0], _axes(node, x)),
    "Unsqueeze": lambda node, x: np.expand_dims(x[0], _axes(node, x)),
    "Transpose": lambda node, x: np.transpose(x[0], node.attribute("perm")),
    "Gather": lambda node, x: np.take(x[0], x[1], node.attribute("axis", 0)),
    "ArrayFeatureExtractor": lambda node, x: np.take(x[0], x[1].ravel(), -1),
    "Concat": lambda node, x: np.concatenate(x, node.attribute("axis")),
    "Slice": _slice,
    "Split": _split,
}
FOLDS: dict[str, Fold] = MOVES | {
    "Cast": lambda node, x: x[0].astype(helper.tensor_dtype_to_np_dtype(node.attribute("to"))),
    "CastLike": lambda node, x: x[0].astype(x[1].dtype),
    "Add": lambda node, x: x[0] + x[1],
    "Sub": lambda node, x: x[0] - x[1],
    "Mul": lambda node, x: x[0] * x[1],
    "Div": lambda node, x: (x[0] / x[1]).astype(x[0].dtype),
    "Mod": lambda node, x: (np.fmod if node.attribute("fmod", 0) else np.mod)(x[0], x[1]),
    "Neg": lambda node, x: -x[0],
    "Floor": lambda node, x: np.floor(x[0]),
    "Ceil": lambda node, x: np.ceil(x[0]),
    "Min": lambda node, x: np.min(np.broadcast_arrays(*x), axis=0),
    "Max": lambda node, x: np.max(np.broadcast_arrays(*x), axis=0),
    "Equal": lambda node, x: x[0] == x[1],
    "Where": lambda node, x: np.where(*x),
    "ReduceProd": _reduction(np.prod),
    "ReduceSum": _reduction(np.sum),
    "ReduceMax": _reduction(np.max),
    "ReduceMin": _reduction(np.min),
    "ConstantOfShape": _constant_of_shape,
}


def fold(node: Node, operands: Operands) -> list[Array]:
    """Returns the node's outputs, or [] if they are too large or the operands are invalid."""
    try:
        with np.errstate(all="ignore"):
            result = FOLDS[node.op](node, operands)
    except (ValueError, IndexError, TypeError, AttributeError, AssertionError, KeyError):
        return []
    outputs = [np.asarray(item) for item in (result if isinstance(result, list) else [result])]
    small = all(item.size <= LARGEST and item.dtype.kind in "biuf" for item in outputs)
    return outputs if small else []
