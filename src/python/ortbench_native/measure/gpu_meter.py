"""Watches an NVIDIA GPU through NVML, in untimed runs that follow a case's first process."""

from msgspec.structs import replace

from .. import engines
from ..core.text import printable
from ..records import Gpu, MetricValue, Result
from ..workers.protocol import Message
from .meters import Meter
from .side import Side

# The energy counter may move only ten times a second. A case of a few runs does not wait for it.
_ENERGY_WINDOW_NS, _BRIEF_WINDOW_NS, _BRIEF_PROCESS_NS = 600_000_000, 20_000_000, 100_000_000
_THROTTLE_REASONS = {
    0x4: "its power cap",
    0x8: "a hardware slowdown",
    0x20: "heat",
    0x40: "heat",
    0x80: "the power brake",
}


class GpuMeter(Meter):
    def __init__(self) -> None:
        self._gpu: Gpu | None = None
        self._memory_bytes: int | None = None

    def after_timing(self, side: Side) -> None:
        settings = side.case.settings
        device = side.resolver.providers(settings).nvidia_device
        if device is None or self._gpu or engines.find(settings.engine).imports_runtime:
            return
        is_brief = side.case.plan.runs and side.tally.timed_ns < _BRIEF_PROCESS_NS
        ns = _BRIEF_WINDOW_NS if is_brief or settings.streams > 1 else _ENERGY_WINDOW_NS
        request = {"op": "watch_gpu", "device": device, "ns": ns}
        reply = side.worker.ask(request, "watching the GPU", side.worker.block_timeout_s(ns))
        used = {each.integer("pid"): each.integer("bytes") for each in reply.messages("process")}
        own, others = reply.integer("pid"), None
        if own in used:  # in a container, NVML may know processes by other numbers
            self._memory_bytes = used[own] if used[own] >= 0 else None
            others = sum(_parent_of(pid, side) != _parent_of(own, side) for pid in used)
        self._gpu = replace(_gpu_of(reply), other_processes=others)

    def annotate(self, result: Result, side: Side) -> Result:
        found = {}
        if self._memory_bytes:
            found["gpu_memory_bytes"] = MetricValue(value=self._memory_bytes, unit="bytes")
        if self._gpu and self._gpu.power_w and result.latency_ns and result.settings.streams == 1:
            run_ns = result.load.service_mean_ns if result.load else result.latency_ns.mean
            joules = self._gpu.power_w * run_ns / 1e9
            found["energy_j"] = MetricValue(value=joules, unit="J")
            if plan := side.program.generation:
                tokens = plan.request.tokens * plan.request.batch
                found["energy_per_token_j"] = MetricValue(value=joules / tokens, unit="J")
        return replace(result, gpu=self._gpu, metrics=result.metrics | found)


def _parent_of(pid: int, side: Side) -> list[str]:
    """The other sides of a comparison are on the GPU too, and have the same parent."""
    return side.target.read(f"/proc/{pid}/stat").rpartition(")")[2].split()[1:2]


def _gpu_of(reply: Message) -> Gpu:
    def number(name: str) -> int | None:
        return reply.integer(name) if name in reply else None

    bits, milliwatts = number("throttle_bits"), number("milliwatts")
    reasons = dict.fromkeys(text for bit, text in _THROTTLE_REASONS.items() if (bits or 0) & bit)
    return Gpu(
        name=printable(reply.text("name")) if "name" in reply else None,
        driver=printable(reply.text("driver")) if "driver" in reply else None,
        clock_mhz=number("clock_mhz"),
        max_clock_mhz=number("max_clock_mhz"),
        memory_clock_mhz=number("memory_clock_mhz"),
        celsius=number("celsius"),
        power_w=milliwatts and milliwatts / 1000,
        throttled_by=None if bits is None else tuple(reasons),
    )
