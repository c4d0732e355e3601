"""One-node models that show what a machine can do at best."""

from pathlib import Path
from typing import NamedTuple

from .examples import build_graph

_WIDTH = 512
_STREAMED = 1 << 24  # floats: 64 MB in and as much out, which is beyond most caches


class Yardstick(NamedTuple):
    path: Path  # of a model from `x` to `y`
    shape: tuple[int, ...]
    work: int  # operations, or bytes moved


def product(rows: int) -> Yardstick:
    ends = f"(float[rows, {_WIDTH}] x) => (float[rows, {_WIDTH}] y)"
    path = build_graph("product", f"g {ends} {{ y = MatMul(x, w) }}", {"w": (_WIDTH, _WIDTH)})
    return Yardstick(path, (rows, _WIDTH), 2 * rows * _WIDTH * _WIDTH)


def stream() -> Yardstick:
    path = build_graph("stream", "g (float[n] x) => (float[n] y) { y = Neg(x) }", {})
    return Yardstick(path, (_STREAMED,), 2 * 4 * _STREAMED)
