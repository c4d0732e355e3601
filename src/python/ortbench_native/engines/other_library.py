"""What the loaders of all libraries but the default one share, so that they compare fairly."""

from collections.abc import Callable, Mapping

from ..core.case import Settings
from ..core.errors import BenchmarkError, UsageError
from ..core.text import plural
from ..models.source import Source
from ..targets.target import Target
from ..workers.protocol import Fields
from ..workers.worker import Session, Worker
from . import default
from .loader import Loader, loader_class


class OtherLibraryLoader(Loader):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._default_loader = loader_class(default())(target)

    def preload_fields(self, settings: Settings) -> Fields:
        """Returns the engine's own fields of a worker's first request."""
        return {}

    def open_fields(self, source: Source, settings: Settings, extra: Fields) -> Fields:
        """Returns the engine's own fields of an `open` request that also has the fields `extra`."""
        return {}

    def check(self, settings: Settings) -> None:
        if self.target.is_remote:
            raise UsageError(
                f"the {settings.engine} engine does not run on a device; install ortbench there"
            )
        self.library(settings)

    def default_threads(self, settings: Settings) -> int:
        """Returns the default engine's count, because each library's own default differs."""
        cores = settings.cores or self.target.inherited_cores
        return len(cores) or self._default_loader.default_threads(Settings())

    def threads_for(self, settings: Settings) -> int:
        return settings.threads or self.default_threads(settings)

    def start(
        self,
        settings: Settings,
        timeout_s: float | None = None,
        variables: Mapping[str, str] | None = None,
        preload: Fields | None = None,
        may_reuse: bool = False,
        shows_log: bool = False,
    ) -> Worker:
        preload = self.preload_fields(settings) | (preload or {})
        if settings.cores:
            preload["cores"] = settings.cores
        return super().start(settings, timeout_s, variables, preload, may_reuse, shows_log)

    def open(
        self,
        worker: Worker,
        source: Source,
        settings: Settings,
        extra: Fields | None = None,
        captures: bool = False,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> Session:
        fields = self.open_fields(source, settings, extra or {}) | (extra or {})
        session = super().open(worker, source, settings, fields, captures, meanwhile)
        if session.threads != (asked := self.threads_for(settings)):
            raise BenchmarkError(
                f"the {settings.engine} engine used {plural(session.threads, 'thread')} and not "
                f"{asked}; give --threads {session.threads}"
            )
        return session
