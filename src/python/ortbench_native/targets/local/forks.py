"""Starts workers faster, by forking them from a process that has loaded the engine's library."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...workers.commands import RUNNER, WorkerCommand
from ...workers.local_process import LocalProcess
from ...workers.process import WorkerProcess
from ...workers.protocol import Fields, Message, encode

if TYPE_CHECKING:
    from .fork_server import ForkServer


class ForkingProcess(LocalProcess):
    """A runner that holds the runtime, and serves one forked worker after another."""

    is_in_use = True
    _unanswered = 0

    @property
    def is_alive(self) -> bool:
        return self._child.poll() is None

    def write(self, request: bytes) -> None:
        self._unanswered += 1
        super().write(request)

    def receive(self, doing: str, timeout_s: float, memory_cap: int | None = None) -> Message:
        reply = super().receive(doing, timeout_s, memory_cap)
        self._unanswered -= 1
        return reply

    def supervise(
        self, request: Fields, processes: Sequence[WorkerProcess], blocks: list[bytes]
    ) -> Message:
        self._unanswered += 1
        reply = super().supervise(request, processes, blocks)
        if reply.text("ended") not in ("lost", "hung"):
            self._unanswered -= 1
        return reply

    def close(self) -> None:
        """Retires an idle fork, so that the runner makes the next one.

        A busy fork cannot be retired, so it is killed together with its runner.
        """
        if self._unanswered or not self.is_alive:
            self.kill()
        elif self.is_in_use:
            super().write(encode({"op": "retire"}))
            self._has_greeted = self.is_in_use = False
            self._log.truncate(0)

    def kill(self) -> None:
        super().close()


class Forks:
    def __init__(self) -> None:
        self._runners: dict[Path, ForkingProcess] = {}  # by library
        self._servers: dict[tuple[str, ...], ForkServer] = {}  # by their imports

    def start(self, command: WorkerCommand) -> WorkerProcess | None:
        """Returns a forked worker, or None if the worker must start as a fresh process."""
        if sys.platform != "linux" or command.variables or command.shows_log:
            return None
        if command.module and command.slow_imports:
            return self._fork_python(command.module, command.engine, command.slow_imports)
        if command.module is None and command.library:
            return self._fork_runner(command.engine, command.library)
        return None

    def _fork_runner(self, engine: str, library: Path) -> WorkerProcess | None:
        runner = self._runners.get(library)
        if runner is None or not runner.is_alive:
            words = [str(RUNNER), "--forks", engine, str(library)]
            runner = self._runners[library] = ForkingProcess(words)
        elif runner.is_in_use:
            return None
        runner.is_in_use = True
        return runner

    def _fork_python(self, module: str, engine: str, imports: tuple[str, ...]) -> WorkerProcess:
        from .fork_server import ForkedProcess, ForkServer  # few commands need sockets

        if imports not in self._servers or not self._servers[imports].is_alive:
            self._servers[imports] = ForkServer(imports)
        return ForkedProcess(self._servers[imports], module, engine)

    def close(self) -> None:
        while self._runners:
            self._runners.popitem()[1].kill()
        while self._servers:
            self._servers.popitem()[1].kill()
