"""The engines that run a Hugging Face model in PyTorch: eager, traced or compiled."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import msgspec
import torch

from .. import _core
from ..core.tensors import to_array
from ..models.pretrained import TorchForm
from ..models.torch_model import Positional, load, quantized
from ..workers.protocol import Fields, Message, read_feed
from .requests import RequestHandler
from .values import describe

# TorchScript profiles one run and optimises in the next; neither is a time of the model.
_SETTLING_RUNS = 3


class TorchEngine(RequestHandler):
    """It holds one set of inputs, since a trace and a compilation are for one shape."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._call: Callable[[], Any] = tuple

    def continue_from(self, index: int, /) -> None:
        pass

    def prepare(self) -> Callable[[], object]:
        return self._call

    def finish(self) -> None:
        pass

    def _open(self, request: Message) -> Fields:
        if cores := request.integers("cores"):
            _core.pin_to_cores(cores)
        torch.set_num_threads(request.integer("threads"))
        torch.set_grad_enabled(False)
        torch.backends.cuda.matmul.allow_tf32 = True  # as ONNX Runtime does by default
        self._form = msgspec.json.decode(Path(request.text("model")).read_bytes(), type=TorchForm)
        start = perf_counter_ns()
        model, precision = load(self._form.pretrained), self._form.precision
        if precision.startswith("int8"):
            model = quantized(model, per_channel=precision != "int8")
        self._model = (model.half() if precision == "fp16" else model).to(self._form.device)
        load_ns = perf_counter_ns() - start
        return {"version": str(torch.__version__), "load_ns": load_ns, "pool_threads": 0}

    def _bind(self, request: Message) -> Fields:
        (feeds,) = (list(map(read_feed, each.messages("feed"))) for each in request.messages("set"))
        tensors = [
            torch.tensor(to_array(feed.tensors[0]), device=self._form.device) for feed in feeds
        ]
        if self._form.precision == "fp16":
            tensors = [each.half() if each.is_floating_point() else each for each in tensors]
        module = Positional(self._model, [feed.name for feed in feeds]).eval()
        if self._name == "torchscript":
            module = torch.jit.trace(module, tuple(tensors), check_trace=False)
        elif self._name == "torch2":
            module = torch.compile(module)
        self._call = partial(module, *tensors)
        if self._form.device != "cpu":
            self._call = partial(_call_and_wait, self._call)
        for _ in range(_SETTLING_RUNS * (self._name != "torch")):
            self._call()
        if self._name == "torch2":
            _check_compiled()
        return {}

    def _probe(self, request: Message) -> Fields:
        start = perf_counter_ns()
        outputs = self._call()
        elapsed, contents = perf_counter_ns() - start, bool(request.integer("contents"))
        arrays = (output.float().cpu().numpy() for output in outputs)
        return {"ns": elapsed, "output": [describe(array, contents) for array in arrays]}


def _call_and_wait(call: Callable[[], Any]) -> Any:
    outputs = call()
    torch.cuda.synchronize()
    return outputs


def _check_compiled() -> None:
    """torch.compile runs a model eagerly, without a word, where it is turned off or gives up."""
    if not torch._dynamo.utils.counters["stats"]["unique_graphs"]:
        raise RuntimeError("torch.compile compiled nothing; use the engine torch")
