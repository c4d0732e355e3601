"""Tells rounding from a real difference between two arrays of floats."""

import numpy as np

from ..core.tensors import Array

_HEADROOM = 4
_SHORTEST_SLICE = 8  # the largest of fewer values says little about their scale


def is_close(baseline: Array, candidate: Array, rtol: float, atol: float) -> bool:
    """Both arrays are finite, and have the same shape.

    A value near zero carries the rounding of the larger ones that it was computed from, so its
    own size is no measure. But the whole tensor's scale would let boxes up to 640 hide scores
    below 1. An error must therefore fit the tensor, its slice along each axis, and its value.
    """
    sizes, errors = np.abs(baseline), np.abs(baseline - candidate)
    if errors.max(initial=0) <= atol:
        return True
    scale, errors = _scale(sizes, errors), errors - atol
    if errors.max() > rtol * scale:
        return False
    for axis, length in enumerate(sizes.shape):
        if length > 1 and sizes.size // length >= _SHORTEST_SLICE:
            others = tuple(each for each in range(sizes.ndim) if each != axis)
            allowed = rtol * np.maximum(_HEADROOM * sizes.max(others), scale / 1000)
            if (errors.max(others) > allowed).any():
                return False
    # Rounding is no larger on the small values than on the large ones.
    noise = max(_HEADROOM * errors[sizes >= scale / 16].max(initial=0), rtol * scale / 100)
    return bool((errors <= np.maximum(_HEADROOM * rtol * sizes, noise)).all())


def _scale(sizes: Array, errors: Array) -> float:
    """Huge values that are equal on both sides, such as a mask's -1e9, do not count."""
    if not sizes.any():
        return 0
    usual = max(sizes[errors > 0].max(), np.quantile(sizes[sizes > 0], 0.1))
    return float(min(sizes.max(), _HEADROOM * usual))
