"""The most that ONNX Runtime's CPU kernels get out of a machine."""

from collections.abc import Iterable
from contextlib import closing, suppress

from ..core.case import Settings
from ..core.errors import BenchmarkError
from ..core.tensors import Feed, Tensor
from ..models import yardsticks
from ..models.yardsticks import Yardstick
from ..providers.placement import default_threads
from ..records import Peak
from ..targets.target import Target

_BLOCK_NS = 100_000_000
_ROWS_A_THREAD = 256


def measure_peaks(target: Target, settings: Iterable[Settings]) -> tuple[Peak, ...]:
    """The best of any runtime, for each number of threads that can run the yardsticks."""
    if target.is_cluster:
        return ()  # no one host's would hold for the rest
    rates: dict[int, list[tuple[float, float]]] = {}
    for runtime, asked, cores in dict.fromkeys((s.runtime, s.threads, s.cores) for s in settings):
        plain = Settings(runtime=runtime, threads=asked, cores=cores)
        with suppress(BenchmarkError):
            threads = asked or default_threads(target, target.runtime(runtime), plain)
            work, bytes_moved = yardsticks.product(_ROWS_A_THREAD * threads), yardsticks.stream()
            found = _best_rate(target, plain, work), _best_rate(target, plain, bytes_moved)
            rates.setdefault(threads, []).append(found)
    return tuple(
        Peak(threads=threads, gflops_per_s=max(speeds), gigabytes_per_s=max(bandwidths))
        for threads, pairs in rates.items()
        for speeds, bandwidths in [zip(*pairs, strict=True)]
    )


def _best_rate(target: Target, settings: Settings, yardstick: Yardstick) -> float:
    """Units of work a nanosecond, in the fastest run: noise only ever slows one."""
    runtime = target.runtime(settings.runtime)
    with closing(target.start(runtime)) as worker:
        worker.open(yardstick.path, runtime.library, settings)
        worker.bind([(Feed("x", (Tensor("float32", yardstick.shape, (-1, 1)),)),)])
        worker.probe()
        worker.reuse(["y"])
        return yardstick.work / min(worker.run_block(1000, _BLOCK_NS, lead_in=1).samples)
