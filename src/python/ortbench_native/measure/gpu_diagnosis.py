"""Warnings about what limits a run on a GPU, and about what may have disturbed it."""

from collections.abc import Iterator

from ..core.text import duration, listing, plural
from ..results.records import Notice, Result
from ..results.warnings import warning

_LAUNCH_BOUND_SHARE = 0.8  # of the compute time
# A share of the maximum clock. The power cap is often reported briefly even at full speed.
_THROTTLED_BELOW = 0.95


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
        yield warning("gpu_throttled", clocks=clocks, causes=listing(gpu.throttled_by))
    if gpu.other_processes:
        yield warning(
            "gpu_shared", others=plural(gpu.other_processes, "other process", "other processes")
        )


def _about_limits(result: Result) -> Iterator[Notice]:
    ns = {name: metric.value for name, metric in result.metrics.items()}
    if "compute_ns" not in ns:
        return
    compute, copies = ns["compute_ns"], ns.get("h2d_ns", 0) + ns.get("d2h_ns", 0)
    # If Run waits for the device, as it may when it replays a graph, its time is not just the time
    # to launch the kernels.
    may_wait = result.provider and (result.provider.replays_graph or result.provider.waits_in_run)
    if ns["enqueue_ns"] > _LAUNCH_BOUND_SHARE * compute and not may_wait:
        yield warning("launch_bound", enqueue=duration(ns["enqueue_ns"]), compute=duration(compute))
    if copies >= compute / 2:
        place = "resident" if result.settings.tensors == "pinned" else "pinned"
        yield warning("copy_bound", copies=duration(copies), compute=duration(compute), place=place)
