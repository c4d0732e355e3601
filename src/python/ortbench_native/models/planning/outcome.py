"""How a probe of some inputs ended. It is apart from the search, which imports onnx."""

from typing import NamedTuple


class Outcome(NamedTuple):
    error: str | None = None
    flaws: int = 0  # outputs that are empty or not finite
    timed_out: bool = False
