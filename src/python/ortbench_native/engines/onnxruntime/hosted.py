"""The C++ loop inside a Python process, for custom operators that need Python's symbols."""

from ... import _core


def serve(name: str) -> int:
    return _core.serve(_core.SteppedWorker().handle)
