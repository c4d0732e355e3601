"""Reads and writes single tensors: ONNX's .pb files, and NumPy's. Nothing is unpickled."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from ..core.dtypes import DTYPES
from ..core.errors import BenchmarkError
from ..core.files import check_input
from ..core.tensors import Array, Feed, Port, Tensor, Value, from_array, numpy_dtype, to_array


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    check_input(path)
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise BenchmarkError(f"cannot read {path} ({cause}); check the path") from error
    except BenchmarkError:
        raise
    except Exception as error:  # protobuf, zip, zlib and NumPy each raise their own error types
        if "pickle" in str(error) and _is_numpy_file(path):
            raise BenchmarkError(
                f"{path} holds pickled objects, which are never loaded; save plain arrays"
            ) from error
        raise BenchmarkError(f"{path} is damaged or of another format; save it again") from error


def _is_numpy_file(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(6).startswith((b"\x93NUMPY", b"PK"))


def read_arrays(path: Path) -> dict[str, Array]:
    """Returns a file's arrays by name. The single array of an .npy file has the name ''."""
    with _reading(path), path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        return {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}


def feed_of_array(array: Array, port: Port) -> Feed:
    """Wraps an array as the feed for an input.

    NumPy saves types that it lacks, such as bfloat16, as opaque bytes. Such an array is
    reinterpreted as the input's type.
    """
    dtype = DTYPES.get(port.dtype)
    is_opaque = array.dtype.kind == "V" and not array.dtype.names
    if is_opaque and dtype and not dtype.in_numpy and array.itemsize == dtype.byte_size(1):
        array = array.view(numpy_dtype(dtype.name))
    if port.kind == "sequence" and array.ndim:
        return Feed(port.name, tuple(from_array(np.asarray(item)) for item in array), True)
    return Feed(port.name, (from_array(array),))


def _value_of(proto: onnx.TensorProto) -> Value:
    if proto.data_location == proto.EXTERNAL:
        raise BenchmarkError("the tensor's data is external; save it inside the .pb file")
    if not proto.data_type:
        raise ValueError
    if proto.data_type == proto.STRING:
        if len(proto.string_data) != np.prod(proto.dims):
            raise ValueError
        texts = Tensor("string", tuple(proto.dims), contents=tuple(proto.string_data))
        return Value("tensor", texts)
    return Value("tensor", from_array(numpy_helper.to_array(proto)))


def _sequence_of(proto: onnx.SequenceProto) -> Value:
    if proto.map_values or proto.sequence_values or proto.optional_values:
        return Value("other")
    return Value("sequence", items=tuple(map(_value_of, proto.tensor_values)))


def stored_name(path: Path, ports: list[Port]) -> str:
    """Returns the name stored in a .pb file, or '' if there is none.

    The name's field number depends on the message type, so each possible type is tried.
    """
    with _reading(path):
        content = path.read_bytes()
    kinds: list[Any] = [onnx.TensorProto]
    if any(port.optional or port.kind != "tensor" for port in ports):
        kinds += [onnx.SequenceProto, onnx.OptionalProto]
    for kind in kinds:
        with suppress(DecodeError):
            if name := kind.FromString(content).name:
                return name if isinstance(name, str) else ""
    return ""


def read_value(path: Path, port: Port) -> Value:
    """Reads a .pb file. The file does not state its message type, so that is taken from `port`."""
    with _reading(path):
        content = path.read_bytes()
        if port.optional:
            optional = onnx.OptionalProto.FromString(content)
            if optional.HasField("tensor_value"):
                return _value_of(optional.tensor_value)
            if optional.HasField("sequence_value"):
                return _sequence_of(optional.sequence_value)
            if not onnx.TensorProto.FromString(content).raw_data:
                return Value("none")
        if port.kind == "sequence":
            return _sequence_of(onnx.SequenceProto.FromString(content))
        if port.kind != "tensor":
            return Value("other")
        return _value_of(onnx.TensorProto.FromString(content))


def read_single(path: Path, port: Port) -> Feed:
    if path.suffix.lower() != ".pb":
        return feed_of_array(next(iter(read_arrays(path).values())), port)
    value = read_value(path, port)
    tensors = tuple(leaf.tensor for leaf in value.leaves() if leaf.tensor)
    return Feed(port.name, tensors, value.kind == "sequence")


def serialized(feed: Feed, port: Port) -> bytes:
    tensors = [numpy_helper.from_array(to_array(tensor), feed.name) for tensor in feed.tensors]
    sequence = onnx.SequenceProto(
        name=feed.name, elem_type=onnx.SequenceProto.TENSOR, tensor_values=tensors
    )
    if not port.optional:
        return bytes((sequence if feed.sequence else tensors[0]).SerializeToString())
    optional = onnx.OptionalProto(name=feed.name)
    if feed.sequence:
        optional.elem_type = optional.SEQUENCE
        optional.sequence_value.CopyFrom(sequence)
    elif tensors:
        optional.elem_type = optional.TENSOR
        optional.tensor_value.CopyFrom(tensors[0])
    return bytes(optional.SerializeToString())
