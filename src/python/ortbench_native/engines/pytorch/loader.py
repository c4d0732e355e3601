"""Starts PyTorch's workers, and tells them which model to load."""

import logging
from collections.abc import Mapping, Sequence
from importlib.util import find_spec

import msgspec

from ...core.case import Case, Settings
from ...core.errors import UsageError
from ...core.tensors import Array
from ...models.pretrained import PretrainedSource
from ...models.source import Source
from ...targets.target import Target
from ...workers.commands import WorkerCommand
from ...workers.protocol import Fields
from .. import wheels
from ..other_library import OtherLibraryLoader
from . import EAGER

_FILE_IMPORTS = ("torch", "torch.export.pt2_archive._package", "torch._dynamo")
_PRETRAINED_IMPORTS = (
    "torch", "transformers.modeling_utils", "transformers.models.auto.modeling_auto",
)  # fmt: skip
_NEEDS_TORCH = "needs PyTorch; run 'pip install torch', for 2.9 or newer"
_log = logging.getLogger(__name__)


class TorchLoader(OtherLibraryLoader):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._slow_imports: tuple[str, ...] = ()  # known once a model has been seen
        self._announced: set[str] = set()

    def library(self, settings: Settings) -> str:
        if find_spec("torch") is None:
            raise UsageError(f"the {settings.engine} engine {_NEEDS_TORCH}")
        return "torch"

    def command(self, settings: Settings) -> WorkerCommand:
        # A GPU driver does not work in a forked process if an import has already initialised it.
        imports = self._slow_imports if settings.provider == "cpu" else ()
        return WorkerCommand(settings.engine, f"{__package__}.worker", slow_imports=imports)

    def prepare(self, source: Source, case: Case) -> None:
        is_pretrained = isinstance(source, PretrainedSource)
        self._slow_imports = _PRETRAINED_IMPORTS if is_pretrained else _FILE_IMPORTS

    def probe_settings(self, settings: Settings) -> Settings:
        """Probes eagerly, since each candidate shape would otherwise be compiled."""
        return msgspec.structs.replace(settings, engine=EAGER)

    def open_fields(self, source: Source, settings: Settings, extra: Fields) -> Fields:
        if isinstance(source, PretrainedSource):
            return {
                "pretrained": msgspec.json.encode(source.pretrained),
                "precision": source.precision,
                "device": settings.provider,
            }
        if settings.provider != "cpu":
            raise UsageError("a .pt2 file is timed on the CPU; leave out --provider")
        if (name := source.file.name) not in self._announced:
            self._announced.add(name)
            _log.info("loading %s runs any code that it holds, as with every .pt2 file", name)
        return {}

    def availability(self) -> str:
        found = wheels.installed("torch")
        return f"has {found.version}" if found else _NEEDS_TORCH

    def saved_model(self, model: object, examples: Sequence[Mapping[str, Array]]) -> bytes:
        from .exporting import exported  # it imports PyTorch, which the caller has already done

        return exported(model, examples)
