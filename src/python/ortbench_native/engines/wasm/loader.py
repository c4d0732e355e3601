"""Starts workers in Node, and gives them what JavaScript cannot make for itself."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from ... import _core
from ...core.case import Settings
from ...core.errors import UsageError
from ...core.tensors import from_array, to_array
from ...models.source import Source
from ...targets.target import Target
from ...workers.commands import WorkerCommand
from ...workers.process import WorkerError
from ...workers.protocol import Fields, Message, encode, read_tensor, tensor_fields
from ...workers.worker import Worker
from ..other_library import OtherLibraryLoader
from ..wheels import Package
from . import launcher, package

_NEEDS_NODE = "needs Node.js; install version 20 or newer, with npm"
_ERROR_PREFIX = re.compile(r".*ERROR_MESSAGE: (\S+\.(cc|h):\d+ .*?\) )?", re.S)


def _with_contents(tensor: Fields) -> Fields:
    """Generates a random tensor's values, which are then the same as in any other engine."""
    if "seed" not in tensor:
        return tensor
    return tensor_fields(from_array(to_array(read_tensor(Message(encode(tensor))))))


def _set_with_contents(fields: Fields) -> Fields:
    feeds = fields["feed"]
    return {"feed": [f | {"tensor": list(map(_with_contents, f["tensor"]))} for f in feeds]}


class NodeWorker(Worker):
    def ask(
        self,
        request: Fields,
        doing: str,
        timeout_s: float | None = None,
        memory_cap: int | None = None,
    ) -> Message:
        if request["op"] == "bind":
            request = request | {"set": list(map(_set_with_contents, request["set"]))}
        return super().ask(request, doing, timeout_s, memory_cap)

    def drop_from_cache(self, model: Path, side_files: Iterable[Path]) -> None:
        for path in (model, *side_files):
            request = encode({"op": "drop_cache", "model": path})
            if "error" in (reply := Message(_core.SteppedWorker().handle(request))):
                raise self.refusal(reply)

    def refusal(self, reply: Message) -> WorkerError:
        error = super().refusal(reply)
        return WorkerError(_ERROR_PREFIX.sub("", str(error)), error.code)


class WasmLoader(OtherLibraryLoader):
    worker_class = NodeWorker

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._packages: dict[str, Package] = {}

    def _node(self) -> str:
        if node := shutil.which("node"):
            return node
        raise UsageError(f"the wasm engine {_NEEDS_NODE}")

    def library(self, settings: Settings) -> str:
        self._node()  # without it, there is no need to fetch anything
        if settings.runtime not in self._packages:
            self._packages[settings.runtime] = package.find_package(settings.runtime)
        return str(self._packages[settings.runtime].root)

    def files(self, settings: Settings) -> list[Path]:
        return sorted(Path(self.library(settings)).glob("dist/ort-wasm-simd-threaded.wasm"))

    def command(self, settings: Settings) -> WorkerCommand:
        cores = " ".join(map(str, settings.cores))
        variables = {launcher.NODE_VARIABLE: self._node(), launcher.CORES_VARIABLE: cores}
        return WorkerCommand(settings.engine, launcher.__name__, variables=variables)

    def preload_fields(self, settings: Settings) -> Fields:
        return {"package": self.library(settings), "threads": self.threads_for(settings)}

    def open_fields(self, source: Source, settings: Settings, extra: Fields) -> Fields:
        skeleton = source.file.skeleton
        return {"beside": list(skeleton.external_files()) if skeleton else []}

    def availability(self) -> str:
        if shutil.which("node") is None:
            return _NEEDS_NODE
        if found := package.installed():
            return f"has {found.version}"
        return f"fetches {package.DEFAULT_VERSION}"
