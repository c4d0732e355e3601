"""A Hugging Face model in PyTorch, as the transformers benchmark calls it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import msgspec
import torch

from ...core.tensors import Port
from ...models import torch_model
from ...models.pretrained import Pretrained
from ...workers.protocol import Message
from . import COMPILED_PRETRAINED, EAGER, TRACED

# TorchScript profiles one run and optimises during the next, so the first runs are not timed.
_WARM_UP_RUNS = 3
_MODES = {EAGER: "eager", TRACED: "traced", COMPILED_PRETRAINED: "compiled"}


class PretrainedModel:
    """It takes one set of inputs, since tracing and compiling are specific to a shape."""

    inputs: Sequence[Port] = ()  # the suite knows both from the model's configuration
    outputs: Sequence[Port] = ()

    def __init__(self, engine: str, request: Message) -> None:
        torch.backends.cuda.matmul.allow_tf32 = True  # as ONNX Runtime does by default
        self._engine, self.mode = engine, _MODES[engine]
        self._precision, self._device = request.text("precision"), request.text("device")
        model = torch_model.load(msgspec.json.decode(request.view("pretrained"), type=Pretrained))
        if self._precision.startswith("int8"):
            model = torch_model.quantized(model, per_channel=self._precision != "int8")
        self._model = (model.half() if self._precision == "fp16" else model).to(self._device)

    def call_for(self, arrays: Mapping[str, Any]) -> Callable[[], Any]:
        tensors = [each.to(self._device) for each in arrays.values()]
        if self._precision == "fp16":
            tensors = [each.half() if each.is_floating_point() else each for each in tensors]
        module = torch_model.Positional(self._model, list(arrays)).eval()
        if self._engine == TRACED:
            module = torch.jit.trace(module, tuple(tensors), check_trace=False)
        elif self._engine == COMPILED_PRETRAINED:
            torch._dynamo.reset()  # otherwise a second shape would be compiled as dynamic
            torch._dynamo.utils.counters.clear()
            module = torch.compile(module)
        call = partial(module, *tensors)
        if self._device == "cpu":
            return call
        return partial(_call_and_wait, call, torch.cuda.synchronize)

    def compile(self, calls: Sequence[Callable[[], Any]]) -> int:
        """Warms up a traced or compiled model. That is not load time in this suite."""
        if self._engine != EAGER:
            for _ in range(_WARM_UP_RUNS):
                calls[0]()
        # torch.compile silently runs a model eagerly if it is turned off or cannot compile it.
        is_compiled = self._engine == COMPILED_PRETRAINED
        if is_compiled and not torch._dynamo.utils.counters["stats"]["unique_graphs"]:
            raise RuntimeError("torch.compile compiled nothing; use the engine torch")
        return 0

    def tensors_of(self, outputs: Any) -> list[Any]:
        return [output.float() for output in outputs]


def _call_and_wait(call: Callable[[], Any], wait: Callable[[], None]) -> Any:
    outputs = call()
    wait()
    return outputs
