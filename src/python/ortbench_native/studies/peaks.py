"""Measures the peak arithmetic rate and memory bandwidth of ONNX Runtime's CPU kernels."""

from collections.abc import Iterable
from contextlib import suppress

from ..core.case import Case, Plan, Settings, Workload
from ..core.errors import BenchmarkError
from ..measure.resolve import Resolver
from ..measure.scheduler import Scheduler
from ..models import peak_models
from ..models.peak_models import PeakModel
from ..results.records import Peak
from ..targets.cluster import Cluster
from ..targets.target import Target

_PLAN = Plan(duration=0.1, processes=1, warmup=1)
_ROWS_PER_THREAD = 256


def measure_peaks(target: Target, settings: Iterable[Settings]) -> tuple[Peak, ...]:
    """Returns one peak for each thread count, which is the best over all the given runtimes.

    Settings with which the peak models fail to run are skipped.
    """
    if isinstance(target, Cluster):
        return ()  # one host's peaks would not apply to the other hosts
    rates: dict[int, list[list[float]]] = {}
    for runtime, asked, cores in dict.fromkeys((s.runtime, s.threads, s.cores) for s in settings):
        plain = Settings(runtime=runtime, threads=asked, cores=cores)
        with suppress(BenchmarkError):
            threads = asked or Resolver(target).loader(plain).default_threads(plain)
            models = [peak_models.product(_ROWS_PER_THREAD * threads), peak_models.stream()]
            found = [_best_rate(target, plain, model) for model in models]
            rates.setdefault(threads, []).append(found)
    peaks = []
    for threads, rows in rates.items():
        gflops, gigabytes = map(max, zip(*rows, strict=True))
        peaks.append(Peak(threads=threads, gflops_per_s=gflops, gigabytes_per_s=gigabytes))
    return tuple(peaks)


def _best_rate(target: Target, settings: Settings, model: PeakModel) -> float:
    """Returns the work per nanosecond of the fastest run, since noise can only slow a run down."""
    workload = Workload(model=str(model.path), shapes={"x": model.shape})
    result = Scheduler(target).run_alone(Case(workload, settings, _PLAN))
    if result.error or result.latency_ns is None:
        raise BenchmarkError(result.error or "")
    return model.work / result.latency_ns.min
