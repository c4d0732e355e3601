"""Turns a side's measurements into its result."""

from datetime import datetime, timezone
from statistics import median
from typing import Any

from msgspec.structs import asdict, replace

from .. import engines
from ..core import metrics
from ..core.case import Case
from ..core.errors import BenchmarkError
from ..core.keys import case_key
from ..core.text import printable
from ..results.records import Conditions, Load, MetricValue, Result, Runtime, SuiteWorkload
from ..stats.distribution import unsupported_percentiles
from ..stats.generation import rate_of, real_time_factor
from ..stats.intervals import mean_interval, median_precision
from . import diagnosis
from .group import Group
from .inputs import describe_inputs
from .side import ModelReplaced, Side

_OVERLOAD_UTILISATION = 0.98


def bare_result(row_id: str, case: Case, error: BenchmarkError | None) -> Result:
    """Returns a row that describes the case, and has no measurements."""
    model, data = printable(case.workload.model), case.workload.data
    workload = SuiteWorkload(**asdict(case.workload))
    if workload.generation:
        companions = {role: printable(name) for role, name in workload.companions.items()}
        workload = replace(workload, generation=replace(workload.generation, companions=companions))
    return Result(
        id=row_id,
        key=case_key(case),
        model=model,
        engine=case.settings.engine,
        status="failed" if error else "ok",
        error=str(error) if error else None,
        workload=replace(workload, model=model, data=data and printable(data)),
        settings=case.settings,
        plan=case.plan,
        date=datetime.now(timezone.utc).isoformat(timespec="microseconds"),
    )


def results_of(group: Group) -> dict[Side, Result]:
    """Returns each side's result. A side that was stopped before it was timed has none."""
    sides = (side for side in group.sides if side.error or side.tally.samples.count)
    return {side: _result_of(side, group) for side in sides}


def _result_of(side: Side, group: Group) -> Result:
    case, loader, environment = side.case, side.loader, side.target.environment
    other_cores = group.busy.other_cores
    result = replace(
        bare_result(group.id_of(side), case, side.error),
        host=environment.host if environment.target else None,
        provider=loader.provider(case),
        cores=side.cores or side.target.inherited_cores,
        stop_reason=side.stop_reason,
        other_cores=other_cores and min(other_cores, environment.logical_cores),
    )
    if result.provider and side.binding.captures:
        result = replace(result, provider=replace(result.provider, replays_graph=True))
    if side.session:
        library = printable(loader.library(case.settings))
        result = replace(
            result,
            runtime=Runtime(side.session.version, library, dict(side.session.used)),
            threads=loader.threads(case.settings) or side.session.threads,
            clock_ns=side.session.clock_ns,
        )
    if side.check:
        result = replace(
            result, **_program_fields(side), **_figures(side, _max_busy_cores(result, side))
        )
    if case.workload.chunk and result.latency_ns:
        result = replace(
            result, metrics=result.metrics | _real_time_metrics(result, case.workload.chunk)
        )
    for meter in side.meters:
        result = meter.annotate(result, side)
    if any(throttling := group.busy.throttling):
        conditions = replace(
            result.conditions or Conditions(),
            quota_throttled_ns=throttling.quota_ns,
            thermal_throttle_events=throttling.thermal_events,
        )
        result = replace(result, conditions=conditions)
    warnings = list(side.check.notices.values()) if side.check else []
    if not side.is_steady:
        warnings.append(diagnosis.NOT_STEADY)
    if not side.error:
        warnings += diagnosis.about_result(result, environment, result.other_cores)
        warnings += diagnosis.about_slow_spell(side.slowdown())
    return replace(result, warnings=tuple(warnings))


def _program_fields(side: Side) -> dict[str, Any]:
    assert side.check is not None
    program, batches = side.program, set(side.program.batches)
    is_replaced, first_times = isinstance(side.error, ModelReplaced), side.check.new_shape_ns
    return {
        "model": printable(program.source.file.name),
        "model_sha256": None if is_replaced else program.source.sha256,
        "model_bytes": None if is_replaced else program.source.byte_size,
        "inputs": describe_inputs(program, side.case.workload),
        "outputs": side.check.described,
        "dims": {
            name: size
            for name, size in program.dims[0].items()
            if all(dims.get(name) == size for dims in program.dims)
        },
        "batch": batches.pop() if len(batches) == 1 else None,
        "data_sets": len(program.data),
        "new_shape_ns": round(median(first_times)) if first_times else None,
        "verified": side.check.verified,
        "decoder_call": program.decoder_call,
        "feedback": dict(program.feedback),
    }


def _max_busy_cores(result: Result, side: Side) -> int:
    """Returns the largest number of cores that the side can have kept busy at once."""
    settings = result.settings
    pinned = () if settings.affinity else result.cores
    cores = len(pinned or side.target.environment.available_cores)
    if side.keeps_default_threads:  # the runtime pins its default threads to cores that it chooses
        cores = side.target.environment.logical_cores
    # Other providers, libraries and engines may start threads that are not counted.
    is_counted = settings.provider == "cpu" and settings.execution_mode == "sequential"
    is_counted = is_counted and len(side.program.sources) == 1  # each session has its own pool
    if is_counted and not settings.custom_ops and engines.find(settings.engine).counts_all_threads:
        return min(cores, diagnosis.threads_at_once(result))
    return cores


def _figures(side: Side, max_cores: int) -> dict[str, Any]:
    tally, runs, processes = side.tally, side.tally.samples.count, side.tally.processes
    if not processes:
        return {}
    sizes = [side.program.batches[index] or 1 for index in side.program.timing_order]
    cycles, rest = divmod(runs, len(sizes))
    items_per_run = (cycles * sum(sizes) + sum(sizes[:rest])) / runs
    latency, throughput = tally.samples.latency(), runs / tally.busy_s
    # The system counts CPU time late or in whole ticks, so a short case's reading can be too high.
    # It is scaled down to what the cores could have done.
    cpu_scale = min(max_cores * tally.timed_ns / max(tally.cpu_ns, 1), 1)
    by_process = dict(tally.metrics)
    by_process["cpu_ns"] = [ns * cpu_scale for ns in by_process["cpu_ns"]]
    cold_starts = [each.cold_start_ns for each in processes if each.cold_start_ns]
    units = {metric.name: metric.unit for metric in metrics.METRICS}
    return {
        "runs": runs,
        "timed_ns": tally.timed_ns,
        "latency_ns": latency,
        "unsupported_percentiles": unsupported_percentiles(runs),
        "median_precision": median_precision(tally.medians()),
        "percentile_intervals": tally.samples.percentile_intervals(tally.histograms),
        "per_item_ns": latency.mean / items_per_run,
        "throughput_per_s": throughput,
        "items_per_s": throughput * items_per_run,
        "cpu_cores": min((tally.cpu_ns + tally.pause_cpu_ns) / tally.timed_ns, float(max_cores)),
        "load_ns": _low_median([each.load_ns for each in processes]),
        "first_run_ns": _low_median([each.first_run_ns for each in processes]),
        "cold_start_ns": _low_median(cold_starts) if cold_starts else None,
        "metrics": {
            name: MetricValue(
                value=sum(values) / len(values), unit=units[name], interval=mean_interval(values)
            )
            for name, values in by_process.items()
        },
        "load": load_of(side),
        "processes": tuple(processes),
        "histogram": tally.samples.histogram(),
    }


def _real_time_metrics(result: Result, chunk_seconds: float) -> dict[str, MetricValue]:
    """Returns the real-time factor and the number of live streams that one core can serve.

    Each item of a batch counts as one live stream. Time spent waiting in a queue is not counted.
    """
    means = [process.mean_ns or 0 for process in result.processes]
    found = {
        "real_time_factor": real_time_factor(
            [result.load.service_mean_ns] if result.load else means, chunk_seconds
        )
    }
    if (cpu := result.metrics["cpu_ns"]).value:
        found["streams_per_core"] = rate_of((result.batch or 1) * chunk_seconds, cpu, "streams")
    return found


def _low_median(values: list[int]) -> int:
    return sorted(values)[(len(values) - 1) // 2]


def load_of(side: Side) -> Load | None:
    settings, tally = side.case.settings, side.tally
    if settings.rate is None:
        return None
    service_ns = max(tally.service_ns / tally.samples.count, 1)
    utilisation = settings.rate * service_ns / 1e9 / settings.streams
    return Load(
        service_mean_ns=service_ns,
        utilisation=utilisation,
        unserved=tally.unserved,
        overloaded=utilisation >= _OVERLOAD_UTILISATION or tally.unserved > 0,
    )
