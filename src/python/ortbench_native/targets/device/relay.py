"""Our end of the connection to a device's relay."""

import itertools
import queue
import struct
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress

from ...core.errors import TargetLost
from ...workers.process import WorkerError
from ...workers.protocol import Fields, Message, encode, framed, read_frame
from .shell import Shell

HEARTBEAT_S = 5.0
# After this many unanswered heartbeats the link counts as lost. The relay waits twice as long.
_MISSED_BEATS = 6

OnMessage = Callable[[Message | None], None]  # None when the link is lost


class Relay:
    """Background threads do all the I/O, so that a silent link cannot block a caller for ever."""

    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._numbers = itertools.count(1)
        self._waiting: dict[int, Future[Message]] = {}
        self._workers: dict[int, OnMessage] = {}
        self._lock, self._ended = threading.Lock(), threading.Event()
        self._blocks: list[bytes] = []
        self._unanswered_beats = 0
        self.loss: str | None = None
        self._greeting = self._waiting[0] = Future()
        for work in (self._read_all, self._write_all, self._keep_alive):
            threading.Thread(target=work, daemon=True).start()

    def pid(self) -> int:
        return self.result(self._greeting).integer("pid")

    def tell(self, fields: Fields) -> None:
        """Sends a message that gets no reply."""
        self._outbox.put(framed(encode(fields)))

    def request(self, fields: Fields) -> Future[Message]:
        ticket, reply = next(self._numbers), Future[Message]()
        with self._lock:
            self.raise_if_lost()
            self._waiting[ticket] = reply
        self.tell(fields | {"ticket": ticket})
        return reply

    def ask(self, fields: Fields) -> Message:
        return self.result(self.request(fields))

    def result(self, reply: Future[Message]) -> Message:
        while not wait([reply], 0.5).done:  # on Windows, an endless wait would block Ctrl-C
            pass
        if "error" in (message := reply.result()):
            raise WorkerError(message.text("error"))
        return message

    def run_round(self, request: Fields, blocks: list[bytes]) -> Message:
        """Runs a round in the relay's supervisor. Finished blocks arrive even after Ctrl-C."""
        self._blocks = blocks
        reply = self.request({"op": "round", **request})
        try:
            return self.result(reply)
        except KeyboardInterrupt:
            self.tell({"op": "stop_round"})
            wait([reply], 0.5)
            raise
        finally:
            self._blocks = []

    def add_worker(self, on_message: OnMessage) -> int:
        """Registers a handler for a new worker's messages, and returns the worker's number."""
        with self._lock:
            self.raise_if_lost()
            self._workers[number := next(self._numbers)] = on_message
        return number

    def raise_if_lost(self) -> None:
        if self.loss:
            raise TargetLost(self.loss)

    def close(self) -> None:
        """Closes the link. The relay kills its workers when its input ends."""
        self._outbox.put(None)
        self._ended.wait(2)
        self._mark_lost("it was closed")
        self._shell.close()

    def _read_all(self) -> None:
        with suppress(EOFError, OSError, ValueError, struct.error), self._shell.output:
            while True:
                self._route(read_frame(self._shell.output))
        with suppress(subprocess.TimeoutExpired):
            self._shell.client.wait(1)
        with suppress(ValueError):  # raised if we have already closed the shell's log
            self._mark_lost(self._shell.last_error_line())

    def _route(self, message: Message) -> None:
        self._unanswered_beats = 0
        with self._lock:
            if "block" in message:
                self._blocks.append(bytes(message.view("block")))
            elif "worker" in message:
                number = message.integer("worker")
                on_message = self._workers.get(number)
                if "status" in message:  # the worker has exited
                    self._workers.pop(number, None)
                if on_message:
                    on_message(message)
            else:
                ticket = message.integer("ticket") if "ticket" in message else 0
                if reply := self._waiting.pop(ticket, None):
                    reply.set_result(message)

    def _write_all(self) -> None:
        with suppress(OSError, ValueError):
            while (frame := self._outbox.get()) is not None:
                self._shell.input.write(frame)
                self._shell.input.flush()
            self._shell.input.close()

    def _keep_alive(self) -> None:
        """Sends heartbeats, and marks the link as lost if too many go unanswered.

        It counts heartbeats instead of seconds, since this process may itself have been suspended.
        """
        lease = {"op": "lease", "seconds": max(1, round(2 * _MISSED_BEATS * HEARTBEAT_S))}
        with suppress(TargetLost):
            while self._unanswered_beats < _MISSED_BEATS:
                self._unanswered_beats += 1
                self.request(lease)
                if self._ended.wait(HEARTBEAT_S):
                    return
            self._mark_lost(f"no answer for {_MISSED_BEATS * HEARTBEAT_S:.0f} s")
            self._shell.client.kill()

    def _mark_lost(self, cause: str) -> None:
        with self._lock:
            name = self._shell.link.name
            self.loss = self.loss or f"the link to {name} was lost ({cause}); reconnect it"
            while self._waiting:
                self._waiting.popitem()[1].set_exception(TargetLost(self.loss))
            while self._workers:
                self._workers.popitem()[1](None)
        self._ended.set()
