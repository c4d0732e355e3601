"""Groups a profile's nodes, and estimates how much of their time is the profiler's overhead."""

from collections.abc import Sequence
from typing import NamedTuple

from ...core.provider_names import short_name
from ...results.records import CPU_PROVIDER, Peak, Profile, ProfiledNode, Report, Result

RESOLUTION_NS = 500  # per call, since the trace has whole microseconds


class Group(NamedTuple):
    nodes: Sequence[ProfiledNode]

    @property
    def ns(self) -> float:
        return sum(node.ns for node in self.nodes)

    @property
    def calls(self) -> float:
        return sum(node.calls for node in self.nodes)

    @property
    def gflops_per_s(self) -> float | None:
        """Is known only on the CPU: other providers' kernels may return before they finish."""
        known = all(node.flops and node.provider == CPU_PROVIDER for node in self.nodes)
        return sum(node.flops or 0 for node in self.nodes) / self.ns if known and self.ns else None

    @property
    def is_float32(self) -> bool:
        return all(node.dtype == "float32" for node in self.nodes)


def total_ns(profile: Profile) -> float:
    return max(Group(profile.nodes).ns + profile.outside_ns, 1)


def call_cost_ns(profile: Profile) -> float:
    """Estimates the overhead that the profiler adds to each kernel call.

    It is the smaller of two upper limits: the time of the quickest kernel, and the amount per call
    by which the kernels' total exceeds a whole run without the profiler.
    """
    kernels = Group(profile.nodes)
    excess = (kernels.ns - total_ns(profile) / profile.slowdown) / (kernels.calls or 1)
    quickest = min((node.ns / node.calls for node in profile.nodes if node.calls), default=0)
    return max(min(excess, quickest), 0)


def is_outside_the_profilers(profile: Profile) -> bool:
    """Returns whether the profiler's overhead explains most of the time outside kernels.

    This is never so on a GPU, where that time is spent waiting.
    """
    added_ns = total_ns(profile) * (1 - 1 / profile.slowdown)
    return is_on_cpu(profile) and added_ns >= profile.outside_ns / 2


def is_on_cpu(profile: Profile) -> bool:
    return all(short_name(node.provider) == "cpu" for node in profile.nodes)


def is_host_time(profile: Profile) -> bool:
    """Returns whether a device's nodes show only how long they took to queue their work."""
    return profile.timing == "host" and not is_on_cpu(profile)


def is_brief(group: Group, call_cost: float) -> bool:
    """Returns whether the calls are so short that overhead and rounding distort their times."""
    return group.ns < 5 * max(call_cost, 2 * RESOLUTION_NS) * group.calls


def by_operator(profile: Profile) -> list[Group]:
    groups: dict[tuple[str, str], list[ProfiledNode]] = {}
    for node in profile.nodes:
        groups.setdefault((node.operator, node.provider), []).append(node)
    return sorted(map(Group, groups.values()), key=lambda group: -group.ns)


def peak_for(report: Report, result: Result) -> Peak | None:
    return next((peak for peak in report.peaks if result.threads == peak.threads), None)
