"""Which settings `tune` tries, and which of them it drops."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from msgspec.structs import asdict, replace

from ..core.case import Case, Settings
from ..core.provider_names import CAPTURING_BY_DEFAULT, GRAPH_OPTIONS
from .intervals import trimmed_mean

# A change must be likely to gain this much, or the simpler setting stays.
WORTH_CHANGING = 0.005
_HOPELESS = 0.25
# For each provider, the other layout and the other search for convolutions.
_GPU_OPTIONS = {
    "cuda": {"prefer_nhwc": "1", "cudnn_conv_algo_search": "HEURISTIC"},
    "webgpu": {"preferredLayout": "NCHW"},
}


def _counts(cores: int) -> list[int]:
    """Powers of two, and all the cores; at most five."""
    counts = sorted({cores, *(1 << power for power in range(cores.bit_length()))})
    return counts if len(counts) <= 5 else [1, *counts[-4:]]


def parallelisms(base: Settings, cores: int, with_streams: bool) -> Iterator[Settings]:
    """The base first. Each stream is a thread, and all of them share one pool."""
    yield base
    for streams in _counts(cores) if with_streams else [1]:
        room = cores - streams + 1
        choices = _counts(cores) if streams == 1 else sorted({1, room})
        for threads in [base.threads] if base.threads else choices:
            if (settings := replace(base, threads=threads, streams=streams)) != base:
                yield settings


def for_contention(base: Settings, fixed: Collection[str]) -> list[dict[str, Any]]:
    changes: list[dict[str, Any]] = [{"spinning": False}]
    if not base.affinity:
        changes.append({"pool": "shared"})
    return [change for change in changes if base.threads != 1 and not set(change) & set(fixed)]


def single_changes(leader: Settings, fixed: Collection[str]) -> list[dict[str, Any]]:
    """A recording may start from other settings than the defaults."""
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


def gpu_parallelisms(base: Settings, with_streams: bool) -> Iterator[Settings]:
    """The host's pool is idle there, so only the callers count."""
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
    """A change's provider options add to the case's."""
    options = case.settings.provider_options | change.get("provider_options", {})
    return replace(case, settings=replace(case.settings, **change | {"provider_options": options}))


def numerical_changes(usual: Settings, changed: Settings) -> dict[str, Any]:
    """The changes that run other kernels or other arithmetic, and so may change the answers."""
    names = "optimization", "denormals", "provider_options", "graph"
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
        if name == "provider_options" or (
            name == "inter_threads" and "execution_mode" in differing
        ):
            continue  # the first is undone key by key, and the second along with its mode
        names = (name, "inter_threads") if name == "execution_mode" else (name,)
        settings = replace(winner.settings, **{each: usual[each] for each in names})
        found.append(replace(winner, settings=settings))
    if winner.workload != default.workload:
        found.append(replace(winner, workload=default.workload))
    return found


def has_helped(log_ratios_without: Sequence[float]) -> bool:
    """Takes the times without a change over those with it."""
    if len(log_ratios_without) < 2:
        return -gain(log_ratios_without) > _HOPELESS / 2
    estimate = trimmed_mean(log_ratios_without)
    return estimate.centre > WORTH_CHANGING and estimate.centre > estimate.half_width(0.05)


def is_losing(log_ratios_to_leader: Sequence[float]) -> bool:
    estimate = trimmed_mean(log_ratios_to_leader)
    return estimate.centre > _HOPELESS or estimate.centre - estimate.half_width(0.2) > 0


def gain(log_ratios: Sequence[float]) -> float:
    """The share of the time that is saved."""
    return -math.expm1(trimmed_mean(log_ratios).centre) if log_ratios else -math.inf
