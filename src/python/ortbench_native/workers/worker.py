"""The parent's side of one worker: open a model, bind inputs, run blocks."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..analysis.distribution import Integers
from ..core.case import Settings
from ..core.errors import BenchmarkError
from ..core.tensors import InputSet, Port, Value
from .local_process import LocalProcess
from .process import WorkerProcess, WorkerRefusal
from .protocol import (
    Fields,
    Message,
    bind_request,
    read_port,
    read_value,
    session_fields,
    step_fields,
)

DEFAULT_TIMEOUT_S = 300.0


class Session(NamedTuple):
    version: str
    threads: int
    load_ns: int
    clock_ns: int
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    setup_ns: int  # the load, with setting the options and starting the providers


class Probe(NamedTuple):
    ns: int
    outputs: tuple[Value, ...]


class Block(NamedTuple):
    samples: Integers
    elapsed_ns: int
    cpu_ns: int
    service_ns: int  # inside Run; under --rate, samples also hold the wait
    runs_per_s: float
    unserved: int = 0
    submissions: Integers | None = None  # with resident tensors: each sample, less the wait


def _without_source_locations(message: str) -> str:
    """ONNX Runtime's errors quote its own file, line and C++ signature."""
    message = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", message)
    location = (
        r"\S+\.(?:cc|h|cpp):\d+ (?:[^(]{0,200}::[^(]*\(.*?\)(?: const)?(?: \[with .*?\])?|\w+) "
    )
    return re.sub(location, "", message).rstrip(". ")


@contextmanager
def _plain_refusals() -> Iterator[None]:
    try:
        yield
    except WorkerRefusal as error:
        raise WorkerRefusal(_without_source_locations(str(error))) from error


def _intra_op_threads(settings: Settings, pool_threads: int) -> int:
    """ONNX Runtime does not say what it chose, so its threads are counted."""
    if settings.execution_mode == "parallel":
        inter = settings.inter_threads
        pool_threads = pool_threads - (inter - 1) if inter else pool_threads // 2
    return max(pool_threads, 0) + 1


def _array(reply: Message, key: str) -> Integers:
    return np.frombuffer(reply.view(key), np.int64).copy()


class Worker:
    def __init__(self, process: WorkerProcess, timeout_s: float | None = None) -> None:
        self.process, self._timeout_s = process, timeout_s
        self._slowest_ns = 0

    @classmethod
    def local(
        cls,
        command: Sequence[str],
        timeout_s: float | None = None,
        variables: Mapping[str, str] | None = None,
        shows_log: bool = False,
    ) -> Worker:
        return cls(LocalProcess(command, variables or {}, shows_log), timeout_s)

    def preload(self, library: Path) -> Callable[[], object]:
        """Starts loading the runtime, and returns a function that waits for that."""
        pending = self.process.send({"op": "preload", "library": library})
        return lambda: self.process.receive(pending, "loading the runtime", self._patience_s)

    def open(
        self,
        model: Path | str,
        library: Path,
        settings: Settings,
        meanwhile: Callable[[], object] = lambda: None,
        extra: Fields | None = None,
    ) -> Session:
        """`extra` holds further fields of the request, such as the providers."""
        request = {"op": "open", **session_fields(model, library, settings), **(extra or {})}
        pending = self.process.send(request)
        self.process.wait_until_sent()
        meanwhile()
        try:
            reply = self.process.receive(pending, "loading the model", self._patience_s)
        except WorkerRefusal as error:
            raise BenchmarkError(_load_failure(str(error), model, library)) from error
        return Session(
            reply.text("version"),
            request["threads"] or _intra_op_threads(settings, reply.integer("pool_threads")),
            reply.integer("load_ns"),
            reply.integer("clock_ns"),
            tuple(map(read_port, reply.messages("input"))),
            tuple(map(read_port, reply.messages("output"))),
            reply.integer("setup_ns" if "setup_ns" in reply else "load_ns"),
        )

    def bind(
        self,
        sets: Iterable[InputSet],
        streams: int = 1,
        refill: bool = False,
        resident: bool = False,
    ) -> None:
        self.ask(bind_request([step_fields(sets)], streams, refill, resident), "making the inputs")

    def probe(
        self,
        index: int = 0,
        contents: bool = False,
        timeout_s: float | None = None,
        memory_cap: int | None = None,
    ) -> Probe:
        request = {"op": "probe", "set": index, "contents": contents}
        reply = self.ask(request, "running the model", timeout_s, memory_cap)
        self._slowest_ns = max(self._slowest_ns, reply.integer("ns"))
        return Probe(reply.integer("ns"), tuple(map(read_value, reply.messages("output"))))

    def reuse(self, outputs: Iterable[str], shared: bool = False) -> None:
        """With `shared`, all sets use the same buffers, so the shapes must be static."""
        self.ask({"op": "reuse", "name": list(outputs), "shared": shared}, "binding the outputs")

    def run_block(
        self,
        runs: int,
        ns: int,
        lead_in: int = 0,
        rate: float | None = None,
        seed: int = 0,
        first_set: int = 0,
    ) -> Block:
        """Ends after `runs` or `ns`, whichever comes first. The lead-in starts at `first_set`."""
        request: Fields = {"op": "block", "runs": runs, "ns": ns, "lead_in": lead_in, "seed": seed}
        request |= {"rate": float(rate or 0), "set": first_set}
        # Once a run's time is known, a hang need not take the full timeout to show.
        patience_s = self._timeout_s or 20 + 50 * self._slowest_ns / 1e9
        # A paced block also waits for its first arrival, and drains its queue.
        expected_s = 3 * ns / 1e9 + 1 + 20 / rate if rate else ns / 1e9
        with _plain_refusals():
            reply = self.process.exchange(request, "timing", expected_s + patience_s)
        samples = _array(reply, "samples")
        elapsed_ns, cpu_ns = max(1, reply.integer("elapsed_ns")), reply.integer("cpu_ns")
        if "service_ns" in reply:
            load = reply.integer("service_ns"), reply.real("runs_per_s"), reply.integer("unserved")
        else:
            service_ns = max(1, int(samples.sum()))
            load = service_ns, len(samples) * 1e9 / service_ns, 0
        submissions = next((_array(part, "samples") for part in reply.messages("part")), None)
        return Block(samples, elapsed_ns, cpu_ns, *load, submissions)

    def peak_memory(self) -> int:
        return self.ask({"op": "memory"}, "reporting its memory", 20).integer("peak_bytes")

    def close(self) -> None:
        self.process.close()

    @property
    def _patience_s(self) -> float:
        return self._timeout_s or DEFAULT_TIMEOUT_S

    def ask(
        self,
        request: Fields,
        doing: str,
        timeout_s: float | None = None,
        memory_cap: int | None = None,
    ) -> Message:
        pending = self.process.send(request)
        with _plain_refusals():
            return self.process.receive(pending, doing, timeout_s or self._patience_s, memory_cap)


def _load_failure(message: str, model: Path | str, library: Path) -> str:
    if str(model).endswith(".json"):  # the description of a PyTorch model
        return f"PyTorch cannot load the model: {message}"
    if str(library) in message or "--" in message.rpartition(";")[2]:
        return message  # the worker's own, which ends with a next step
    cause = _without_source_locations(message.replace(f"Load model from {model} failed:", ""))
    if cause.startswith("cannot start "):
        return f"{cause}; check its options, drivers and libraries, or use another provider"
    if "No space left" in cause or "Failed to save" in cause or "serialization failed" in cause:
        return f"the optimised model cannot be saved ({cause}); free space on the disk"
    if "not a registered function/op" in cause:
        advice = "give its library with --custom-ops"
    elif re.search("IR version|[Oo]pset|Could not find an implementation", cause):
        advice = "try another --runtime, or export the model with other operators or an older opset"
    else:
        advice = "check the model file and the session settings"
    return f"ONNX Runtime cannot load the model: {cause}; {advice}"
