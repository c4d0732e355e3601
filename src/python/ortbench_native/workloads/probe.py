"""Tries candidate inputs in a worker, under caps on time and memory."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import cached_property
from typing import Any, NamedTuple

from msgspec.structs import replace

from ..core.case import Settings
from ..core.errors import BenchmarkError, UsageError
from ..core.tensors import InputSet, Shape, Value
from ..core.text import shape_text, size
from ..engines.loader import Loader
from ..inputs.planning.outcome import Outcome
from ..models.discovery import ModelFile
from ..models.source import Source
from ..targets.target import Target
from ..workers.process import WorkerError, WorkerLost, WorkerTimeout
from ..workers.worker import Session, Worker

_PROBE_SECONDS, _TRACING_SECONDS = 5.0, 10.0
_PROBE_LOADS = 30  # a probe may also take this multiple of the model's load time
# Page faults are half of a large model's load time. Nothing is measured here, so use huge pages.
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
    """Returns the dimension overrides that match no input, which ONNX Runtime silently ignores."""
    if not (settings.free_dims or settings.free_denotations) or model.skeleton is None:
        return []
    inputs = model.skeleton.model.graph.input
    axes = [axis for each in inputs for axis in each.type.tensor_type.shape.dim]
    names = settings.free_dims.keys() - {axis.dim_param for axis in axes}
    return sorted(names | (settings.free_denotations.keys() - {axis.denotation for axis in axes}))


# Returns the worker that will be timed, with the model already open.
TimedWorker = Callable[[], tuple[Worker, Session]]


class ProbeSetup(NamedTuple):
    """A loader and the settings with which candidate inputs can be tried."""

    loader: Loader
    settings: Settings
    timeout_s: float | None


class Prober:
    def __init__(
        self, source: Source, setups: Sequence[ProbeSetup], timed_worker: TimedWorker | None = None
    ):
        """Uses the first setup that can load the model. A `timed_worker` is never closed here."""
        self._source, self._setups, self._timed_worker = source, list(setups), timed_worker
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

    def _open_on(self, setup: ProbeSetup, meanwhile: Callable[[], object]) -> Session:
        loader, settings, timeout_s = setup
        if self._timed_worker:
            meanwhile()  # this load is timed, so nothing may run at the same time
            self._worker, session = self._timed_worker()
        else:
            self._worker = loader.start(settings, timeout_s, _HUGE_PAGES)
            session = loader.open(self._worker, self._source, settings, meanwhile=meanwhile)
        self._limit_s = timeout_s or _PROBE_SECONDS + _PROBE_LOADS * session.load_ns / 1e9
        return session

    @cached_property
    def _memory_cap(self) -> int:
        assert self._worker is not None
        room = int(0.8 * self._setups[0].loader.target.available_memory())
        return self._worker.process.resident_bytes() + room

    def attempt(self, feeds: InputSet) -> Outcome:
        """Runs the model once on these inputs.

        Data that is read lazily may need an attempt after `close`. Such an attempt starts a worker
        of its own, and ends it.
        """
        try:
            return self._run(feeds)[0]
        finally:
            if self._is_closed:
                self._end_worker()

    def output_shapes(self, feeds: InputSet) -> list[Shape] | None:
        """Runs the model once, and returns the shapes of its outputs, or None if the run fails."""
        outcome, outputs = self._run(feeds)
        shapes = [value.tensor.shape if value.tensor else () for value in outputs]
        return None if outcome.error else shapes

    def traces(
        self, candidates: Sequence[InputSet]
    ) -> list[tuple[InputSet, list[tuple[str, Any]]]]:
        """Profiles the candidates, and returns each with its kernels' operators and output shapes.

        A candidate is left out if it fails, or has more empty or non-finite outputs than the first.
        So are those that remain when the time for tracing runs out.
        """
        began, working = time.monotonic(), list[InputSet]()
        flaws = self.attempt(candidates[0]).flaws
        for feeds in candidates:
            if time.monotonic() - began < _TRACING_SECONDS:
                outcome = self.attempt(feeds)
                if not outcome.error and outcome.flaws <= flaws:
                    working.append(feeds)
        loader, settings, timeout_s = self._setups[0]
        settings = replace(settings, optimization="none")
        with suppress(BenchmarkError, OSError), loader.target.scratch() as folder:
            with closing(loader.start(settings, timeout_s)) as worker:
                loader.open(worker, self._source, settings, {"profile": f"{folder}/trace"})
                for feeds in working:
                    worker.bind([feeds])
                    worker.probe()
                runs = loader.profiled_runs(worker)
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
        check_memory([feeds], self._setups[0].loader.target)
        if self._worker is None:
            self.open()
        assert self._worker is not None
        try:
            memory_cap = self._memory_cap
            self._worker.bind([feeds])
            outputs = self._worker.probe(0, False, self._limit_s, memory_cap).outputs
        except (WorkerLost, WorkerError) as error:
            if isinstance(error, WorkerLost):
                self._worker = self._timed_worker = None  # the worker's process has ended
            return Outcome(str(error), timed_out=isinstance(error, WorkerTimeout)), ()
        flaws = sum(value.is_empty or value.non_finite_count > 0 for value in outputs)
        return Outcome(flaws=flaws), outputs

    def close(self) -> None:
        self._end_worker()
        self._timed_worker, self._is_closed = None, True

    def _end_worker(self) -> None:
        if self._worker and not self._timed_worker:
            self._worker.close()
        self._worker = None
