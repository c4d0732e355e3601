"""Reads an ONNX file without its weights, by stepping over them in protobuf's wire format.

The protobuf library can only parse a file whole, which would double a model's memory.
"""

from __future__ import annotations

import io
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from ..core.errors import BenchmarkError

if TYPE_CHECKING:
    from onnx import AttributeProto, GraphProto, ModelProto, TensorProto

KEPT_TENSOR_BYTES = 1024

# For each message, the numbers of the fields through which a tensor can be reached.
_PATHS_TO_TENSORS = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {},
}
_TENSOR_DATA_FIELDS = {4, 5, 6, 7, 9, 10, 11}
_FIXED_SIZES = {1: 8, 5: 4}
_DELIMITED = 2
_DEEPEST = 100  # protobuf's own limit

_NOT_ONNX = "it is not a valid ONNX model (corrupt, or another format); export it to ONNX again"
_TRUNCATED = "the file is truncated or corrupt; download or copy it again"
_OTHER_FORMATS = {
    b"version https://git-lfs": "it is a Git LFS pointer, not the model; run 'git lfs pull'",
    b"PK\x03\x04": "it is a zip archive or a PyTorch checkpoint, not ONNX; unpack or export it",
    b"\x1f\x8b": "it is a gzip archive, not ONNX; unpack it",
    b"GGUF": "it is a GGUF file, not ONNX; export the model to ONNX",
    b"<!doctype": "it is a web page, not ONNX; download the raw file",
    b"<html": "it is a web page, not ONNX; download the raw file",
}


class Skeleton:
    """A model's bytes, less the data of every tensor over KEPT_TENSOR_BYTES."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    @cached_property
    def model(self) -> ModelProto:
        import onnx
        from google.protobuf.message import DecodeError

        try:
            return onnx.ModelProto.FromString(self._content)
        except DecodeError as error:
            raise BenchmarkError(_NOT_ONNX) from error

    def tensors(self) -> Iterator[TensorProto]:
        yield from _tensors_in(self.model.graph)
        for function in self.model.functions:
            for node in function.node:
                for attribute in node.attribute:
                    yield from _tensors_of(attribute)

    def external_files(self) -> dict[str, int]:
        """Each external data file, with the least size that it can have."""
        files: dict[str, int] = {}
        if b"location" in self._content:  # otherwise there are none, and onnx is slow to import
            for tensor in self.tensors():
                if tensor.data_location == tensor.EXTERNAL:
                    location, offset, length = external_place(tensor)
                    files[location] = max(files.get(location, 0), offset + (length or 0))
        return files


def external_place(tensor: TensorProto) -> tuple[str, int, int | None]:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    try:
        length = int(entries["length"]) if "length" in entries else None
        return entries["location"], int(entries.get("offset", 0)), length
    except (KeyError, ValueError) as error:
        raise BenchmarkError(_NOT_ONNX) from error


def _tensors_in(graph: GraphProto) -> Iterator[TensorProto]:
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            yield from _tensors_of(attribute)


def _tensors_of(attribute: AttributeProto) -> Iterator[TensorProto]:
    if attribute.HasField("t"):
        yield attribute.t
    if attribute.HasField("g"):
        yield from _tensors_in(attribute.g)


def read_skeleton(path: Path) -> Skeleton | None:
    """None for ONNX Runtime's own .ort format, whose graph we do not read."""
    try:
        with path.open("rb") as file:
            head = file.read(64)
            if not head:
                raise BenchmarkError("the file is empty; download or export it again")
            if head[4:8] == b"ORTM":
                return None
            for signature, problem in _OTHER_FORMATS.items():
                if head.lstrip().lower().startswith(signature.lower()):
                    raise BenchmarkError(problem)
            if head[0] != 0x08:  # every writer starts with ir_version
                raise BenchmarkError(_NOT_ONNX)
            end = file.seek(0, io.SEEK_END)
            file.seek(0)
            return Skeleton(_stripped(file, end, "model", 0))
    except OSError as error:
        raise BenchmarkError(f"cannot read it ({error.strerror}); check the path") from error


def _read_varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)
        if not byte:
            raise BenchmarkError(_TRUNCATED)
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise BenchmarkError(_NOT_ONNX)


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def _stripped(file: BinaryIO, end: int, message: str, depth: int) -> bytes:
    kept, seen = bytearray(), set()
    while file.tell() < end:
        tag = _read_varint(file)
        number, wire_type = divmod(tag, 8)
        if number == 0 or depth > _DEEPEST or wire_type not in (0, _DELIMITED, *_FIXED_SIZES):
            raise BenchmarkError(_NOT_ONNX)
        seen.add(number)
        is_data = message == "tensor" and number in _TENSOR_DATA_FIELDS
        if wire_type == 0:
            value = _read_varint(file)
            kept += b"" if is_data else _varint(tag) + _varint(value)
            continue
        length = _FIXED_SIZES.get(wire_type) or _read_varint(file)
        field_end = file.tell() + length
        if field_end > end:
            raise BenchmarkError(_TRUNCATED)
        inner = _PATHS_TO_TENSORS[message].get(number)
        if is_data and (length > KEPT_TENSOR_BYTES or wire_type != _DELIMITED or number == 6):
            file.seek(field_end)
            continue
        if inner and wire_type == _DELIMITED and length > KEPT_TENSOR_BYTES:
            content = _stripped(file, field_end, inner, depth + 1)
        else:
            content = file.read(length)
        prefix = _varint(len(content)) if wire_type == _DELIMITED else b""
        kept += _varint(tag) + prefix + content
    if message == "model" and 7 not in seen:
        raise BenchmarkError(_NOT_ONNX)
    return bytes(kept)
