"""All that is found of one output, over the samples."""

from __future__ import annotations

from array import array
from collections.abc import Sequence

import numpy as np

from .. import _core
from ..core.tensors import Array
from ..records import OutputAgreement
from .closeness import is_close
from .kinds import Kind
from .losses import OutputLoss, Pair, Top1, by_sample

_SIMILAR_COSINE, _UNRELATED_COSINE = 0.9, 0.5
_COSINE_STEPS = 10**12  # the histogram that gives the median counts whole numbers
_MASKED_BELOW = -6e4  # in half precision, a lower score becomes minus infinity
_MOST_MIXED_COLUMNS = 16


class OutputTally:
    def __init__(self, kind: Kind, loss: OutputLoss | None, rtol: float, atol: float) -> None:
        self._loss, self._tolerances = loss, (rtol, atol)
        self._top1 = (
            Top1(kind.class_axis) if kind.may_be_scores and not isinstance(loss, Top1) else None
        )
        self.status, self.problem = "identical", None
        self._samples = self._equal_samples = 0
        self._is_exact, self._keeps_size = kind.name == "equal", True
        self._max_error: float | None = 0.0
        self._distances = _core.Distribution()

    def add(self, names: Sequence[str], one: Array, other: Array, tokens: Array | None) -> None:
        """The arrays have the same shape, with the samples along the first axis."""
        if not one.size:
            return
        if one.dtype != other.dtype or not _are_same_bytes(one, other):
            self.status = "close" if self.status == "identical" else self.status
        is_float = one.dtype.kind == "f" and other.dtype.kind != "O"
        pair = self._of_floats(names, one, other) if is_float else self._of_exact(names, one, other)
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

    def _of_exact(self, names: Sequence[str], one: Array, other: Array) -> Pair:
        is_equal = np.asarray(by_sample(one == other).all(1))
        self._is_exact, self._keeps_size = True, False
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

    def _of_floats(self, names: Sequence[str], one: Array, other: Array) -> Pair:
        other = other if other.dtype.kind == "f" else other.astype(np.float64)
        is_lost, is_finite = np.zeros(len(names), bool), None
        is_ours, is_theirs = np.isfinite(one), np.isfinite(other)
        if not (is_ours.all() and is_theirs.all()):
            is_finite = is_ours & is_theirs
            is_alike = is_finite | (one == other) | (np.isnan(one) & np.isnan(other))
            is_alike |= (one < _MASKED_BELOW) & (other == -np.inf)
            if not is_alike.all():
                self.status, self._max_error = "different", None
            is_lost = np.asarray(by_sample(~is_alike & ~is_theirs & ~np.isnan(one)).any(1))
            # Where the baseline has no number, there is no answer to hold the other against.
            kept = np.flatnonzero(by_sample(is_ours).any(1))
            names, is_lost, is_finite = (
                [names[int(n)] for n in kept],
                is_lost[kept],
                is_finite[kept],
            )
            one, other = np.where(is_finite, one[kept], 0), np.where(is_finite, other[kept], 0)
            if not len(kept):
                return Pair(names, one, other, is_lost, np.zeros(0))
        self._note_error(float(np.abs(one - other).max()))
        if self.status == "close" and not is_close(one, other, *self._tolerances):
            self.status = "different"
        if self.status == "different" and self._keeps_size:
            self._keeps_size = _keeps_size(one, other)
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
            elif worst >= _SIMILAR_COSINE and self._keeps_size:
                likeness = "similar"
        loss = self._loss.result() if self._loss else None
        top1 = self._top1.result() if self._top1 else loss if isinstance(self._loss, Top1) else None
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
    """Zeros agree with zeros, and have nothing in common with anything else."""
    one, other = by_sample(one), by_sample(other)
    ours, theirs, both = (
        np.einsum("sv,sv->s", a, b, dtype=np.float64)
        for a, b in ((one, one), (other, other), (one, other))
    )
    cosines = np.where(ours * theirs > 0, both / np.sqrt(ours) / np.sqrt(theirs), ours == theirs)
    is_same = (ours == theirs) & (ours == both)
    return np.where(is_same, 1, np.clip(np.nan_to_num(cosines), -1, 1))


def _keeps_size(one: Array, other: Array) -> bool:
    """A cosine notices neither a change of scale nor the loss of a small column."""
    columns = one.shape[-1] if one.ndim > 1 else 1
    if columns > _MOST_MIXED_COLUMNS or one.size < 8 * columns:
        columns = 1
    tables = (each.reshape(-1, columns) for each in (one, one - other))
    sizes, errors = (np.einsum("rc,rc->c", table, table) for table in tables)
    return bool((errors <= sizes / 4).all())
