"""The worker protocol's messages; docs/architecture.md describes them."""

import struct
from collections.abc import Iterable, Mapping
from typing import IO, Any

from .._core import Message as Message
from .._core import encode as encode
from ..core.dtypes import DTYPES, dtype_numbered
from ..core.tensors import Feed, InputSet, Port, Tensor, Value

MAGIC = b"OBN1"
FRAME_HEADER = struct.Struct("<4sQ")

# In a message, a list is encoded by repeating its key, a tuple as an array of integers, and a dict
# as a nested message. A Path names a local file, which is first pushed if the target is a device.
Fields = dict[str, Any]


def framed(message: bytes) -> bytes:
    return FRAME_HEADER.pack(MAGIC, len(message)) + message


def read_frame(stream: IO[bytes]) -> Message:
    """Reads one message. Raises struct.error or EOFError if the stream ends or is not a frame."""
    magic, length = FRAME_HEADER.unpack(stream.read(FRAME_HEADER.size))
    if magic != MAGIC or len(content := stream.read(length)) < length:
        raise EOFError
    return Message(content)


def pairs(entries: Mapping[str, object]) -> list[Fields]:
    return [{"key": key, "value": value} for key, value in entries.items()]


def read_pairs(message: Message, key: str) -> dict[str, str]:
    return {entry.text("key"): entry.text("value") for entry in message.messages(key)}


def call_fields(sets: Iterable[InputSet]) -> Fields:
    """Returns the `bind` fields for a single call, whose runs cycle through the sets."""
    return {
        "set": [
            {"feed": [feed_fields(feed) for feed in feeds if feed.tensors or feed.sequence]}
            for feeds in sets
        ]
    }


def bind_request(
    program: Fields, streams: int = 1, refill: bool = False, resident: bool = False
) -> Fields:
    return {"op": "bind", **program, "streams": streams, "refill": refill, "resident": resident}


def tensor_fields(tensor: Tensor) -> Fields:
    dtype = DTYPES[tensor.dtype]
    fields: Fields = {"type": dtype.number, "shape": tensor.shape}
    if tensor.bounds is not None:
        low, high = tensor.bounds
        fields["seed"] = tensor.seed
        if dtype.family == "float":
            fields |= {"low": float(low), "high": float(high)}
        else:
            fields |= {"first": int(low), "last": int(high)}
    elif isinstance(tensor.contents, tuple):
        fields["string"] = list(tensor.contents)
    elif tensor.contents is not None:
        fields["bytes"] = tensor.contents
    return fields


def read_tensor(message: Message) -> Tensor:
    dtype, shape = dtype_numbered(message.integer("type")), message.integers("shape")
    if "seed" in message:
        seed = message.integer("seed") % (1 << 64)
        if dtype.family == "float":
            return Tensor(dtype.name, shape, (message.real("low"), message.real("high")), seed)
        first, last = message.integer("first"), message.integer("last")
        if dtype.family == "uint":
            first, last = first % (1 << 64), last % (1 << 64)
        return Tensor(dtype.name, shape, (first, last), seed)
    if dtype.family == "string":
        return Tensor(dtype.name, shape, contents=tuple(map(bytes, message.all("string"))))
    contents = bytes(message.view("bytes")) if "bytes" in message else None
    return Tensor(dtype.name, shape, contents=contents)


def feed_fields(feed: Feed) -> Fields:
    tensors = [tensor_fields(tensor) for tensor in feed.tensors]
    return {"name": feed.name, "sequence": feed.sequence, "map": feed.is_map, "tensor": tensors}


def read_feed(message: Message) -> Feed:
    tensors = tuple(map(read_tensor, message.messages("tensor")))
    is_sequence, is_map = (bool(message.integer(key)) for key in ("sequence", "map"))
    return Feed(message.text("name"), tensors, is_sequence, is_map=is_map)


def read_value(message: Message) -> Value:
    kind = message.text("kind")
    if kind == "tensor":
        return Value(kind, read_tensor(message), non_finite=message.integer("non_finite"))
    return Value(kind, items=tuple(map(read_value, message.messages("item"))))


def port_fields(port: Port) -> Fields:
    axes = port.shape or ()
    return {
        "name": port.name,
        "kind": port.kind,
        "type": DTYPES[port.dtype].number if port.dtype else 0,
        "shape": tuple(axis if isinstance(axis, int) else -1 for axis in axes),
        "axis": [axis if isinstance(axis, str) else "" for axis in axes],
        "optional": port.optional,
    }


def read_port(message: Message) -> Port:
    number = message.integer("type")
    axes = zip(message.integers("shape"), message.texts("axis"), strict=True)
    return Port(
        message.text("name"),
        message.text("kind"),
        dtype_numbered(number).name if number else "",
        tuple(size if size >= 0 else name for size, name in axes),
        bool(message.integer("optional")),
    )
