"""The engines that go through ONNX Runtime's own Python package."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from time import perf_counter_ns
from typing import Any

import numpy as np
from msgspec.structs import replace

from ... import _core
from ...core.dtypes import DTYPES
from ...core.errors import BenchmarkError
from ...core.schema import OPTIMIZATION_LEVELS
from ...core.tensors import Array, Feed, to_array
from ...workers.protocol import Fields, Message, read_pairs
from ..python_loop import PythonCaller, describe, input_sets, serve_caller
from . import IO_BINDING

_ALIGNMENT = 64  # the same as ONNX Runtime's own buffers, which the native engine uses


def _session_options(ort: Any, request: Message) -> Any:
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = request.integer("threads")
    options.inter_op_num_threads = request.integer("inter_threads")
    if request.integer("parallel"):
        options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    level = OPTIMIZATION_LEVELS[request.text("optimization")]
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    options.enable_cpu_mem_arena = bool(request.integer("arena"))
    options.enable_mem_pattern = bool(request.integer("memory_pattern"))
    for key, value in read_pairs(request, "config").items():
        options.add_session_config_entry(key, value)
    for kind in ("name", "denotation"):
        override = getattr(options, f"add_free_dimension_override_by_{kind}")
        for entry in request.messages(f"dim_{kind}"):
            override(entry.text("key"), entry.integer("value"))
    for library in request.texts("custom_ops"):
        options.register_custom_ops_library(library)
    return options


def _add_providers(ort: Any, request: Message, options: Any) -> list[Any] | None:
    """Returns the session's `providers` argument, or None for a plugin, which goes in `options`."""
    for name, library in read_pairs(request, "plugin").items():
        ort.register_execution_provider_library(name, library)
    built_in: list[Any] = []
    for provider in request.messages("provider"):
        given = read_pairs(provider, "option")
        if indices := provider.integers("devices"):
            options.add_provider_for_devices([ort.get_ep_devices()[n] for n in indices], given)
            return None
        built_in.append((provider.text("name"), given))
    return [*built_in, "CPUExecutionProvider"]


def _aligned_copy(array: Array) -> Array:
    if array.dtype == object:
        return array
    buffer = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
    start = -buffer.ctypes.data % _ALIGNMENT
    copy = buffer[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def _value_of(feed: Feed, arrays: list[Array]) -> Any:
    if feed.is_map:
        return dict(zip(*(array.tolist() for array in arrays), strict=True))
    return arrays if feed.sequence else arrays[0]


class _BoundSet:
    """One set of inputs, and the call that runs it."""

    def __init__(self, caller: SessionCaller, feeds: list[Feed]) -> None:
        session, io_binding = caller.session, caller.io_binding
        for feed in feeds:
            for tensor in feed.tensors:
                unbindable = io_binding and (
                    feed.sequence or feed.is_map or tensor.dtype == "string"
                )
                if unbindable or not DTYPES[tensor.dtype].in_numpy:
                    raise BenchmarkError(
                        f"this Python engine cannot pass input '{feed.name}'; use --engine native"
                    )
        self._feeds = feeds
        self._arrays = [[_aligned_copy(to_array(t)) for t in feed.tensors] for feed in feeds]
        self._values = {
            feed.name: _value_of(feed, arrays)
            for feed, arrays in zip(feeds, self._arrays, strict=True)
        }
        self._outputs = [output.name for output in session.get_outputs()]
        self._fresh_outputs = self._outputs
        self._binding = session.io_binding() if io_binding else None
        self.call: Callable[[], Any] = partial(session.run, None, self._values, caller.run_options)
        if self._binding:
            self._device = ("cuda", caller.cuda_device) if caller.is_resident else ("cpu", 0)
            self._wrap = caller.ort.OrtValue.ortvalue_from_numpy
            self._bind_inputs()
            self.call = partial(session.run_with_iobinding, self._binding, caller.run_options)
            if caller.cuda_device is not None and not caller.is_resident:
                self.call = partial(self._copy_and_call, self.call)
            self.release_fresh_outputs()

    def _bind_inputs(self) -> None:
        assert self._binding is not None
        for name, array in self._values.items():
            self._binding.bind_ortvalue_input(name, self._wrap(array, *self._device))

    def _copy_and_call(self, call: Callable[[], Any]) -> None:
        """Binds the inputs and runs. Binding copies them to the device, so it must be timed too."""
        self._bind_inputs()
        call()

    def probe(self) -> tuple[int, list[object]]:
        start = perf_counter_ns()
        outputs = self.call()
        elapsed = perf_counter_ns() - start
        if self._binding:
            outputs = self._binding.copy_outputs_to_cpu()
            self.release_fresh_outputs()
        return elapsed, outputs

    def state_in(self, outputs: Any, feedback: dict[str, str]) -> dict[str, Any]:
        """Maps each state input to its value from the latest run's outputs."""
        values = self._binding.get_outputs() if self._binding else outputs
        return {name: values[self._outputs.index(output)] for output, name in feedback.items()}

    def take_state(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            if self._binding:
                # Otherwise `_bind_inputs` would bind the initial value over the state.
                self._values.pop(name, None)
                self._binding.bind_ortvalue_input(name, value)
            else:
                self._values[name] = value

    def reuse(self, names: list[str]) -> None:
        """Keeps these outputs allocated. A binding reuses an output unless it is bound again."""
        self._fresh_outputs = [name for name in self._outputs if name not in names]

    def release_fresh_outputs(self) -> None:
        if self._binding:
            for name in self._fresh_outputs:
                self._binding.bind_output(name, *self._device)

    def refill(self, round_number: int) -> None:
        for feed, arrays in zip(self._feeds, self._arrays, strict=True):
            for tensor, array in zip(feed.tensors, arrays, strict=True):
                seed = _core.derive_seed(tensor.seed, round_number)
                array[...] = to_array(replace(tensor, seed=seed))
        if self._binding and self._device[0] != "cpu":
            self._bind_inputs()


class SessionCaller(PythonCaller):
    def __init__(self, io_binding: bool) -> None:
        import onnxruntime  # only a worker may load it

        self.ort, self.io_binding = onnxruntime, io_binding
        self.session: Any = None
        self.run_options: Any = None
        self._sets: list[_BoundSet] = []
        self.cuda_device: int | None = None  # set for any provider, but only meaningful for CUDA
        self.is_resident = self._refill = False
        self._feedback: dict[str, str] = {}
        self._state: dict[str, Any] = {}
        self._runs = self._next_set = 0

    def continue_from(self, index: int) -> None:
        self._next_set = index

    def prepare(self) -> Callable[[], object]:
        self._current = self._sets[self._next_set % len(self._sets)]
        self._next_set += 1
        self._runs += 1
        if self._refill:
            self._current.refill(self._runs)
        self._current.take_state(self._state)
        return self._current.call

    def finish(self, outputs: object) -> None:
        if self._feedback:
            self._state = self._current.state_in(outputs, self._feedback)
        self._current.release_fresh_outputs()

    def on_open(self, request: Message) -> Fields:
        if cores := request.integers("cores"):
            _core.pin_to_cores(cores)
        ort = self.ort
        ort.disable_telemetry_events()
        ort.set_default_logger_severity(3)
        options = _session_options(ort, request)
        if entries := read_pairs(request, "run_config"):
            self.run_options = ort.RunOptions()
            for key, value in entries.items():
                self.run_options.add_run_config_entry(key, value)
        providers = _add_providers(ort, request, options)
        threads_before, start = _core.thread_count(), perf_counter_ns()
        self.session = ort.InferenceSession(request.text("model"), options, providers=providers)
        load_ns = perf_counter_ns() - start
        self.session.disable_fallback()
        if requested := request.messages("provider"):
            wanted = requested[0]
            # The Python package falls back to the CPU if a provider fails to start.
            if wanted.text("name") not in self.session.get_providers():
                raise BenchmarkError(f"{wanted.text('name')} did not start")
            self.cuda_device = wanted.integer("device_id")
        threads = 1 + _core.thread_count() - threads_before
        return {"version": ort.__version__, "load_ns": load_ns, "threads": threads}

    def on_bind(self, request: Message) -> None:
        self._refill = bool(request.integer("refill"))
        self.is_resident = bool(request.integer("resident"))
        self._sets = [_BoundSet(self, feeds) for feeds in input_sets(request)]
        self._feedback, self._state = read_pairs(request, "feedback"), {}

    def on_probe(self, request: Message) -> Fields:
        elapsed, outputs = self._sets[request.integer("set")].probe()
        contents = bool(request.integer("contents"))
        return {"ns": elapsed, "output": [describe(output, contents) for output in outputs]}

    def on_reuse(self, request: Message) -> None:
        for bound in self._sets:
            bound.reuse(request.texts("name"))


def serve(name: str) -> int:
    return serve_caller(partial(SessionCaller, io_binding=name == IO_BINDING.name))
