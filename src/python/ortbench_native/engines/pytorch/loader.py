"""Starts PyTorch's workers, and tells them which model to load."""

from collections.abc import Callable

import msgspec

from ...core.case import Settings
from ...models.pretrained import PretrainedSource
from ...models.source import Source
from ...workers.commands import WorkerCommand
from ...workers.protocol import Fields
from ...workers.worker import Session, Worker
from ..loader import Loader

_SLOW_IMPORTS = ("torch", "transformers.modeling_utils", "transformers.models.auto.modeling_auto")


class TorchLoader(Loader):
    def library(self, settings: Settings) -> str:
        return "torch"

    def command(self, settings: Settings) -> WorkerCommand:
        # A GPU driver does not work in a forked process if an import has already initialised it.
        imports = _SLOW_IMPORTS if settings.provider == "cpu" else ()
        return WorkerCommand(settings.engine, f"{__package__}.caller", slow_imports=imports)

    def open(
        self,
        worker: Worker,
        source: Source,
        settings: Settings,
        extra: Fields | None = None,
        captures: bool = False,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> Session:
        assert isinstance(source, PretrainedSource)
        fields = {
            "pretrained": msgspec.json.encode(source.pretrained),
            "precision": source.precision,
            "device": settings.provider,
        }
        return super().open(worker, source, settings, fields | (extra or {}), captures, meanwhile)
