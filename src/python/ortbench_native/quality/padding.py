"""Splits a call's outputs into its samples, and cuts off whatever padding made."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..core.samples import DataSet
from ..core.tensors import Array, to_array
from .kinds import FEATURES
from .subject import Subject

_MASK = re.compile(r"(attention|attn|input|token)_?mask|^mask$", re.I)


class _Real(NamedTuple):
    """The places along one axis of an input that hold a sample's own values."""

    axis: int | str  # as the input declares it
    size: int  # with the padding
    places: Array
    is_signal: bool = False  # a model may give fewer frames than this has values


class Splitter:
    def __init__(self, call: DataSet, subject: Subject) -> None:
        self._call, self._subject = call, subject
        self.names = [sample.name for sample in call.samples]
        self._real: list[list[_Real]] = [[] for _ in call.samples]
        for feed in call.feeds:
            if len(feed.tensors) != 1 or len(shape := feed.tensors[0].shape) < 2:
                continue
            declared = subject.axes_of(feed.name)
            axes = declared if len(declared) == len(shape) else ("",) * len(shape)
            if _MASK.search(feed.name) and shape[:-1] == (call.batch,):
                self._add_mask(to_array(feed.tensors[0]), axes[1])
            for real, sample in zip(self._real, call.samples, strict=True):
                own = sample.shapes.get(feed.name, ())
                is_signal = "float" in feed.tensors[0].dtype and len(shape) <= 3
                real += [
                    _Real(axes[at], shape[at], np.arange(own[at]), is_signal)
                    for at in range(1, len(own) if len(own) == len(shape) else 0)
                    if own[at] < shape[at]
                ]
        self._is_padded = any(self._real)

    def _add_mask(self, mask: Array, axis: int | str) -> None:
        if mask.all() or not ((mask == 0) | (mask == 1)).all():
            return
        for real, row in zip(self._real, mask, strict=False):
            real.insert(0, _Real(axis, len(row), np.flatnonzero(row)))

    def split(self, name: str, array: Array) -> Iterator[tuple[Sequence[str], Array]]:
        """Yields samples of one shape, along the first axis, with their names."""
        declared = self._subject.axes_of(name)
        declared = declared if len(declared) == array.ndim else ("",) * array.ndim
        if (axis := self._batch_axis(array, declared)) is None:
            yield [self._call.name], array[None]
            return
        if axis:
            array = np.moveaxis(array, axis, 0)
            declared = (declared[axis], *declared[:axis], *declared[axis + 1 :])
        if not self._is_padded:
            yield self.names, array[: len(self.names)]
            return
        for place, real in enumerate(self._real):
            yield (
                self.names[place : place + 1],
                self._cut(name, array[place : place + 1], declared, real),
            )

    def _batch_axis(self, array: Array, declared: Sequence[int | str]) -> int | None:
        places = [at for at, size in enumerate(array.shape) if size == self._call.batch]
        named = [at for at in places if "batch" in str(declared[at]).lower()]
        return named[0] if named else 0 if places[:1] == [0] else None

    def _cut(
        self, name: str, sample: Array, declared: Sequence[int | str], real: Sequence[_Real]
    ) -> Array:
        is_embedding = sample.ndim == 2 and FEATURES.search(name)
        used: list[_Real] = []
        for at in range(1, sample.ndim):
            size, axis = sample.shape[at], declared[at]
            found = [each for each in real if each.size == size and self._may_be(axis, each)]
            fresh = [each for each in found if not any(each is other for other in used)]
            # Two axes of an output follow one of an input only where their names say so.
            found = [each for each in found if axis and each.axis == axis != size] or fresh
            if (
                found
                and not is_embedding
                and not (used and isinstance(axis, int) and sample.ndim == 3)
            ):
                sample, used = sample.take(found[0].places, at), [*used, found[0]]
            elif not used and sample.ndim == 3 and isinstance(axis, str) and axis:
                signals = [each for each in real if each.is_signal and each.size > size]
                if signals and not any(each.size in sample.shape[at:] for each in real):
                    frames = math.ceil(size * len(signals[0].places) / signals[0].size)
                    return sample.take(np.arange(frames), at)
        return sample

    def _may_be(self, axis: int | str, real: _Real) -> bool:
        """An output's axis of the same size may still be another one, such as a feature's."""
        if isinstance(axis, int):
            return isinstance(real.axis, int)
        others = {each for port in self._subject.inputs for each in port.shape or ()}
        return not axis or axis == real.axis or axis not in others
