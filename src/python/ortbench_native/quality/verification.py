"""Compares a model's outputs with the expected ones."""

import numpy as np

from ..core.dtypes import DTYPES
from ..core.tensors import Array, Tensor, Value, to_array
from ..core.text import shape_text

_CHUNK = 1 << 20  # bounds the memory of the float64 copies


def widened(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def mismatch(found: Value, expected: Value, rtol: float, atol: float) -> str | None:
    """Says how the two differ, or None where they agree. NaN equals NaN."""
    if found.kind != expected.kind:
        return f"expected a {expected.kind}, found a {found.kind}"
    if found.tensor and expected.tensor:
        return _tensor_mismatch(found.tensor, expected.tensor, rtol, atol)
    if len(found.items) != len(expected.items):
        return f"expected {len(expected.items)} items, found {len(found.items)}"
    for index, (one, other) in enumerate(zip(found.items, expected.items, strict=True)):
        if problem := mismatch(one, other, rtol, atol):
            return f"item {index}: {problem}"
    return None


def _tensor_mismatch(found: Tensor, expected: Tensor, rtol: float, atol: float) -> str | None:
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return (
            f"expected {expected.dtype} {shape_text(expected.shape)}, "
            f"found {found.dtype} {shape_text(found.shape)}"
        )
    if found.contents == expected.contents:
        return None
    if found.dtype == "bfloat16":
        rtol = max(rtol, 2**-6)  # as in ONNX's own test runner
    ours, theirs = to_array(found).reshape(-1), to_array(expected).reshape(-1)
    if DTYPES[found.dtype].family == "float":
        agrees = np.empty(len(ours), bool)
        for start in range(0, len(ours), _CHUNK):
            part = slice(start, start + _CHUNK)
            with np.errstate(all="ignore"):
                pair = widened(ours[part]), widened(theirs[part])
                agrees[part] = np.isclose(*pair, rtol=rtol, atol=atol, equal_nan=True)
    else:
        agrees = ours == theirs
    if agrees.all():
        return None
    first = int(np.argmin(agrees))
    return (
        f"{len(agrees) - int(agrees.sum()):,} of {len(agrees):,} values differ; "
        f"at flat index {first}, expected {theirs[first]!s} and found {ours[first]!s}"
    )
