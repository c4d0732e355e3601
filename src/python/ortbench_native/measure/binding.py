"""How a case's tensors reach its device."""

from typing import NamedTuple

from .. import engines
from ..core.case import Case, Settings
from ..core.errors import UsageError
from ..engines.loader import Accelerator
from ..workers.protocol import Fields
from ..workloads.program import Program


class Binding(NamedTuple):
    """Says how tensors are bound. By default, ONNX Runtime places them and makes the copies."""

    captures: bool = False
    cuda_device: int | None = None  # set if the session runs on a CUDA stream that we create
    has_fixed_buffers: bool = False

    def stream_fields(self) -> Fields:
        return {} if self.cuda_device is None else {"cuda_stream": self.cuda_device}

    def bind_fields(self, settings: Settings) -> Fields:
        if not self.has_fixed_buffers:
            refuse_fixed_buffers(settings, "this command")
            return {}
        buffers = {"pinned": settings.tensors == "pinned", "flush_l2": settings.flush_l2}
        return {"fixed": buffers | {"graph": self.captures}}


def _flags_needing_our_stream(settings: Settings) -> list[str]:
    given = {"--tensors pinned": settings.tensors == "pinned", "--flush-l2 on": settings.flush_l2}
    return [flag for flag, is_given in given.items() if is_given]


def refuse_fixed_buffers(settings: Settings, obstacle: str) -> None:
    flags = ["--graph on"] if settings.graph else _flags_needing_our_stream(settings)
    if flags:
        raise UsageError(f"{flags[0]} does not work with {obstacle}; leave the flag out")


def check_accelerator(settings: Settings, accelerator: Accelerator) -> None:
    if settings.graph and not accelerator.can_capture:
        raise UsageError(f"{accelerator.name} cannot capture a graph; use cuda, tensorrt or webgpu")
    flags = _flags_needing_our_stream(settings)
    if flags and not accelerator.takes_our_stream:
        raise UsageError(f"{flags[0]} needs the built-in provider cuda or tensorrt; leave it out")


def binding_for(case: Case, program: Program, accelerator: Accelerator | None) -> Binding:
    settings = case.settings
    if accelerator is None:
        return Binding()
    if obstacle := _fixed_buffer_obstacle(settings, program):
        refuse_fixed_buffers(settings, obstacle)
        return Binding()
    captures = accelerator.captures_by_default if settings.graph is None else settings.graph
    if captures and accelerator.keeps_one_graph and len(program.first_of_each_shape()) > 1:
        raise UsageError(
            f"{accelerator.name} keeps one graph, and the data has several shapes; give --graph off"
        )
    has_fixed_buffers = captures or accelerator.takes_our_stream
    return Binding(captures, _stream_device(accelerator), has_fixed_buffers)


def _stream_device(accelerator: Accelerator | None) -> int | None:
    return accelerator.nvidia_device if accelerator and accelerator.takes_our_stream else None


def generation_binding(settings: Settings, accelerator: Accelerator | None) -> Binding:
    """Returns the binding for a generation.

    With resident tensors, our CUDA stream copies back only the row of logits that is needed to
    choose the next token.
    """
    is_resident = settings.tensors == "resident"
    return Binding(cuda_device=_stream_device(accelerator) if is_resident else None)


def replay_binding(settings: Settings, accelerator: Accelerator | None) -> Binding:
    """Returns the binding for a recording in which a model with these settings captures a graph."""
    if settings.streams > 1:
        raise UsageError(
            "a captured graph has one caller; leave out --streams, or give --graph off"
        )
    if flags := _flags_needing_our_stream(settings):
        raise UsageError(f"{flags[0]} does not work with a recording; leave the flag out")
    return Binding(True, _stream_device(accelerator), has_fixed_buffers=True)


def _fixed_buffer_obstacle(settings: Settings, program: Program) -> str | None:
    """Returns the reason why a case cannot use fixed buffers, or None if it can."""
    if program.feedback:
        return "state that is fed back (see --no-feedback)"
    if settings.streams > 1:
        return "several --streams"
    if not engines.find(settings.engine).has_native_worker:
        return f"the {settings.engine} engine"
    for port in (*program.inputs, *program.outputs):
        if port.kind != "tensor" or port.dtype == "string" or port.optional:
            return f"'{port.name}', which is no plain tensor of numbers"
    return None
