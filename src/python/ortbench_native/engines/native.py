"""The C++ loop, in the runner."""

from .engine import Engine

ENGINES = [Engine("native", "C++ loop")]
