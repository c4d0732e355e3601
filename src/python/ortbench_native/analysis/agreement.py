"""How closely two sides' outputs agree."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..core.dtypes import DTYPES
from ..core.tensors import Tensor, Value, to_array
from ..records import Agreement
from .verification import widened

Outputs = Mapping[str, Value]


def _tensor_pairs(one: Outputs, other: Outputs) -> Iterator[tuple[Tensor | None, Tensor | None]]:
    """By name where any names are shared, and otherwise by position."""
    shared = [(one[name], other[name]) for name in one if name in other]
    for left, right in shared or zip(one.values(), other.values(), strict=False):
        lefts, rights = ([leaf.tensor for leaf in value.leaves()] for value in (left, right))
        yield from zip(lefts, rights, strict=True) if len(lefts) == len(rights) else [(None, None)]


def _compare(one: Tensor, other: Tensor, rtol: float, atol: float) -> tuple[bool, float, float]:
    """Whether they are close, their greatest error, and their cosine."""
    if "string" in (one.dtype, other.dtype):
        return False, math.nan, math.nan
    left, right = widened(to_array(one)).ravel(), widened(to_array(other)).ravel()
    finite = np.isfinite(left) & np.isfinite(right)
    if not np.array_equal(left[~finite], right[~finite], equal_nan=True):
        return False, math.nan, math.nan
    left, right = left[finite], right[finite]
    with np.errstate(all="ignore"):
        error = float(np.abs(left - right).max(initial=0))
        lengths = math.sqrt(np.sum(np.abs(left) ** 2)) * math.sqrt(np.sum(np.abs(right) ** 2))
        cosine = float(np.sum((left * right.conj()).real)) / lengths if lengths else math.nan
    # Against the tensor's own scale: element by element, rounding near zero would always fail.
    allowed = atol + rtol * float(np.abs(left).max(initial=0))
    return error <= (allowed if DTYPES[one.dtype].family == "float" else 0), error, cosine


def agreement(
    baseline: Sequence[Outputs], candidate: Sequence[Outputs], rtol: float, atol: float
) -> Agreement:
    """Over every set and output: the greatest error and the least cosine."""
    differing = []
    for outputs in zip(baseline, candidate, strict=True):
        for one, other in _tensor_pairs(*outputs):
            if one is None or other is None or one.shape != other.shape:
                return Agreement(status="incomparable")
            if (one.dtype, one.contents) != (other.dtype, other.contents):
                differing.append(_compare(one, other, rtol, atol))
    if not differing:
        return Agreement(status="identical", max_abs_error=0.0, cosine=1.0)
    closes, errors, cosines = zip(*differing, strict=True)
    return Agreement(
        status="close" if all(closes) else "different",
        max_abs_error=max(errors) if all(map(math.isfinite, errors)) else None,
        cosine=min((min(c, 1.0) for c in cosines if math.isfinite(c)), default=None),
    )
