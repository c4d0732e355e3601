"""Warnings: what was seen, and a next step."""

from collections.abc import Iterator, Mapping, Sequence

from ..core.tensors import Value
from ..core.text import duration, figure, listing, plural
from ..records import Environment, Notice, Provider, Result
from .distribution import SAMPLES_BEYOND_A_PERCENTILE
from .gpu_notices import about_gpu, has_idle_pool, has_only_shapes_on_cpu

_DISAGREEMENT = 0.10
_MEAN_OVER_MEDIAN = 1.25


def about_outputs(outputs: Mapping[str, Value], generated: bool) -> Iterator[Notice]:
    advice = "give real inputs with --data or --input" if generated else "check the data"
    if names := [name for name, value in outputs.items() if value.non_finite_count]:
        yield Notice(
            "non_finite_output",
            f"NaN or infinity in {listing(names)}, so the time may not be typical; {advice}",
        )
    if names := [name for name, value in outputs.items() if value.is_empty]:
        yield Notice(
            "empty_output",
            f"nothing in {listing(names)}, so the model may be skipping work; {advice}",
        )


def about_result(
    result: Result, environment: Environment, other_cores: float | None
) -> Iterator[Notice]:
    yield from about_load(result)
    yield from about_threads(result, environment)
    yield from about_machine(other_cores, environment)
    yield from about_spread(result)
    yield from about_cycles(result)
    if result.provider:
        yield from about_fallback(result.provider)
    yield from about_gpu(result)
    yield from about_device(result, environment)
    if result.stop_reason == "interrupted":
        yield INTERRUPTED


def threads_at_once(result: Result) -> int:
    """Every stream is a thread, and all share the session's pool."""
    if has_idle_pool(result):
        return result.settings.streams
    inter = max(result.settings.inter_threads - 1, 0)
    return (result.threads or 1) - 1 + result.settings.streams + inter


def about_threads(result: Result, environment: Environment) -> Iterator[Notice]:
    busy = threads_at_once(result)
    cores = len(result.cores or environment.available_cores)
    quota = environment.cgroup_quota_cores
    flags = "--threads or --streams" if result.settings.streams > 1 else "--threads"
    if busy > cores:
        yield Notice(
            "threads_exceed_cores",
            f"{busy} threads share {plural(cores, 'core')}, so they wait for each other; "
            f"lower {flags} to fit",
        )
    elif quota is not None and busy > quota:
        yield Notice(
            "threads_exceed_quota",
            f"{plural(busy, 'thread')} ran under a cgroup quota of {quota:g} cores, which stalls "
            f"runs; lower {flags} or raise the container's CPU limit",
        )


def about_machine(other_cores: float | None, environment: Environment) -> Iterator[Notice]:
    if other_cores is not None and other_cores > max(0.25, environment.logical_cores / 10):
        yield Notice(
            "machine_busy",
            f"other work used {figure(other_cores)} cores during the timing; stop it, "
            "or use 'ortbench compare', which cancels such noise",
        )


def about_busy_search(rows: Sequence[Result], environment: Environment) -> Notice | None:
    """Pairing cancels noise, but not a lack of cores, which changes what is best."""
    readings = [row.other_cores for row in rows if row.other_cores is not None]
    used = sum(readings) / len(readings) if readings else None
    if not any(about_machine(used, environment)):
        return None
    return Notice(
        "advice_suspect",
        f"other work used {figure(used or 0)} cores during the search, which favours fewer threads "
        "and no spinning; unless your service shares its machine too, stop it and tune again",
    )


def about_slow_spell(slowdown: float | None) -> Iterator[Notice]:
    if slowdown:
        yield Notice(
            "slow_spell",
            f"the machine was in a slow spell: a fixed reference workload took {slowdown:.2f}× its "
            "usual time, so these times are high; run again, or use 'ortbench compare'",
        )


def about_spread(result: Result) -> Iterator[Notice]:
    latency = result.latency_ns
    medians = [process.median_ns for process in result.processes]
    # Processes that each time a part of the data are expected to differ.
    ran_all_sets = all(process.runs >= result.data_sets for process in result.processes)
    if len(medians) > 1 and ran_all_sets and max(medians) > min(medians) * (1 + _DISAGREEMENT):
        pinning = "" if result.cores else "pin with --cores, or "
        yield Notice(
            "processes_disagree",
            f"the processes' medians range from {duration(min(medians))} to "
            f"{duration(max(medians))}; {pinning}use more --processes and a longer --duration",
        )
    expected_to_vary = result.data_sets > 1 or result.settings.rate is not None
    enough = result.runs >= 2 * SAMPLES_BEYOND_A_PERCENTILE and not expected_to_vary
    if latency and enough and latency.mean > latency.p50 * _MEAN_OVER_MEDIAN:
        yield Notice(
            "outliers",
            f"slow runs (up to {duration(latency.max)}) lift the mean "
            f"{latency.mean / latency.p50 - 1:.0%} above the median; none was removed, "
            "so read p50 for the usual run and p99 for the tail",
        )


def about_cycles(result: Result) -> Iterator[Notice]:
    sets = result.data_sets
    if sets > 1 and result.plan.runs and result.runs % sets and result.runs < 10 * sets:
        yield Notice(
            "partial_cycle",
            f"{plural(result.runs, 'run')} cannot weigh {sets:,} data sets evenly; "
            f"give --runs a multiple of {sets:,}, or a longer --duration",
        )


def about_load(result: Result) -> Iterator[Notice]:
    if result.load and result.load.overloaded:
        capacity = result.settings.streams * 1e9 / result.load.service_mean_ns
        yield Notice(
            "overload",
            f"{result.settings.rate:g} arrivals a second overload a capacity of about "
            f"{figure(capacity)}, so latency is queueing that grows with the duration; "
            "lower --rate or add --streams",
        )


def about_fallback(provider: Provider) -> Iterator[Notice]:
    if provider.cpu_nodes and not has_only_shapes_on_cpu(provider):
        operators = listing((f"{n} {op}" for op, n in provider.cpu_operators.items()), 5)
        yield Notice(
            "cpu_fallback",
            f"{provider.cpu_nodes:,} of {sum(provider.nodes.values()):,} nodes run on the CPU"
            f"{f' ({operators})' if operators else ''}, not on {provider.name}; all but shape "
            "arithmetic costs copies, so replace those operators in the model",
        )


def about_device(result: Result, environment: Environment) -> Iterator[Notice]:
    if environment.emulated:
        yield Notice(
            "emulated",
            f"the device only emulates {environment.architecture}, so these times say nothing "
            "of a real one; measure on that hardware",
        )
    if (state := result.conditions) is None:
        return
    top = environment.top_frequencies_khz
    capped = [core for core, limit in state.limits_khz.items() if limit < top.get(core, 0)]
    if capped or state.cooling:
        seen = "the kernel's thermal control slowed the CPU"
        if capped:
            core = min(capped, key=lambda core: state.limits_khz[core] / top[core])
            limit, most = state.limits_khz[core] // 1000, top[core] // 1000
            seen = f"core {core} was held to {limit:,} of {most:,} MHz"
        heat = f" at {state.hottest_celsius:.0f} °C" if state.hottest_celsius else ""
        yield Notice(
            "throttled", f"{seen}{heat}; let it cool, give --cooldown, and turn power saving off"
        )


CONSTANT = Notice(
    "constant_model",
    "graph optimisation folded the model to a constant, so this times an empty call; export it so "
    "that its outputs depend on its inputs, or give --optimization none",
)
NOT_STEADY = Notice(
    "not_steady", "runs were still getting faster when warm-up ended; give a larger --warmup"
)
BUSY_BUT_PAIRED = Notice(
    "machine_busy",
    "other work ran during the timing: the ratio allows for it, but the times themselves may be "
    "high; stop it for a narrower interval",
)
INTERRUPTED = Notice("interrupted", "stopped early, so these figures rest on fewer runs; run again")
