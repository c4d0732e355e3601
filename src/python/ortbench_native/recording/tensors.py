"""Reads the tensors of a stored call. Nothing is unpickled."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ..core.errors import BenchmarkError
from ..core.tensors import Feed, InputSet, Tensor, Value, from_array
from .reading import Call


def _tensors(call: Call) -> Iterator[Tensor]:
    assert call.file is not None
    with call.file.open("rb") as stream:
        while True:
            yield from_array(np.load(stream, allow_pickle=False))


def read_call(call: Call) -> tuple[InputSet, dict[str, Value]]:
    """Returns its inputs, and those of its outputs that were kept."""
    tensors, feeds, outputs = _tensors(call), [], {}
    try:
        for name, form, shapes in call.kind.inputs:
            own = tuple([next(tensors) for _ in shapes])
            feeds.append(Feed(name, own, form == "sequence", "recorded", is_map=form == "map"))
    except (OSError, EOFError, ValueError) as error:
        raise BenchmarkError(f"{call.file} is damaged ({error}); record again") from error
    with suppress(EOFError, ValueError):
        for name in call.kind.outputs:
            outputs[name] = Value("tensor", next(tensors))
    return tuple(feeds), outputs
