"""The commands that start workers."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from .. import _core

RUNNER = Path(_core.__file__).with_name(
    "ortbench-runner.exe" if os.name == "nt" else "ortbench-runner"
)


def python_command(module: str, argument: str, first_on_path: Sequence[str] = ()) -> list[str]:
    """Returns a command that calls a module's `serve`.

    The command uses this process's import path, without the working folder.
    """
    start = (
        f"import sys; sys.path[:] = sys.argv[2:]; from {module} import serve; "
        "sys.exit(serve(sys.argv[1]))"
    )
    return [sys.executable, "-c", start, argument, *first_on_path, *filter(None, sys.path)]


class WorkerCommand(NamedTuple):
    """What a target is to start: the C++ runner, or a Python module that has `serve(engine)`."""

    engine: str  # the engine's name in the runner or the module
    module: str | None = None
    first_on_path: tuple[str, ...] = ()  # folders to put first on the module's import path
    variables: Mapping[str, str] = {}  # further environment variables
    shows_log: bool = False
    # These are slow to load, so a target may load them once and then fork the workers.
    library: Path | None = None
    slow_imports: tuple[str, ...] = ()

    def words(self) -> list[str]:
        if self.module is None:
            return [str(RUNNER)]
        return python_command(self.module, self.engine, self.first_on_path)
