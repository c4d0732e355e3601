"""Calls a Hugging Face model in PyTorch, inside a worker."""

from collections.abc import Callable
from functools import partial
from time import perf_counter_ns
from typing import Any

import msgspec

from ... import _core
from ...core.tensors import to_array
from ...models.pretrained import Pretrained
from ...workers.protocol import Fields, Message
from ..python_loop import PythonCaller, describe, input_sets, serve_caller
from . import COMPILED, EAGER, TRACED

# TorchScript profiles one run and optimises during the next, so the first runs are not timed.
_WARM_UP_RUNS = 3


class TorchCaller(PythonCaller):
    """Calls the model on one set of inputs, since tracing and compiling are specific to a shape."""

    def __init__(self, name: str) -> None:
        # These are slow to import, and only a worker needs them.
        import torch

        from ...models import torch_model

        self._name, self._torch, self._models = name, torch, torch_model
        self._call: Callable[[], Any] = tuple

    def prepare(self) -> Callable[[], object]:
        return self._call

    def on_open(self, request: Message) -> Fields:
        torch = self._torch
        if cores := request.integers("cores"):
            _core.pin_to_cores(cores)
        torch.set_num_threads(request.integer("threads"))
        torch.set_grad_enabled(False)
        torch.backends.cuda.matmul.allow_tf32 = True  # as ONNX Runtime does by default
        pretrained = msgspec.json.decode(request.view("pretrained"), type=Pretrained)
        self._precision, self._device = request.text("precision"), request.text("device")
        start = perf_counter_ns()
        model, precision = self._models.load(pretrained), self._precision
        if precision.startswith("int8"):
            model = self._models.quantized(model, per_channel=precision != "int8")
        self._model = (model.half() if precision == "fp16" else model).to(self._device)
        load_ns = perf_counter_ns() - start
        return {
            "version": str(torch.__version__),
            "load_ns": load_ns,
            "threads": torch.get_num_threads(),
        }

    def on_bind(self, request: Message) -> None:
        torch, (feeds,) = self._torch, input_sets(request)
        tensors = [torch.tensor(to_array(feed.tensors[0]), device=self._device) for feed in feeds]
        if self._precision == "fp16":
            tensors = [each.half() if each.is_floating_point() else each for each in tensors]
        module = self._models.Positional(self._model, [feed.name for feed in feeds]).eval()
        if self._name == TRACED:
            module = torch.jit.trace(module, tuple(tensors), check_trace=False)
        elif self._name == COMPILED:
            torch._dynamo.reset()  # otherwise a second shape would be compiled as dynamic
            torch._dynamo.utils.counters.clear()
            module = torch.compile(module)
        self._call = partial(module, *tensors)
        if self._device != "cpu":
            self._call = partial(_call_and_wait, self._call, torch.cuda.synchronize)
        if self._name != EAGER:
            for _ in range(_WARM_UP_RUNS):
                self._call()
        # torch.compile silently runs a model eagerly if it is turned off or cannot compile it.
        if self._name == COMPILED and not torch._dynamo.utils.counters["stats"]["unique_graphs"]:
            raise RuntimeError("torch.compile compiled nothing; use the engine torch")

    def on_probe(self, request: Message) -> Fields:
        start = perf_counter_ns()
        outputs = self._call()
        elapsed, contents = perf_counter_ns() - start, bool(request.integer("contents"))
        arrays = (output.float().cpu().numpy() for output in outputs)
        return {"ns": elapsed, "output": [describe(array, contents) for array in arrays]}


def _call_and_wait(call: Callable[[], Any], wait: Callable[[], None]) -> Any:
    outputs = call()
    wait()
    return outputs


def serve(name: str) -> int:
    return serve_caller(partial(TorchCaller, name))
