"""Splits a call's outputs into samples, and removes the positions that come from padding."""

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


class _Unpadded(NamedTuple):
    """The indices along one axis of an input that hold a sample's own values, and not padding."""

    axis: int | str  # as the input declares it
    size: int  # with the padding
    indices: Array
    # If so, the model's output may have fewer frames than this axis has values.
    is_signal: bool = False


class Splitter:
    def __init__(self, call: DataSet, subject: Subject) -> None:
        self._call, self._subject = call, subject
        self.names = [sample.name for sample in call.samples]
        self._unpadded: list[list[_Unpadded]] = [[] for _ in call.samples]
        for feed in call.feeds:
            if len(feed.tensors) != 1 or len(shape := feed.tensors[0].shape) < 2:
                continue
            declared = subject.axes_of(feed.name)
            axes = declared if len(declared) == len(shape) else ("",) * len(shape)
            if _MASK.search(feed.name) and shape[:-1] == (call.batch,):
                self._add_mask(to_array(feed.tensors[0]), axes[1])
            for unpadded, sample in zip(self._unpadded, call.samples, strict=True):
                original = sample.shapes.get(feed.name, ())
                if len(original) != len(shape):
                    continue
                is_signal = "float" in feed.tensors[0].dtype and len(shape) <= 3
                unpadded += [
                    _Unpadded(axes[at], shape[at], np.arange(original[at]), is_signal)
                    for at in range(1, len(original))
                    if original[at] < shape[at]
                ]
        self._is_padded = any(self._unpadded)

    def _add_mask(self, mask: Array, axis: int | str) -> None:
        if mask.all() or not ((mask == 0) | (mask == 1)).all():
            return
        for unpadded, row in zip(self._unpadded, mask, strict=False):
            unpadded.insert(0, _Unpadded(axis, len(row), np.flatnonzero(row)))

    def split(self, name: str, array: Array) -> Iterator[tuple[Sequence[str], Array]]:
        """Yields the samples' names and values. Each array stacks samples along its first axis."""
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
        for place, unpadded in enumerate(self._unpadded):
            yield (
                self.names[place : place + 1],
                self._without_padding(name, array[place : place + 1], declared, unpadded),
            )

    def _batch_axis(self, array: Array, declared: Sequence[int | str]) -> int | None:
        indices = [at for at, size in enumerate(array.shape) if size == self._call.batch]
        named = [at for at in indices if "batch" in str(declared[at]).lower()]
        if named:
            return named[0]
        return 0 if 0 in indices else None

    def _without_padding(
        self, name: str, sample: Array, declared: Sequence[int | str], unpadded: Sequence[_Unpadded]
    ) -> Array:
        is_embedding = sample.ndim == 2 and FEATURES.search(name)
        used: list[_Unpadded] = []
        for at in range(1, sample.ndim):
            size, axis = sample.shape[at], declared[at]
            found = [each for each in unpadded if each.size == size and self._may_match(axis, each)]
            unused = [each for each in found if not any(each is other for other in used)]
            # Two axes of an output are matched to the same input axis only if they have its name.
            found = [each for each in found if axis and each.axis == axis != size] or unused
            if (
                found
                and not is_embedding
                and not (used and isinstance(axis, int) and sample.ndim == 3)
            ):
                sample, used = sample.take(found[0].indices, at), [*used, found[0]]
            elif not used and sample.ndim == 3 and isinstance(axis, str) and axis:
                signals = [each for each in unpadded if each.is_signal and each.size > size]
                if signals and not any(each.size in sample.shape[at:] for each in unpadded):
                    frames = math.ceil(size * len(signals[0].indices) / signals[0].size)
                    return sample.take(np.arange(frames), at)
        return sample

    def _may_match(self, axis: int | str, unpadded: _Unpadded) -> bool:
        """Returns whether an output's axis may correspond to this padded axis of an input.

        Equal sizes are not enough, since a feature axis may have the same size by chance.
        """
        if isinstance(axis, int):
            return isinstance(unpadded.axis, int)
        input_axes = {each for port in self._subject.inputs for each in port.shape or ()}
        return not axis or axis == unpadded.axis or axis not in input_axes
