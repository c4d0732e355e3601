"""Finds what an output holds, from the graph, its name, its shape and its values."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.tensors import Array
from . import losses
from .subject import Subject

_SCORE_NAME = re.compile("logit|score|prob|softmax|class|seg", re.I)
FEATURES = re.compile("embed|hidden|pool|feat|state|latent|present|encod", re.I)
_QUANTITY_NAME = re.compile("audio|wav|box|regress|price|value|depth|forecast|image|mel", re.I)
_LINEAR_OPERATOR = re.compile("MatMul|Gemm|Classifier")
_EMBEDDING_MULTIPLE = 64  # an embedding's width is nearly always a multiple of this
# With fewer outputs than this, a tabular model is as likely to be a regression as a classifier.
_MIN_UNNAMED_CLASSES = 8
_MAX_MIXED_COLUMNS = 16  # up to this many columns may each hold a different quantity
_MAX_COLUMNS = 256
_UNEVEN_SCALE_RATIO, _MIN_ROWS = 20, 8


class Kind(NamedTuple):
    """What an output holds, named after the loss that suits it. Axes are counted from the end."""

    name: str
    class_axis: int = -1
    column_axis: int | None = None
    columns: int = 1
    may_be_scores: bool = False

    def new_loss(self, name: str) -> losses.OutputLoss:
        if name == "top1":
            return losses.Top1(self.class_axis)
        if name == "kl":
            return losses.Divergence(self.class_axis)
        if name == "error":
            return losses.Error(self.column_axis, self.columns)
        return losses.Cosine() if name == "cosine" else losses.Equal()


def kind_of(name: str, seen: Sequence[Array], subject: Subject) -> Kind:
    """Returns the kind of an output.

    `seen` holds the baseline's first samples, along the first axis of each array.
    """
    seen = [array for array in seen if array.size]
    if not seen or seen[0].dtype.kind != "f":
        return Kind("equal" if seen else "error")
    first, declared = seen[0], subject.axes_of(name)
    axes = range(1 - first.ndim, 0)
    fixed = [
        axis
        for axis in axes
        if first.shape[axis] > 1 and all(_size(each, axis) == first.shape[axis] for each in seen)
    ]
    # Prefer axes that are not declared dynamic. An exporter may declare every axis dynamic, and
    # then only the observed shapes can tell which are fixed.
    fixed = [a for a in fixed if -a > len(declared) or isinstance(declared[a], int)] or fixed
    probability_axis = next(
        (axis for axis in reversed(fixed) if _is_distribution(seen, axis)), None
    )
    class_axis = probability_axis or _class_axis(name, first, fixed, subject)
    kind = Kind("error", class_axis, *_columns(seen, fixed))
    if not fixed:
        return kind
    found = "top1" if probability_axis else _name_of_kind(name, seen, class_axis, subject)
    if found == "top1" and _is_vocabulary(first.shape[class_axis], subject):
        found = "kl"
    is_row = first[0].size == first.shape[class_axis] and not FEATURES.search(name)
    return kind._replace(name=found, may_be_scores=found in ("top1", "kl") or is_row)


def _size(array: Array, axis: int) -> int | None:
    return array.shape[axis] if array.ndim > -axis else None


def _is_distribution(seen: Sequence[Array], axis: int) -> bool:
    """Returns whether the axis holds probabilities or their logarithms. Ignores non-finite sums."""
    sums = []
    for array in seen[:4]:
        shares = np.exp(array) if np.nanmax(array) <= 0 else array
        if (shares < 0).any():
            return False
        sums.append(shares.sum(axis).ravel())
    all_sums = np.concatenate(sums)
    finite = all_sums[np.isfinite(all_sums)]
    return bool(finite.size) and bool(np.allclose(finite, 1, atol=0.01))


def _class_axis(name: str, first: Array, fixed: Sequence[int], subject: Subject) -> int:
    head = subject.heads.get(name)
    if len(fixed) < 2:
        return fixed[0] if fixed else -1
    if head and not head.is_rearranged and "Conv" in head.operator:
        return fixed[0]
    if head and not head.is_rearranged and _LINEAR_OPERATOR.search(head.operator):
        return fixed[-1]
    # An axis with the same size as an input's axis counts frames or pixels, not classes.
    input_sizes = {size for port in subject.inputs for size in (port.shape or ())[1:]}
    candidates = [axis for axis in fixed if first.shape[axis] not in input_sizes] or fixed
    return (
        candidates[-1]
        if first.ndim <= 3
        else min((candidates[0], candidates[-1]), key=lambda a: first.shape[a])
    )


def _columns(seen: Sequence[Array], fixed: Sequence[int]) -> tuple[int | None, int]:
    """Returns the axis and number of the columns that each have their own scale, or (None, 1).

    An image's columns are its channels. A long axis is taken to be a signal, which has one scale.
    """
    first = seen[0]
    axis = -3 if first.ndim == 4 and first.shape[-3] < first.shape[-1] else -1
    if axis not in fixed:
        return None, 1
    width = first.shape[axis]
    has_rows = sum(each.size for each in seen) >= _MIN_ROWS * width
    max_width = _MAX_COLUMNS if has_rows else _MAX_MIXED_COLUMNS
    return (axis, width) if width <= max_width else (None, 1)


def _is_vocabulary(width: int, subject: Subject) -> bool:
    """Returns whether `width` is the vocabulary's size, which a model often pads a little."""
    return bool(subject.vocabulary and subject.vocabulary <= width <= 1.05 * subject.vocabulary)


def _name_of_kind(name: str, seen: Sequence[Array], class_axis: int, subject: Subject) -> str:
    first, head = seen[0], subject.heads.get(name)
    width, operator = first.shape[class_axis], head.operator if head else "MatMul"
    if _SCORE_NAME.search(name) and not ("embed" in name.lower() or "hidden" in name.lower()):
        return "top1"
    if FEATURES.search(name):
        return "cosine"
    if _QUANTITY_NAME.search(name) or "Regressor" in operator:
        return "error"
    is_linear, is_convolved = bool(_LINEAR_OPERATOR.search(operator)), "Conv" in operator
    if is_linear and _is_vocabulary(width, subject):
        return "top1"
    is_row = first[0].size == width
    is_waveform = width > 4096 and not is_linear
    if (width % _EMBEDDING_MULTIPLE == 0 and not is_waveform) or (
        is_row and _has_unit_length(first)
    ):
        is_image = first.ndim == 4 and min(first.shape[1:]) <= 4 and not is_row
        return "error" if is_image else "cosine"
    if is_row and (is_linear or is_convolved) and not is_waveform:
        is_tabular = all(len(p.shape or ()) <= 2 and p.dtype != "int64" for p in subject.inputs)
        is_regression = (is_tabular and width < _MIN_UNNAMED_CLASSES) or _has_uneven_scales(
            seen, width
        )
        return "error" if is_regression else "top1"
    is_label_map = is_convolved and first.ndim >= 4 and width not in (3, 4) and class_axis != -1
    return "top1" if is_label_map else "error"


def _has_unit_length(rows: Array) -> bool:
    lengths = np.linalg.norm(losses.by_sample(rows), axis=1)
    return rows[0].size > _MAX_MIXED_COLUMNS and bool(np.allclose(lengths, 1, atol=0.01))


def _has_uneven_scales(seen: Sequence[Array], width: int) -> bool:
    """Returns whether the columns differ widely in scale, which suggests a regression.

    Class scores all share one scale.
    """
    rows = np.concatenate([each.reshape(-1, width) for each in seen])
    if len(rows) < _MIN_ROWS or width > _MAX_MIXED_COLUMNS:
        return False
    scales = np.sqrt(np.nanmean(np.square(rows, dtype=np.float64), axis=0))
    return bool(scales.max() > _UNEVEN_SCALE_RATIO * scales.min())
