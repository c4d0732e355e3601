"""What a schedule needs of the machine that it measures on."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from .. import engines
from ..core.case import Settings
from ..models.discovery import ModelFile
from ..records import Environment
from ..workers.runtimes import RuntimeFiles, find_runtime
from ..workers.worker import Worker
from . import machine
from .cores import cores_for, cores_of_class
from .sensors import Reading

OnTransfer = Callable[[str, int, int], None]  # a file's name, the bytes sent and its size


class Target:
    """This machine. A `Path` always names a file here, and a `str` a place on the target."""

    is_remote = False

    def __init__(self, environment: Environment | None = None) -> None:
        self._environment = environment
        self.on_transfer: OnTransfer = lambda name, sent, size: None

    @property
    def environment(self) -> Environment:
        self._environment = self._environment or self._describe()
        return self._environment

    def _describe(self) -> Environment:
        return machine.describe_environment()

    def read(self, path: str) -> str:
        """A file of the system, or nothing where it cannot be read."""
        return machine.read_local(path)

    def runtime(self, choice: str) -> RuntimeFiles:
        return find_runtime(choice)

    def check(self, settings: Settings, runtime: RuntimeFiles) -> None:
        """Refuses an engine or a runtime that cannot run here."""
        engines.find(settings.engine).command(runtime)

    def receive(self, model: ModelFile) -> None:
        """Gets a model ready ahead of its first worker."""

    def start(
        self,
        runtime: RuntimeFiles,
        timeout_s: float | None = None,
        variables: Mapping[str, str] | None = None,
        engine: str = "native",
    ) -> Worker:
        return Worker.local(engines.find(engine).command(runtime), timeout_s, variables)

    @contextmanager
    def scratch(self) -> Iterator[str]:
        """A folder that workers can write to."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            yield folder

    @contextmanager
    def fetched(self, place: str) -> Iterator[Path]:
        """A file that a worker wrote."""
        yield Path(place)

    def available_memory(self) -> int:
        return machine.available_memory()

    def others_cpu_seconds(self) -> float:
        return machine.others_cpu_seconds()

    def cores_for(self, threads: int) -> tuple[int, ...]:
        if self.environment.os.startswith("Darwin"):
            return ()
        return cores_for(threads, self.environment.available_cores, self.read)

    def cores_of_class(self, name: str) -> tuple[int, ...]:
        return cores_of_class(name, self.environment.available_cores, self.read)

    def sensors(self) -> Reading | None:
        return None

    def raise_if_lost(self) -> None:
        """A lost link first shows as a failed case. It must end the command, not fail the rest."""

    def close(self) -> None:
        pass
