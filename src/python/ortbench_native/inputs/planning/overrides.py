"""The flags that set shapes and values: --batch, --dim, --shape and --input."""

import ast
import math
import re
from collections.abc import Container, Mapping, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from ...core.case import TENSOR_FILE_SUFFIXES, Workload
from ...core.dtypes import DTYPES
from ...core.errors import BenchmarkError, UsageError, unknown_name
from ...core.tensors import Feed, Port, Shape, Tensor, from_array, numpy_dtype, to_array
from ...core.text import axes_text, shape_text
from ..data_files import read_single
from ..sharing import check_fit
from .axes import Axes
from .roles import Size

_WORD = re.compile(r"[-+]?\b(true|false|nan|inf|infinity)\b", re.I)
_RANGE = re.compile(r"\s*([^.].*?|\..+?)\s*\.\.\s*(.+)")


# A Feed has its own shape. A Tensor is a scalar that will be expanded to the planned shape.
Override = Feed | Tensor


def with_shape(scalar: Tensor, shape: Shape) -> Tensor:
    repeated = scalar.contents * math.prod(shape) if scalar.contents is not None else None
    return replace(scalar, shape=shape, contents=repeated)


def _read_override(port: Port, text: str) -> Override:
    try:
        override = _parse(port, text)
        if isinstance(override, Feed):
            check_fit(override, port)
    except BenchmarkError as error:
        raise UsageError(f"--input {port.name}: {error}") from error
    except (ValueError, OverflowError, TypeError) as error:
        raise UsageError(
            f"--input {port.name}: '{text}' makes no {port.dtype} values; give a rising range, "
            "a constant, an even list such as [[1,2],[3,4]], or an .npy or .pb file"
        ) from error
    return override


def _parse(port: Port, text: str) -> Override:
    """Parses one `--input` value: a range, a constant, a list, a file, or `none`."""
    if text.lower() == "none" and port.optional:
        return Feed(port.name, (), reason="left out by --input")
    if text.lower().endswith(TENSOR_FILE_SUFFIXES):
        return replace(read_single(Path(text), port), reason=f"read from {text}")
    if text.startswith(("[", "(")):
        return Feed(port.name, (_parse_list(port, text),), reason="given by --input")
    if port.dtype == "string":
        return Tensor("string", (), contents=(text.encode(errors="surrogateescape"),))
    low, high = match.groups() if (match := _RANGE.fullmatch(text)) else (text, text)
    scalar = Tensor(port.dtype, (), (_number(port, low), _number(port, high)))
    to_array(scalar)  # raises if the type cannot hold the range
    return scalar


def _number(port: Port, text: str) -> float:
    text = {"true": "1", "false": "0"}.get(text.strip().lower(), text)
    return int(text) if DTYPES[port.dtype].is_integral else float(text)


def _as_literal(word: re.Match[str]) -> str:
    return {"true": "1", "false": "0"}.get(word[0].lower(), repr(word[0]))


def _parse_list(port: Port, text: str) -> Tensor:
    try:
        # Outside strings, the words for truth values and special floats are not Python's own.
        parsed = ast.literal_eval(text if port.dtype == "string" else _WORD.sub(_as_literal, text))
    except (SyntaxError, MemoryError) as error:
        raise ValueError from error
    values = np.array(parsed, ndmin=len(port.shape or ()))
    if values.dtype.kind == "U" and port.dtype != "string":
        values = values.astype(float)
    converted = values.astype(numpy_dtype(port.dtype))
    if DTYPES[port.dtype].is_integral and not np.array_equal(values, converted):
        raise ValueError
    return from_array(converted)


def _resplit(name: str, text: str, names: Container[str]) -> tuple[str, str]:
    """Splits NAME=VALUE after the longest known input name, since both parts may contain `=`."""
    whole = f"{name}={text}"
    ends = [match.start() for match in re.finditer("=", whole) if whole[: match.start()] in names]
    return (whole[: ends[-1]], whole[ends[-1] + 1 :]) if ends else (name, text)


def read_overrides(workload: Workload, ports: Sequence[Port]) -> dict[str, Override]:
    by_name = {port.name: port for port in ports}
    texts = dict(_resplit(name, text, by_name) for name, text in workload.overrides.items())
    for name in (*texts, *workload.shapes):
        if name not in by_name:
            raise unknown_name("input", name, by_name)
    return {name: _read_override(by_name[name], text) for name, text in texts.items()}


def given_shapes(workload: Workload, overrides: Mapping[str, Override]) -> dict[str, Shape]:
    shapes = dict(workload.shapes)
    for name, override in overrides.items():
        if isinstance(override, Feed) and override.tensors and not override.is_map:
            shape = override.tensors[0].shape
            if shapes.setdefault(name, shape) != shape:
                raise UsageError(f"--input and --shape disagree on '{name}'; leave --shape out")
    return shapes


def pin(pins: dict[str, Size], axes: Axes, name: str, size: Size) -> None:
    """Fixes an axis's size. The axes in its group get the same size, unless they are pinned too."""
    known = pins.get(name)
    if known and known.value != size.value and not known.reason.startswith("follows"):
        raise UsageError(
            f"'{name}' is {known.value} ({known.reason}) but also {size.value} ({size.reason}); "
            "give one size"
        )
    pins[name] = size
    pins.setdefault(axes.leader(name), Size(size.value, f"follows {name}"))


def pinned_sizes(workload: Workload, shapes: Mapping[str, Shape], axes: Axes) -> dict[str, Size]:
    pins: dict[str, Size] = {}
    for name, size in workload.dims.items():
        if name not in axes.names:
            raise unknown_name("dynamic dimension", name, axes.names)
        pin(pins, axes, name, Size(size, "given by --dim"))
    for name, shape in shapes.items():
        declared = axes.layout[name]
        pairs = list(zip(declared, shape, strict=False))
        if len(shape) != len(declared) or any(isinstance(a, int) and a != n for a, n in pairs):
            advice = "change only its dynamic axes"
            if len(shape) != len(declared):
                advice = f"give {len(declared)} sizes, joined by x"
            raise UsageError(
                f"input '{name}' is declared as {axes_text(declared)}, which {shape_text(shape)} "
                f"does not fit; {advice}"
            )
        for axis, size in pairs:
            if isinstance(axis, str):
                pin(pins, axes, axis, Size(size, f"the given shape of {name}"))
    return pins
