"""Routes the protocol's requests for the engines that answer them in Python."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

from .. import _core
from ..workers.protocol import Fields, Message, encode


class RequestHandler(ABC):
    def handle(self, request: bytes, /) -> bytes:
        message = Message(request)
        operations: dict[str, Callable[[Message], Fields]] = {
            "preload": lambda _: {},  # importing the engine's module did it
            "open": self._open,
            "bind": self._bind,
            "probe": self._probe,
            "reuse": self._reuse,
            "memory": lambda _: {"peak_bytes": _core.peak_memory_bytes()},
        }
        return encode(operations[message.text("op")](message))

    @abstractmethod
    def _open(self, request: Message) -> Fields: ...

    @abstractmethod
    def _bind(self, request: Message) -> Fields: ...

    @abstractmethod
    def _probe(self, request: Message) -> Fields: ...

    def _reuse(self, request: Message) -> Fields:
        """Nothing, for an engine that allocates every output."""
        return {}
