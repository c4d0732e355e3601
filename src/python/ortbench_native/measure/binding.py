"""How a case's tensors reach its device."""

from typing import NamedTuple

from .. import engines
from ..core.case import Case, Settings
from ..core.errors import UsageError
from ..core.provider_names import CAPTURING_BY_DEFAULT, GRAPH_OPTIONS
from ..providers.plan import ProviderPlan
from ..workers.protocol import Fields
from ..workloads.program import Program


class Binding(NamedTuple):
    """By default, ONNX Runtime places the tensors and makes the copies."""

    captures: bool = False
    cuda_device: int | None = None  # where the session works on a stream of ours
    has_fixed_buffers: bool = False

    def stream_fields(self) -> Fields:
        return {} if self.cuda_device is None else {"cuda_stream": self.cuda_device}

    def bind_fields(self, settings: Settings) -> Fields:
        if not self.has_fixed_buffers:
            refuse_fixed_buffers(settings, "this command")
            return {}
        manner = {"pinned": settings.tensors == "pinned", "flush_l2": settings.flush_l2}
        return {"fixed": manner | {"graph": self.captures}}


def _flags_needing_our_stream(settings: Settings) -> list[str]:
    given = {"--tensors pinned": settings.tensors == "pinned", "--flush-l2 on": settings.flush_l2}
    return [flag for flag, is_given in given.items() if is_given]


def refuse_fixed_buffers(settings: Settings, obstacle: str) -> None:
    for flag in ["--graph on"] if settings.graph else _flags_needing_our_stream(settings):
        raise UsageError(f"{flag} does not work with {obstacle}; leave the flag out")


def check_provider(settings: Settings, plan: ProviderPlan) -> None:
    if settings.graph and plan.name not in GRAPH_OPTIONS:
        raise UsageError(f"{plan.name} cannot capture a graph; use cuda, tensorrt or webgpu")
    for flag in [] if plan.takes_our_stream else _flags_needing_our_stream(settings):
        raise UsageError(f"{flag} needs the built-in provider cuda or tensorrt; leave it out")


def binding_for(case: Case, program: Program, plan: ProviderPlan) -> Binding:
    settings = case.settings
    if not plan.choices:
        return Binding()
    if obstacle := _obstacle(settings, program):
        refuse_fixed_buffers(settings, obstacle)
        return Binding()
    captures = plan.name in CAPTURING_BY_DEFAULT if settings.graph is None else settings.graph
    if captures and plan.name == "tensorrt" and len(program.first_of_each_shape()) > 1:
        raise UsageError(
            "TensorRT keeps one graph, and the data has several shapes; give --graph off"
        )
    return Binding(captures, _stream_device(plan), captures or plan.takes_our_stream)


def _stream_device(plan: ProviderPlan) -> int | None:
    return plan.nvidia_device if plan.takes_our_stream else None


def generation_binding(settings: Settings, plan: ProviderPlan) -> Binding:
    """Our stream reads back the one row of logits that a choice needs."""
    return Binding(cuda_device=_stream_device(plan) if settings.tensors == "resident" else None)


def replay_binding(settings: Settings, plan: ProviderPlan) -> Binding:
    """For a recording in which a model with these settings captures a graph."""
    if settings.streams > 1:
        raise UsageError(
            "a captured graph has one caller; leave out --streams, or give --graph off"
        )
    if flags := _flags_needing_our_stream(settings):
        raise UsageError(f"{flags[0]} does not work with a recording; leave the flag out")
    return Binding(True, _stream_device(plan), has_fixed_buffers=True)


def _obstacle(settings: Settings, program: Program) -> str | None:
    """What keeps a case from running over fixed buffers."""
    step, *others = program.steps
    if others or step.repeat > 1 or program.generation:
        return "a program of several calls"
    if step.feedback:
        return "state that is fed back (see --no-feedback)"
    if settings.streams > 1:
        return "several --streams"
    if engines.find(settings.engine).imports_runtime:
        return f"the {settings.engine} engine"
    for port in (*program.inputs, *program.outputs):
        if port.kind != "tensor" or port.dtype == "string" or port.optional:
            return f"'{port.name}', which is no plain tensor of numbers"
    return None
