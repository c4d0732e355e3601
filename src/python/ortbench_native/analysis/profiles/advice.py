"""Advice, each piece from something that was measured."""

from collections.abc import Iterator, Sequence

from ...core.case import Settings
from ...core.text import difference, duration, listing, plural
from ...records import CPU_PROVIDER, Advice, Comparison, Notice, Profile, ProfiledNode, Result
from .breakdown import Group, call_cost_ns, total_ns

_WORTH_A_LOOK = 0.985
_SURELY_HELPS = 0.99  # the whole interval must lie below this ratio
_BARELY_SLOWER = 1.10
_LARGE_SHARE, _FALLBACK_SHARE = 0.15, 0.01
_DRIFT = 1.3
_LEAST_NS = 10_000  # a run; the trace cannot resolve less
_BLOCKED_LAYOUT = ("ReorderInput", "ReorderOutput")
_LAYOUT, _CASTS = (*_BLOCKED_LAYOUT, "Transpose"), ("Cast", "CastLike")


def _ratio_text(comparison: Comparison) -> str:
    assert comparison.interval is not None
    low, high = comparison.interval
    return f"{difference(comparison.ratio)} (a ratio of {low:.2f} to {high:.2f})"


def may_be_denormals(flushed: Comparison) -> bool:
    """A gain that is small or unsure must be measured again, for longer."""
    is_plain = flushed.interval is not None and flushed.interval[1] < 0.95
    return flushed.ratio < _WORTH_A_LOOK and not is_plain


def about_denormals(flushed: Comparison) -> Iterator[Advice]:
    if flushed.interval and flushed.interval[1] < _SURELY_HELPS:
        differs = flushed.outputs and flushed.outputs.status == "different"
        yield Advice(
            "denormals",
            f"Denormal floats slow this model: with them flushed to zero it is "
            f"{_ratio_text(flushed)}{', but gives different outputs' if differs else ''}",
            "--denormals flush",
        )


def about_threads(threads: int, fewer: Sequence[tuple[int, Comparison]]) -> Iterator[Advice]:
    """`fewer` has the times on fewer threads, fewest first."""
    for count, comparison in fewer:
        if comparison.interval and comparison.interval[1] <= _BARELY_SLOWER:
            yield Advice(
                "threads",
                f"{threads} threads do not pay: on {plural(count, 'thread')} the model is "
                + _ratio_text(comparison),
                f"--threads {count}",
            )
            return


def _operators(nodes: Sequence[ProfiledNode]) -> str:
    return listing(dict.fromkeys(node.operator for node in nodes), 4)


def about_disturbance(profile: Profile, result: Result) -> Iterator[Notice]:
    """The two are measured at different times, and the machine may change between them."""
    if result.latency_ns is None or result.settings.execution_mode == "parallel":
        return
    implied, timed = total_ns(profile) / profile.slowdown, result.latency_ns
    # For a run of microseconds, the slowdown is too large to divide out exactly.
    if profile.slowdown < 2 and not timed.p50 / _DRIFT < implied < timed.mean * _DRIFT:
        yield Notice(
            "profile_disturbed",
            f"without the profiler's cost, its runs took {duration(implied)} and the timed ones "
            f"{duration(timed.mean)}, so trust its shares more than its times and GFLOP/s; "
            "profile again on a quiet machine",
        )


def about_nodes(profile: Profile, settings: Settings) -> Iterator[Advice]:
    if settings.provider == "cpu":
        return _about_conversions(profile, settings)
    return _about_fallback(profile, settings)


def _about_fallback(profile: Profile, settings: Settings) -> Iterator[Advice]:
    """A copy's time is left out: it holds the wait for all the work that was queued before it."""
    copies = [node for node in profile.nodes if node.operator.startswith("Memcpy")]
    on_cpu = (node for node in profile.nodes if node.provider == CPU_PROVIDER)
    left = [node for node in on_cpu if not node.operator.startswith("Memcpy")]
    share = Group(left).ns / total_ns(profile)
    if left and (copies or share >= _FALLBACK_SHARE):
        copied = f", besides {plural(len(copies), 'copy', 'copies')} to or from the device"
        yield Advice(
            "cpu_fallback",
            f"Nodes left on the CPU ({_operators(left)}) take {share:.1%} of a profiled run"
            f"{copied if copies else ''}; replace them, or see whether the CPU alone is faster",
            f"--provider {settings.provider},cpu",
        )


def _about_conversions(profile: Profile, settings: Settings) -> Iterator[Advice]:
    nodes, cost = profile.nodes, call_cost_ns(profile)

    def share_of(some: Sequence[ProfiledNode]) -> float:
        """Less the profiler's cost, or many trivial nodes would seem a large share."""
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
