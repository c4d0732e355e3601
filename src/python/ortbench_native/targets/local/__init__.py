"""The local machine, on which the command was run."""

import tempfile
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from ... import _core
from ...results.records import Environment
from ...workers import usage
from ...workers.abi import Abi, host_abi
from ...workers.commands import WorkerCommand
from ...workers.local_process import start_process
from ...workers.process import WorkerProcess
from .. import machine
from ..target import Target
from .forks import Forks


class LocalTarget(Target):
    def __init__(self) -> None:
        super().__init__()
        self._forks = Forks()

    def describe(self) -> Environment:
        return machine.describe_environment()

    @property
    def abi(self) -> Abi:
        return host_abi()

    def read(self, path: str) -> str:
        return usage.read_local(path)

    def start_process(self, command: WorkerCommand, may_reuse: bool) -> WorkerProcess:
        forked = self._forks.start(command) if may_reuse else None
        return forked or start_process(command.words(), command.variables, command.shows_log)

    def scratch(self) -> AbstractContextManager[str]:
        return tempfile.TemporaryDirectory(ignore_cleanup_errors=True)

    def fetched(self, place: str) -> AbstractContextManager[Path]:
        return nullcontext(Path(place))

    def available_memory(self) -> int:
        return machine.available_memory()

    def others_cpu_seconds(self) -> float:
        return usage.busy_seconds() - time.process_time()

    def physical_core_numbers(self) -> Sequence[int]:
        return _core.physical_core_numbers()

    def close(self) -> None:
        self._forks.close()
