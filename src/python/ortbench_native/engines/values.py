"""A Python engine's outputs, as the protocol describes them."""

from __future__ import annotations

import numpy as np

from .. import _core
from ..core.tensors import Tensor, dtype_of, from_array
from ..workers.protocol import Fields, tensor_fields


def describe(value: object, contents: bool) -> Fields:
    if value is None:
        return {"kind": "none"}
    if isinstance(value, list):
        return {"kind": "sequence", "item": [describe(item, contents) for item in value]}
    if isinstance(value, dict):
        columns = np.array(list(value)), np.array(list(value.values()), np.float32)
        return {"kind": "map", "item": [describe(column, contents) for column in columns]}
    if not isinstance(value, np.ndarray):
        return {"kind": "other"}
    dtype, non_finite = dtype_of(value), 0
    if dtype.family == "float":
        flat = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        non_finite = _core.count_non_finite(flat, dtype.number, value.size)
    tensor = from_array(value) if contents else Tensor(dtype.name, value.shape)
    return {"kind": "tensor", "non_finite": non_finite, **tensor_fields(tensor)}
