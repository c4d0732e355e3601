"""float32 fill, against NumPy's generator at 600 kB and against memset at 64 MB."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from statistics import median
from time import perf_counter

from common import CORE, conclude

import numpy as np

from ortbench_native import _core, fill


def seconds(work: Callable[[], object], repeats: int) -> float:
    start = perf_counter()
    for _ in range(repeats):
        work()
    return (perf_counter() - start) / repeats


def speed_ratio(array: np.ndarray, name: str, other: Callable[[], object], repeats: int) -> float:
    rounds = [(seconds(lambda: fill(array), repeats), seconds(other, repeats)) for _ in range(61)]
    ours, theirs = (array.nbytes / median(side) / 1e9 for side in zip(*rounds, strict=True))
    print(f"{array.nbytes:,} bytes: fill {ours:.1f} GB/s, {name} {theirs:.1f} GB/s")
    return median(their_time / our_time for our_time, their_time in rounds)


def main() -> None:
    os.sched_setaffinity(0, {CORE})
    small, large = np.ones((1, 3, 224, 224), np.float32), np.ones(16_000_000, np.float32)
    generator = np.random.default_rng(0)
    numpy = speed_ratio(small, "NumPy", lambda: generator.random(out=small, dtype=np.float32), 20)
    memset = speed_ratio(
        large, "memset", lambda: ctypes.memset(large.ctypes.data, 1, large.nbytes), 2
    )
    scalar = np.empty(large.nbytes, np.uint8)
    _core.fill(scalar, 1, large.size, _core.Range(0, 1), 0, scalar=True)
    fill(large)
    conclude([
        (f"{numpy:.1f}× NumPy (at least 8)", numpy >= 8),
        (f"{memset:.2f}× memset (at least 0.7)", memset >= 0.7),
        ("the vector and scalar paths give the same bytes", scalar.tobytes() == large.tobytes()),
    ])  # fmt: skip


if __name__ == "__main__":
    main()
