"""Tries candidate inputs in a worker, under caps on time and memory."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from ..core.case import Settings
from ..core.errors import BenchmarkError, UsageError
from ..core.tensors import InputSet, Shape, Value
from ..core.text import shape_text, size
from ..models.discovery import ModelFile
from ..models.planning.outcome import Outcome
from ..models.source import Source
from ..providers.placement import SessionSetup
from ..targets.target import Target
from ..workers.process import WorkerLost, WorkerRefusal, WorkerTimeout
from ..workers.worker import Session, Worker

_PROBE_SECONDS, _TRACING_SECONDS = 5.0, 10.0
_PROBE_LOADS = 30  # a large model may take this many times its load time
# Page faults are half of a large model's load time, and nothing here is measured.
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


def check_memory(sets: Sequence[InputSet], target: Target, copies: int = 1) -> None:
    tensors = [(feed.name, tensor) for feeds in sets for feed in feeds for tensor in feed.tensors]
    needed = copies * sum(tensor.byte_size for _, tensor in tensors)
    if needed > 1 << 24 and needed > (available := target.available_memory()):
        name, largest = max(tensors, key=lambda item: item[1].byte_size)
        raise UsageError(
            f"the inputs need {size(min(needed, 1 << 200))} ('{name}' is "
            f"{shape_text(largest.shape)}), but {size(available)} of memory is available; "
            "use a smaller shape"
        )


def unknown_free_dims(settings: Settings, model: ModelFile) -> list[str]:
    """ONNX Runtime passes over an override that matches no input, without a word."""
    if not (settings.free_dims or settings.free_denotations) or model.skeleton is None:
        return []
    inputs = model.skeleton.model.graph.input
    axes = [axis for each in inputs for axis in each.type.tensor_type.shape.dim]
    names = settings.free_dims.keys() - {axis.dim_param for axis in axes}
    return sorted(names | (settings.free_denotations.keys() - {axis.denotation for axis in axes}))


Lend = Callable[[], tuple[Worker, Session]]  # gives a worker that has the model open


class Prober:
    def __init__(self, source: Source, setups: Sequence[SessionSetup], lend: Lend | None = None):
        """The first setup that can load the model is used. A lent worker is left open."""
        self._source, self._setups, self._lend = source, list(setups), lend
        self._worker: Worker | None = None
        self._limit_s = _PROBE_SECONDS
        self._is_closed = False

    def open(self, meanwhile: Callable[[], object] = lambda: None) -> Session:
        while len(self._setups) > 1:
            try:
                return self._open_on(self._setups[0], meanwhile)
            except BenchmarkError:
                self._end_worker()
                del self._setups[0]
        return self._open_on(self._setups[0], meanwhile)

    def _open_on(self, setup: SessionSetup, meanwhile: Callable[[], object]) -> Session:
        target, runtime, settings, plan, timeout_s = setup
        if self._lend:
            meanwhile()  # this load is timed, so nothing may run beside it
            self._worker, session = self._lend()
        else:
            self._worker = target.start(runtime, timeout_s, _HUGE_PAGES | plan.variables())
            # Packing weights only pays over many runs, and is much of a large model's load time.
            unpacked = replace(
                settings, config={"session.disable_prepacking": "1"} | settings.config
            )
            path = self._source.file.path
            session = self._worker.open(path, runtime.library, unpacked, meanwhile, plan.fields())
        self._limit_s = timeout_s or _PROBE_SECONDS + _PROBE_LOADS * session.load_ns / 1e9
        return session

    @cached_property
    def _memory_cap(self) -> int:
        assert self._worker is not None
        room = int(0.8 * self._setups[0].target.available_memory())
        return self._worker.process.resident_bytes() + room

    def attempt(self, feeds: InputSet) -> Outcome:
        """Data that is read later may need one more trial, which then has a worker of its own."""
        try:
            return self._run(feeds)[0]
        finally:
            if self._is_closed:
                self._end_worker()

    def output_shapes(self, feeds: InputSet) -> list[Shape] | None:
        """Returns None where the run fails."""
        outcome, outputs = self._run(feeds)
        shapes = [value.tensor.shape if value.tensor else () for value in outputs]
        return None if outcome.error else shapes

    def traces(
        self, candidates: Sequence[InputSet]
    ) -> list[tuple[InputSet, list[tuple[str, Any]]]]:
        """For each candidate that runs well, every kernel's operator and its outputs' shapes."""
        from ..analysis.profiles.trace import read_runs

        began, working = time.monotonic(), list[InputSet]()
        flaws = self.attempt(candidates[0]).flaws
        for feeds in candidates:
            if time.monotonic() - began < _TRACING_SECONDS:
                outcome = self.attempt(feeds)
                working += [feeds] if not outcome.error and outcome.flaws <= flaws else []
        setup = self._setups[0]
        setup = setup._replace(settings=replace(setup.settings, optimization="none"))
        with suppress(BenchmarkError, OSError), setup.target.scratch() as folder:
            with setup.start() as worker:
                setup.open(worker, self._source.file.path, {}, {"profile": f"{folder}/trace"})
                for feeds in working:
                    worker.bind([feeds])
                    worker.probe()
                with setup.target.fetched(worker.end_profile()) as file:
                    runs = read_runs(file.read_bytes())
            return [
                (
                    feeds,
                    [
                        (e.args["op_name"], e.args.get("output_type_shape"))
                        for e in run
                        if e.name.endswith("_kernel_time")
                    ],
                )
                for feeds, run in zip(working, runs, strict=False)
            ]
        return []

    def _run(self, feeds: InputSet) -> tuple[Outcome, Sequence[Value]]:
        check_memory([feeds], self._setups[0].target)
        if self._worker is None:
            self.open()
        assert self._worker is not None
        try:
            memory_cap = self._memory_cap
            self._worker.bind([feeds])
            outputs = self._worker.probe(0, False, self._limit_s, memory_cap).outputs
        except (WorkerLost, WorkerRefusal) as error:
            if isinstance(error, WorkerLost):
                self._worker = self._lend = None  # it has been ended
            return Outcome(str(error), timed_out=isinstance(error, WorkerTimeout)), ()
        flaws = sum(value.is_empty or value.non_finite_count > 0 for value in outputs)
        return Outcome(flaws=flaws), outputs

    def close(self) -> None:
        self._end_worker()
        self._lend, self._is_closed = None, True

    def _end_worker(self) -> None:
        if self._worker and not self._lend:
            self._worker.close()
        self._worker = None
