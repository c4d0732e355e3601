"""A worker's process on a device."""

import queue
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from ...workers import usage
from ...workers.local_process import next_chunk
from ...workers.process import WorkerError, WorkerLost, WorkerProcess
from ...workers.protocol import Fields, Message, framed
from .relay import Relay
from .store import CHUNK_BYTES, Store

_EXIT_WAIT_S = 0.8  # a longer wait would make Ctrl-C slow on a silent link

Push = Callable[[Path, bool], str]  # takes (path, is_model), and returns the path on the device


class RelayedProcess(WorkerProcess):
    def __init__(self, relay: Relay, store: Store, push: Push) -> None:
        self._relay, self._store, self._push = relay, store, push
        self._chunks: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._log, self._ended = bytearray(), threading.Event()
        self._status: int | None = None
        super().__init__(relay.add_worker(self._on_message))
        try:
            self._pid = relay.ask({"op": "start", "worker": self.number}).integer("pid")
        except WorkerError as error:
            message = f"the device cannot start a worker ({error}); free its memory"
            raise WorkerLost(message) from error

    def send(self, fields: Fields) -> None:
        super().send(self._with_device_paths(fields))

    def write(self, request: bytes) -> None:
        frame = framed(request)
        for start in range(0, len(frame), CHUNK_BYTES):
            part = frame[start : start + CHUNK_BYTES]
            forward = {"op": "forward", "worker": self.number, "bytes": part}
            # Replies to the later chunks show that a slow link is alive. The first needs no reply.
            if start == 0:
                self._relay.tell(forward)
            else:
                self._relay.request(forward)

    def _read(self, timeout_s: float) -> bytes:
        return next_chunk(self._chunks, timeout_s)

    def supervise(
        self, request: Fields, processes: Sequence[WorkerProcess], blocks: list[bytes]
    ) -> Message:
        return self._relay.run_round(request, blocks)

    def _with_device_paths(self, fields: Fields) -> Fields:
        def pushed(key: str, value: object) -> object:
            if isinstance(value, list):
                return [pushed(key, item) for item in value]
            if isinstance(value, dict):
                return self._with_device_paths(value)
            return self._push(value, key == "model") if isinstance(value, Path) else value

        return {key: pushed(key, value) for key, value in fields.items()}

    def with_local_paths(self, message: str) -> str:
        for path, place in self._store.places.items():
            message = message.replace(place, str(path))
        return message

    def _on_message(self, message: Message | None) -> None:
        """Runs on the link's own thread. None means that the link is lost."""
        if message is not None:
            self._log += b"".join(message.all("log"))
            if "output" in message:
                self._chunks.put(bytes(message.view("output")))
        if message is None or "status" in message:
            self._status = message.integer("status") if message else None
            self._ended.set()
            self._chunks.put(b"")

    def _exit_status(self) -> int | None:
        self._ended.wait(_EXIT_WAIT_S)
        self._relay.raise_if_lost()
        return self._status

    def _check_link(self) -> None:
        self._relay.ask({"op": "stat", "path": "."})

    def log(self) -> str:
        return self._log.decode(errors="replace")

    def resident_bytes(self) -> int:
        return usage.resident_bytes(self._pid, self._store.read)

    def cpu_seconds(self) -> float:
        return usage.cpu_seconds(self._pid, self._store.read)

    def set_suspended(self, is_suspended: bool) -> None:
        self._signal("stop" if is_suspended else "continue")

    def close(self) -> None:
        """Kills the worker and waits for it, so that its memory is free for the next worker."""
        self._signal("kill")
        self._ended.wait(_EXIT_WAIT_S)

    def _signal(self, name: str) -> None:
        self._relay.tell({"op": "signal", "worker": self.number, "name": name})
