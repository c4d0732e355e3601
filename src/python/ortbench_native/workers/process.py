"""A worker's process, wherever it runs: requests with a deadline, and a cause when it dies."""

from __future__ import annotations

import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future, wait

from ..core.errors import BenchmarkError
from ..core.text import size
from .protocol import Fields, Message

WATCH_INTERVAL_S = 0.05
_KILLS = {9: "SIGKILL", 15: "SIGTERM"}


class WorkerRefusal(BenchmarkError):
    """The worker answered with an error, and still lives."""


class WorkerLost(BenchmarkError):
    """The worker died, or had to be ended."""


class WorkerTimeout(WorkerLost):
    pass


def hung(doing: str, timeout_s: float) -> WorkerTimeout:
    return WorkerTimeout(
        f"the worker hung: no answer in {timeout_s:.3g} s while {doing}; "
        "raise --timeout if the model is only slow"
    )


class WorkerProcess(ABC):
    @abstractmethod
    def send(self, fields: Fields) -> Future[Message]: ...

    @abstractmethod
    def log(self) -> str:
        """What the worker has written to standard error."""

    @abstractmethod
    def resident_bytes(self) -> int: ...

    @abstractmethod
    def cpu_seconds(self) -> float: ...

    @abstractmethod
    def suspend(self) -> None: ...

    @abstractmethod
    def resume(self) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """A worker holds nothing worth saving, so it is killed: that is quick and certain."""

    @abstractmethod
    def _exit_status(self) -> int | None:
        """Of a worker that has stopped answering. Below zero, it is a signal's number."""

    def wait_until_sent(self) -> None:  # noqa: B027
        """For a caller that is about to hold the GIL, which another thread needs to send."""

    def _check_link(self) -> None:  # noqa: B027
        """Raises where the silence is not the worker's."""

    def _in_our_terms(self, message: str) -> str:
        """With files named as the user knows them."""
        return message

    def receive(
        self, reply: Future[Message], doing: str, timeout_s: float, memory_cap: int | None = None
    ) -> Message:
        deadline = time.monotonic() + timeout_s
        # Waking often would disturb a timed block; waking never would hide Ctrl-C on Windows.
        step = min(timeout_s, WATCH_INTERVAL_S if memory_cap else 0.5)
        while not wait([reply], step).done:
            if memory_cap and self.resident_bytes() > memory_cap:
                self.close()
                raise WorkerLost(
                    f"the worker needed over {size(memory_cap)} of memory while {doing}; "
                    "use smaller inputs"
                )
            if time.monotonic() > deadline:
                self._check_link()
                # The second wait covers a parent that was itself suspended past the deadline.
                if not wait([reply], WATCH_INTERVAL_S).done:
                    self.close()
                    raise hung(doing, timeout_s)
        return self._answer(reply.result, doing)

    def exchange(self, fields: Fields, doing: str, timeout_s: float) -> Message:
        return self.receive(self.send(fields), doing, timeout_s)

    def _answer(self, get: Callable[[], Message], doing: str) -> Message:
        try:
            message = get()
        except (EOFError, OSError) as error:
            raise WorkerLost(self._cause_of_death(doing)) from error
        if "error" in message:
            raise WorkerRefusal(self._in_our_terms(message.text("error")))
        return message

    def _cause_of_death(self, doing: str) -> str:
        status, lines = self._exit_status(), self.log()[-400:].strip().splitlines()
        said = f" (it said: {lines[-1]})" if lines else ""
        self.close()
        if status is None:
            return f"the worker stopped following the protocol while {doing}{said}; reinstall"
        if status >= 0:
            return f"the worker exited with status {status} while {doing}{said}; run again"
        if -status in _KILLS:
            return (
                f"the worker was killed ({_KILLS[-status]}) while {doing}{said}; "
                "if memory ran out, use smaller inputs"
            )
        name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
        return (
            f"the worker crashed ({name}) while {doing}{said}; "
            "try another --runtime or --optimization none"
        )
