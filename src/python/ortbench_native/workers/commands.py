"""The commands that start workers on this machine."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from .. import _core

RUNNER = Path(_core.__file__).with_name(
    "ortbench-runner.exe" if os.name == "nt" else "ortbench-runner"
)


def python_command(module: str, argument: str, first_on_path: Sequence[str] = ()) -> list[str]:
    """Calls a module's `serve`, with our own import path and not the working folder."""
    start = (
        f"import sys; sys.path[:] = sys.argv[2:]; from {module} import serve; "
        "sys.exit(serve(sys.argv[1]))"
    )
    return [sys.executable, "-c", start, argument, *first_on_path, *filter(None, sys.path)]
