"""Reads an ONNX file without its weights, by stepping over them in protobuf's wire format.

The protobuf library can only parse a file whole, which would double a model's memory.
"""

from __future__ import annotations

import io
import re
from collections import defaultdict
from collections.abc import Container, Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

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
_STRING_DATA = 6
_FIXED_SIZES = {1: 8, 5: 4}
_VARINT, _DELIMITED = 0, 2
_DEEPEST = 100  # protobuf's own limit
_LONG_RUN = 100  # repeats of a field, from which compiling a pattern for it pays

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
        self.content = content

    @cached_property
    def model(self) -> ModelProto:
        import onnx
        from google.protobuf.message import DecodeError

        try:
            return onnx.ModelProto.FromString(self.content)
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
        if b"location" in self.content:  # otherwise there are none, and onnx is slow to import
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


def fields_of(message: bytes, until: Container[int] = ()) -> dict[int, list[Any]]:
    """The integers or bytes under each field's number, up to the first field in `until`."""
    file, found = io.BytesIO(message), defaultdict[int, list[Any]](list)
    while file.tell() < len(message):
        number, wire_type = divmod(_read_varint(file), 8)
        if number in until:
            break
        value = _FIXED_SIZES.get(wire_type) or _read_varint(file)
        found[number].append(value if wire_type == _VARINT else file.read(value))
    return found


@cache
def _run_of(tag: int) -> re.Pattern[bytes]:
    """Matches any number of short, whole fields with this tag."""
    if tag % 8 == _DELIMITED:
        value = b"|".join(rb"\x%02x.{%d}" % (length, length) for length in range(0x80))
    elif tag % 8 == _VARINT:
        value = rb"[\0-\x7f]|[\x80-\xff]{1,9}[\0-\x7f]"
    else:
        value = b"." * _FIXED_SIZES[tag % 8]
    return re.compile(b"(?:%s(?:%s))*" % (re.escape(_varint(tag)), value), re.DOTALL)


def _read_run(file: io.BufferedReader, end: int, tag: int) -> bytes:
    """An unpacked list has a field for each element, and a loop over millions takes seconds."""
    run = _run_of(tag).match(file.peek(), 0, end - file.tell())
    return file.read(run.end() if run else 0)


def _stripped(file: io.BufferedReader, end: int, message: str, depth: int) -> bytes:
    kept, seen = bytearray(), defaultdict[int, int](int)
    while file.tell() < end:
        tag = _read_varint(file)
        number, wire_type = divmod(tag, 8)
        if number == 0 or depth > _DEEPEST or wire_type not in (_VARINT, _DELIMITED, *_FIXED_SIZES):
            raise BenchmarkError(_NOT_ONNX)
        seen[number] += 1
        is_data = message == "tensor" and number in _TENSOR_DATA_FIELDS
        is_element = is_data and (wire_type != _DELIMITED or number == _STRING_DATA)
        if wire_type == _VARINT:
            content = _varint(_read_varint(file))
        else:
            length = _FIXED_SIZES.get(wire_type) or _read_varint(file)
            field_end = file.tell() + length
            if field_end > end:
                raise BenchmarkError(_TRUNCATED)
            if is_data and length > KEPT_TENSOR_BYTES:
                file.seek(field_end)
                continue
            inner = _PATHS_TO_TENSORS[message].get(number)
            if inner and length > KEPT_TENSOR_BYTES:
                content = _stripped(file, field_end, inner, depth + 1)
            else:
                content = file.read(length)
        prefix = _varint(len(content)) if wire_type == _DELIMITED else b""
        run = _read_run(file, end, tag) if seen[number] > _LONG_RUN else b""
        if not is_element:
            kept += _varint(tag) + prefix + content + run
    if message == "model" and 7 not in seen:
        raise BenchmarkError(_NOT_ONNX)
    return bytes(kept)
