"""Serves the worker protocol with a Python loop in place of the native one."""

from array import array
from collections.abc import Callable
from time import perf_counter_ns, process_time_ns

from .. import _core
from ..core.tensors import Feed, Tensor, dtype_of, from_array
from ..workers.protocol import Fields, Message, encode, read_feed, tensor_fields
from . import find


class PythonCaller:
    """Calls a model from Python. The request named NAME is answered by the method `on_NAME`."""

    def handle(self, request: bytes) -> bytes:
        message = Message(request)
        return encode(getattr(self, f"on_{message.text('op')}")(message) or {})

    def on_preload(self, request: Message) -> None:
        """Making the caller has imported its library already."""

    def on_reuse(self, request: Message) -> None:
        """By default, every run allocates its outputs."""

    def on_memory(self, request: Message) -> Fields:
        return {"peak_bytes": _core.peak_memory_bytes()}

    def continue_from(self, index: int) -> None:
        """Makes this set of inputs the next."""

    def prepare(self) -> Callable[[], object]:
        """Readies the next run, and returns the call to time."""
        raise NotImplementedError

    def finish(self, outputs: object) -> None:
        """Cleans up after a run, and raises if it failed."""


def sets_of_only_step(request: Message) -> list[list[Feed]]:
    """Reads the sets of inputs in a `bind` request."""
    step, *others = request.messages("step")
    if others or step.integer("repeat") > 1 or "link" in step:
        raise ValueError("this engine runs a single call only; use --engine native")
    return [list(map(read_feed, each.messages("feed"))) for each in step.messages("set")]


def describe(value: object, contents: bool) -> Fields:
    """Describes an output as the protocol does."""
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
    samples = array("q")
    cpu_before, begin = process_time_ns(), clock()
    for _ in range(most_runs):
        call = prepare()
        start = clock()
        outputs = call()
        end = clock()
        finish(outputs)
        del outputs  # freed outside the sample, as in the native loop
        samples.append(end - start)
        if end - begin >= most_ns:
            break
    cpu_ns = process_time_ns() - cpu_before
    reply = {"samples": samples.tobytes(), "elapsed_ns": end - begin, "cpu_ns": cpu_ns}
    if "reference" in request and request.integer("reference"):
        reply["reference_ns"] = _core.time_reference()
    return reply


def serve(name: str) -> int:
    engine = find(name)
    assert engine.caller is not None
    caller = engine.caller()

    def handle(request: bytes) -> bytes:
        try:
            message = Message(request)
            if message.text("op") == "block":
                return encode(_run_block(caller, message))
            if message.text("op") != "open":
                return caller.handle(request)
            # The first field of a name is the one read, so this replaces the native clock's cost.
            clock_ns = min(-perf_counter_ns() + perf_counter_ns() for _ in range(1000))
            return encode({"clock_ns": clock_ns}) + caller.handle(request)
        except Exception as error:  # ONNX Runtime's errors have no narrower common base
            cause = str(error) or type(error).__name__
            if engine.package and Message(request).text("op") == "open":
                return encode(
                    {"error": f"{engine.library} cannot load the model: {cause}", "code": "library"}
                )
            return encode({"error": cause, "code": "onnxruntime"})

    return _core.serve(handle)
