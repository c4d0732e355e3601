"""The C++ loop, in the runner."""

from .. import _core
from .engine import Engine

ENGINES = [Engine("native", "C++ loop")]


def serve(name: str) -> int:
    """Hosts the same loop in a Python process, for libraries that need Python's symbols."""
    return _core.serve(_core.SteppedWorker().handle)
