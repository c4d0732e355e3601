"""The interface to the machine on which measurements run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path

from ..models.discovery import ModelFile
from ..results.records import Environment
from ..workers.abi import Abi
from ..workers.commands import WorkerCommand
from ..workers.process import WorkerProcess
from ..workers.worker import Worker
from .cores import CPU_FOLDER, core_list, cores_for, cores_of_class
from .sensors import Reading
from .throttling import ThrottleCounters

OnTransfer = Callable[[str, int, int], None]  # a file's name, the bytes sent and its size


class Target(ABC):
    """A target starts workers, carries files to them, and reads the machine's sensors.

    A `Path` always names a file on this machine, and a `str` a place on the target.
    """

    is_remote = False  # if True, it does not share our files and has no Python

    def __init__(self) -> None:
        self.on_transfer: OnTransfer = lambda name, sent, size: None

    @abstractmethod
    def describe(self) -> Environment:
        """Describes the machine. Callers should use `environment`, which caches the result."""

    @property
    @abstractmethod
    def abi(self) -> Abi: ...

    @abstractmethod
    def read(self, path: str) -> str:
        """Returns the text of a system file, or an empty string if it cannot be read."""

    @abstractmethod
    def start_process(self, command: WorkerCommand, may_reuse: bool) -> WorkerProcess:
        """Starts a worker. With `may_reuse`, it may be a fork that has the library loaded."""

    @abstractmethod
    def scratch(self) -> AbstractContextManager[str]:
        """Gives a temporary folder that workers can write to."""

    @abstractmethod
    def fetched(self, place: str) -> AbstractContextManager[Path]:
        """Gives a local copy of a file that a worker wrote."""

    @abstractmethod
    def available_memory(self) -> int: ...

    @abstractmethod
    def others_cpu_seconds(self) -> float:
        """Returns the machine's total CPU time, less that of the process that starts workers."""

    @abstractmethod
    def close(self) -> None: ...

    def send_model(self, model: ModelFile) -> None:  # noqa: B027
        """Makes a model's files available ahead of its first worker."""

    def send_library(self, library: Path) -> None:  # noqa: B027
        """Makes a library available that no request names, because another library loads it."""

    def raise_if_lost(self) -> None:  # noqa: B027
        """Raises TargetLost if the link to the target is lost.

        A lost link first appears as a failed case. It must end the command, instead of failing
        every remaining case.
        """

    def sensors(self) -> Reading | None:
        """Reads the temperature and the frequencies, where that is possible."""
        return None

    def physical_core_numbers(self) -> Sequence[int]:
        """Returns each logical core's physical core, on systems that have no topology files."""
        return ()

    @cached_property
    def environment(self) -> Environment:
        return self.describe()

    @cached_property
    def throttling(self) -> ThrottleCounters:
        return ThrottleCounters(self.environment.available_cores, self.read)

    @cached_property
    def inherited_cores(self) -> tuple[int, ...]:
        """The cores to which the command was confined, as by taskset. Empty if it was not.

        ONNX Runtime would otherwise start a thread for every core, and pin it there.
        """
        available = self.environment.available_cores
        online = len(core_list(self.read(f"{CPU_FOLDER}/online"))) or self.environment.logical_cores
        return available if len(available) < online else ()

    def start(
        self,
        command: WorkerCommand,
        timeout_s: float | None = None,
        may_reuse: bool = False,
        worker_class: type[Worker] = Worker,
    ) -> Worker:
        return worker_class(self.start_process(command, may_reuse), timeout_s, self.inherited_cores)

    def cores_for(self, threads: int) -> tuple[int, ...]:
        if self.environment.os.startswith("Darwin"):
            return ()
        available = self.environment.available_cores
        return cores_for(threads, available, self.read, self.physical_core_numbers())

    def cores_of_class(self, name: str) -> tuple[int, ...]:
        return cores_of_class(name, self.environment.available_cores, self.read)
