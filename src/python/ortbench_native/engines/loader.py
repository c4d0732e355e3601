"""The part of an engine that runs in our own process, and drives its workers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..core.case import Case, Settings
from ..core.errors import BenchmarkError, UsageError
from ..models.skeleton import Skeleton
from ..models.source import Source
from ..results.records import Provider
from ..targets.target import Target
from ..workers.commands import WorkerCommand
from ..workers.process import WorkerError
from ..workers.protocol import Fields, pairs
from ..workers.worker import Session, Worker
from .engine import Engine

if TYPE_CHECKING:
    from ..core.tensors import Array
    from ..workers.trace import Run


class Accelerator(NamedTuple):
    """What the measuring code needs to know about a device other than the CPU."""

    name: str
    nvidia_device: int | None = None
    takes_our_stream: bool = False  # runs on our CUDA stream, so events can time copies and compute
    can_capture: bool = False  # supports graph capture
    captures_by_default: bool = False
    keeps_one_graph: bool = False  # keeps one captured graph, and not one for each shape


class Loader(ABC):
    """Finds an engine's library for one target, starts workers, and loads models into them.

    An engine must define `library` and `command`. The other methods have defaults that suit a
    library which runs on the CPU and reads one file.
    """

    worker_class = Worker

    def __init__(self, target: Target) -> None:
        self.target = target

    @abstractmethod
    def library(self, settings: Settings) -> str:
        """Finds or fetches the library, and returns its path or its package's name."""

    @abstractmethod
    def command(self, settings: Settings) -> WorkerCommand: ...

    def check(self, settings: Settings) -> None:
        """Raises a UsageError for settings that would fail with any model."""
        if self.command(settings).module and self.target.is_remote:
            raise UsageError(
                f"a device has no Python for the {settings.engine} engine; use {Settings().engine}"
            )

    def check_config(self, alternatives: Sequence[Settings]) -> None:  # noqa: B027
        """Raises a UsageError for a config key that all of these alternatives would ignore."""

    def files(self, settings: Settings) -> list[Path]:
        """Returns the library's files, so that --resume notices when one is rebuilt."""
        return []

    def start(
        self,
        settings: Settings,
        timeout_s: float | None = None,
        variables: Mapping[str, str] | None = None,
        preload: Fields | None = None,
        may_reuse: bool = False,
        shows_log: bool = False,
    ) -> Worker:
        """Starts a worker, and does not wait for it. `preload` adds to its first request."""
        command = self.command(settings)
        variables = {**command.variables, **(variables or {})}
        command = command._replace(variables=variables, shows_log=shows_log)
        worker = self.target.start(command, timeout_s, may_reuse, self.worker_class)
        library = {"library": command.library} if command.library else {}
        worker.preload({"engine": command.engine, **library, **(preload or {})})
        return worker

    def open(
        self,
        worker: Worker,
        source: Source,
        settings: Settings,
        extra: Fields | None = None,
        captures: bool = False,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> Session:
        """Loads a model. `extra` adds to the request, and `captures` asks for a captured graph."""
        cores = settings.cores or worker.cores
        fields = {
            "model": source.file.path,
            "cores": cores,
            "threads": settings.threads or self.default_threads(settings),
            "config": pairs(settings.config),
        }
        try:
            return worker.open(fields | (extra or {}), meanwhile)
        except WorkerError as error:
            advice = "" if error.code == "setup" else "; check the file, or try another --engine"
            raise BenchmarkError(
                f"the {settings.engine} engine cannot load the model: {error}{advice}"
            ) from error

    def probe_settings(self, settings: Settings) -> Settings:
        """Returns the settings under which candidate inputs are tried."""
        return settings

    def prepare(self, source: Source, case: Case) -> None:  # noqa: B027
        """Does any untimed work that a model needs before its first timed process."""

    def keep_only(self, models: Collection[str]) -> None:  # noqa: B027
        """Frees what `prepare` made, and forgets what was found out about any other model."""

    def accelerator(self, settings: Settings) -> Accelerator | None:
        return None

    def provider(self, case: Case) -> Provider | None:
        """Returns where the model's nodes run, as far as `prepare` has determined it."""
        return None

    def threads(self, settings: Settings) -> int | None:
        """Returns the number of threads, or None where only an open session can tell."""
        return None

    def default_threads(self, settings: Settings) -> int:
        """Returns how many threads the library starts when it is left to choose."""
        return len(settings.cores or self.target.environment.available_cores)

    def optimized_graph(
        self, source: Source, settings: Settings, timeout_s: float | None = None
    ) -> Skeleton:
        raise BenchmarkError(f"the {settings.engine} engine does not show its optimised graph")

    def profiled_runs(self, worker: Worker) -> list[Run]:
        """Ends the profile that `open` began with the field `profile`, and returns its runs."""
        raise BenchmarkError("this engine has no profiler")

    def availability(self) -> str:
        """Says which release would be used, or what is missing. Nothing is fetched or loaded."""
        return "installed"

    def saved_model(self, model: object, examples: Sequence[Mapping[str, Array]]) -> bytes:
        """Returns a model file for an object of the engine's `model_class`."""
        raise NotImplementedError

    def versions_between(self, first: str, last: str) -> list[str]:
        """Returns the values of --runtime for a range of releases. An empty end is open."""
        raise UsageError("this engine has no releases to fetch; give --git, or list its builds")

    def list_providers(self, runtime: str, libraries: Sequence[str]) -> ProviderList:
        raise UsageError("this engine has no providers")

    def for_another_host(self, settings: Settings, send: Callable[[Path], str]) -> Settings:
        """Sends the libraries that the settings name, and returns settings with the new paths."""
        return settings


class ProviderList(NamedTuple):
    title: str
    rows: Sequence[tuple[str, str, str, str]]  # a value of --provider, its name, origin and device
    problems: Sequence[str]


def loader_class(engine: Engine) -> type[Loader]:
    module, _, name = engine.loader.partition(":")
    found: type[Loader] = getattr(import_module(module), name)
    return found
