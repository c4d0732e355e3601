"""Accumulates the comparison of one output over all the samples."""

from __future__ import annotations

from array import array
from collections.abc import Sequence

import numpy as np

from .. import _core
from ..core.tensors import Array
from ..results.records import OutputAgreement
from .closeness import is_close
from .kinds import Kind
from .losses import OutputLoss, Pair, Top1, by_sample

_SIMILAR_COSINE, _UNRELATED_COSINE = 0.9, 0.5
# The histogram that gives the median holds integers, so cosine distances are scaled by this.
_COSINE_STEPS = 10**12
_MASKED_BELOW = -6e4  # in half precision, a lower score becomes minus infinity
_MAX_MIXED_COLUMNS = 16


class OutputTally:
    def __init__(self, kind: Kind, loss: OutputLoss | None, rtol: float, atol: float) -> None:
        self._loss, self._tolerances = loss, (rtol, atol)
        self._top1 = (
            Top1(kind.class_axis) if kind.may_be_scores and not isinstance(loss, Top1) else None
        )
        self.status, self.problem = "identical", None
        self._samples = self._equal_samples = 0
        self._is_exact, self._keeps_magnitude = kind.name == "equal", True
        self._max_error: float | None = 0.0
        self._distances = _core.Distribution()

    def add(self, names: Sequence[str], one: Array, other: Array, tokens: Array | None) -> None:
        """The arrays have the same shape, with the samples along the first axis."""
        if not one.size:
            return
        is_identical = one.dtype == other.dtype and _are_same_bytes(one, other)
        if not is_identical and self.status == "identical":
            self.status = "close"
        is_float = one.dtype.kind == "f" and other.dtype.kind != "O"
        pair = (
            self._compare_floats(names, one, other)
            if is_float
            else self._compare_exact(names, one, other)
        )
        if not len(pair.names):
            return
        self._samples += len(pair.names)
        steps = np.rint((1 - pair.cosines) * _COSINE_STEPS).astype(np.int64) + 1
        self._distances.add(array("q", steps.tobytes()))
        if tokens is not None and len(tokens) == len(pair.names):
            pair = pair._replace(tokens=tokens)
        for loss in (self._loss, self._top1):
            if loss:
                loss.add(pair)

    def _compare_exact(self, names: Sequence[str], one: Array, other: Array) -> Pair:
        is_equal = np.asarray(by_sample(one == other).all(1))
        self._is_exact, self._keeps_magnitude = True, False
        self._equal_samples += int(is_equal.sum())
        if not is_equal.all():
            self.status = "different"
        cosines = is_equal.astype(np.float64)
        if "O" not in (one.dtype.kind, other.dtype.kind):
            ours, theirs = one.astype(np.float64), np.nan_to_num(other.astype(np.float64))
            self._note_error(float(np.abs(ours - theirs).max()))
            cosines = _cosines(ours, theirs)
        elif not is_equal.all():
            self._max_error = None
        return Pair(names, one, other, np.zeros(len(names), bool), cosines)

    def _compare_floats(self, names: Sequence[str], one: Array, other: Array) -> Pair:
        other = other if other.dtype.kind == "f" else other.astype(np.float64)
        is_lost, is_finite = np.zeros(len(names), bool), None
        is_baseline_finite, is_candidate_finite = np.isfinite(one), np.isfinite(other)
        if not (is_baseline_finite.all() and is_candidate_finite.all()):
            is_finite = is_baseline_finite & is_candidate_finite
            is_alike = is_finite | (one == other) | (np.isnan(one) & np.isnan(other))
            is_alike |= (one < _MASKED_BELOW) & (other == -np.inf)
            if not is_alike.all():
                self.status, self._max_error = "different", None
            is_lost = np.asarray(
                by_sample(~is_alike & ~is_candidate_finite & ~np.isnan(one)).any(1)
            )
            # Skip samples for which the baseline has no finite value, as there is nothing to
            # compare with.
            kept = np.flatnonzero(by_sample(is_baseline_finite).any(1))
            names = [names[int(n)] for n in kept]
            is_lost, is_finite = is_lost[kept], is_finite[kept]
            one, other = np.where(is_finite, one[kept], 0), np.where(is_finite, other[kept], 0)
            if not len(kept):
                return Pair(names, one, other, is_lost, np.zeros(0))
        self._note_error(float(np.abs(one - other).max()))
        if self.status == "close" and not is_close(one, other, *self._tolerances):
            self.status = "different"
        if self.status == "different" and self._keeps_magnitude:
            self._keeps_magnitude = _keeps_magnitude(one, other)
        cosines = np.where(is_lost, 0, _cosines(one, other))
        return Pair(names, one, other, is_lost, cosines, is_finite)

    def _note_error(self, error: float) -> None:
        if self._max_error is not None:
            self._max_error = max(self._max_error, error) if np.isfinite(error) else None

    def result(self, name: str) -> OutputAgreement:
        if not self._samples:
            status = "different" if self.status == "different" else "unknown"
            return OutputAgreement(name=name, status=status, problem="has no finite value")
        count = self._samples
        middle = self._distances.ranked((count + 1) // 2) + self._distances.ranked(count // 2 + 1)
        median = 1 - (middle / 2 - 1) / _COSINE_STEPS
        worst, likeness = 1 - (self._distances.greatest - 1) / _COSINE_STEPS, None
        if self.status == "different" and not self._is_exact:
            if median < _UNRELATED_COSINE:
                likeness = "unrelated"
            elif worst >= _SIMILAR_COSINE and self._keeps_magnitude:
                likeness = "similar"
        loss = self._loss.result() if self._loss else None
        top1 = loss if isinstance(self._loss, Top1) else None
        if self._top1:
            top1 = self._top1.result()
        return OutputAgreement(
            name=name,
            status=self.status,
            likeness=likeness,
            max_abs_error=self._max_error,
            samples=count,
            median_cosine=median,
            worst_cosine=worst,
            top1_share=1 - top1.value if top1 else None,
            equal_share=self._equal_samples / count if self._is_exact else None,
            loss=loss,
        )


def _are_same_bytes(one: Array, other: Array) -> bool:
    if one.dtype.kind != "f":
        return bool((one == other).all())
    bits = f"u{one.itemsize}"
    return bool((one.view(bits) == other.view(bits)).all())


def _cosines(one: Array, other: Array) -> Array:
    """Returns each sample's cosine similarity: 1 if both are all zeros, and 0 if only one is."""
    one, other = by_sample(one), by_sample(other)
    ours, theirs, both = (
        np.einsum("sv,sv->s", a, b, dtype=np.float64)
        for a, b in ((one, one), (other, other), (one, other))
    )
    cosines = np.where(ours * theirs > 0, both / np.sqrt(ours) / np.sqrt(theirs), ours == theirs)
    is_same = (ours == theirs) & (ours == both)
    return np.where(is_same, 1, np.clip(np.nan_to_num(cosines), -1, 1))


def _keeps_magnitude(one: Array, other: Array) -> bool:
    """Returns whether each column's RMS error is at most half of the baseline's RMS.

    A cosine detects neither a change of scale nor the loss of a column of small values.
    """
    columns = one.shape[-1] if one.ndim > 1 else 1
    if columns > _MAX_MIXED_COLUMNS or one.size < 8 * columns:
        columns = 1
    tables = (each.reshape(-1, columns) for each in (one, one - other))
    sizes, errors = (np.einsum("rc,rc->c", table, table) for table in tables)
    return bool((errors <= sizes / 4).all())
