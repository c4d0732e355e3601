"""The native worker, called one run at a time from a Python loop."""

from collections.abc import Callable

from ... import _core
from ..python_loop import PythonCaller, serve_caller


class BindingCaller(PythonCaller):
    def __init__(self) -> None:
        self._worker = _core.SteppedWorker()
        self._run = self._worker.run

    def handle(self, request: bytes) -> bytes:
        return self._worker.handle(request)

    def continue_from(self, index: int) -> None:
        self._worker.continue_from(index)

    def prepare(self) -> Callable[[], object]:
        self._worker.prepare()
        return self._run

    def finish(self, outputs: object) -> None:
        self._worker.finish()


def serve(name: str) -> int:
    return serve_caller(BindingCaller)
