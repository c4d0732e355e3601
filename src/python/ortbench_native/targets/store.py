"""Our folder on a device. A file is pushed only when the copy there is not the same."""

import logging
import os
import platform
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ..core.errors import BenchmarkError, TargetLost
from ..core.files import sha256_of
from ..core.keys import short_hash
from ..core.text import printable, size
from ..workers.process import WorkerRefusal
from ..workers.protocol import Message
from .relay import Relay
from .target import OnTransfer

CHUNK_BYTES = 1 << 17
_CHUNKS_IN_FLIGHT = 16
_log = logging.getLogger(__name__)


class Store:
    """Each folder of ours has its twin there, so a changed file replaces its older self."""

    def __init__(
        self, relay: Relay, folder: str, name: str, host: str, on_transfer: OnTransfer
    ) -> None:
        self._relay, self.folder, self._name, self._on_transfer = relay, folder, name, on_transfer
        self.places: dict[Path, str] = {}
        self._scratches = 0
        scratches = f"scratch/{short_hash(host)}"  # several hosts may share one home
        self._scratch = f"{scratches}/{relay.pid()}"
        for pid in filter(str.isdigit, self.listing(scratches)):  # left by a link that was cut
            if int(pid) == relay.pid() or not self.read(f"/proc/{pid}/stat"):
                relay.ask({"op": "remove", "path": f"{scratches}/{pid}"})
        relay.ask({"op": "remove", "path": self._scratch, "at_exit": True})

    def read_all(self, paths: Sequence[str]) -> list[str]:
        if not paths:
            return []
        reply = self._relay.ask({"op": "read", "path": list(paths), "offset": 0})
        return [str(each, "utf-8", "replace").strip("\0 \n") for each in reply.all("contents")]

    def read(self, path: str) -> str:
        return self.read_all([path])[0]

    def listing(self, folder: str) -> list[str]:
        return sorted(self._relay.ask({"op": "list", "path": folder}).texts("name"))

    def place(self, main: Path, beside: Sequence[Path] = ()) -> str:
        """Returns where `main` is on the device, with the others as they lie beside it here."""
        if main not in self.places:
            twin = f"files/{short_hash((platform.node(), main.absolute().parent))}"
            for path in (*beside, main):
                self._update(path, f"{twin}/{path.relative_to(main.parent).as_posix()}")
            self.places[main] = f"{self.folder}/{twin}/{main.name}"
        return self.places[main]

    def _update(self, path: Path, place: str) -> None:
        digest, stamp = sha256_of([path]), f"stamps/{short_hash(place)}"
        if self.read(stamp) == self._stamp(digest, place):
            return
        draft = f"{self._scratch}/draft"
        try:
            for outdated in (stamp, place):
                self._relay.ask({"op": "remove", "path": outdated})
            with path.open("rb") as file:
                self._send(file, draft, path.name)
            pushed_bytes = self._relay.ask({"op": "stat", "path": draft}).integer("size")
            if pushed_bytes != path.stat().st_size:
                raise BenchmarkError(f"{path.name} changed while it was pushed; run again")
            self._relay.ask({"op": "move", "from": draft, "to": place})
            self._relay.ask({"op": "append", "path": stamp, "bytes": self._stamp(digest, place)})
        except WorkerRefusal as error:
            raise BenchmarkError(
                f"cannot push {path.name} ({size(path.stat().st_size)}) to {self._name} ({error}); "
                f"free space there, where {self.folder} is ours and can be deleted, "
                "or give --device-folder"
            ) from error
        finally:
            self._relay.tell({"op": "remove", "path": draft})
        _log.info("pushed %s (%s)", printable(path.name), size(path.stat().st_size))

    def _stamp(self, digest: str, place: str) -> str:
        """With the copy's size and time, so that a change on the device shows too."""
        facts = self._relay.ask({"op": "stat", "path": place})
        known = [facts.integer(key) for key in ("size", "modified") if key in facts]
        return f"{digest} {known}"

    def _send(self, file: BinaryIO, place: str, name: str) -> None:
        total, request = os.fstat(file.fileno()).st_size, {"op": "append", "path": place}
        in_flight: deque[tuple[Future[Message], int]] = deque()
        while (chunk := file.read(CHUNK_BYTES)) or in_flight:
            if chunk:
                in_flight.append((self._relay.request(request | {"bytes": chunk}), file.tell()))
            if not chunk or len(in_flight) >= _CHUNKS_IN_FLIGHT:
                reply, sent = in_flight.popleft()
                self._relay.result(reply)
                self._on_transfer(name, sent, total)
                # In steps, since one long sync would look like a dead link.
                if sent % (512 * CHUNK_BYTES) == 0:
                    self._relay.ask(request | {"bytes": b"", "sync": True})
        self._relay.ask(request | {"bytes": b"", "sync": True})

    def pull(self, place: str, file: BinaryIO) -> None:
        request = {"op": "read", "path": place}
        while chunk := self._relay.ask(request | {"offset": file.tell()}).view("contents"):
            file.write(chunk)

    @contextmanager
    def scratch(self) -> Iterator[str]:
        self._scratches += 1
        folder = f"{self._scratch}/{self._scratches}"
        try:
            self._relay.ask({"op": "append", "path": f"{folder}/.made", "bytes": b""})
        except WorkerRefusal as error:
            message = f"cannot make a folder on {self._name} ({error}); free space there"
            raise BenchmarkError(message) from error
        try:
            yield f"{self.folder}/{folder}"
        finally:
            with suppress(TargetLost, WorkerRefusal):
                self._relay.ask({"op": "remove", "path": folder})
