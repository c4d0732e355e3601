"""Finds the warnings that apply to a result."""

from collections.abc import Iterator, Mapping, Sequence

from ..core.tensors import Value
from ..core.text import duration, figure, listing, plural
from ..results.placement import has_idle_pool, has_only_shapes_on_cpu
from ..results.records import Conditions, Environment, Notice, Provider, Result
from ..results.warnings import warning
from ..stats.distribution import SAMPLES_BEYOND_A_PERCENTILE
from .gpu_diagnosis import about_gpu

_MAX_PROCESS_SPREAD = 0.10
_MAX_MEAN_OVER_MEDIAN = 1.25
_MAX_THROTTLED_SHARE = 0.01  # of the timed seconds


def about_outputs(outputs: Mapping[str, Value], generated: bool) -> Iterator[Notice]:
    if names := [name for name, value in outputs.items() if value.non_finite_count]:
        yield warning("non_finite_output", outputs=listing(names), is_generated=generated)
    if names := [name for name, value in outputs.items() if value.is_empty]:
        yield warning("empty_output", outputs=listing(names), is_generated=generated)


def about_result(
    result: Result, environment: Environment, other_cores: float | None
) -> Iterator[Notice]:
    yield from about_load(result)
    yield from about_threads(result, environment)
    yield from about_machine(other_cores, environment)
    yield from about_spread(result)
    if result.provider:
        yield from about_fallback(result.provider)
    yield from about_gpu(result)
    if environment.emulated:
        yield warning("emulated", architecture=environment.architecture)
    if result.conditions:
        yield from _about_throttling(result.conditions, result.timed_ns, environment)
    if result.stop_reason == "interrupted":
        yield INTERRUPTED


def threads_at_once(result: Result) -> int:
    """Returns how many threads can be busy at once.

    Each stream is a thread, and all streams share the session's thread pool.
    """
    if has_idle_pool(result):
        return result.settings.streams
    inter = max(result.settings.inter_threads - 1, 0)
    return (result.threads or 1) - 1 + result.settings.streams + inter


def about_threads(result: Result, environment: Environment) -> Iterator[Notice]:
    busy = threads_at_once(result)
    cores = len(result.cores or environment.available_cores)
    quota = environment.cgroup_quota_cores
    facts = {"threads": plural(busy, "thread"), "has_streams": result.settings.streams > 1}
    if busy > cores:
        yield warning("threads_exceed_cores", cores=plural(cores, "core"), **facts)
    elif quota is not None and busy > quota:
        yield warning("threads_exceed_quota", quota=f"{quota:g}", **facts)


def about_machine(other_cores: float | None, environment: Environment) -> Iterator[Notice]:
    if other_cores is not None and other_cores > max(0.25, environment.logical_cores / 10):
        yield warning("machine_busy", cores=figure(other_cores))


def about_busy_search(rows: Sequence[Result], environment: Environment) -> Notice | None:
    """Returns a warning if other programs kept the machine busy during a search.

    Pairing cancels noise. It does not cancel a shortage of cores, which changes the best settings.
    """
    readings = [row.other_cores for row in rows if row.other_cores is not None]
    used = sum(readings) / len(readings) if readings else None
    if not any(about_machine(used, environment)):
        return None
    return warning("advice_suspect", cores=figure(used or 0))


def about_slow_spell(slowdown: float | None) -> Iterator[Notice]:
    if slowdown:
        yield warning("slow_spell", ratio=f"{slowdown:.2f}")


def about_spread(result: Result) -> Iterator[Notice]:
    latency = result.latency_ns
    medians = [process.median_ns for process in result.processes]
    # Processes that each time a part of the data are expected to differ.
    ran_all_sets = all(process.runs >= result.data_sets for process in result.processes)
    can_compare = len(medians) > 1 and ran_all_sets
    if can_compare and max(medians) > min(medians) * (1 + _MAX_PROCESS_SPREAD):
        yield warning(
            "processes_disagree",
            least=duration(min(medians)),
            most=duration(max(medians)),
            is_unpinned=not result.cores,
        )
    expected_to_vary = result.data_sets > 1 or result.settings.rate is not None
    enough = result.runs >= 2 * SAMPLES_BEYOND_A_PERCENTILE and not expected_to_vary
    if latency and enough and latency.mean > latency.p50 * _MAX_MEAN_OVER_MEDIAN:
        yield warning(
            "outliers",
            slowest=duration(latency.max),
            excess=f"{latency.mean / latency.p50 - 1:.0%}",
        )


def about_load(result: Result) -> Iterator[Notice]:
    if result.load and result.load.overloaded:
        capacity = result.settings.streams * 1e9 / result.load.service_mean_ns
        yield warning("overload", rate=f"{result.settings.rate:g}", capacity=figure(capacity))


def about_fallback(provider: Provider) -> Iterator[Notice]:
    if provider.cpu_nodes and not has_only_shapes_on_cpu(provider):
        operators = listing((f"{n} {op}" for op, n in provider.cpu_operators.items()), 5)
        yield warning(
            "cpu_fallback",
            cpu_nodes=f"{provider.cpu_nodes:,}",
            nodes=f"{sum(provider.nodes.values()):,}",
            operators=f" ({operators})" if operators else "",
            provider=provider.name,
        )


def _about_throttling(
    state: Conditions, timed_ns: int, environment: Environment
) -> Iterator[Notice]:
    top = environment.top_frequencies_khz
    capped = [core for core, limit in state.limits_khz.items() if limit < top.get(core, 0)]
    heat = f" at {state.hottest_celsius:.0f} °C" if state.hottest_celsius else ""
    by_quota = state.quota_throttled_ns > _MAX_THROTTLED_SHARE * timed_ns
    if by_quota:
        stalled = duration(state.quota_throttled_ns)
        cause = f"the container's CPU quota stalled threads for {stalled} during the timing"
    elif capped:
        core = min(capped, key=lambda core: state.limits_khz[core] / top[core])
        limit, most = state.limits_khz[core] // 1000, top[core] // 1000
        cause = f"core {core} was held to {limit:,} of {most:,} MHz{heat}"
    elif state.cooling:
        cause = f"the kernel's thermal control slowed the CPU{heat}"
    elif state.thermal_throttle_events:
        cause = f"the CPU became too hot, and slowed itself during the timing{heat}"
    else:
        return
    yield warning("throttled", cause=cause, by_quota=by_quota, by_heat=not by_quota)


CONSTANT = warning("constant_model")
NOT_STEADY = warning("not_steady")
INTERRUPTED = warning("interrupted")
