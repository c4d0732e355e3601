"""Forks Python workers from a process that has already done their slow imports. Linux only."""

import gc
import os
import signal
import socket
import struct
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from typing import IO, Any

from ...workers.commands import python_command
from ...workers.local_process import LocalProcess, worker_environment

_NUMBER = struct.Struct("q")
_FORK, _WAIT = b"f", b"w"


class ForkServer:
    def __init__(self, imports: Sequence[str]) -> None:
        self._socket, server_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with server_end:
            self._child = subprocess.Popen(
                python_command(__name__, " ".join(imports)),
                stdin=server_end.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=worker_environment({}),
                start_new_session=True,  # Ctrl-C is for the command to handle
            )

    @property
    def is_alive(self) -> bool:
        return self._child.poll() is None

    def ask(self, request: bytes, descriptors: Sequence[int] = ()) -> int:
        try:
            socket.send_fds(self._socket, [request], descriptors)
            reply = self._socket.recv(_NUMBER.size)
        except BaseException:
            self.kill()  # a late reply would be mistaken for the reply to the next request
            raise
        if not reply:
            raise ConnectionError("the process that forks workers has ended")
        return int(_NUMBER.unpack(reply)[0])

    def kill(self) -> None:
        """Kills the server. Its forks end with it."""
        self._child.kill()
        self._child.wait()
        self._socket.close()


class _Fork:
    """A forked worker, with the part of Popen's interface that LocalProcess uses."""

    def __init__(self, server: ForkServer, module: str, argument: str, log: IO[bytes]) -> None:
        self._server = server
        self.returncode: int | None = None
        request_reader, request_writer = os.pipe()
        reply_reader, reply_writer = os.pipe()
        self.stdin, self.stdout = os.fdopen(request_writer, "wb"), os.fdopen(reply_reader, "rb")
        try:
            request = _FORK + f"{module} {argument}".encode()
            self.pid = server.ask(request, (request_reader, reply_writer, log.fileno()))
        finally:
            os.close(request_reader)
            os.close(reply_writer)

    def send_signal(self, number: int) -> None:
        # The pid cannot be reused by another process until the server has waited for the fork.
        if self.returncode is None and self._server.is_alive:
            os.kill(self.pid, number)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)

    def wait(self, timeout: float | None = None) -> None:
        """Kills the fork and collects its status. A fork that is already exiting keeps its own."""
        if self.returncode is None:
            self.kill()
            self.returncode = -signal.SIGKILL
            with suppress(OSError):
                self.returncode = self._server.ask(_WAIT + _NUMBER.pack(self.pid))


class ForkedProcess(LocalProcess):
    """A worker that the server forks. It calls the module's `serve` with the argument."""

    def __init__(self, server: ForkServer, module: str, argument: str) -> None:
        self._server = server
        super().__init__([module, argument])

    def _spawn(self, command: Sequence[str], variables: Mapping[str, str], log: Any) -> Any:
        module, argument = command
        return _Fork(self._server, module, argument, log)


def serve(imports: str) -> int:
    for name in imports.split():
        with suppress(Exception):  # the worker repeats the import, and reports the error
            import_module(name)
    gc.freeze()  # otherwise garbage collection in a fork would copy every page of these modules
    link = socket.socket(fileno=os.dup(0))
    while True:
        request, descriptors, _, _ = socket.recv_fds(link, 4096, 3)
        if not request:
            return 0
        if request.startswith(_WAIT):
            (pid,) = _NUMBER.unpack(request[1:])
            answer = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        else:
            answer = os.fork()
            if answer == 0:
                link.close()
                _become_worker(request[1:].decode(), descriptors)
            for descriptor in descriptors:
                os.close(descriptor)
        link.send(_NUMBER.pack(answer))


def _become_worker(command: str, descriptors: Sequence[int]) -> None:
    module, argument = command.split()
    for number, descriptor in enumerate(descriptors):
        os.dup2(descriptor, number)
        os.close(descriptor)
    sys.exit(import_module(module).serve(argument))
