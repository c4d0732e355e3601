"""The ratio of two results' statistics, with its uncertainty across their processes."""

import math
from collections.abc import Sequence
from statistics import fmean, median_low

from ..core import metrics
from ..core.case import Case
from ..core.errors import UsageError
from ..core.metrics import MAX_RATE, METRICS, PROCESS_METRICS, is_of_blocks, named
from ..results.records import PERCENTILES, Process, Result
from .intervals import Estimate, t_critical, trimmed_mean

# Every comparison also has these, since they cost no further measuring.
ALWAYS_COMPARED = metrics.PEAK_MEMORY.name, metrics.LOAD.name


def metric_named(text: object, flag: str = "--metric") -> str:
    """Checks the name that a user gave for what to compare."""
    name = str(text).strip().lower().replace(".", "")
    name = "median" if name == "p50" else name
    known = [
        "median",
        "mean",
        *list(PERCENTILES)[1:],
        *(each.name for each in (*PROCESS_METRICS, *METRICS)),
    ]
    if name not in known:
        raise UsageError(f"{flag}: needs one of {', '.join(known)}, not '{text}'")
    return next((each.follows for each in METRICS if each.name == name and each.follows), name)


def check_metric(name: str | None, cases: Sequence[Case], flag: str = "--metric") -> None:
    """Refuses, before anything is measured, a metric that these cases cannot be compared by."""
    metric = named(name) if name else None
    if metric is None:
        return
    problem = None
    if metric.needs == "saved results":
        problem = "is measured once for a whole case; save both sides with 'run', and compare those"
    elif metric.needs == "device" and any(case.settings.provider == "cpu" for case in cases):
        problem = "is not measured on the CPU; give every side a --provider, or leave it out"
    elif metric.needs == "pause" and not all(case.settings.pause for case in cases):
        problem = "is measured in pauses; give every side a --pause"
    elif metric.needs == "generation":
        generations = [case.workload.generation for case in cases]
        if not all(generations):
            problem = "is a figure of token generation; use 'ortbench generate'"
        elif name == "encoder_ns" and not all("encoder" in c.workload.companions for c in cases):
            problem = "needs models with an encoder; give another metric"
        elif "step" in metric.name and any(each and each.tokens == 1 for each in generations):
            problem = "needs a step after the first token; raise --tokens"
    if problem:
        raise UsageError(f"{flag} {name} {problem}")


def phases_of(tokens: int) -> tuple[str, ...]:
    """Returns the metrics by which generations of this many tokens are compared."""
    return ("ttft_ns", "decode_step_ns") if tokens > 1 else ("ttft_ns",)


def usual_metric(data_sets: int) -> str:
    """Returns the default metric. With several data sets, a median would reflect only one."""
    return "mean" if data_sets > 1 else "median"


def metrics_of(result: Result) -> tuple[str, ...]:
    """Returns the metrics by which a saved row is compared by default."""
    if result.generation:
        return phases_of(result.generation.tokens)
    return (MAX_RATE.name if MAX_RATE.name in result.metrics else usual_metric(result.data_sets),)


def is_from_blocks(metric: str, data_sets: int) -> bool:
    """Returns whether the metric can be compared block by block.

    A short block usually misses the rare slow runs, so a mean or a tail needs all the samples.
    """
    if metric == "median":
        return data_sets <= 1
    return metric != "mean" and is_of_blocks(metric)


def process_values(result: Result, metric: str) -> Sequence[int]:
    """Returns each process's value of a metric that a process has once."""
    if not metrics.is_memory(metric):
        return [value for each in result.processes if (value := getattr(each, metric))]
    if result.memory:
        return result.memory.peaks if metric == metrics.PEAK_MEMORY.name else result.memory.kept
    # A timed process's peak is the model's own only if the process held no data.
    if metric == metrics.KEPT_MEMORY.name or result.data_sets or result.recording:
        return []
    return [each.peak_memory_bytes for each in result.processes]


def process_count(result: Result, metric: str) -> int:
    is_own = metrics.is_of_processes(metric)
    return len(process_values(result, metric) if is_own else result.processes)


def statistic_of(result: Result, metric: str) -> float | None:
    if metrics.is_of_processes(metric):
        return median_low(values) if (values := process_values(result, metric)) else None
    if metric in result.metrics:
        return result.metrics[metric].value
    found: float | None = getattr(result.latency_ns, "p50" if metric == "median" else metric, None)
    return found


def log_ratio(baseline: Result, candidate: Result, metric: str, is_paired: bool) -> Estimate:
    """Estimates log(candidate / baseline). `is_paired` means that they ran in the same rounds."""
    if metric == "mean" and is_paired and len(baseline.processes) == len(candidate.processes):
        pairs = zip(_leave_one_out_means(baseline), _leave_one_out_means(candidate), strict=True)
        centre = _log_of(candidate, metric) - _log_of(baseline, metric)
        return _jackknife(centre, [other - one for one, other in pairs])
    return difference(_estimate(baseline, metric), _estimate(candidate, metric))


def difference(one: Estimate, other: Estimate) -> Estimate:
    """Returns Welch's estimate of `other - one`, with separate errors below and above."""
    centre = other.centre - one.centre
    if not one.freedom or not other.freedom:
        return Estimate(centre, math.inf, 0)
    errors = [max(side.standard_error, side.error_above) for side in (one, other)]
    spread = errors[0] ** 4 / one.freedom + errors[1] ** 4 / other.freedom
    freedom = int(math.hypot(*errors) ** 4 / spread) if spread else one.freedom
    below = math.hypot(other.standard_error, one.error_above)
    above = math.hypot(other.error_above, one.standard_error)
    return Estimate(centre, below, max(freedom, 1), above)


def _estimate(result: Result, metric: str) -> Estimate:
    """Estimates the logarithm of the statistic."""
    if metric == "median" and result.data_sets <= 1:
        return trimmed_mean([math.log(process.median_ns) for process in result.processes])
    if metrics.is_of_processes(metric):
        return trimmed_mean(list(map(math.log, process_values(result, metric))))
    centre, freedom = _log_of(result, metric), len(result.processes) - 1
    if metric == "mean":
        return _jackknife(centre, _leave_one_out_means(result))
    interval: tuple[float, float] | None
    if metric in result.metrics:
        interval = result.metrics[metric].interval
    else:
        interval = result.percentile_intervals.get("p50" if metric == "median" else metric)
    if interval is None or interval[0] <= 0 or freedom < 1:
        return Estimate(centre, math.inf, 0)
    below, above = (abs(math.log(end) - centre) / t_critical(0.05, freedom) for end in interval)
    return Estimate(centre, below, freedom, above)


def _log_of(result: Result, metric: str) -> float:
    return math.log(statistic_of(result, metric) or 1)


def _total_ns(process: Process) -> float:
    """Returns a process's total time. Older files have no mean, so the median is used instead."""
    return (process.mean_ns or process.median_ns) * max(process.runs, 1)


def _leave_one_out_means(result: Result) -> list[float]:
    """Returns the logarithm of the mean with each process left out in turn."""
    processes = result.processes
    if len(processes) < 2:
        return [0.0]
    total, runs = sum(map(_total_ns, processes)), sum(max(each.runs, 1) for each in processes)
    return [math.log((total - _total_ns(each)) / (runs - max(each.runs, 1))) for each in processes]


def _jackknife(centre: float, left_out: Sequence[float]) -> Estimate:
    freedom, middle = len(left_out) - 1, fmean(left_out)
    squared_error = freedom * fmean((value - middle) ** 2 for value in left_out)
    return Estimate(centre, math.sqrt(squared_error) if freedom else math.inf, freedom)
