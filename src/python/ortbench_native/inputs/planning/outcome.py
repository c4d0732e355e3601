"""The outcome of a trial run. It is kept out of search.py, which is slow to import (onnx)."""

from typing import NamedTuple


class Outcome(NamedTuple):
    error: str | None = None
    flaws: int = 0  # the number of outputs that are empty or not finite
    timed_out: bool = False
