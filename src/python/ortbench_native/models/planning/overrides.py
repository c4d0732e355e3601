"""The user's own say on shapes and values: --batch, --dim, --shape and --input."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from ...core.case import Workload
from ...core.dtypes import DTYPES
from ...core.errors import BenchmarkError, UsageError, unknown_name
from ...core.tensors import Feed, Port, Shape, Tensor, from_array, numpy_dtype, to_array
from ...core.text import axes_text, shape_text
from ..data_files import read_single
from ..data_places import FILE_SUFFIXES
from ..sharing import check_fit
from .axes import Axes, Size

_RANGE = re.compile(r"\s*([^.].*?|\..+?)\s*\.\.\s*(.+)")


class Override:
    """One `--input`: a range, a constant, a list, a file, or `none`."""

    def __init__(self, port: Port, text: str) -> None:
        self._port = port
        self._template: Tensor | None = None  # takes the planned shape
        self.whole: Feed | None = None  # brings its own shape
        try:
            self._parse(text)
        except BenchmarkError as error:
            raise UsageError(f"--input {port.name}: {error}") from error
        except (ValueError, OverflowError, TypeError) as error:
            raise UsageError(
                f"--input {port.name}: '{text}' makes no {port.dtype} values; give a rising range, "
                "a constant, an even list such as [[1,2],[3,4]], or an .npy or .pb file"
            ) from error

    def tensor(self, shape: Shape) -> Tensor:
        assert self._template is not None
        contents = self._template.contents
        repeated = contents * math.prod(shape) if contents is not None else None
        return replace(self._template, shape=shape, contents=repeated)

    def _parse(self, text: str) -> None:
        port = self._port
        if text.lower() == "none" and port.optional:
            self.whole = Feed(port.name, (), reason="left out by --input")
        elif text.lower().endswith(FILE_SUFFIXES):
            self.whole = replace(read_single(Path(text), port), reason=f"read from {text}")
        elif text.startswith(("[", "(")):
            listed = text.translate(str.maketrans("()", "[]")).replace(",]", "]")
            self.whole = Feed(port.name, (self._listed(listed),), reason="given by --input")
        elif port.dtype == "string":
            self._template = Tensor("string", (), contents=(text.encode(errors="surrogateescape"),))
        else:
            ends = match.groups() if (match := _RANGE.fullmatch(text)) else (text, text)
            self._template = Tensor(port.dtype, (), (self._number(ends[0]), self._number(ends[1])))
            to_array(self._template)  # refuses a range that the type cannot hold
        if self.whole:
            check_fit(self.whole, port)

    def _number(self, text: str) -> float:
        text = {"true": "1", "false": "0"}.get(text.strip().lower(), text)
        return int(text) if DTYPES[self._port.dtype].is_integral else float(text)

    def _listed(self, text: str) -> Tensor:
        dtype, declared = DTYPES[self._port.dtype], self._port.shape
        values = np.array(json.loads(text if dtype.family == "string" else text.lower()))
        converted = values.astype(numpy_dtype(dtype.name))
        if dtype.is_integral and not np.array_equal(values, converted):
            raise ValueError
        if declared is not None and values.ndim < len(declared):
            converted = converted.reshape((1,) * (len(declared) - values.ndim) + values.shape)
        return from_array(converted)


def read_overrides(workload: Workload, ports: Sequence[Port]) -> dict[str, Override]:
    by_name = {port.name: port for port in ports}
    for name in (*workload.overrides, *workload.shapes):
        if name not in by_name:
            raise unknown_name("input", name, by_name)
    return {name: Override(by_name[name], text) for name, text in workload.overrides.items()}


def given_shapes(workload: Workload, overrides: Mapping[str, Override]) -> dict[str, Shape]:
    shapes = dict(workload.shapes)
    for name, override in overrides.items():
        if override.whole and override.whole.tensors:
            shape = override.whole.tensors[0].shape
            if shapes.setdefault(name, shape) != shape:
                raise UsageError(f"--input and --shape disagree on '{name}'; leave --shape out")
    return shapes


def pin(pins: dict[str, Size], axes: Axes, name: str, size: Size) -> None:
    """Axes that are tied to this one follow it, unless they are pinned too."""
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
