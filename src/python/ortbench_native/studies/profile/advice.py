"""Turns a profile's measurements into advice."""

from collections.abc import Iterator, Sequence

from ...core.case import Settings
from ...core.text import duration, listing, plural
from ...report.sections.verdicts import change_with_interval
from ...results.records import (
    CPU_PROVIDER,
    Advice,
    Comparison,
    Notice,
    Profile,
    ProfiledNode,
    Result,
)
from ...results.warnings import warning
from .breakdown import Group, call_cost_ns, total_ns

_RETRY_BELOW_RATIO = 0.985
_SURELY_HELPS = 0.99  # the whole interval must lie below this ratio
_BARELY_SLOWER = 1.10
_LARGE_SHARE, _FALLBACK_SHARE = 0.15, 0.01
_ALLOWED_DRIFT = 1.3
_LEAST_NS = 10_000  # per run; the trace cannot resolve shorter times
_BLOCKED_LAYOUT = ("ReorderInput", "ReorderOutput")
_LAYOUT, _CASTS = (*_BLOCKED_LAYOUT, "Transpose"), ("Cast", "CastLike")


def may_be_denormals(flushed: Comparison) -> bool:
    """Returns whether flushing gave a small or uncertain gain, which needs a longer measurement."""
    is_clear_gain = flushed.interval is not None and flushed.interval[1] < 0.95
    return flushed.ratio < _RETRY_BELOW_RATIO and not is_clear_gain


def about_denormals(flushed: Comparison) -> Iterator[Advice]:
    if flushed.interval and flushed.interval[1] < _SURELY_HELPS:
        differs = flushed.outputs and flushed.outputs.status == "different"
        yield Advice(
            "denormals",
            f"Denormal floats slow this model: with them flushed to zero it is "
            f"{change_with_interval(flushed)}{', but gives different outputs' if differs else ''}",
            "--denormals flush",
        )


def about_threads(threads: int, fewer: Sequence[tuple[int, Comparison]]) -> Iterator[Advice]:
    """Suggests the fewest threads that are barely slower.

    `fewer` holds each smaller thread count with its comparison, in ascending order.
    """
    for count, comparison in fewer:
        if comparison.interval and comparison.interval[1] <= _BARELY_SLOWER:
            yield Advice(
                "threads",
                f"{threads} threads do not pay: on {plural(count, 'thread')} the model is "
                + change_with_interval(comparison),
                f"--threads {count}",
            )
            return


def _operators(nodes: Sequence[ProfiledNode]) -> str:
    return listing(dict.fromkeys(node.operator for node in nodes), 4)


def about_disturbance(profile: Profile, result: Result) -> Iterator[Notice]:
    """Warns if the profile's total time disagrees with the timed result.

    The two are measured at different times, and the machine's speed may change in between.
    """
    if result.latency_ns is None or result.settings.execution_mode == "parallel":
        return
    implied, timed = total_ns(profile) / profile.slowdown, result.latency_ns
    # On a run of microseconds, the profiler's slowdown is too large to correct for accurately.
    if (
        profile.slowdown < 2
        and not timed.p50 / _ALLOWED_DRIFT < implied < timed.mean * _ALLOWED_DRIFT
    ):
        yield warning("profile_disturbed", profiled=duration(implied), timed=duration(timed.mean))


def about_nodes(profile: Profile, settings: Settings) -> Iterator[Advice]:
    if settings.provider == "cpu":
        return _conversion_advice(profile, settings)
    return _fallback_advice(profile, settings)


def _fallback_advice(profile: Profile, settings: Settings) -> Iterator[Advice]:
    """Reports nodes that fell back to the CPU.

    The time of copies is excluded, because it includes waiting for all the work queued before them.
    """
    copies = [node for node in profile.nodes if node.operator.startswith("Memcpy")]
    on_cpu = (node for node in profile.nodes if node.provider == CPU_PROVIDER)
    fallbacks = [node for node in on_cpu if not node.operator.startswith("Memcpy")]
    share = Group(fallbacks).ns / total_ns(profile)
    if fallbacks and (copies or share >= _FALLBACK_SHARE):
        copied = f", besides {plural(len(copies), 'copy', 'copies')} to or from the device"
        yield Advice(
            "cpu_fallback",
            f"Nodes left on the CPU ({_operators(fallbacks)}) take {share:.1%} of a profiled run"
            f"{copied if copies else ''}; replace them, or see whether the CPU alone is faster",
            f"--provider {settings.provider},cpu",
        )


def _conversion_advice(profile: Profile, settings: Settings) -> Iterator[Advice]:
    nodes, cost = profile.nodes, call_cost_ns(profile)

    def share_of(some: Sequence[ProfiledNode]) -> float:
        """Subtracts the profiler's cost, which would inflate the share of many trivial nodes."""
        part, whole = (each.ns - cost * each.calls for each in (Group(some), Group(nodes)))
        return part / whole if part >= _LEAST_NS else 0

    for code, operators, doing in (("layout", _LAYOUT, "layouts"), ("casts", _CASTS, "types")):
        found = [node for node in nodes if node.operator in operators]
        if (share := share_of(found)) >= _LARGE_SHARE:
            remedy, flag = _remedy(found, settings)
            yield Advice(
                code,
                f"Changing {doing} takes {share:.0%} of the kernels' time "
                f"({_operators(found)}); {remedy}",
                flag,
            )


def _remedy(nodes: Sequence[ProfiledNode], settings: Settings) -> tuple[str, str]:
    if nodes[0].name.startswith("InsertedPrecisionFreeCast"):
        return "the CPU lacks float16 kernels, so use a float32 model or a GPU", "--provider cuda"
    if settings.optimization != "all":
        return "full optimisation may remove some", "--optimization all"
    if nodes[0].operator in _BLOCKED_LAYOUT:
        return "the plain layout needs none of them", "--optimization extended"
    return "export the model without them, unless optimising added them", "--optimization basic,all"
