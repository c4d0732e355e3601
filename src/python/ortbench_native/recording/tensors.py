"""Reads the tensors of a stored call. Nothing is unpickled."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..core.errors import BenchmarkError
from ..core.tensors import Feed, InputSet, Tensor, Value, from_array
from .reading import Call


def _tensors(file: Path) -> Iterator[Tensor]:
    with file.open("rb") as stream:
        while True:
            yield from_array(np.load(stream, allow_pickle=False))


def read_call(call: Call) -> tuple[InputSet, dict[str, Value]]:
    """Returns a call's inputs, and those of its outputs that were stored."""
    assert call.file is not None
    tensors, feeds, outputs = _tensors(call.file), [], {}
    try:
        for name, form, shapes in call.kind.inputs:
            input_tensors = tuple([next(tensors) for _ in shapes])
            feeds.append(
                Feed(name, input_tensors, form == "sequence", "recorded", is_map=form == "map")
            )
    except (OSError, EOFError, ValueError) as error:
        raise BenchmarkError(f"{call.file} is damaged ({error}); record again") from error
    with suppress(EOFError, ValueError):
        for name in call.kind.outputs:
            outputs[name] = Value("tensor", next(tensors))
    return tuple(feeds), outputs


def read_adapter(file: Path, names: Sequence[str]) -> InputSet:
    try:
        return tuple(
            Feed(name, (tensor,), reason="of an adapter")
            for name, tensor in zip(names, _tensors(file), strict=False)
        )
    except (OSError, EOFError, ValueError) as error:
        raise BenchmarkError(f"{file} is damaged ({error}); record again") from error
