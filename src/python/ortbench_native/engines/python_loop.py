"""Serves the worker protocol with a Python loop in place of the native one."""

from array import array
from collections.abc import Callable
from time import perf_counter_ns, process_time_ns, sleep

from .. import _core
from ..core.errors import BenchmarkError
from ..core.tensors import Feed, Tensor, dtype_of, from_array
from ..workers.protocol import Fields, Message, encode, read_feed, tensor_fields


class PythonCaller:
    """Calls a model from Python. The request named NAME is answered by the method `on_NAME`."""

    def handle(self, request: bytes) -> bytes:
        message = Message(request)
        handler = getattr(self, f"on_{message.text('op')}", None)
        if handler is None:
            raise BenchmarkError(f"this engine does not answer '{message.text('op')}' requests")
        return encode(handler(message) or {})

    def on_preload(self, request: Message) -> None:
        """Does nothing, since constructing the caller has already imported its library."""

    def on_reuse(self, request: Message) -> None:
        """By default, every run allocates its outputs."""

    def continue_from(self, index: int) -> None:
        """Selects the set of inputs that the next run uses."""

    def prepare(self) -> Callable[[], object]:
        """Readies the next run, and returns the call to time."""
        raise NotImplementedError

    def finish(self, outputs: object) -> None:
        """Cleans up after a run, and raises if it failed."""


def input_sets(request: Message) -> list[list[Feed]]:
    """Reads the sets of inputs in a `bind` request."""
    return [list(map(read_feed, each.messages("feed"))) for each in request.messages("set")]


def describe(value: object, contents: bool) -> Fields:
    """Returns the protocol's fields for an output value."""
    import numpy as np

    if value is None:
        return {"kind": "none"}
    if isinstance(value, list):
        return {"kind": "sequence", "item": [describe(item, contents) for item in value]}
    if isinstance(value, dict):
        columns = np.array(list(value)), np.array(list(value.values()), np.float32)
        return {"kind": "map", "item": [describe(column, contents) for column in columns]}
    if not isinstance(value, np.ndarray):
        return {"kind": "other"}
    dtype, non_finite = dtype_of(value), 0
    if dtype.family == "float":
        flat = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        non_finite = _core.count_non_finite(flat, dtype.number, value.size)
    tensor = from_array(value) if contents else Tensor(dtype.name, value.shape)
    return {"kind": "tensor", "non_finite": non_finite, **tensor_fields(tensor)}


def _run_block(caller: PythonCaller, request: Message) -> Fields:
    most_runs, most_ns = request.integer("runs"), request.integer("ns")
    prepare, finish, clock = caller.prepare, caller.finish, perf_counter_ns
    caller.continue_from(request.integer("set"))
    for _ in range(request.integer("lead_in")):
        finish(prepare()())
    pause_s = request.integer("pause_ns") / 1e9 if "pause_ns" in request else 0
    samples, pause_cpu_ns = array("q"), 0
    cpu_before, begin = process_time_ns(), clock()
    for _ in range(most_runs):
        if pause_s:
            cpu_before_pause = process_time_ns()
            sleep(pause_s)
            pause_cpu_ns += process_time_ns() - cpu_before_pause
        call = prepare()
        start = clock()
        outputs = call()
        end = clock()
        finish(outputs)
        del outputs  # freed outside the sample, as in the native loop
        samples.append(end - start)
        if end - begin >= most_ns:
            break
    cpu_ns = process_time_ns() - cpu_before - pause_cpu_ns
    reply = {"samples": samples.tobytes(), "elapsed_ns": end - begin, "cpu_ns": cpu_ns}
    if pause_s:
        reply["pause_cpu_ns"] = pause_cpu_ns
    if "reference" in request and request.integer("reference"):
        reply["reference_ns"] = _core.time_reference()
    return reply


def serve_caller(make_caller: Callable[[], PythonCaller]) -> int:
    """Answers requests until the parent closes our input, and returns the exit status.

    `make_caller` imports the engine's library, so its time is part of a cold start.
    """
    start = perf_counter_ns()
    caller = make_caller()
    import_ns, native = perf_counter_ns() - start, _core.SteppedWorker()

    def answer(request: bytes) -> bytes:
        message = Message(request)
        operation = message.text("op")
        if operation == "block":
            return encode(_run_block(caller, message))
        if operation in ("memory", "drop_cache"):  # these are the same for every engine
            return native.handle(request)
        if operation == "open":
            _core.scatter_heap(perf_counter_ns())
        start = perf_counter_ns()
        reply = caller.handle(request)
        # If a key repeats, the first value is read. So these override a native worker's values.
        if operation == "preload":
            return encode({"ns": import_ns + perf_counter_ns() - start}) + reply
        if operation == "open":
            clock_ns = min(-perf_counter_ns() + perf_counter_ns() for _ in range(1000))
            return encode({"clock_ns": clock_ns}) + reply
        return reply

    def handle(request: bytes) -> bytes:
        try:
            return answer(request)
        except Exception as error:  # the libraries' errors have no narrower common base
            return encode({"error": str(error) or type(error).__name__, "code": "engine"})

    return _core.serve(handle)
