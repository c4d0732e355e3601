"""Which settings `tune` tries, and which of them it drops."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from msgspec.structs import asdict, replace

from ... import engines
from ...core.case import Case, Settings
from ...core.provider_names import CAPTURING_BY_DEFAULT, GRAPH_OPTIONS
from ...stats.intervals import trimmed_mean

_HOPELESS_LOG_RATIO = 0.25  # a side this far behind the leader is dropped, whatever the noise
# Each provider's options for a non-default tensor layout and convolution algorithm search.
_GPU_OPTIONS = {
    "cuda": {"prefer_nhwc": "1", "cudnn_conv_algo_search": "HEURISTIC"},
    "webgpu": {"preferredLayout": "NCHW"},
}


def _thread_counts(cores: int) -> list[int]:
    """Returns at most five counts to try: powers of two, and the number of cores."""
    counts = sorted({cores, *(1 << power for power in range(cores.bit_length()))})
    return counts if len(counts) <= 5 else [1, *counts[-4:]]


def parallelisms(base: Settings, cores: int, with_streams: bool) -> Iterator[Settings]:
    """Yields the combinations of threads and streams to try, starting with `base`.

    Each stream is a calling thread, and all streams share one thread pool.
    """
    yield base
    for streams in _thread_counts(cores) if with_streams else [1]:
        most_threads = cores - streams + 1
        choices = _thread_counts(cores) if streams == 1 else sorted({1, most_threads})
        for threads in [base.threads] if base.threads else choices:
            if (settings := replace(base, threads=threads, streams=streams)) != base:
                yield settings


def for_contention(base: Settings, fixed: Collection[str]) -> list[dict[str, Any]]:
    """Returns the changes that reduce contention between several sessions' thread pools."""
    changes: list[dict[str, Any]] = [{"spinning": False}]
    if not base.affinity:
        changes.append({"pool": "shared"})
    return [change for change in changes if base.threads != 1 and not set(change) & set(fixed)]


def single_changes(leader: Settings, fixed: Collection[str]) -> list[dict[str, Any]]:
    """Returns the changes to try one at a time, except those to settings that the user fixed.

    They are relative to `leader`, because a recording may not start from the default settings.
    """
    levels = (level for level in ("all", "extended", "basic") if level != leader.optimization)
    changes: list[dict[str, Any]] = [
        *({"optimization": level} for level in levels),
        {"memory_pattern": not leader.memory_pattern},
        {"arena": not leader.arena},
    ]
    if "session.set_denormal_as_zero" not in leader.config | leader.implied_config():
        changes.append({"denormals": "flush"})
    if leader.threads != 1:
        changes.append({"spinning": leader.spinning is False})
    if leader.streams == 1 and leader.execution_mode == "sequential":
        changes.append({"execution_mode": "parallel", "inter_threads": 2})
    return [change for change in changes if not set(change) & set(fixed)]


def process_changes(
    leader: Settings, objective: str, fixed: Collection[str]
) -> list[dict[str, Any]]:
    """Returns the changes that may lower a process's memory, or shorten its start."""
    changes: list[dict[str, Any]] = [
        {"arena": False},
        {"memory_pattern": False},
        {"prepacking": False},
    ]
    if objective == "memory":
        # An arena can only shrink around a memory pattern's block, so the two are tried together.
        changes += [{"arena": "shrink"}, {"arena": "shrink", "memory_pattern": False}]
    else:
        changes += ({"optimization": level} for level in ("extended", "basic", "none"))
    return [
        change
        for change in changes
        if not set(change) & set(fixed) and replace(leader, **change) != leader
    ]


def gpu_parallelisms(base: Settings, with_streams: bool) -> Iterator[Settings]:
    """Yields the stream counts to try. Threads are not varied, as the host's pool is idle."""
    can_share = with_streams and not base.graph and base.tensors != "pinned" and not base.flush_l2
    return (replace(base, streams=streams) for streams in ((1, 2, 4) if can_share else (1,)))


def gpu_changes(leader: Settings, provider: str, fixed: Collection[str]) -> list[dict[str, Any]]:
    changes: list[dict[str, Any]] = [
        {"provider_options": {key: value}}
        for key, value in _GPU_OPTIONS.get(provider, {}).items()
        if key not in leader.provider_options
    ]
    if leader.streams == 1 and provider in GRAPH_OPTIONS and leader.graph is None:
        changes.append({"graph": provider not in CAPTURING_BY_DEFAULT})
    if leader.streams == 1 and provider in ("cuda", "tensorrt") and leader.tensors == "copied":
        changes.append({"tensors": "pinned"})
    return [change for change in changes if not set(change) & set(fixed)]


def changed(case: Case, change: dict[str, Any]) -> Case:
    """Applies a change to a case. Its provider options are added to the existing ones."""
    options = case.settings.provider_options | change.get("provider_options", {})
    return replace(case, settings=replace(case.settings, **change | {"provider_options": options}))


def numerical_changes(usual: Settings, changed: Settings) -> dict[str, Any]:
    """Returns the changes that select other kernels or arithmetic, and may change the answers."""
    names = "engine", "optimization", "prepacking", "denormals", "provider_options", "graph"
    return {n: getattr(changed, n) for n in names if getattr(changed, n) != getattr(usual, n)}


def without_each_change(default: Case, winner: Case) -> list[Case]:
    """Returns the winner once for each of its changes, with that one undone."""
    usual, found = asdict(default.settings), []
    options = winner.settings.provider_options
    for key in sorted(options.keys() - default.settings.provider_options.keys()):
        kept = {name: value for name, value in options.items() if name != key}
        found.append(replace(winner, settings=replace(winner.settings, provider_options=kept)))
    differing = [name for name, value in asdict(winner.settings).items() if value != usual[name]]
    for name in differing:
        if name == "provider_options":
            continue  # undone key by key, above
        if name == "inter_threads" and "execution_mode" in differing:
            continue  # undone together with the execution mode
        if name == "engine" and not all(map(engines.find(usual[name]).supports, differing)):
            continue  # the default engine lacks another of the winner's settings
        names = (name, "inter_threads") if name == "execution_mode" else (name,)
        settings = replace(winner.settings, **{each: usual[each] for each in names})
        found.append(replace(winner, settings=settings))
    if winner.workload != default.workload:
        found.append(replace(winner, workload=default.workload))
    return found


def has_helped(log_ratios_without: Sequence[float], least_gain: float) -> bool:
    """Returns whether a change saves time, given log(time without it / time with it) by round."""
    if len(log_ratios_without) < 2:
        return -gain(log_ratios_without) > _HOPELESS_LOG_RATIO / 2
    estimate = trimmed_mean(log_ratios_without)
    return estimate.centre > least_gain and estimate.centre > estimate.half_width(0.05)


def is_losing(log_ratios_to_leader: Sequence[float]) -> bool:
    estimate = trimmed_mean(log_ratios_to_leader)
    return estimate.centre > _HOPELESS_LOG_RATIO or estimate.centre - estimate.half_width(0.2) > 0


def gain(log_ratios: Sequence[float]) -> float:
    """Returns the share of the time that is saved, or -inf if there are no ratios."""
    return -math.expm1(trimmed_mean(log_ratios).centre) if log_ratios else -math.inf
