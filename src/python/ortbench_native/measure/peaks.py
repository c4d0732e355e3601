"""The most that ONNX Runtime's CPU kernels get out of a machine."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import closing, suppress

from ..case import Settings
from ..errors import BenchmarkError
from ..models import yardsticks
from ..models.yardsticks import Yardstick
from ..records import Peak
from ..tensors import Feed, Tensor
from .placement import default_threads
from .targets.target import Target

_BLOCK_NS = 100_000_000
_ROWS_A_THREAD = 256


def measure_peaks(target: Target, settings: Iterable[Settings]) -> tuple[Peak, ...]:
    """One for each number of threads. A machine that cannot run the yardsticks has none."""
    peaks: dict[int, Peak] = {}
    for each in settings:
        plain = Settings(runtime=each.runtime, threads=each.threads, cores=each.cores)
        with suppress(BenchmarkError):
            threads = each.threads or default_threads(target, target.runtime(each.runtime), plain)
            if threads not in peaks:
                peaks[threads] = Peak(
                    threads=threads,
                    gflops_per_s=_best_rate(
                        target, plain, yardsticks.product(_ROWS_A_THREAD * threads)
                    ),
                    gigabytes_per_s=_best_rate(target, plain, yardsticks.stream()),
                )
    return tuple(peaks.values())


def _best_rate(target: Target, settings: Settings, yardstick: Yardstick) -> float:
    """Units of work a nanosecond, in the fastest run: noise only ever slows one."""
    runtime = target.runtime(settings.runtime)
    with closing(target.start(runtime)) as worker:
        worker.open(yardstick.path, runtime.library, settings)
        worker.bind([(Feed("x", (Tensor("float32", yardstick.shape, (-1, 1)),)),)])
        worker.probe()
        worker.reuse(["y"])
        return yardstick.work / int(worker.run_block(1000, _BLOCK_NS, lead_in=1).samples.min())
