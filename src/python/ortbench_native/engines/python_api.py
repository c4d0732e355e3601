"""The engines that go through ONNX Runtime's own Python package."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from time import perf_counter_ns
from typing import Any

import numpy as np
import onnxruntime as ort
from msgspec.structs import replace

from .. import _core
from ..core.dtypes import DTYPES
from ..core.errors import BenchmarkError
from ..core.tensors import Array, Feed, to_array
from ..workers.protocol import Fields, Message, read_feed
from .requests import RequestHandler
from .values import describe

_LEVELS = {
    "none": ort.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": ort.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "extended": ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "all": ort.GraphOptimizationLevel.ORT_ENABLE_ALL,
}
_ALIGNMENT = 64  # that of ONNX Runtime's own buffers, which the native engine uses


def _session_options(request: Message) -> Any:
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = request.integer("threads")
    options.inter_op_num_threads = request.integer("inter_threads")
    if request.integer("parallel"):
        options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    options.graph_optimization_level = _LEVELS[request.text("optimization")]
    options.enable_cpu_mem_arena = bool(request.integer("arena"))
    options.enable_mem_pattern = bool(request.integer("memory_pattern"))
    for entry in request.messages("config"):
        options.add_session_config_entry(entry.text("key"), entry.text("value"))
    for library in request.texts("custom_ops"):
        options.register_custom_ops_library(library)
    return options


def _aligned_copy(array: Array) -> Array:
    if array.dtype == object:
        return array
    room = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
    start = -room.ctypes.data % _ALIGNMENT
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


class _BoundSet:
    """One set of inputs, and the call that runs it."""

    def __init__(self, session: Any, feeds: list[Feed], io_binding: bool) -> None:
        for feed in feeds:
            for tensor in feed.tensors:
                unbindable = io_binding and (feed.sequence or tensor.dtype == "string")
                if unbindable or not DTYPES[tensor.dtype].in_numpy:
                    raise BenchmarkError(
                        f"this Python engine cannot pass input '{feed.name}'; use --engine native"
                    )
        self._session, self._feeds = session, feeds
        self._arrays = [[_aligned_copy(to_array(t)) for t in feed.tensors] for feed in feeds]
        self._values = {
            feed.name: arrays if feed.sequence else arrays[0]
            for feed, arrays in zip(feeds, self._arrays, strict=True)
        }
        self._outputs = [output.name for output in session.get_outputs()]
        self._fresh = self._outputs
        self._binding = session.io_binding() if io_binding else None
        self.call: Callable[[], Any] = partial(session.run, None, self._values)
        if self._binding:
            for name, array in self._values.items():
                self._binding.bind_ortvalue_input(name, ort.OrtValue.ortvalue_from_numpy(array))
            self.call = partial(session.run_with_iobinding, self._binding)
            self.release_fresh_outputs()

    def probe(self) -> tuple[int, list[object]]:
        start = perf_counter_ns()
        outputs = self.call()
        elapsed = perf_counter_ns() - start
        if self._binding:
            outputs = self._binding.copy_outputs_to_cpu()
            self.release_fresh_outputs()
        return elapsed, outputs

    def reuse(self, names: list[str]) -> None:
        """A binding keeps an output from run to run unless it is bound anew."""
        self._fresh = [name for name in self._outputs if name not in names]

    def release_fresh_outputs(self) -> None:
        if self._binding:
            for name in self._fresh:
                self._binding.bind_output(name)

    def refill(self, round_number: int) -> None:
        for feed, arrays in zip(self._feeds, self._arrays, strict=True):
            for tensor, array in zip(feed.tensors, arrays, strict=True):
                seed = _core.derive_seed(tensor.seed, round_number)
                array[...] = to_array(replace(tensor, seed=seed))


class PythonEngine(RequestHandler):
    def __init__(self, io_binding: bool) -> None:
        self._io_binding = io_binding
        self._session: Any = None
        self._sets: list[_BoundSet] = []
        self._refill = False
        self._runs = self._next_set = 0

    def continue_from(self, index: int, /) -> None:
        self._next_set = index

    def prepare(self) -> Callable[[], object]:
        self._current = self._sets[self._next_set % len(self._sets)]
        self._next_set += 1
        self._runs += 1
        if self._refill:
            self._current.refill(self._runs)
        return self._current.call

    def finish(self) -> None:
        self._current.release_fresh_outputs()

    def _open(self, request: Message) -> Fields:
        if cores := request.integers("cores"):
            _core.pin_to_cores(cores)
        ort.disable_telemetry_events()
        ort.set_default_logger_severity(3)
        options = _session_options(request)
        threads_before, start = _core.thread_count(), perf_counter_ns()
        self._session = ort.InferenceSession(
            request.text("model"), options, providers=["CPUExecutionProvider"]
        )
        load_ns = perf_counter_ns() - start
        self._session.disable_fallback()
        pool_threads = _core.thread_count() - threads_before
        return {"version": ort.__version__, "load_ns": load_ns, "pool_threads": pool_threads}

    def _bind(self, request: Message) -> Fields:
        self._refill = bool(request.integer("refill"))
        self._sets = [
            _BoundSet(self._session, list(map(read_feed, feeds.messages("feed"))), self._io_binding)
            for feeds in request.messages("set")
        ]
        return {}

    def _probe(self, request: Message) -> Fields:
        elapsed, outputs = self._sets[request.integer("set")].probe()
        contents = bool(request.integer("contents"))
        return {"ns": elapsed, "output": [describe(output, contents) for output in outputs]}

    def _reuse(self, request: Message) -> Fields:
        for bound in self._sets:
            bound.reuse(request.texts("name"))
        return {}
