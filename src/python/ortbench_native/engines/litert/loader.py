"""Finds LiteRT's C library, in a release whose ABI we know."""

import re
from collections.abc import Callable

from ...core.case import Settings
from ...core.errors import BenchmarkError
from ...models.source import Source
from ...workers.process import WorkerError
from ...workers.protocol import Fields, Message
from ...workers.worker import Session, Worker
from ..wheel_loader import WheelLoader

_RELEASES = ((2, 4),)
# The log's errors may start with a source location, or consist only of one.
_ERROR_LINE = re.compile(r"^ERROR: (?:\[\S+:\d+\] ?)?(.*)", re.M)
_MISSING_OPERATOR = re.compile(r"unresolved custom op: (\S+)\.")


class LiteRtWorker(Worker):
    def open(self, fields: Fields, meanwhile: Callable[[], object] = lambda: None) -> Session:
        session = super().open(fields, meanwhile)
        if missing := _MISSING_OPERATOR.search(self.process.log()):
            raise WorkerError(f"it has the custom operator {missing[1]}, which LiteRT lacks")
        return session

    def refusal(self, reply: Message) -> WorkerError:
        """Adds the cause, which LiteRT writes only to its log."""
        error = super().refusal(reply)
        causes = [line for line in _ERROR_LINE.findall(self.process.log()) if line.strip()]
        if error.code != "engine" or not causes:
            return error
        return WorkerError(f"{error} ({causes[0].strip('. ')})", error.code)


class LiteRtLoader(WheelLoader):
    worker_class = LiteRtWorker
    package_name, default_version = "ai-edge-litert", "2.4.1"
    supported_text = " or ".join("{}.{}".format(*each) for each in _RELEASES)
    library_patterns = tuple(f"ai_edge_litert/libLiteRt.{end}" for end in ("so", "dylib", "dll"))

    def is_supported(self, release: tuple[int, ...]) -> bool:
        return release in _RELEASES

    def open_fields(self, source: Source, settings: Settings, extra: Fields) -> Fields:
        with source.file.path.open("rb") as file:
            if file.read(8)[4:] != b"TFL3":
                raise BenchmarkError("it is not a LiteRT model; download or convert it again")
        return {"version": self.package(settings).version}
