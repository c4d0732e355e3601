"""Calls a model in PyTorch, inside a worker."""

from collections.abc import Callable, Mapping, Sequence
from time import perf_counter_ns
from typing import Any, Protocol

import torch
from msgspec.structs import replace

from ... import _core
from ...core.tensors import Array, Port, Tensor, numpy_dtype, to_array
from ...workers.protocol import Fields, Message, pairs, port_fields, read_pairs
from ..python_loop import PythonCaller, describe, input_sets


class Model(Protocol):
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    mode: str

    def call_for(self, arrays: Mapping[str, Any]) -> Callable[[], Any]:
        """Returns the call to time for these inputs."""

    def compile(self, calls: Sequence[Callable[[], Any]]) -> int:
        """Compiles what these calls need, and returns the nanoseconds that this took."""

    def tensors_of(self, outputs: Any) -> list[Any]: ...


def _to_torch(tensor: Tensor) -> Any:
    array = to_array(tensor)
    if tensor.dtype == "bfloat16":  # PyTorch does not know NumPy's type for it
        return torch.tensor(array.view("int16")).view(torch.bfloat16)
    return torch.tensor(array)


def _to_numpy(tensor: Any) -> Array:
    tensor = tensor.detach().cpu()
    is_bfloat16 = tensor.dtype == torch.bfloat16
    array: Array = (tensor.view(torch.int16) if is_bfloat16 else tensor).numpy()
    return array.view(numpy_dtype("bfloat16")) if is_bfloat16 else array


class TorchCaller(PythonCaller):
    def __init__(self, engine: str) -> None:
        self._engine = engine
        self._state: dict[str, Any] = {}
        self._next_set = self._runs = 0

    def on_open(self, request: Message) -> Fields:
        if cores := request.integers("cores"):
            _core.pin_to_cores(cores)
        torch.set_num_threads(request.integer("threads"))
        torch.set_grad_enabled(False)
        opener: Callable[[str, Message], Model]
        if "pretrained" in request:
            from .pretrained import PretrainedModel as opener  # it imports transformers
        else:
            from .pt2 import open_file as opener
        start = perf_counter_ns()
        self._model = opener(self._engine, request)
        return {
            "version": str(torch.__version__),
            "load_ns": perf_counter_ns() - start,
            "threads": torch.get_num_threads(),
            "used": pairs({"mode": self._model.mode}),
            "input": list(map(port_fields, self._model.inputs)),
            "output": list(map(port_fields, self._model.outputs)),
        }

    def on_bind(self, request: Message) -> Fields:
        self._sent = [{feed.name: feed.tensors[0] for feed in each} for each in input_sets(request)]
        self._sets = [{name: _to_torch(t) for name, t in each.items()} for each in self._sent]
        self._calls = list(map(self._model.call_for, self._sets))
        self._timed_sets = len(self._sets) - (request.integer("spare") if "spare" in request else 0)
        self._feedback, self._state = read_pairs(request, "feedback"), {}
        self._refills = bool(request.integer("refill"))
        shapes = (tuple(tensor.shape for tensor in each.values()) for each in self._sent)
        by_shapes = dict(zip(shapes, self._calls, strict=True))
        return {"load_ns": self._model.compile(list(by_shapes.values()))}

    def _call(self, index: int) -> Callable[[], Any]:
        if self._state:
            return self._model.call_for(self._sets[index] | self._state)
        return self._calls[index]

    def continue_from(self, index: int) -> None:
        self._next_set = index

    def prepare(self) -> Callable[[], object]:
        index = self._next_set % self._timed_sets
        self._next_set, self._runs = self._next_set + 1, self._runs + 1
        if self._refills:
            for name, sent in self._sent[index].items():
                seed = _core.derive_seed(sent.seed, self._runs)
                self._sets[index][name].copy_(_to_torch(replace(sent, seed=seed)))
        return self._call(index)

    def finish(self, outputs: object) -> None:
        if self._feedback:
            names = (port.name for port in self._model.outputs)
            named = dict(zip(names, self._model.tensors_of(outputs), strict=True))
            self._state = {name: named[output] for output, name in self._feedback.items()}

    def on_probe(self, request: Message) -> Fields:
        call = self._call(request.integer("set"))
        start = perf_counter_ns()
        outputs = call()
        elapsed, contents = perf_counter_ns() - start, bool(request.integer("contents"))
        arrays = map(_to_numpy, self._model.tensors_of(outputs))
        return {"ns": elapsed, "output": [describe(array, contents) for array in arrays]}
