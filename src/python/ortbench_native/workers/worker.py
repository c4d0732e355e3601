"""The parent's side of one worker: open a model, bind inputs, run blocks."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from .. import _core
from ..core.case import Settings
from ..core.errors import BenchmarkError
from ..core.metrics import Block
from ..core.tensors import InputSet, Port, Value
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
    facts: dict[str, int]  # whatever else only a run can show


class Worker:
    def __init__(
        self, process: WorkerProcess, timeout_s: float | None = None, cores: tuple[int, ...] = ()
    ) -> None:
        """A session that names no cores is confined to `cores`, if there are any."""
        self.process, self._timeout_s, self._cores = process, timeout_s, cores
        self.probes = self.first_run_ns = self._slowest_ns = 0
        self._is_preloading = False

    def preload(
        self, library: Path, layout: int | None = None, extra: Fields | None = None
    ) -> None:
        """Starts loading the runtime. Workers with the same `layout` get the same stack layout."""
        request = {"op": "preload", "library": library, "layout": [] if layout is None else layout}
        self.process.send(request | (extra or {}))
        self._is_preloading = True

    def wait_until_ready(self) -> None:
        if self._is_preloading:
            self._is_preloading = False
            self._receive("loading the runtime")

    def open(
        self,
        model: Path | str,
        library: Path,
        settings: Settings,
        meanwhile: Callable[[], object] = lambda: None,
        extra: Fields | None = None,
    ) -> Session:
        """`extra` holds further fields of the request, such as the providers."""
        self.wait_until_ready()
        settings = replace(settings, cores=settings.cores or self._cores)
        request = {"op": "open", **session_fields(model, library, settings), **(extra or {})}
        self.process.send(request)
        meanwhile()
        try:
            reply = self._receive("loading the model")
        except WorkerRefusal as error:
            raise BenchmarkError(_load_failure(error, model)) from error
        return Session(
            reply.text("version"),
            request["threads"] or _intra_op_threads(settings, reply.integer("pool_threads")),
            reply.integer("load_ns"),
            reply.integer("clock_ns"),
            tuple(map(read_port, reply.messages("input"))),
            tuple(map(read_port, reply.messages("output"))),
            reply.integer("setup_ns" if "setup_ns" in reply else "load_ns"),
        )

    def bind(self, sets: Iterable[InputSet], **manner: Any) -> None:
        """Binds a program of one call."""
        self.ask(bind_request([step_fields(sets)], **manner), "making the inputs")

    def probe(
        self,
        index: int = 0,
        contents: bool = False,
        timeout_s: float | None = None,
        memory_cap: int | None = None,
    ) -> Probe:
        request = {"op": "probe", "set": index, "contents": contents}
        self.probes += 1
        reply = self.ask(request, "running the model", timeout_s, memory_cap)
        self.first_run_ns = self.first_run_ns or reply.integer("ns")
        self._slowest_ns = max(self._slowest_ns, reply.integer("ns"))
        facts = {each.text("key"): each.integer("value") for each in reply.messages("fact")}
        return Probe(reply.integer("ns"), tuple(map(read_value, reply.messages("output"))), facts)

    def reuse(self, outputs: Iterable[str], shared: bool = False) -> None:
        """With `shared`, all sets use the same buffers, so the shapes must be static."""
        self.ask({"op": "reuse", "name": list(outputs), "shared": shared}, "binding the outputs")

    def run_block(
        self, runs: int, ns: int, lead_in: int = 0, rate: float = 0, first_set: int = 0
    ) -> Block:
        """Runs one block outside a round. It ends after `runs` or `ns`, whichever comes first."""
        request = {"op": "block", "runs": runs, "ns": ns, "lead_in": lead_in, "set": first_set}
        pacing = {"rate": float(rate), "seed": 0}
        return read_block(self.ask(request | pacing, "timing", self.block_timeout_s(ns, rate)))

    def block_timeout_s(self, ns: int, rate: float = 0) -> float:
        # A paced block also waits for its first arrival, and drains its queue.
        expected_s = 3 * ns / 1e9 + 1 + 20 / rate if rate else ns / 1e9
        # Once a run's time is known, a hang need not take the full timeout to show.
        return expected_s + (self._timeout_s or 20 + 50 * self._slowest_ns / 1e9)

    def peak_memory(self) -> int:
        return self.ask({"op": "memory"}, "reporting its memory", 20).integer("peak_bytes")

    def end_profile(self) -> str:
        """Returns where the profile is on the target."""
        return self.ask({"op": "end_profile"}, "writing the profile").text("path")

    def close(self) -> None:
        self.process.close()

    def ask(
        self,
        request: Fields,
        doing: str,
        timeout_s: float | None = None,
        memory_cap: int | None = None,
    ) -> Message:
        self.process.send(request)
        return self._receive(doing, timeout_s, memory_cap)

    def _receive(
        self, doing: str, timeout_s: float | None = None, memory_cap: int | None = None
    ) -> Message:
        timeout_s = timeout_s or self._timeout_s or DEFAULT_TIMEOUT_S
        reply = self.process.receive(doing, timeout_s, memory_cap)
        if "error" in reply:
            raise self.refusal(reply)
        return reply

    def refusal(self, reply: Message) -> WorkerRefusal:
        """ONNX Runtime's errors quote its own file, line and C++ signature, which are cut."""
        message = self.process.with_local_paths(reply.text("error"))
        message = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", message)
        location = (
            r"\S+\.(?:cc|h|cpp):\d+ (?:[^(]{0,200}::[^(]*\(.*?\)(?: const)?(?: \[with .*?\])?|\w+) "
        )
        code = reply.text("code") if "code" in reply else ""
        return WorkerRefusal(
            re.sub(location, "", " ".join(message.splitlines())).rstrip(". "), code
        )


def read_block(reply: Message) -> Block:
    samples = reply.view("samples").cast("q")
    median_ns, total_ns = _core.summarise(samples)
    if "service_ns" in reply:
        load = reply.integer("service_ns"), reply.real("runs_per_s"), reply.integer("unserved")
    else:
        load = max(total_ns, 1), len(samples) * 1e9 / max(total_ns, 1), 0
    parts = {part.text("name"): part.view("samples").cast("q") for part in reply.messages("part")}
    elapsed_ns, cpu_ns = max(reply.integer("elapsed_ns"), 1), reply.integer("cpu_ns")
    reference_ns = reply.integer("reference_ns") if "reference_ns" in reply else None
    times = median_ns, total_ns, elapsed_ns, cpu_ns
    return Block(samples, *times, *load, parts, reference_ns)


def _intra_op_threads(settings: Settings, pool_threads: int) -> int:
    """ONNX Runtime does not say what it chose, so its threads are counted."""
    if settings.execution_mode == "parallel":
        inter = settings.inter_threads
        pool_threads = pool_threads - (inter - 1) if inter else pool_threads // 2
    return max(pool_threads, 0) + 1


def _load_failure(error: WorkerRefusal, model: Path | str) -> str:
    cause = " ".join(str(error).replace(f"Load model from {model} failed:", "").split())
    if error.code in ("setup", "library"):
        return cause
    if error.code == "provider":
        return f"{cause}; check its options, drivers and libraries, or use another provider"
    # ONNX Runtime gives all of these the same code, so only its words can choose the advice.
    if re.search("No space left|Failed to save|serialization failed", cause):
        return f"the optimised model cannot be saved ({cause}); free space on the disk"
    if "cannot use the graph capture feature" in cause:
        advice = "give --graph off"
    elif "not a registered function/op" in cause:
        advice = "give its library with --custom-ops"
    elif re.search("IR version|[Oo]pset|Could not find an implementation", cause):
        advice = "try another --runtime, or export the model with other operators or an older opset"
    else:
        advice = "check the model file and the session settings"
    return f"ONNX Runtime cannot load the model: {cause}; {advice}"
