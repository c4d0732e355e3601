"""A worker's process on this machine."""

import os
import queue
import select
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from .. import _core
from . import usage
from .process import WorkerLost, WorkerProcess
from .protocol import Fields, Message, encode, framed

_CHUNK_BYTES = 1 << 16


def worker_environment(variables: Mapping[str, str]) -> dict[str, str]:
    # NumPy's own thread pool would otherwise spin while a Python engine is being timed.
    return {**os.environ, "OPENBLAS_NUM_THREADS": "1", **variables, "ORT_DISABLE_TELEMETRY": "1"}


class LocalProcess(WorkerProcess):
    def __init__(
        self,
        command: Sequence[str],
        variables: Mapping[str, str] | None = None,
        shows_log: bool = False,
    ) -> None:
        try:
            self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115  (closed with the process)
            self._child = self._spawn(command, variables or {}, None if shows_log else self._log)
        except OSError as error:
            raise WorkerLost(f"cannot start a worker ({error}); free memory or disk") from error
        super().__init__(self._child.pid)
        assert self._child.stdin is not None and self._child.stdout is not None
        self._requests, self._replies = self._child.stdin, self._child.stdout

    def _spawn(
        self, command: Sequence[str], variables: Mapping[str, str], log: Any
    ) -> subprocess.Popen[bytes]:
        pipe, environment = subprocess.PIPE, worker_environment(variables)
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, env=environment)

    def _on_greeting(self, greeting: Message) -> None:
        # The worker's pid may differ from our child's. It may be a fork or, on Windows, the child
        # of a virtual environment's launcher.
        self.number = greeting.integer("pid")

    def write(self, request: bytes) -> None:
        with suppress(OSError, ValueError):
            self._requests.write(framed(request))
            self._requests.flush()

    def _read(self, timeout_s: float) -> bytes:
        poller = select.poll()
        poller.register(self._replies, select.POLLIN)
        if not poller.poll(1000 * timeout_s):
            return b""
        if content := os.read(self._replies.fileno(), _CHUNK_BYTES):
            return content
        raise EOFError

    def supervise(
        self, request: Fields, processes: Sequence[WorkerProcess], blocks: list[bytes]
    ) -> Message:
        pipes = {
            each.number: (each.number, each._requests.fileno(), each._replies.fileno())
            for each in processes
            if isinstance(each, LocalProcess)
        }
        return Message(_core.supervise_pipes(encode(request), pipes, blocks))

    def resident_bytes(self) -> int:
        return usage.resident_bytes(self.number)

    def cpu_seconds(self) -> float:
        return usage.cpu_seconds(self.number)

    def log(self) -> str:
        """Returns the worker's log. NUL bytes are removed, since on Windows it may be UTF-16."""
        self._log.seek(0)
        return self._log.read().replace(b"\0", b"").decode(errors="replace")

    def set_suspended(self, is_suspended: bool) -> None:
        if sys.platform != "win32":
            self._child.send_signal(signal.SIGSTOP if is_suspended else signal.SIGCONT)

    def close(self) -> None:
        self._child.kill()
        self._child.wait()
        for stream in (self._requests, self._replies, self._log):
            with suppress(OSError):
                stream.close()

    def _exit_status(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(1)
        return self._child.returncode


class ThreadedProcess(LocalProcess):
    """A process whose replies are read by a thread, because Windows cannot poll a pipe."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._chunks: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        # The thread has its own descriptor, since `close` frees ours for the next worker's pipe.
        replies = os.dup(self._replies.fileno())
        threading.Thread(target=self._read_all, args=(replies,), daemon=True).start()

    def _read_all(self, replies: int) -> None:
        with suppress(OSError):
            while content := os.read(replies, _CHUNK_BYTES):
                self._chunks.put(content)
        os.close(replies)
        self._chunks.put(b"")

    def _read(self, timeout_s: float) -> bytes:
        return next_chunk(self._chunks, timeout_s)

    supervise = WorkerProcess.supervise

    def set_suspended(self, is_suspended: bool) -> None:
        usage.control(self.number, "suspend" if is_suspended else "resume")

    def close(self) -> None:
        if self._child.poll() is None:
            usage.control(self.number, "kill")
        super().close()


def next_chunk(chunks: queue.SimpleQueue[bytes], timeout_s: float) -> bytes:
    """Reads from a queue in which an empty chunk marks the end."""
    try:
        content = chunks.get(timeout=timeout_s)
    except queue.Empty:
        return b""
    if not content:
        chunks.put(content)
        raise EOFError
    return content


start_process = ThreadedProcess if os.name == "nt" else LocalProcess
