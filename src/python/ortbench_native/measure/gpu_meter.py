"""Watches an NVIDIA GPU through NVML, in untimed runs that follow a case's first process."""

from msgspec.structs import replace

from .. import engines
from ..core.text import printable
from ..results.records import Gpu, MetricValue, Result
from ..workers.protocol import Message
from .meters import Meter
from .side import Side

# The energy counter may update only ten times a second, so it needs a long window. A case with only
# a few runs gets a brief window instead.
_ENERGY_WINDOW_NS = 600_000_000
_BRIEF_WINDOW_NS = 20_000_000
_BRIEF_PROCESS_NS = 100_000_000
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
        accelerator = side.loader.accelerator(settings)
        device = accelerator.nvidia_device if accelerator else None
        if device is None or self._gpu or not engines.find(settings.engine).has_native_worker:
            return
        is_brief = side.case.plan.runs and side.tally.timed_ns < _BRIEF_PROCESS_NS
        ns = _BRIEF_WINDOW_NS if is_brief or settings.streams > 1 else _ENERGY_WINDOW_NS
        request = {"op": "watch_gpu", "device": device, "ns": ns}
        reply = side.worker.ask(request, "watching the GPU", side.worker.block_timeout_s(ns))
        bytes_by_pid = {
            each.integer("pid"): each.integer("bytes") for each in reply.messages("process")
        }
        worker_pid, others = reply.integer("pid"), None
        if worker_pid in bytes_by_pid:  # inside a container, NVML may report different process ids
            self._memory_bytes = bytes_by_pid[worker_pid] if bytes_by_pid[worker_pid] >= 0 else None
            others = sum(
                _parent_of(pid, side) != _parent_of(worker_pid, side) for pid in bytes_by_pid
            )
        self._gpu = replace(_gpu_of(reply), other_processes=others)

    def annotate(self, result: Result, side: Side) -> Result:
        metrics = {}
        if self._memory_bytes:
            metrics["gpu_memory_bytes"] = MetricValue(value=self._memory_bytes, unit="bytes")
        if self._gpu and self._gpu.power_w and result.latency_ns and result.settings.streams == 1:
            run_ns = result.load.service_mean_ns if result.load else result.latency_ns.mean
            joules = self._gpu.power_w * run_ns / 1e9
            metrics["energy_j"] = MetricValue(value=joules, unit="J")
            if plan := side.program.generation:
                tokens = plan.request.tokens * plan.request.batch
                metrics["energy_per_token_j"] = MetricValue(value=joules / tokens, unit="J")
        return replace(result, gpu=self._gpu, metrics=result.metrics | metrics)


def _parent_of(pid: int, side: Side) -> list[str]:
    """Returns the id of a process's parent as a list of one item, or empty if it is unknown.

    The other sides of a comparison use the GPU too, and are recognised by having the same parent.
    """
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
