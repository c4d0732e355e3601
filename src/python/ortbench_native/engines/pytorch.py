"""The engines that run a Hugging Face model in PyTorch: eager, traced or compiled."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import msgspec

from .. import _core
from ..core.tensors import to_array
from ..workers.protocol import Fields, Message
from . import PYTORCH
from .engine import Engine
from .python_loop import PythonCaller, describe, sets_of_only_step

# TorchScript profiles one run and optimises in the next; neither is a time of the model.
_SETTLING_RUNS = 3
_SLOW_IMPORTS = ("torch", "transformers.modeling_utils", "transformers.models.auto.modeling_auto")


class TorchCaller(PythonCaller):
    """It holds one set of inputs, since a trace and a compilation are for one shape."""

    def __init__(self, name: str) -> None:
        # These are slow to import, and only a worker needs them.
        import torch

        from ..models import torch_model

        self._name, self._torch, self._models = name, torch, torch_model
        self._call: Callable[[], Any] = tuple

    def prepare(self) -> Callable[[], object]:
        return self._call

    def on_open(self, request: Message) -> Fields:
        from ..models.pretrained import TorchForm

        torch = self._torch
        if cores := request.integers("cores"):
            _core.pin_to_cores(cores)
        torch.set_num_threads(request.integer("threads"))
        torch.set_grad_enabled(False)
        torch.backends.cuda.matmul.allow_tf32 = True  # as ONNX Runtime does by default
        self._form = msgspec.json.decode(Path(request.text("model")).read_bytes(), type=TorchForm)
        start = perf_counter_ns()
        model, precision = self._models.load(self._form.pretrained), self._form.precision
        if precision.startswith("int8"):
            model = self._models.quantized(model, per_channel=precision != "int8")
        self._model = (model.half() if precision == "fp16" else model).to(self._form.device)
        load_ns = perf_counter_ns() - start
        return {"version": str(torch.__version__), "load_ns": load_ns, "pool_threads": 0}

    def on_bind(self, request: Message) -> None:
        torch, (feeds,) = self._torch, sets_of_only_step(request)
        tensors = [
            torch.tensor(to_array(feed.tensors[0]), device=self._form.device) for feed in feeds
        ]
        if self._form.precision == "fp16":
            tensors = [each.half() if each.is_floating_point() else each for each in tensors]
        module = self._models.Positional(self._model, [feed.name for feed in feeds]).eval()
        if self._name == "torchscript":
            module = torch.jit.trace(module, tuple(tensors), check_trace=False)
        elif self._name == "torch2":
            torch._dynamo.reset()  # or a second shape would be compiled as a dynamic one
            torch._dynamo.utils.counters.clear()
            module = torch.compile(module)
        self._call = partial(module, *tensors)
        if self._form.device != "cpu":
            self._call = partial(_call_and_wait, self._call, torch.cuda.synchronize)
        if self._name != "torch":
            for _ in range(_SETTLING_RUNS):
                self._call()
        # torch.compile runs a model eagerly, without a word, where it is turned off or gives up.
        if self._name == "torch2" and not torch._dynamo.utils.counters["stats"]["unique_graphs"]:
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


ENGINES = [
    Engine(
        name,
        name,
        partial(TorchCaller, name),
        "PyTorch",
        "torch",
        reuses_outputs=False,
        slow_imports=_SLOW_IMPORTS,
    )
    for name in PYTORCH
]
