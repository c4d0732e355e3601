"""One-node models that measure a machine's peak compute rate and memory bandwidth."""

from pathlib import Path
from typing import NamedTuple

from .examples import build_graph

_WIDTH = 512
_STREAM_ELEMENTS = 1 << 24  # 64 MB of floats in and 64 MB out, which exceeds most caches


class PeakModel(NamedTuple):
    path: Path  # a model with the input `x` and the output `y`
    shape: tuple[int, ...]
    work: int  # operations, or bytes moved


def product(rows: int) -> PeakModel:
    signature = f"(float[rows, {_WIDTH}] x) => (float[rows, {_WIDTH}] y)"
    path = build_graph("product", f"g {signature} {{ y = MatMul(x, w) }}", {"w": (_WIDTH, _WIDTH)})
    return PeakModel(path, (rows, _WIDTH), 2 * rows * _WIDTH * _WIDTH)


def stream() -> PeakModel:
    path = build_graph("stream", "g (float[n] x) => (float[n] y) { y = Neg(x) }", {})
    return PeakModel(path, (_STREAM_ELEMENTS,), 2 * 4 * _STREAM_ELEMENTS)
