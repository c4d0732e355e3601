"""Measures how far one output differs between two sides, over all its samples."""

import math
import re
from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from ..core.dtypes import DTYPES
from ..core.tensors import Array, Tensor, to_array
from ..records import OutputAgreement
from .closeness import is_close
from .verification import widened

_SIMILAR_COSINE, _UNRELATED_COSINE = 0.9, 0.5
_MOST_MIXED_COLUMNS = 16  # so few columns may each mean something else, as a box and its score do
_SCORES = re.compile("logit|score|prob|softmax", re.I)
_NOT_SCORES = re.compile("embed|hidden|pool|feat|state|latent|box|audio|wav", re.I)


class _Figures(NamedTuple):
    """Of one pair of tensors."""

    is_close: bool
    error: float  # NaN where it is not a number
    cosines: Sequence[float] = ()  # one for each sample
    top1_matches: Sequence[bool] = ()
    keeps_size: bool = False  # no column is off by half of itself
    equal: Sequence[bool] = ()  # one for each sample, of values that are not floats


def measured(
    name: str, pairs: Sequence[tuple[Tensor, Tensor, int]], rtol: float, atol: float
) -> OutputAgreement:
    """A pair holds the baseline's tensor, the candidate's, and the batch size of their run."""
    with np.errstate(all="ignore"):
        every = [_figures(name, *pair, rtol, atol) for pair in pairs]
    # A map's keys would pass for samples that agree.
    counted = [each for each in every if not each.equal] or every
    cosines = [cosine for each in counted for cosine in each.cosines]
    matches = [match for each in counted for match in each.top1_matches]
    equal = [match for each in counted for match in each.equal]
    errors, close = [each.error for each in every], all(each.is_close for each in every)
    has_error, likeness = all(map(math.isfinite, errors)), None
    if not close and cosines and not equal:
        if median(cosines) < _UNRELATED_COSINE:
            likeness = "unrelated"
        elif min(cosines) >= _SIMILAR_COSINE and all(each.keeps_size for each in every):
            likeness = "similar"
    return OutputAgreement(
        name=name,
        status="close" if close else "different",
        likeness=likeness,
        max_abs_error=max(errors) if has_error else None,
        samples=len(cosines) or len(equal),
        median_cosine=median(cosines) if cosines else None,
        worst_cosine=min(cosines, default=None),
        top1_share=fmean(matches) if matches else None,
        equal_share=fmean(equal) if equal else None,
    )


def _figures(
    name: str, one: Tensor, other: Tensor, batch: int, rtol: float, atol: float
) -> _Figures:
    left, right = to_array(one), to_array(other)
    if not left.size:
        return _Figures(True, 0, keeps_size=True)
    samples = batch if one.shape[:1] == (batch,) else 1
    is_float = DTYPES[one.dtype].family == "float"
    equal = (
        [] if is_float else [bool(row.all()) for row in np.reshape(left == right, (samples, -1))]
    )
    if "string" in (one.dtype, other.dtype):
        is_equal = bool(equal) and all(equal)
        return _Figures(is_equal, 0 if is_equal else math.nan, keeps_size=is_equal, equal=equal)
    left, right = widened(left), widened(right)
    finite = np.isfinite(left) & np.isfinite(right)
    if not np.array_equal(left[~finite], right[~finite], equal_nan=True):
        return _Figures(False, math.nan)
    matches = _top1_matches(name, left, right, samples) if is_float else []
    left, right = np.where(finite, left, 0), np.where(finite, right, 0)
    return _Figures(
        is_close(left, right, rtol, atol) if is_float else all(equal),
        float(np.abs(left - right).max()),
        _cosines(left.reshape(samples, -1), right.reshape(samples, -1)),
        matches,
        _keeps_size(left, right),
        equal,
    )


def _cosines(left: Array, right: Array) -> list[float]:
    """Zeros agree with zeros, and have nothing in common with anything else."""
    lengths = np.linalg.norm(left, axis=1), np.linalg.norm(right, axis=1)
    cosines = np.sum((left * right.conj()).real, axis=1) / lengths[0] / lengths[1]
    cosines = np.where((left == right).all(1), 1, np.nan_to_num(cosines))
    return list(map(float, np.clip(cosines, -1, 1)))


def _keeps_size(left: Array, right: Array) -> bool:
    """A cosine notices neither a change of scale nor the loss of a small column."""
    columns = left.shape[-1] if left.ndim > 1 else 1
    if columns > _MOST_MIXED_COLUMNS or left.size < 8 * columns:
        columns = 1
    sizes, errors = (np.linalg.norm(a.reshape(-1, columns), axis=0) for a in (left, left - right))
    return bool((errors <= sizes / 2).all())


def _top1_matches(name: str, left: Array, right: Array, samples: int) -> list[bool]:
    """Returns one for each row of scores, and none where the output does not hold scores."""
    while left.ndim > 2 and left.shape[-1] == 1:
        left, right = left[..., 0], right[..., 0]
    if not 1 <= left.ndim <= 3 or left.shape[-1] < 2 or left.dtype.kind == "c":
        return []
    left, right = left.reshape(-1, left.shape[-1]), right.reshape(-1, left.shape[-1])
    is_distribution = (left >= 0).all() and np.allclose(left.sum(1), 1, atol=0.01)
    is_row_per_sample = len(left) == samples and not _NOT_SCORES.search(name)
    if not (is_distribution or is_row_per_sample or _SCORES.search(name)):
        return []
    return list(map(bool, left.argmax(1) == right.argmax(1)))
