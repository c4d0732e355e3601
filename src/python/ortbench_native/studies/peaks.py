"""The most that ONNX Runtime's CPU kernels get out of a machine."""

from collections.abc import Iterable
from contextlib import suppress

from ..core.case import Case, Plan, Settings, Workload
from ..core.errors import BenchmarkError
from ..models import yardsticks
from ..models.yardsticks import Yardstick
from ..providers.placement import default_threads
from ..records import Peak
from ..targets.target import Target
from .study import Study

_PLAN = Plan(duration=0.1, processes=1, warmup=1)
_ROWS_A_THREAD = 256


def measure_peaks(target: Target, settings: Iterable[Settings]) -> tuple[Peak, ...]:
    """The best of any runtime, for each number of threads that can run the yardsticks."""
    if target.is_cluster:
        return ()  # no one host's would hold for the rest
    rates: dict[int, list[list[float]]] = {}
    for runtime, asked, cores in dict.fromkeys((s.runtime, s.threads, s.cores) for s in settings):
        plain = Settings(runtime=runtime, threads=asked, cores=cores)
        with suppress(BenchmarkError):
            threads = asked or default_threads(target, target.runtime(runtime), plain)
            used = [yardsticks.product(_ROWS_A_THREAD * threads), yardsticks.stream()]
            found = [_best_rate(target, plain, yardstick) for yardstick in used]
            rates.setdefault(threads, []).append(found)
    return tuple(
        Peak(
            threads=threads,
            gflops_per_s=best[0],
            gigabytes_per_s=best[1],
        )
        for threads, rows in rates.items()
        for best in [list(map(max, zip(*rows, strict=True)))]
    )


def _best_rate(target: Target, settings: Settings, yardstick: Yardstick) -> float:
    """Units of work per nanosecond, in the fastest run: noise only ever slows one."""
    workload = Workload(model=str(yardstick.path), shapes={"x": yardstick.shape})
    result = Study(target).run_alone(Case(workload, settings, _PLAN))
    if result.error or result.latency_ns is None:
        raise BenchmarkError(result.error or "")
    return yardstick.work / result.latency_ns.min
