"""Decides whether two arrays of floats differ by more than rounding."""

import numpy as np

from ..core.tensors import Array

_HEADROOM = 4
_MIN_SLICE_SIZE = 8  # the maximum of fewer values is a poor estimate of their scale


def is_close(baseline: Array, candidate: Array, rtol: float, atol: float) -> bool:
    """Returns whether the arrays differ only by rounding. They must be finite and of one shape.

    A value near zero inherits the rounding error of the larger values that it was computed from, so
    a tolerance relative to the value alone is too strict. One relative to the whole tensor is too
    loose: box coordinates up to 640 would hide errors in scores below 1. Each error is therefore
    checked against the scale of the tensor, of its slice along each axis, and of its own value.
    """
    magnitudes, errors = np.abs(baseline), np.abs(baseline - candidate)
    if errors.max(initial=0) <= atol:
        return True
    scale, errors = _scale(magnitudes, errors), errors - atol
    if errors.max() > rtol * scale:
        return False
    for axis, length in enumerate(magnitudes.shape):
        if length > 1 and magnitudes.size // length >= _MIN_SLICE_SIZE:
            other_axes = tuple(each for each in range(magnitudes.ndim) if each != axis)
            allowed = rtol * np.maximum(_HEADROOM * magnitudes.max(other_axes), scale / 1000)
            if (errors.max(other_axes) > allowed).any():
                return False
    # The rounding errors of small values should be no larger than those of the large ones.
    noise = max(_HEADROOM * errors[magnitudes >= scale / 16].max(initial=0), rtol * scale / 100)
    return bool((errors <= np.maximum(_HEADROOM * rtol * magnitudes, noise)).all())


def _scale(magnitudes: Array, errors: Array) -> float:
    """Returns the tensor's scale, ignoring huge values that both sides share, as a mask's -1e9."""
    if not magnitudes.any():
        return 0
    nonzero = magnitudes[magnitudes > 0]
    rank = (nonzero.size - 1) // 10
    lower_decile = np.partition(nonzero, rank)[rank]  # np.quantile would import numpy.ma, slowly
    typical = max(magnitudes[errors > 0].max(), lower_decile)
    return float(min(magnitudes.max(), _HEADROOM * typical))
