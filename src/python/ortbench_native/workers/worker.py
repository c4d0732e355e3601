"""The parent's interface to one worker: opens a model, binds inputs and runs blocks."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from .. import _core
from ..core.metrics import Block
from ..core.tensors import InputSet, Port, Value
from .process import WorkerError, WorkerProcess
from .protocol import Fields, Message, bind_request, call_fields, read_pairs, read_port, read_value

DEFAULT_TIMEOUT_S = 300.0


class Session(NamedTuple):
    version: str
    threads: int
    load_ns: int
    clock_ns: int
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    setup_ns: int  # the load time, plus the time to set options and start the providers
    used: Mapping[str, str] = {}  # the settings that the library reports, in its own words
    # The resident memory before and after loading, where a side has read it.
    base_bytes: int = 0
    loaded_bytes: int = 0


class MemoryReading(NamedTuple):
    resident_bytes: int
    peak_bytes: int
    private_bytes: int
    allocated_bytes: int  # that the allocator has handed out


class Probe(NamedTuple):
    ns: int
    outputs: tuple[Value, ...]
    facts: dict[str, int]  # other values that only a run can reveal


class Worker:
    def __init__(
        self, process: WorkerProcess, timeout_s: float | None = None, cores: tuple[int, ...] = ()
    ) -> None:
        """If `cores` is not empty, it confines any session that names no cores of its own."""
        self.process, self._timeout_s, self.cores = process, timeout_s, cores
        self.probes = self.preload_ns = self.first_run_ns = self._slowest_ns = 0
        self.tidy_error: Callable[[str], str] = str  # an engine may shorten its library's messages
        self._is_preloading = False

    def preload(self, fields: Fields) -> None:
        """Starts loading the engine's library, and does not wait for it."""
        self.process.send({"op": "preload", **fields})
        self._is_preloading = True

    def wait_until_ready(self) -> None:
        if self._is_preloading:
            self._is_preloading = False
            self.preload_ns = self._receive("loading the runtime").integer("ns")

    def open(self, fields: Fields, meanwhile: Callable[[], object] = lambda: None) -> Session:
        """Loads a model. `meanwhile` is called while the worker does that."""
        self.wait_until_ready()
        self.process.send({"op": "open", **fields})
        meanwhile()
        reply = self._receive("loading the model")
        return Session(
            reply.text("version"),
            reply.integer("threads"),
            reply.integer("load_ns"),
            reply.integer("clock_ns"),
            tuple(map(read_port, reply.messages("input"))),
            tuple(map(read_port, reply.messages("output"))),
            reply.integer("setup_ns" if "setup_ns" in reply else "load_ns"),
            read_pairs(reply, "used"),
        )

    def bind(self, sets: Iterable[InputSet], **options: Any) -> None:
        """Binds a program of one call. The options are those of `bind_request`."""
        self.ask(bind_request(call_fields(sets), **options), "making the inputs")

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

    def reuse_outputs(self, outputs: Iterable[str], shared: bool = False) -> None:
        """Keeps these outputs allocated between runs.

        With `shared`, all sets use the same buffers, so the shapes must be static.
        """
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
        expected_s = (3 * ns / 1e9 + 1 + 20 / rate) if rate else ns / 1e9
        # Once a run's time is known, a hang can be detected sooner than the default timeout.
        return expected_s + (self._timeout_s or 20 + 50 * self._slowest_ns / 1e9)

    def memory(self, reset_peak: bool = False) -> MemoryReading:
        reply = self.ask({"op": "memory", "reset_peak": reset_peak}, "reporting its memory", 20)
        return MemoryReading(*map(reply.integer, MemoryReading._fields))

    def drop_from_cache(self, model: Path, side_files: Iterable[Path]) -> None:
        beside = [path.relative_to(model.parent).as_posix() for path in side_files]
        self.ask({"op": "drop_cache", "model": model, "beside": beside}, "evicting the model")

    def end_profile(self) -> str:
        """Returns where the profile's file is on the target."""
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

    def refusal(self, reply: Message) -> WorkerError:
        message = self.tidy_error(self.process.with_local_paths(reply.text("error")))
        code = reply.text("code") if "code" in reply else ""
        return WorkerError(" ".join(message.splitlines()).rstrip(". "), code)


def read_block(reply: Message) -> Block:
    samples = reply.view("samples").cast("q")
    median_ns, total_ns = _core.summarise(samples)
    if "service_ns" in reply:
        load = reply.integer("service_ns"), reply.real("runs_per_s"), reply.integer("unserved")
    else:
        load = max(total_ns, 1), len(samples) * 1e9 / max(total_ns, 1), 0
    parts = {part.text("name"): part.view("samples").cast("q") for part in reply.messages("part")}
    elapsed_ns, cpu_ns = max(reply.integer("elapsed_ns"), 1), reply.integer("cpu_ns")
    extras = (reply.integer(k) if k in reply else None for k in ("reference_ns", "pause_cpu_ns"))
    times = median_ns, total_ns, elapsed_ns, cpu_ns
    return Block(samples, *times, *load, parts, *extras)
