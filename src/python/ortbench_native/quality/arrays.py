"""Converts a side's outputs to arrays that can be compared with another side's."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..core.dtypes import DTYPES
from ..core.tensors import Array, Tensor, Value, from_array, to_array
from .pairing import Form

Outputs = Mapping[str, Value]


def array_of(tensor: Tensor) -> Array:
    """Returns an array, in which narrow types are widened and complex numbers are pairs."""
    array, dtype = to_array(tensor), DTYPES[tensor.dtype]
    if array.dtype.kind == "c":
        return np.stack([array.real, array.imag], axis=-1)
    if dtype.family == "float" and dtype.bits < 32:
        return array.astype(np.float32)
    return array if dtype.in_numpy or dtype.family == "string" else array.astype(np.int16)


def form_of(value: Value) -> Form:
    value = as_table(value, None) if is_zip_map(value) else value
    return Form(value.tensor.dtype, value.tensor.shape) if value.tensor else Form(value.kind, None)


def is_zip_map(value: Value) -> bool:
    """Returns whether this is a ZipMap's output, which maps classes to scores for each sample."""
    return bool(value.items) and all(item.kind == "map" for item in value.items)


def keys_of(value: Value) -> list[object]:
    keys = value.items[0].items[0].tensor
    assert keys is not None
    return sorted(to_array(keys).tolist())


def as_table(value: Value, classes: Sequence[object] | None) -> Value:
    """Converts a ZipMap's output to a tensor with a row for each sample.

    The columns follow `classes`, or else the sorted keys.
    """
    rows, classes = [], classes or keys_of(value)
    for item in value.items:
        keys, scores = (to_array(each.tensor) for each in item.items if each.tensor)
        by_key = dict(zip(keys.tolist(), scores, strict=True))
        rows.append([by_key.get(key, np.nan) for key in classes])
    return Value("tensor", from_array(np.array(rows, np.float32)))


def comparable(one: Value, other: Value) -> tuple[Value, Value]:
    """Converts ZipMap outputs to tensors, so that scores compare with or without class names.

    Two ZipMap outputs with different classes are returned unchanged.
    """
    if is_zip_map(one) and is_zip_map(other) and keys_of(one) != keys_of(other):
        return one, other
    ours, theirs = (as_table(v, v.classes) if is_zip_map(v) else v for v in (one, other))
    if is_zip_map(one) and is_zip_map(other):
        theirs = as_table(other, one.classes)
    return ours, theirs


def structural_problem(one: Value, other: Value) -> str | None:
    """Returns why two values from `comparable` differ in structure, or None if they do not."""
    if one.kind != other.kind:
        return f"is of the kind '{other.kind}', not '{one.kind}'"
    if is_zip_map(one) and is_zip_map(other):
        return "has other classes"
    if one.kind == "other":
        return "is of a kind that cannot be read"
    if len(one.items) != len(other.items):
        return f"has {len(other.items):,} items, not {len(one.items):,}"
    return next(filter(None, map(structural_problem, one.items, other.items)), None)
