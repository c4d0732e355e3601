"""A worker's process on a device."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from ..workers.process import WorkerLost, WorkerProcess, WorkerRefusal
from ..workers.protocol import FRAME_HEADER, Fields, Message, encode, framed
from .facts import kilobytes_in, process_cpu_seconds
from .relay import Relay
from .store import CHUNK_BYTES, Store

_DEATH_S = 0.8  # longer would make Ctrl-C slow on a silent link

Place = Callable[[Path, bool], str]  # pushes a file, told whether it is a model


class RelayedProcess(WorkerProcess):
    def __init__(self, relay: Relay, store: Store, place: Place) -> None:
        self._relay, self._store, self._place = relay, store, place
        self._replies = deque([Future[Message]()])  # the first is for its greeting
        self._received, self._log = bytearray(), bytearray()
        self._status: int | None = None
        self._lock, self._ended = threading.Lock(), threading.Event()
        self._number = relay.enrol(self._hear)
        start = {"op": "start", "worker": self._number}
        try:
            self._pid = relay.ask(start).integer("pid")
        except WorkerRefusal as error:
            message = f"the device cannot start a worker ({error}); free its memory"
            raise WorkerLost(message) from error

    def send(self, fields: Fields) -> Future[Message]:
        frame, reply = framed(encode(self._with_places(fields))), Future[Message]()
        with self._lock:
            if self._ended.is_set():
                reply.set_exception(EOFError())
                return reply
            self._replies.append(reply)
        for start in range(0, len(frame), CHUNK_BYTES):
            part = frame[start : start + CHUNK_BYTES]
            request = {"op": "forward", "worker": self._number, "bytes": part}
            # Receipts show that a slow link is alive; a small request needs none.
            (self._relay.request if start else self._relay.tell)(request)
        return reply

    def _with_places(self, fields: Fields) -> Fields:
        def placed(key: str, value: object) -> object:
            if isinstance(value, list):
                return [placed(key, item) for item in value]
            if isinstance(value, dict):
                return self._with_places(value)
            return self._place(value, key == "model") if isinstance(value, Path) else value

        return {key: placed(key, value) for key, value in fields.items()}

    def _in_our_terms(self, message: str) -> str:
        for path, place in self._store.places.items():
            message = message.replace(place, str(path))
        return message

    def _hear(self, news: Message | None) -> None:
        """On the link's own thread."""
        with self._lock:
            if news is not None:
                self._log += b"".join(news.all("log"))
                self._received += b"".join(news.all("output"))
                self._deliver_frames()
            if news is None or "status" in news:
                self._status = news.integer("status") if news else None
                self._ended.set()
                while self._replies:
                    self._replies.popleft().set_exception(EOFError())

    def _deliver_frames(self) -> None:
        while self._replies and len(self._received) >= FRAME_HEADER.size:
            end = FRAME_HEADER.size + FRAME_HEADER.unpack_from(self._received)[1]
            if len(self._received) < end:
                return
            message = Message(bytes(self._received[FRAME_HEADER.size : end]))
            del self._received[:end]
            self._replies.popleft().set_result(message)

    def _exit_status(self) -> int | None:
        self._relay.raise_if_lost()
        return self._status

    def _check_link(self) -> None:
        self._relay.ask({"op": "stat", "path": "."})

    def log(self) -> str:
        return self._log.decode(errors="replace")

    def resident_bytes(self) -> int:
        return kilobytes_in(self._store.read(f"/proc/{self._pid}/status"), "VmRSS")

    def cpu_seconds(self) -> float:
        return process_cpu_seconds(self._store.read(f"/proc/{self._pid}/stat"))

    def suspend(self) -> None:
        self._signal("stop")

    def resume(self) -> None:
        self._signal("continue")

    def close(self) -> None:
        """Waits, so that its memory is free for the next."""
        self._signal("kill")
        self._ended.wait(_DEATH_S)

    def _signal(self, name: str) -> None:
        self._relay.tell({"op": "signal", "worker": self._number, "name": name})
