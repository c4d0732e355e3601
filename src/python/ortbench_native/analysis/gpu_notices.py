"""What limits a run on a GPU, and what may have disturbed it."""

from collections.abc import Iterator

from ..core.provider_names import is_gpu
from ..core.text import duration, listing, plural
from ..records import Notice, Provider, Result

_BOUND_BY_LAUNCHES_FROM = 0.8  # of the compute time
_THROTTLED_BELOW = 0.95  # of the top clock; the power cap often shows for a moment at full speed
# A GPU provider leaves these to the CPU when they work on shapes, which no pool shares out.
_SHAPE_OPERATORS = frozenset({
    "Add", "Cast", "Concat", "ConstantOfShape", "Div", "Equal", "Expand", "Gather", "Mul", "Range",
    "Reshape", "Shape", "Slice", "Split", "Squeeze", "Sub", "Unsqueeze", "Where",
})  # fmt: skip


def has_only_shapes_on_cpu(provider: Provider) -> bool:
    """Shape arithmetic belongs on the CPU, and reads nothing from the device."""
    reads_device = "MemcpyToHost" in provider.copy_nodes
    return not reads_device and _SHAPE_OPERATORS.issuperset(provider.cpu_operators)


def has_idle_pool(result: Result) -> bool:
    provider = result.provider
    if provider is None or not provider.nodes:
        return False
    return is_gpu(provider.name) and _SHAPE_OPERATORS.issuperset(provider.cpu_operators)


def about_gpu(result: Result) -> Iterator[Notice]:
    yield from _about_limits(result)
    if (gpu := result.gpu) is None:
        return
    is_slowed = (gpu.clock_mhz or 0) < _THROTTLED_BELOW * (gpu.max_clock_mhz or 1)
    if gpu.throttled_by and is_slowed:
        clocks = (
            f" to {gpu.clock_mhz:,} of {gpu.max_clock_mhz:,} MHz"
            if gpu.max_clock_mhz and gpu.clock_mhz
            else ""
        )
        yield Notice(
            "gpu_throttled",
            f"the GPU was slowed{clocks} by {listing(gpu.throttled_by)}; give --cooldown, or lock "
            "its clock with nvidia-smi for steady times",
        )
    if gpu.other_processes:
        yield Notice(
            "gpu_shared",
            f"{plural(gpu.other_processes, 'other process', 'other processes')} had the GPU open, "
            "which may add to its times and its energy; stop them, or choose another device_id",
        )


def _about_limits(result: Result) -> Iterator[Notice]:
    ns = {name: metric.value for name, metric in result.metrics.items()}
    if "compute_ns" not in ns:
        return
    compute, copies = ns["compute_ns"], ns.get("h2d_ns", 0) + ns.get("d2h_ns", 0)
    # Where Run waits for the device, as it may in a replay, its time is not that of launching.
    may_wait = result.provider and (result.provider.replays_graph or result.provider.waits_in_run)
    if ns["enqueue_ns"] > _BOUND_BY_LAUNCHES_FROM * compute and not may_wait:
        yield Notice(
            "launch_bound",
            f"enqueueing takes {duration(ns['enqueue_ns'])} beside {duration(compute)} of compute, "
            "so the GPU waits for the host to launch kernels; try --graph on, or a larger batch",
        )
    if copies >= compute / 2:
        flag = "resident" if result.settings.tensors == "pinned" else "pinned"
        yield Notice(
            "copy_bound",
            f"copies take {duration(copies)} beside {duration(compute)} of compute; "
            f"try --tensors {flag}",
        )
