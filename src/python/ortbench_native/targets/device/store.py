"""Our folder on a device. A file is pushed only if the copy there is missing or different."""

import logging
import os
import platform
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ...core.errors import BenchmarkError, TargetLost
from ...core.files import sha256_of
from ...core.keys import short_hash
from ...core.text import printable, size
from ...workers.process import WorkerError
from ...workers.protocol import Message
from ..target import OnTransfer
from .relay import Relay

CHUNK_BYTES = 1 << 17
_CHUNKS_IN_FLIGHT = 16
_log = logging.getLogger(__name__)


class Store:
    """Each local folder has a mirror on the device, so a changed file replaces its old copy."""

    def __init__(
        self, relay: Relay, folder: str, name: str, host: str, on_transfer: OnTransfer
    ) -> None:
        self._relay, self.folder, self._name, self._on_transfer = relay, folder, name, on_transfer
        self.places: dict[Path, str] = {}
        self._scratch_count = 0
        host_scratch = f"scratch/{short_hash(host)}"  # several hosts may share one home
        self._scratch = f"{host_scratch}/{relay.pid()}"
        # Remove the scratch folders that broken links left behind.
        for pid in filter(str.isdigit, self.listing(host_scratch)):
            if int(pid) == relay.pid() or not self.read(f"/proc/{pid}/stat"):
                relay.ask({"op": "remove", "path": f"{host_scratch}/{pid}"})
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
        """Pushes `main` and the files `beside` it, and returns the path of `main` on the device.

        The files keep their paths relative to `main`.
        """
        if main not in self.places:
            mirror = f"files/{short_hash((platform.node(), main.absolute().parent))}"
            for path in (*beside, main):
                self._update(path, f"{mirror}/{path.relative_to(main.parent).as_posix()}")
            self.places[main] = f"{self.folder}/{mirror}/{main.name}"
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
        except WorkerError as error:
            raise BenchmarkError(
                f"cannot push {path.name} ({size(path.stat().st_size)}) to {self._name} ({error}); "
                f"free space there, where {self.folder} is ours and can be deleted, "
                "or give --device-folder"
            ) from error
        finally:
            self._relay.tell({"op": "remove", "path": draft})
        _log.info("pushed %s (%s)", printable(path.name), size(path.stat().st_size))

    def _stamp(self, digest: str, place: str) -> str:
        """Returns the hash plus the copy's size and time, so that changes on the device show."""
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
                # Sync periodically, since one long sync at the end would look like a dead link.
                if sent % (512 * CHUNK_BYTES) == 0:
                    self._relay.ask(request | {"bytes": b"", "sync": True})
        self._relay.ask(request | {"bytes": b"", "sync": True})

    def pull(self, place: str, file: BinaryIO) -> None:
        request = {"op": "read", "path": place}
        while chunk := self._relay.ask(request | {"offset": file.tell()}).view("contents"):
            file.write(chunk)

    @contextmanager
    def scratch(self) -> Iterator[str]:
        self._scratch_count += 1
        folder = f"{self._scratch}/{self._scratch_count}"
        try:
            self._relay.ask({"op": "append", "path": f"{folder}/.made", "bytes": b""})
        except WorkerError as error:
            message = f"cannot make a folder on {self._name} ({error}); free space there"
            raise BenchmarkError(message) from error
        try:
            yield f"{self.folder}/{folder}"
        finally:
            with suppress(TargetLost, WorkerError):
                self._relay.ask({"op": "remove", "path": folder})
