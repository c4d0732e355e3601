"""Finds a detector's outputs, and reads them as boxes with a score and a class."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..core.tensors import Array
from .subject import Subject

_BOX_NAME = re.compile(r"box|det(?!er|ail)|nms|rect|(^|_)loc", re.I)
_MIN_TRANSPOSED_ROWS = 100  # with this many boxes, an output may list them along its last axis
_MAX_FINAL_ROWS = 1000  # more rows than this are anchors, which still need suppression
_MIN_UNNAMED_ROWS = 8


class Part(NamedTuple):
    """An output that has a row for each box."""

    name: str
    width: int
    is_transposed: bool = False

    def rows(self, array: Array) -> Array:
        if self.is_transposed:
            return array.reshape(self.width, -1).T
        return array.reshape(-1, self.width)


class Layout(NamedTuple):
    parts: tuple[Part, ...]  # the boxes come first
    counter: str | None  # the output that says how many rows are in use

    @property
    def names(self) -> list[str]:
        return [*(part.name for part in self.parts), *filter(None, [self.counter])]

    def table(self, arrays: Mapping[str, Array]) -> Array | None:
        """Returns one sample's rows, or None where these outputs do not have this layout."""
        try:
            table = np.hstack([part.rows(arrays[part.name]) for part in self.parts])
            used = int(arrays[self.counter].sum()) if self.counter else None
        except ValueError:
            return None
        return table[:used].astype(np.float32)

    def samples(self, arrays: Mapping[str, Array], batch: int) -> list[Mapping[str, Array]]:
        """Splits a call's outputs into samples. Without a batch axis, they count as one sample."""
        outputs = {name: arrays[name] for name in self.names}
        has_batch_axis = outputs[self.parts[0].name].ndim > 2
        if (
            batch == 1
            or not has_batch_axis
            or any(a.shape[:1] != (batch,) for a in outputs.values())
        ):
            return [outputs]
        return [{name: array[place] for name, array in outputs.items()} for place in range(batch)]


class Columns(NamedTuple):
    """The column indices in a table of detections.

    If there are both a score and class scores, a box's score is their product.
    """

    box: int
    score: int | None = None
    label: int | None = None
    image: int | None = None
    # The class scores' first column and the one after their last.
    classes: tuple[int, int] | None = None
    activation: str | None = None  # softmax or sigmoid, if the class scores are logits
    background: int | None = None  # the class that means no object
    is_centred: bool = False  # a box is its centre and its size, and not two corners
    needs_suppression: bool = False


# The column orders that detectors use after non-maximum suppression, by the number of columns.
_FINAL_ORDERS = {
    5: [Columns(0, score=4)],
    6: [Columns(0, score=4, label=5), Columns(0, score=5, label=4), Columns(2, score=1, label=0)],
    7: [
        Columns(3, image=0, label=1, score=2),
        Columns(1, image=0, label=5, score=6),
        Columns(1, image=0, score=5, label=6),
        Columns(0, score=4, classes=(5, 6), label=6),
    ],
}


def find_layout(
    calls: Sequence[tuple[Mapping[str, Array], int]], subject: Subject, is_asked: bool
) -> Layout | None:
    """Returns the layout of the outputs that hold detections, or None if there are none.

    `calls` holds the baseline's first outputs, each with its batch size.
    """
    # Scores for four classes also look like boxes, so outputs with box-like names are tried first.
    for name in sorted(calls[0][0], key=lambda each: not _BOX_NAME.search(each)):
        arrays, batch = max(calls, key=lambda call: call[0][name].size)
        is_likely = (
            is_asked or bool(_BOX_NAME.search(name)) or "NonMaxSuppression" in subject.operators
        )
        layout = _layout_around(name, arrays, batch, is_likely)
        if layout is None:
            continue
        tables = [layout.table(s) for call in calls for s in layout.samples(*call)]
        found = [table for table in tables if table is not None and len(table)]
        if not found:
            if is_likely and all(table is not None for table in tables):
                return layout
        elif columns := find_columns(found, layout):
            coordinates = found[0][:, columns.box : columns.box + 4]
            is_in_pixels = np.nanmax(coordinates) > 2 and np.mean(coordinates[:, 2:] >= 0) > 0.9
            has_rows = len(found[0]) >= _MIN_UNNAMED_ROWS and not columns.activation
            if is_likely or (has_rows and (is_in_pixels or len(layout.parts) > 2)):
                return layout
    return None


def _table_shape(array: Array, batch: int) -> tuple[int, int] | None:
    """Returns the rows and columns of one sample, or None if the sample is not two-dimensional."""
    shape = list(array.shape[1:] if array.ndim > 2 and len(array) == batch else array.shape)
    while len(shape) > 2 and 1 in shape:
        shape.remove(1)
    return (shape[0], shape[1]) if len(shape) == 2 else None


def _layout_around(
    name: str, arrays: Mapping[str, Array], batch: int, is_likely: bool
) -> Layout | None:
    array = arrays[name]
    if array.dtype.kind != "f" or (table_shape := _table_shape(array, batch)) is None:
        return None
    if array.ndim == 2 and len(array) == batch and (batch > 1 or not is_likely):
        return None  # one row for each sample suggests a tabular model, not a detector
    is_transposed = table_shape[1] >= _MIN_TRANSPOSED_ROWS and 4 <= table_shape[0] < table_shape[1]
    rows, width = table_shape[::-1] if is_transposed else table_shape
    samples = batch if array.ndim > 2 and len(array) == batch else 1
    others = {n: a for n, a in arrays.items() if n != name and a.dtype.kind in "fiu"}
    # Floats come first, so that a score precedes a label.
    one_per_box = sorted(
        (n for n, a in others.items() if a.size == samples * rows and a.ndim >= array.ndim - 1),
        key=lambda n: others[n].dtype.kind != "f",
    )
    counts = [n for n, a in others.items() if a.size == samples and re.search("num|count|valid", n)]
    parts = [Part(name, width, is_transposed)]
    if width in (4, 5):
        parts += [Part(each, 1) for each in one_per_box if each not in counts][: 6 - width]
    if width == 4 and len(parts) == 1:
        for other, values in others.items():
            shape = _table_shape(values, batch)
            if values.dtype.kind == "f" and shape and rows in shape and math.prod(shape):
                parts.append(Part(other, math.prod(shape) // rows, shape[0] != rows))
                break
    if sum(part.width for part in parts) < 5:
        return None
    return Layout(tuple(parts), next(iter(counts), None))


def find_columns(tables: Sequence[Array], layout: Layout) -> Columns | None:
    table = np.vstack(tables)
    table = table[np.isfinite(table).all(1) & (table[:, 0] != -1)]  # -1 marks an unused row
    if not len(table):
        return None
    is_in_unit_range = ((table >= 0) & (table <= 1)).all(0)
    is_integer = (table == np.round(table)).all(0)
    are_anchors = max(map(len, tables)) > _MAX_FINAL_ROWS

    def fits(order: Columns) -> bool:
        assert order.score is not None
        integer_columns = [place for place in (order.label, order.image) if place is not None]
        is_score = is_in_unit_range[order.score] and not (
            is_integer[order.score] and table[:, order.score].any()
        )
        return bool(is_score and is_integer[integer_columns].all())

    columns: Columns | None
    if len(layout.parts) == 2 and layout.parts[1].width > 1:
        columns = _class_score_columns(table[:, 4:])
    else:
        orders = list(_FINAL_ORDERS.get(table.shape[1], ()))
        if table.shape[1] > 6:  # masks or key points may follow the usual six columns
            orders.append(_FINAL_ORDERS[6][0])
        columns = next(filter(fits, orders), None) or _anchor_columns(table, is_in_unit_range)
    if columns is None:
        return None
    boxes = table[:, columns.box : columns.box + 4]
    are_corners = np.mean((boxes[:, 2:] >= boxes[:, :2]).all(1)) > 0.98
    return columns._replace(
        is_centred=not are_corners, needs_suppression=columns.needs_suppression or are_anchors
    )


def _anchor_columns(table: Array, is_in_unit_range: Array) -> Columns | None:
    """Returns the columns of YOLO's raw output: a box, optional objectness, and class scores."""
    end = 4 + int(np.argmin([*is_in_unit_range[4:], False]))
    if end == 4:
        return None
    # If there is an objectness column, some class scores highly even where there is no object.
    if end > 5 and np.median(table[:, 5:end].max(1)) > max(0.1, 2 * np.median(table[:, 4])):
        return Columns(0, score=4, classes=(5, end), needs_suppression=True)
    return Columns(0, classes=(4, end), needs_suppression=True)


def _class_score_columns(scores: Array) -> Columns:
    """Returns the columns for boxes whose class scores are in a separate output.

    The background is the first class in SSD, and the last in DETR. DETR needs no suppression.
    """
    are_logits = scores.min() < 0 or scores.max() > 1
    probabilities = softmax(scores) if are_logits else scores
    top_class = int(probabilities.mean(0).argmax())
    has_background = (
        top_class in (0, scores.shape[1] - 1)
        and probabilities[:, top_class].mean() > 0.3
        and np.allclose(probabilities.sum(1), 1, atol=0.01)
    )
    activation = "softmax" if has_background else "sigmoid"
    return Columns(
        0,
        classes=(4, 4 + scores.shape[1]),
        activation=activation if are_logits else None,
        background=top_class if has_background else None,
        needs_suppression=not are_logits,
    )


def softmax(logits: Array) -> Array:
    powers = np.exp(logits - logits.max(1, keepdims=True))
    return np.asarray(powers / powers.sum(1, keepdims=True))
