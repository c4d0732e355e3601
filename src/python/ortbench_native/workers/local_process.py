"""A worker's process on this machine."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

import psutil

from .process import WATCH_INTERVAL_S, WorkerLost, WorkerProcess, hung
from .protocol import FRAME_HEADER, MAGIC, Fields, Message, encode, read_exactly, read_frame

_LONGEST_POLL_S = 3600  # it takes a C int of milliseconds


class LocalProcess(WorkerProcess):
    def __init__(
        self, command: Sequence[str], variables: Mapping[str, str], shows_log: bool
    ) -> None:
        # NumPy's own pool would spin beside the Python engines.
        ours = {"ORT_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1"}
        environment = {**os.environ, **variables, **ours}
        try:
            self._log = tempfile.TemporaryFile()  # noqa: SIM115  (closed with the process)
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=None if shows_log else self._log,
                env=environment,
            )
        except OSError as error:
            raise WorkerLost(f"cannot start a worker ({error}); free memory or disk") from error
        self._process = psutil.Process(self._child.pid)
        # Pipes have no portable timeout, so a thread does the I/O and the caller waits for it.
        self._courier = ThreadPoolExecutor(1)
        self._greeted = False
        self._first_sent = threading.Event()

    @property
    def pid(self) -> int:
        return self._process.pid

    def send(self, fields: Fields) -> Future[Message]:
        return self._courier.submit(self._exchange, encode(fields))

    def wait_until_sent(self) -> None:
        self._first_sent.wait(0.5)

    def exchange(self, fields: Fields, doing: str, timeout_s: float) -> Message:
        """For a small request that is made often: waking the courier would double its cost."""
        if sys.platform == "win32" or not self._greeted:
            return self.receive(self.send(fields), doing, timeout_s)
        deadline = time.monotonic() + timeout_s

        def read(length: int) -> bytes:
            assert self._child.stdout is not None
            poller, content = select.poll(), bytearray()
            poller.register(descriptor := self._child.stdout.fileno(), select.POLLIN)
            while len(content) < length:
                wait_s = min(max(deadline - time.monotonic(), WATCH_INTERVAL_S), _LONGEST_POLL_S)
                if poller.poll(1000 * wait_s):
                    if not (part := os.read(descriptor, length - len(content))):
                        raise EOFError
                    content += part
                elif time.monotonic() > deadline:
                    self.close()
                    raise hung(doing, timeout_s)
            return bytes(content)

        def ask() -> Message:
            self._write(encode(fields))
            return read_frame(read)

        return self._answer(ask, doing)

    def resident_bytes(self) -> int:
        with suppress(psutil.Error):
            return int(self._process.memory_info().rss)
        return 0

    def log(self) -> str:
        """On Windows, the runtime's is UTF-16."""
        self._log.seek(0)
        return self._log.read().replace(b"\0", b"").decode(errors="replace")

    def cpu_seconds(self) -> float:
        with suppress(psutil.Error):
            times = self._process.cpu_times()
            return float(times.user + times.system)
        return 0.0

    def suspend(self) -> None:
        self._set_suspended(True)

    def resume(self) -> None:
        self._set_suspended(False)

    def _set_suspended(self, suspended: bool) -> None:
        """A dead worker is reported by its next request."""
        if sys.platform != "win32":
            # Directly: psutil reads /proc before each signal, which adds up over short blocks.
            self._child.send_signal(signal.SIGSTOP if suspended else signal.SIGCONT)
        else:
            with suppress(psutil.Error):
                (self._process.suspend if suspended else self._process.resume)()

    def close(self) -> None:
        with suppress(psutil.Error):
            self._process.kill()
        self._child.kill()
        self._child.wait()
        self._courier.shutdown()
        for stream in (self._child.stdin, self._child.stdout, self._log):
            with suppress(OSError):
                assert stream is not None
                stream.close()

    def _exchange(self, request: bytes) -> Message:
        assert self._child.stdout is not None
        read = read_exactly(self._child.stdout)
        if not self._greeted:
            # On Windows, a virtual environment's python.exe is a launcher with another id.
            pid = read_frame(read).integer("pid")
            if os.name == "nt":
                self._process = psutil.Process(pid)
            self._greeted = True
        self._write(request)
        self._first_sent.set()
        return read_frame(read)

    def _write(self, request: bytes) -> None:
        assert self._child.stdin is not None
        self._child.stdin.write(FRAME_HEADER.pack(MAGIC, len(request)))
        self._child.stdin.write(request)
        self._child.stdin.flush()

    def _exit_status(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(1)
        return self._child.returncode
