"""A worker's process: requests with a deadline, and a named cause when it dies."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

import psutil

from ..errors import BenchmarkError
from ..text import size
from .protocol import FRAME_HEADER, MAGIC, Fields, Message, encode

_WATCH_INTERVAL_S = 0.05
_LONGEST_POLL_S = 3600  # it takes a C int of milliseconds


class WorkerRefusal(BenchmarkError):
    """The worker answered with an error, and still lives."""


class WorkerLost(BenchmarkError):
    """The worker died, or had to be ended."""


class WorkerTimeout(WorkerLost):
    pass


def _hung(doing: str, timeout_s: float) -> WorkerTimeout:
    return WorkerTimeout(
        f"the worker hung: no answer in {timeout_s:.3g} s while {doing}; "
        "raise --timeout if the model is only slow"
    )


def _read_frame(read: Callable[[int], bytes]) -> Message:
    magic, length = FRAME_HEADER.unpack(read(FRAME_HEADER.size))
    if magic != MAGIC:
        raise EOFError
    return Message(read(length))


class WorkerProcess:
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
        """For a caller that is about to hold the GIL, which the courier needs in order to send."""
        self._first_sent.wait(0.5)

    def receive(
        self, reply: Future[Message], doing: str, timeout_s: float, memory_cap: int | None = None
    ) -> Message:
        deadline = time.monotonic() + timeout_s
        # Waking often would disturb a timed block; waking never would hide Ctrl-C on Windows.
        step = min(timeout_s, _WATCH_INTERVAL_S if memory_cap else 0.5)
        while not wait([reply], step).done:
            if memory_cap and self.resident_bytes() > memory_cap:
                self.close()
                raise WorkerLost(
                    f"the worker needed over {size(memory_cap)} of memory while {doing}; "
                    "use smaller inputs"
                )
            # The second wait covers a parent that was itself suspended past the deadline.
            if time.monotonic() > deadline and not wait([reply], _WATCH_INTERVAL_S).done:
                self.close()
                raise _hung(doing, timeout_s)
        return self._answer(reply.result, doing)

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
                wait_s = min(max(deadline - time.monotonic(), _WATCH_INTERVAL_S), _LONGEST_POLL_S)
                if poller.poll(1000 * wait_s):
                    if not (part := os.read(descriptor, length - len(content))):
                        raise EOFError
                    content += part
                elif time.monotonic() > deadline:
                    self.close()
                    raise _hung(doing, timeout_s)
            return bytes(content)

        def ask() -> Message:
            self._write(encode(fields))
            return _read_frame(read)

        return self._answer(ask, doing)

    def _answer(self, get: Callable[[], Message], doing: str) -> Message:
        try:
            message = get()
        except (EOFError, OSError) as error:
            raise WorkerLost(self._cause_of_death(doing)) from error
        if "error" in message:
            raise WorkerRefusal(message.text("error"))
        return message

    def resident_bytes(self) -> int:
        with suppress(psutil.Error):
            return int(self._process.memory_info().rss)
        return 0

    def log(self) -> str:
        """What the worker has written to standard error. On Windows, the runtime's is UTF-16."""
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
        """A worker holds nothing worth saving, so it is killed: that is quick and certain."""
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
        if not self._greeted:
            # On Windows, a virtual environment's python.exe is a launcher with another id.
            pid = _read_frame(self._read).integer("pid")
            if os.name == "nt":
                self._process = psutil.Process(pid)
            self._greeted = True
        self._write(request)
        self._first_sent.set()
        return _read_frame(self._read)

    def _write(self, request: bytes) -> None:
        assert self._child.stdin is not None
        self._child.stdin.write(FRAME_HEADER.pack(MAGIC, len(request)))
        self._child.stdin.write(request)
        self._child.stdin.flush()

    def _read(self, length: int) -> bytes:
        assert self._child.stdout is not None
        content = self._child.stdout.read(length)
        if len(content) < length:
            raise EOFError
        return content

    def _cause_of_death(self, doing: str) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(1)
        status = self._child.returncode
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 400))
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        said = f" (it said: {lines[-1]})" if lines else ""
        self.close()
        if status is None:
            return f"the worker stopped following the protocol while {doing}{said}; reinstall"
        if status >= 0:
            return f"the worker exited with status {status} while {doing}{said}; run again"
        name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
        if name in ("SIGKILL", "SIGTERM"):
            return (
                f"the worker was killed ({name}) while {doing}{said}; "
                "if memory ran out, use smaller inputs"
            )
        return (
            f"the worker crashed ({name}) while {doing}{said}; "
            "try another --runtime or --optimization none"
        )
