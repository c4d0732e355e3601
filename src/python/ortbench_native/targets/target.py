"""What a schedule needs of the machine that it measures on."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from .. import _core, engines
from ..core.case import Settings
from ..engines.engine import PYTHON_LOOP
from ..models.discovery import ModelFile
from ..records import Environment
from ..workers import usage
from ..workers.commands import RUNNER
from ..workers.local_process import ForkingProcess, start_process
from ..workers.process import WorkerProcess
from ..workers.runtimes import RuntimeFiles, find_runtime
from ..workers.worker import Worker
from . import machine
from .cores import CPU_FOLDER, core_list, cores_for, cores_of_class
from .sensors import Reading

if TYPE_CHECKING:
    from ..workers.fork_server import ForkServer

OnTransfer = Callable[[str, int, int], None]  # a file's name, the bytes sent and its size


class Target:
    """This machine. A `Path` always names a file here, and a `str` a place on the target."""

    is_remote = False
    is_cluster = False

    def __init__(self, environment: Environment | None = None) -> None:
        self._environment = environment
        self._forking: dict[Path, ForkingProcess] = {}
        self._fork_servers: dict[tuple[str, ...], ForkServer] = {}
        self.on_transfer: OnTransfer = lambda name, sent, size: None

    @property
    def environment(self) -> Environment:
        self._environment = self._environment or self._describe()
        return self._environment

    @cached_property
    def inherited_cores(self) -> tuple[int, ...]:
        """The cores to which the command was confined, as by taskset, or none.

        ONNX Runtime would otherwise start a thread for every core, and pin it there.
        """
        ours = self.environment.available_cores
        online = len(core_list(self.read(f"{CPU_FOLDER}/online"))) or self.environment.logical_cores
        return ours if len(ours) < online else ()

    def _describe(self) -> Environment:
        return machine.describe_environment()

    def read(self, path: str) -> str:
        """A file of the system, or nothing where it cannot be read."""
        return usage.read_local(path)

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
        may_fork: bool = False,
        shows_log: bool = False,
    ) -> Worker:
        process = None
        if may_fork and usage.HAS_PROC:
            imports = engines.find(engine).slow_imports
            process = self._fork_python(engine, imports) if imports else self._fork(runtime.library)
        process = process or self._start_process(engine, runtime, variables, shows_log)
        return Worker(process, timeout_s, self.inherited_cores)

    def _start_process(
        self,
        engine: str,
        runtime: RuntimeFiles,
        variables: Mapping[str, str] | None,
        shows_log: bool,
    ) -> WorkerProcess:
        return start_process(engines.find(engine).command(runtime), variables, shows_log)

    def _fork(self, library: Path) -> WorkerProcess | None:
        forking = self._forking.get(library)
        if forking is None or not forking.is_alive:
            command = [str(RUNNER), "--forks", str(library)]
            forking = self._forking[library] = ForkingProcess(command)
        elif forking.is_in_use:
            return None
        forking.is_in_use = True
        return forking

    def _fork_python(self, engine: str, imports: tuple[str, ...]) -> WorkerProcess:
        from ..workers.fork_server import ForkedProcess, ForkServer  # few commands need sockets

        if imports not in self._fork_servers or not self._fork_servers[imports].is_alive:
            self._fork_servers[imports] = ForkServer(imports)
        return ForkedProcess(self._fork_servers[imports], PYTHON_LOOP, engine)

    def scratch(self) -> AbstractContextManager[str]:
        """A folder that workers can write to."""
        return tempfile.TemporaryDirectory(ignore_cleanup_errors=True)

    def fetched(self, place: str) -> AbstractContextManager[Path]:
        """A file that a worker wrote."""
        return nullcontext(Path(place))

    def available_memory(self) -> int:
        return machine.available_memory()

    def others_cpu_seconds(self) -> float:
        """Counts the machine's CPU time, less our own."""
        return usage.busy_seconds() - time.process_time()

    def cores_for(self, threads: int) -> tuple[int, ...]:
        if self.environment.os.startswith("Darwin"):
            return ()
        physical = () if self.is_remote else _core.physical_core_numbers()
        return cores_for(threads, self.environment.available_cores, self.read, physical)

    def cores_of_class(self, name: str) -> tuple[int, ...]:
        return cores_of_class(name, self.environment.available_cores, self.read)

    def sensors(self) -> Reading | None:
        return None

    def raise_if_lost(self) -> None:
        """A lost link first shows as a failed case. It must end the command, not fail the rest."""

    def close(self) -> None:
        while self._forking:
            self._forking.popitem()[1].kill()
        while self._fork_servers:
            self._fork_servers.popitem()[1].kill()
