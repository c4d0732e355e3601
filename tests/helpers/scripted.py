"""A worker with no process and no runtime, whose times come from a script.

It speaks the real protocol, so the schedule and the native supervisor are tested exactly.
"""

import itertools
import random
from array import array
from typing import NamedTuple

import numpy as np
import onnx

from ortbench_native.targets.local import LocalTarget
from ortbench_native.workers.process import WorkerProcess
from ortbench_native.workers.protocol import Message, encode, framed, read_feed, read_pairs


class Block(NamedTuple):
    """A block that was run. `number` tells processes apart."""

    number: int
    model: str
    runs: int
    lead_in: int
    first_set: int
    awake: int  # how many processes with a model were not suspended


class Machine:
    """`sample_ns(process)` gives a run's time or an array of them, and may raise."""

    def __init__(self, sample_ns, overhead=1):
        self.sample_ns, self.overhead = sample_ns, overhead  # a run's wall time over its sample
        self.blocks, self.alive, self.cpu_share = [], [], 1
        self.reference_ns = lambda: 30_000
        self.memory_bytes = lambda process: 40_000_000
        self.load_ns = lambda process: 1000
        self.answer = lambda process: 0  # the one value of each output
        self.numbers = itertools.count(1)

    def install(self, monkeypatch):
        random.seed(0)  # the sides' order decides which process gets which number
        monkeypatch.setattr(
            LocalTarget,
            "start_process",
            lambda _, command, may_reuse: ScriptedProcess(self, command),
        )
        return self


class Crash(Exception):
    """Raised by a script, it ends the process."""


class ScriptedProcess(WorkerProcess):
    def __init__(self, machine, command):
        super().__init__(next(machine.numbers))
        self.engine = command.engine if command.module else "native"
        self.machine, self.is_suspended, self.has_crashed = machine, False, False
        self.model, self.runs = None, 0
        self._replies = framed(encode({"pid": self.number}))
        machine.alive.append(self)

    def write(self, request):
        assert not self.is_suspended, "a suspended process would never answer"
        message = Message(request)
        try:
            reply = getattr(self, f"_{message.text('op')}", lambda _: {})(message)
        except Crash:
            self.has_crashed = True
            return
        except ValueError as error:
            reply = {"error": str(error), "code": "engine"}
        self._replies += framed(encode(reply or {}))

    def _providers(self, request):
        return {"version": "1.99.0", "built_in": "CPUExecutionProvider"}

    def _open(self, request):
        self.opened, self.model = request, request.text("model")
        self.library = request.text("library")
        self.config = read_pairs(request, "config")
        graph = onnx.load(self.model).graph
        self._outputs = len(graph.output)
        ports = {"input": list(map(_port, graph.input)), "output": list(map(_port, graph.output))}
        return {
            "version": "1.99.0",
            "load_ns": self.machine.load_ns(self),
            "threads": 2,
            "clock_ns": 20,
            **ports,
        }

    def _bind(self, request):
        sets = request.messages("set")
        self.streams = request.integer("streams")
        self._shapes = [read_feed(each.messages("feed")[0]).tensors[0].shape for each in sets]
        self.shape = self._shapes[0]

    def _probe(self, request):
        content = np.float32(self.machine.answer(self)).tobytes()
        output = {"kind": "tensor", "type": 1, "shape": (1,), "non_finite": 0, "bytes": content}
        return {"ns": 1_000_000, "output": [output] * self._outputs}

    def _memory(self, request):
        keys = "resident_bytes", "peak_bytes", "private_bytes", "allocated_bytes"
        return dict.fromkeys(keys, self.machine.memory_bytes(self) if self.model else 20_000_000)

    def _preload(self, request):
        return {"ns": 5000}

    def _block(self, request):
        samples, total, elapsed = array("q"), 0, 0
        most_runs, most_ns = request.integer("runs"), request.integer("ns")
        first_set = request.integer("set") + request.integer("lead_in")
        while not samples or (len(samples) < most_runs and elapsed < most_ns):
            self.shape = self._shapes[(first_set + len(samples)) % len(self._shapes)]
            scripted = self.machine.sample_ns(self)
            more = scripted if isinstance(scripted, array) else array("q", [round(scripted)])
            samples += more
            total += int(np.frombuffer(more, np.int64).sum()) if len(more) > 1 else more[0]
            rate = request.real("rate")
            elapsed = len(samples) * 1e9 / rate if rate else self.machine.overhead * total
            self.runs += 1
        awake = sum(bool(each.model) and not each.is_suspended for each in self.machine.alive)
        where = request.integer("lead_in"), request.integer("set"), awake
        self.machine.blocks.append(Block(self.number, self.model, len(samples), *where))
        reply = {
            "samples": samples.tobytes(),
            "elapsed_ns": elapsed,
            "cpu_ns": round(total * self.machine.cpu_share),
        }
        if "reference" in request and request.integer("reference"):
            reply["reference_ns"] = self.machine.reference_ns()
        if rate := request.real("rate"):
            reply |= self._queued(samples, rate, request.integer("seed"))
        elif self.streams > 1:
            rate = self.streams * len(samples) * 1e9 / elapsed
            reply |= {"service_ns": total, "runs_per_s": rate, "unserved": 0}
        return reply

    def _queued(self, services, rate, seed):
        """Poisson arrivals, served in order by the streams."""
        gaps = np.random.default_rng(seed % 2**63).exponential(1e9 / rate, len(services))
        free, latencies = [0.0] * self.streams, array("q")
        for arrival, service in zip(np.cumsum(gaps), services, strict=True):
            done = max(free[0], arrival) + service
            free = sorted([done, *free[1:]])
            latencies.append(round(done - arrival))
        times = {"elapsed_ns": round(len(services) * 1e9 / rate), "service_ns": sum(services)}
        return {"samples": latencies.tobytes(), "runs_per_s": rate, "unserved": 0, **times}

    def _read(self, timeout_s):
        if self.has_crashed:
            raise EOFError
        replies, self._replies = self._replies, b""
        return replies

    def set_suspended(self, is_suspended):
        self.is_suspended = is_suspended

    def close(self):
        if self in self.machine.alive:
            self.machine.alive.remove(self)

    def _exit_status(self):
        return -11

    def log(self):
        return ""

    def resident_bytes(self):
        return 0

    def cpu_seconds(self):
        return 0.0


def _port(info):
    tensor = info.type.tensor_type
    return {
        "name": info.name,
        "kind": "tensor",
        "optional": 0,
        "type": tensor.elem_type,
        "shape": tuple(axis.dim_value or -1 for axis in tensor.shape.dim),
        "axis": [axis.dim_param for axis in tensor.shape.dim],
    }
