"""Builds small models and tensors, and writes them to files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import external_data_helper, helper, numpy_helper, parser

Array = NDArray[Any]


def floats(*shape: int, dtype: DTypeLike = np.float32) -> Array:
    """Repeatable values in [0.1, 1) of the given shape."""
    return np.asarray(np.random.default_rng(0).uniform(0.1, 1.0, shape)).astype(dtype)


def ints(values: Any, dtype: DTypeLike = np.int64) -> Array:
    return np.array(values, dtype=dtype)


def build(graph: str, **weights: Array) -> onnx.ModelProto:
    """Make a model from ONNX text syntax; keyword arguments become initializers."""
    proto = parser.parse_graph(graph)
    proto.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    domains = sorted({node.domain for node in proto.node} - {""})
    opsets = [helper.make_opsetid("", 21), *(helper.make_opsetid(d, 1) for d in domains)]
    return helper.make_model(proto, ir_version=10, opset_imports=opsets)


def put(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def save(folder: Path, model: onnx.ModelProto) -> None:
    put(folder / "model.onnx", model.SerializeToString())


def emit(folder: Path, graph: str, **weights: Array) -> None:
    save(folder, build(graph, **weights))


def put_tensor(path: Path, value: Array, name: str = "") -> None:
    put(path, numpy_helper.from_array(value, name).SerializeToString())


def detach(tensor: onnx.TensorProto, location: str) -> bytes:
    """Point an initializer at an external file and return the bytes that belong there."""
    content = tensor.raw_data
    external_data_helper.set_external_data(tensor, location, offset=0, length=len(content))
    tensor.ClearField("raw_data")
    return content


DENSE = "g (float[batch, 4] x) => (float[batch, 3] y) { y = MatMul(x, w) }"
PAIR = """g (float[batch, 4] x, float[3] bias) => (float[batch, 3] y) {
    h = MatMul(x, w)
    y = Add(h, bias)
}"""


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


ENDLESS = """g (float[64] x) => (float[64] y) {
    y = Loop(trips, , x) <body = b (int64 i, bool go, float[64] s) => (bool on, float[64] t) {
        on = Identity(go)  t = Tanh(s) }> }"""
