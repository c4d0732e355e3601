"""A worker's process on any target: sends requests, enforces deadlines and explains crashes."""

from __future__ import annotations

import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence

from .. import _core
from ..core.errors import BenchmarkError
from ..core.text import size
from .protocol import FRAME_HEADER, MAGIC, Fields, Message, encode

_WATCH_INTERVAL_S = 0.05
_KILL_SIGNALS = {9: "SIGKILL", 15: "SIGTERM"}
_FIRST_WINDOWS_CRASH = 0xC0000000
_WINDOWS_CRASHES = {
    0xC0000005: "an access violation",
    0xC000001D: "an illegal instruction",
    0xC0000094: "a division by zero",
    0xC00000FD: "a stack overflow",
    0xC0000409: "an abort",
}
_CRASH_ADVICE = "try another --runtime or --optimization none"


class WorkerError(BenchmarkError):
    """The worker replied with an error, and is still alive. `code` gives the error's source."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class WorkerLost(BenchmarkError):
    """The worker died, or had to be ended."""


class WorkerTimeout(WorkerLost):
    pass


class WorkerProcess(ABC):
    def __init__(self, number: int) -> None:
        self.number = number  # identifies the process to the supervisor
        self._received = bytearray()
        self._has_greeted = False

    @abstractmethod
    def write(self, request: bytes) -> None:
        """Sends an encoded request. If the worker has died, the next `receive` reports it."""

    @abstractmethod
    def _read(self, timeout_s: float) -> bytes:
        """Returns the next bytes, or b"" on timeout. Raises EOFError if the worker has ended."""

    @abstractmethod
    def log(self) -> str:
        """Returns what the worker has written to standard error."""

    @abstractmethod
    def resident_bytes(self) -> int: ...

    @abstractmethod
    def cpu_seconds(self) -> float: ...

    @abstractmethod
    def set_suspended(self, is_suspended: bool) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """Kills the worker. That is quick and reliable, and it holds nothing worth saving."""

    @abstractmethod
    def _exit_status(self) -> int | None:
        """Returns the exit status of a worker that stopped answering. A signal is negative."""

    def _on_greeting(self, greeting: Message) -> None:  # noqa: B027
        pass

    def _check_link(self) -> None:  # noqa: B027
        """Raises if a missing reply is caused by the link, and not by the worker."""

    def with_local_paths(self, message: str) -> str:
        """Replaces the target's paths in a message with the user's own paths."""
        return message

    def send(self, fields: Fields) -> None:
        self.write(encode(fields))

    def receive(self, doing: str, timeout_s: float, memory_cap: int | None = None) -> Message:
        """Returns the next reply, which may be an error."""
        deadline = time.monotonic() + timeout_s
        # Waking often would disturb the worker, but on Windows an endless wait would block Ctrl-C.
        step_s = min(timeout_s, _WATCH_INTERVAL_S if memory_cap else 0.5)
        try:
            while (reply := self._next_reply(step_s)) is None:
                if memory_cap and self.resident_bytes() > memory_cap:
                    self.close()
                    raise WorkerLost(
                        f"the worker needed over {size(memory_cap)} of memory while {doing}; "
                        "use smaller inputs"
                    )
                if time.monotonic() > deadline:
                    self._check_link()
                    # Wait once more, in case this process was itself suspended past the deadline.
                    if reply := self._next_reply(_WATCH_INTERVAL_S):
                        return reply
                    raise self.hung(doing, timeout_s)
        except (EOFError, OSError) as error:
            raise self.lost(doing) from error
        return reply

    def _next_reply(self, timeout_s: float) -> Message | None:
        while True:
            if len(self._received) >= FRAME_HEADER.size:
                magic, length = FRAME_HEADER.unpack_from(self._received)
                if magic != MAGIC:
                    raise EOFError
                if len(self._received) >= (end := FRAME_HEADER.size + length):
                    frame, self._received = self._received, self._received[end:]
                    reply = Message(memoryview(frame)[FRAME_HEADER.size : end])
                    if self._has_greeted:
                        return reply
                    self._has_greeted = True
                    self._on_greeting(reply)
                    continue
            if not (content := self._read(timeout_s)):
                return None
            self._received += content

    def supervise(
        self, request: Fields, processes: Sequence[WorkerProcess], blocks: list[bytes]
    ) -> Message:
        """Has the supervisor give these processes their turns, and appends each block's reply.

        This default implementation calls back into Python for each turn, which works for any kind
        of process.
        """
        by_number = {process.number: process for process in processes}

        def take_turn(number: int, block_request: bytes, patience_ns: int, suspends: bool) -> bytes:
            process = by_number[number]
            process.set_suspended(False)
            process.write(block_request)
            try:
                reply = process.receive("timing", patience_ns / 1e9)
            except WorkerLost as error:
                return encode({"error": str(error), "code": "lost"})
            process.set_suspended(suspends)
            return bytes(reply.content)

        return Message(_core.supervise_calls(encode(request), take_turn, blocks))

    def hung(self, doing: str, timeout_s: float) -> WorkerTimeout:
        """Kills a worker that has not answered in time, and returns the error to raise."""
        self.close()
        return WorkerTimeout(
            f"the worker hung: no answer in {timeout_s:.3g} s while {doing}; "
            "raise --timeout if the model is only slow"
        )

    def lost(self, doing: str) -> WorkerLost:
        """Closes a worker that has died or broken the protocol, and returns the error to raise."""
        status, lines = self._exit_status(), self.log()[-400:].strip().splitlines()
        self.close()
        if status is None:
            cause, advice = "stopped following the protocol", "reinstall"
        elif status >= _FIRST_WINDOWS_CRASH:
            cause = f"crashed ({_WINDOWS_CRASHES.get(status, f'status 0x{status:X}')})"
            advice = _CRASH_ADVICE
        elif status >= 0:
            cause, advice = f"exited with status {status}", "run again"
        elif -status in _KILL_SIGNALS:
            cause = f"was killed ({_KILL_SIGNALS[-status]})"
            advice = "if memory ran out, use smaller inputs"
        else:
            names = {-each.value: each.name for each in signal.Signals}
            cause = f"crashed ({names.get(status, f'signal {-status}')})"
            advice = _CRASH_ADVICE
        last_line = f" (it said: {lines[-1]})" if lines else ""
        return WorkerLost(f"the worker {cause} while {doing}{last_line}; {advice}")
