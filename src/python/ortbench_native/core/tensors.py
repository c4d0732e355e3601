"""A model's inputs and outputs, and conversions to and from NumPy.

NumPy is imported only in the functions that use it, because the import takes longer than a small
model's whole run.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

from msgspec import Struct

from .. import _core
from .dtypes import DTYPES, DType
from .errors import BenchmarkError

if TYPE_CHECKING:
    import numpy as np

Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"
Shape = tuple[int, ...]
Bounds = tuple[float, float]
SEED_MASK = (1 << 64) - 1


class Tensor(Struct, frozen=True):
    """A tensor with the given `contents`, or with random values within `bounds`.

    With neither, it describes only a type and a shape.
    """

    dtype: str
    shape: Shape
    bounds: Bounds | None = None
    seed: int = 0
    contents: bytes | tuple[bytes, ...] | None = None

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def byte_size(self) -> int:
        return DTYPES[self.dtype].byte_size(self.count)


class Feed(Struct, frozen=True):
    """One input. An optional input that is left out has no tensors."""

    name: str
    tensors: tuple[Tensor, ...]
    sequence: bool = False
    reason: str = ""
    is_map: bool = False  # if so, the two tensors are the keys and the values
    guessed: bool = False  # one of its sizes is only a default, not derived from the model
    pairing: str = ""  # which of another model's inputs it is, where the name or the layout differs


InputSet = tuple[Feed, ...]


def byte_size_of(feeds: InputSet) -> int:
    return sum(tensor.byte_size for feed in feeds for tensor in feed.tensors)


class Value(Struct, frozen=True):
    """One output. A map's items are its keys and its values."""

    kind: str  # tensor, sequence, map, none or other
    tensor: Tensor | None = None
    items: tuple[Value, ...] = ()
    non_finite: int = 0
    classes: tuple[int | str, ...] = ()  # the keys of a ZipMap's maps, in the order of its scores

    def leaves(self) -> Iterator[Value]:
        if self.tensor:
            yield self
        for item in self.items:
            yield from item.leaves()

    @property
    def byte_size(self) -> int:
        return sum(leaf.tensor.byte_size for leaf in self.leaves() if leaf.tensor)

    @property
    def is_empty(self) -> bool:
        counts = (leaf.tensor.count for leaf in self.leaves() if leaf.tensor)
        return self.kind in ("tensor", "sequence", "map") and not any(counts)

    @property
    def non_finite_count(self) -> int:
        return sum(leaf.non_finite for leaf in self.leaves())


class Port(Struct, frozen=True):
    """An input or output as the model declares it. A dynamic axis is its name, or ''."""

    name: str
    kind: str
    dtype: str
    shape: tuple[int | str, ...] | None  # None where even the rank is unknown
    optional: bool = False


def numpy_dtype(name: str) -> np.dtype[Any]:
    import numpy as np

    if not DTYPES[name].in_numpy:
        import ml_dtypes  # noqa: F401  (slow to import; registers the type's name with NumPy)
    return np.dtype(object if name == "string" else name)


def dtype_of(array: Array) -> DType:
    return _onnx_dtype(array.dtype)


@lru_cache  # NumPy computes a dtype's name in Python, which is much of a small fill's time
def _onnx_dtype(dtype: np.dtype[Any]) -> DType:
    name = "string" if dtype.kind in "OSUT" else dtype.name
    if name not in DTYPES:
        raise BenchmarkError(f"ONNX has no element type {dtype}; convert the array")
    return DTYPES[name]


def from_array(array: Array) -> Tensor:
    import numpy as np

    dtype = dtype_of(array)
    if dtype.family == "string":
        texts = (item if isinstance(item, bytes) else str(item).encode() for item in array.flat)
        return Tensor(dtype.name, array.shape, contents=tuple(bytes(text) for text in texts))
    contents = array.astype(numpy_dtype(dtype.name), copy=False).tobytes()
    if dtype.bits < 8:
        unpacked = np.frombuffer(contents, np.uint8)[:, None]
        bits = np.unpackbits(unpacked, axis=1, count=dtype.bits, bitorder="little")
        contents = np.packbits(bits, bitorder="little").tobytes()
    return Tensor(dtype.name, array.shape, contents=contents)


def to_array(tensor: Tensor) -> Array:
    """Returns the tensor's values, exactly as a worker generates them from the same tensor."""
    import numpy as np

    dtype = DTYPES[tensor.dtype]
    if isinstance(tensor.contents, tuple):
        texts = [text.decode(errors="replace") for text in tensor.contents]
        return np.array(texts, object).reshape(tensor.shape)
    if tensor.contents is not None:
        packed = np.frombuffer(tensor.contents, np.uint8)
    else:
        assert tensor.bounds is not None
        limits = _core_range(dtype, tensor.bounds)
        if dtype.family == "string":
            words = _core.random_words(tensor.count, limits, tensor.seed)
            return np.array(words, object).reshape(tensor.shape)
        packed = np.empty(tensor.byte_size, np.uint8)
        _core.fill(packed, dtype.number, tensor.count, limits, tensor.seed)
    if dtype.bits < 8:
        bits = np.unpackbits(packed, count=tensor.count * dtype.bits, bitorder="little")
        packed = np.packbits(bits.reshape(-1, dtype.bits), axis=1, bitorder="little")
    return packed.view(numpy_dtype(dtype.name)).reshape(tensor.shape)


def as_int64(value: float) -> int:
    """Reinterprets a uint64 as the int64 with the same bits, which is how the core takes it."""
    return int(value) - (1 << 64) if value >= 1 << 63 else int(value)


def _core_range(dtype: DType, bounds: Bounds) -> _core.Range:
    low, high = bounds
    if dtype.family == "float":
        return _core.Range(low, high)
    least, greatest = dtype.limits
    if not least <= low <= high <= greatest or low != int(low) or high != int(high):
        raise ValueError(f"the range must be whole numbers that fit {dtype.name}, in rising order")
    return _core.Range(first=as_int64(low), last=as_int64(high))


def fill(
    array: Array, seed: int = 0, *, low: float | None = None, high: float | None = None
) -> None:
    """Fill an array in place with uniform random values, the same on every machine.

    Floats lie in [low, high), by default [0, 1). Integers lie in [low, high], by default the
    type's whole range. Strings are lower-case words of low to high letters, by default 3 to 8.
    """
    import numpy as np

    if not isinstance(array, np.ndarray) or not array.flags.writeable:
        raise BenchmarkError("fill needs a writeable NumPy array; pass a copy")
    dtype = dtype_of(array)
    if dtype.is_integral:
        defaults = dtype.limits
    elif dtype.family == "string":
        defaults = (3, 8)
    else:
        defaults = (0, 1)
    bounds = (defaults[0] if low is None else low, defaults[1] if high is None else high)
    flags = array.flags
    is_plain_layout = dtype.bits >= 8 and dtype.family != "string" and array.dtype.isnative
    try:
        if is_plain_layout and flags.c_contiguous and flags.aligned:
            buffer = np.asarray(array).ravel().view(np.uint8)
            limits = _core_range(dtype, bounds)
            _core.fill(buffer, dtype.number, array.size, limits, seed & SEED_MASK)
        else:
            array[...] = to_array(Tensor(dtype.name, array.shape, bounds, seed & SEED_MASK))
    except ValueError as error:
        raise BenchmarkError(f"cannot fill {dtype.name} within {bounds}: {error}") from error
