"""Serves the worker protocol with a Python loop in place of the native one."""

from __future__ import annotations

from array import array
from collections.abc import Callable
from time import perf_counter_ns, process_time_ns
from typing import Protocol

from .. import _core
from ..core.case import TORCH_ENGINES
from ..workers.protocol import Fields, Message, encode


class Engine(Protocol):
    def handle(self, request: bytes, /) -> bytes:
        """Answers every request but `block`."""

    def continue_from(self, index: int, /) -> None:
        """Makes this set of inputs the next."""

    def prepare(self) -> Callable[[], object]:
        """Readies the next run, and returns the call to time."""

    def finish(self) -> None:
        """Cleans up after a run, and raises if it failed."""


class BindingEngine:
    """The native worker, stepped from Python."""

    def __init__(self) -> None:
        self._worker = _core.SteppedWorker()
        self._run = self._worker.run

    def handle(self, request: bytes, /) -> bytes:
        return self._worker.handle(request)

    def continue_from(self, index: int, /) -> None:
        self._worker.continue_from(index)

    def prepare(self) -> Callable[[], object]:
        self._worker.prepare()
        return self._run

    def finish(self) -> None:
        self._worker.finish()


def clock_cost_ns() -> int:
    return min(-perf_counter_ns() + perf_counter_ns() for _ in range(1000))


def _run_block(engine: Engine, request: Message) -> Fields:
    most_runs, most_ns = request.integer("runs"), request.integer("ns")
    prepare, finish, clock = engine.prepare, engine.finish, perf_counter_ns
    engine.continue_from(request.integer("set"))
    for _ in range(request.integer("lead_in")):
        prepare()()
        finish()
    samples = array("q")
    cpu_before, begin = process_time_ns(), clock()
    for _ in range(most_runs):
        call = prepare()
        start = clock()
        outputs = call()
        end = clock()
        del outputs  # freed outside the sample, as in the native loop
        finish()
        samples.append(end - start)
        if end - begin >= most_ns:
            break
    cpu_ns = process_time_ns() - cpu_before
    return {"samples": samples.tobytes(), "elapsed_ns": end - begin, "cpu_ns": cpu_ns}


def serve(name: str) -> int:
    engine: Engine
    if name == "python-binding":
        engine = BindingEngine()
    elif name in TORCH_ENGINES:
        from .pytorch import TorchEngine

        engine = TorchEngine(name)
    else:
        from .python_api import PythonEngine

        engine = PythonEngine(io_binding=name == "python-iobinding")

    def handle(request: bytes) -> bytes:
        try:
            message = Message(request)
            if message.text("op") == "block":
                return encode(_run_block(engine, message))
            # The first field of a name is the one read, so this replaces the native clock's cost.
            ours = {"clock_ns": clock_cost_ns()} if message.text("op") == "open" else {}
            return encode(ours) + engine.handle(request)
        except Exception as error:  # ONNX Runtime's errors have no narrower common base
            return encode({"error": str(error) or type(error).__name__})

    return _core.serve(handle)
