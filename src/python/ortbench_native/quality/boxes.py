"""The loss of a detector: 1 - F1 of the boxes that match by class and overlap."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..core.tensors import Array
from .box_layouts import Columns, Layout, find_columns, softmax
from .closeness import is_close
from .losses import Tally

# The first two are the usual defaults of YOLO's tools. The IoU for a match is PASCAL VOC's.
_MIN_SCORE, _SUPPRESSION_IOU, _MATCH_IOU = 0.25, 0.45, 0.5
_MAX_CANDIDATES = 3000


class Detections(NamedTuple):
    """Boxes and their classes, sorted by descending score."""

    corners: Array
    classes: Array


def detections(table: Array, columns: Columns) -> Detections:
    table = table[np.isfinite(table).all(1)]
    scores = np.ones(len(table)) if columns.score is None else table[:, columns.score]
    classes = np.zeros(len(table))
    if columns.classes:
        class_scores = table[:, slice(*columns.classes)].copy()
        if columns.activation == "softmax":
            class_scores = softmax(class_scores)
        elif columns.activation:
            class_scores = 1 / (1 + np.exp(-class_scores))
        if columns.background is not None:
            class_scores[:, columns.background] = 0
        scores, classes = scores * class_scores.max(1), class_scores.argmax(1)
    if columns.label is not None:
        classes = table[:, columns.label]
    if columns.image is not None:
        classes = classes + table[:, columns.image].astype(np.float64) * (1 << 24)
    kept = np.flatnonzero(scores >= _MIN_SCORE)
    kept = kept[np.argsort(-scores[kept], kind="stable")][:_MAX_CANDIDATES]
    corners = table[kept, columns.box : columns.box + 4].astype(np.float64)
    if columns.is_centred:
        centres, halves = corners[:, :2], corners[:, 2:] / 2
        corners = np.hstack([centres - halves, centres + halves])
    found = Detections(corners, classes[kept])
    return _suppressed(found) if columns.needs_suppression else found


def _overlaps(box: Array, box_class: float, others: Detections) -> Array:
    """Returns the box's intersection over union (IoU) with each other box; 0 if classes differ."""
    corners = others.corners
    sides = np.minimum(box[2:], corners[:, 2:]) - np.maximum(box[:2], corners[:, :2])
    intersection = np.maximum(sides, 0).prod(1)
    union = (box[2:] - box[:2]).prod() + (corners[:, 2:] - corners[:, :2]).prod(1) - intersection
    overlaps = np.where(union > 0, intersection / union, np.isclose(corners, box).all(1))
    return np.asarray(overlaps * (others.classes == box_class))


def _suppressed(found: Detections) -> Detections:
    is_kept = np.ones(len(found.corners), bool)
    for index, (box, box_class) in enumerate(zip(*found, strict=True)):
        if is_kept[index]:
            is_kept[index + 1 :] &= (
                _overlaps(box, box_class, found)[index + 1 :] <= _SUPPRESSION_IOU
            )
    return Detections(found.corners[is_kept], found.classes[is_kept])


def _count_matches(ours: Detections, theirs: Detections) -> int:
    is_unmatched = np.ones(len(theirs.corners), bool)
    for box, box_class in zip(*ours, strict=True):
        overlaps = _overlaps(box, box_class, theirs) * is_unmatched
        if overlaps.max(initial=0) >= _MATCH_IOU:
            is_unmatched[overlaps.argmax()] = False
    return int((~is_unmatched).sum())


class Boxes(Tally):
    name = "boxes"

    def __init__(self, layout: Layout, first_tables: Sequence[Array], rtol: float, atol: float):
        super().__init__()
        self.layout, self._tolerances = layout, (rtol, atol)
        self._columns = find_columns(first_tables, layout) if first_tables else None
        # Whether both sides had the same rows in every sample, in any order.
        self.has_same_rows = True
        self.problem: str | None = None

    def add(self, name: str, baseline: Mapping[str, Array], candidate: Mapping[str, Array]) -> None:
        ours, theirs = self.layout.table(baseline), self.layout.table(candidate)
        if ours is None or theirs is None:
            self.problem, self.has_same_rows = "has its detections in another layout", False
            return
        self.has_same_rows = self.has_same_rows and self._are_same_rows(ours, theirs)
        # The first samples may have had no detections from which to tell the columns.
        self._columns = self._columns or find_columns([ours, theirs], self.layout)
        found, matched = 0, 0
        is_lost = bool(np.isfinite(ours).all() and not np.isfinite(theirs).all())
        if self._columns:
            one, other = (detections(table, self._columns) for table in (ours, theirs))
            found = len(one.corners) + len(other.corners)
            matched = 0 if is_lost else 2 * _count_matches(one, other)
        items = np.array([max(found, is_lost)])
        self.count([name], items - matched, items, np.array([is_lost]))

    def _are_same_rows(self, ours: Array, theirs: Array) -> bool:
        if ours.shape != theirs.shape or not (
            np.isfinite(ours).all() and np.isfinite(theirs).all()
        ):
            return False
        # Sort the rows by a weighted sum. With square roots as weights, different rows practically
        # never tie, and rounding errors hardly change the sum.
        weights = np.sqrt(np.arange(2, 2 + ours.shape[1]))
        one, other = (table[np.argsort(table @ weights)] for table in (ours, theirs))
        return is_close(ours, theirs, *self._tolerances) or is_close(one, other, *self._tolerances)
