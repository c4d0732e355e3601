"""What an engine declares about itself."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ..core.case import Settings
from ..core.errors import UsageError
from ..workers.commands import RUNNER, python_command
from ..workers.runtimes import RuntimeFiles

if TYPE_CHECKING:
    from .python_loop import PythonCaller

PYTHON_LOOP = f"{__package__}.python_loop"


class Engine(NamedTuple):
    name: str
    title: str
    caller: Callable[[], PythonCaller] | None = None  # made in the worker; None for the C++ loop
    library: str = "ONNX Runtime"
    package: str | None = None  # what runs the model, where that is not ONNX Runtime
    imports_runtime: bool = False  # it needs ONNX Runtime's Python package
    takes_providers: bool = True
    reuses_outputs: bool = True
    slow_imports: tuple[str, ...] = ()  # these are made once, and its workers are then forked

    @property
    def is_native(self) -> bool:
        """Only the C++ loop has streams and arrivals, and runs on a device without Python."""
        return self.caller is None

    def check(self, settings: Settings) -> None:
        if (settings.streams > 1 or settings.rate) and not self.is_native:
            raise UsageError(f"the {self.name} engine has no --streams or --rate; use native")
        if settings.pool == "shared" and self.imports_runtime:
            raise UsageError(f"the {self.name} engine has no --pool shared; use native")
        can_keep = self.reuses_outputs and settings.provider in ("cuda", "tensorrt")
        if settings.tensors == "resident" and self.imports_runtime and not can_keep:
            raise UsageError(
                f"the {self.name} engine cannot keep tensors on {settings.provider}; "
                "use --tensors copied"
            )
        if settings.provider != "cpu" and not self.takes_providers:
            raise UsageError(f"the {self.name} engine runs on the CPU only; use --engine native")

    def command(self, runtime: RuntimeFiles) -> list[str]:
        """The command that starts a worker on this machine."""
        if self.is_native and runtime.needs_python:
            return python_command(f"{__package__}.native", self.name)
        if self.is_native:
            return [str(RUNNER)]
        first_on_path = []
        if self.imports_runtime:
            if runtime.package_root is None:
                raise UsageError(
                    f"the {self.name} engine needs ONNX Runtime's Python package for this Python, "
                    f"and {runtime.library} comes without one; use another --runtime or "
                    "--engine native"
                )
            if str(runtime.package_root) not in sys.path:
                first_on_path.append(str(runtime.package_root))
        return python_command(PYTHON_LOOP, self.name, first_on_path)
