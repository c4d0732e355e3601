"""A profile's nodes in groups, and the groups that tell two profiles apart."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from ...records import CPU_PROVIDER, Peak, Profile, ProfiledNode, Report, Result

_CLEAR_FROM = 3  # standard errors
_RESOLUTION_NS = 500  # of a call, since the trace has whole microseconds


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
        """Only on the CPU: another provider's kernel may return before its work is done."""
        known = all(node.flops and node.provider == CPU_PROVIDER for node in self.nodes)
        return sum(node.flops or 0 for node in self.nodes) / self.ns if known and self.ns else None

    @property
    def is_float32(self) -> bool:
        return all(node.dtype == "float32" for node in self.nodes)


class Difference(NamedTuple):
    baseline: Group
    candidate: Group

    @property
    def ns(self) -> float:
        return self.candidate.ns - self.baseline.ns

    @property
    def nodes(self) -> Sequence[ProfiledNode]:
        return (*self.candidate.nodes, *self.baseline.nodes)

    @property
    def is_clear(self) -> bool:
        # Summed, since a process that is slow in one node is slow in them all.
        noise = math.hypot(*(sum(node.error_ns for node in side.nodes) for side in self))
        return abs(self.ns) > max(_CLEAR_FROM * noise, _RESOLUTION_NS)


def total_ns(profile: Profile) -> float:
    return max(Group(profile.nodes).ns + profile.outside_ns, 1)


def call_cost_ns(profile: Profile) -> float:
    """What the profiler adds to a kernel's own time: at most the quickest kernel's, and at most
    what makes the kernels outlast a whole run without it."""
    kernels = Group(profile.nodes)
    excess = (kernels.ns - total_ns(profile) / profile.slowdown) / (kernels.calls or 1)
    quickest = min((node.ns / node.calls for node in profile.nodes if node.calls), default=0)
    return max(min(excess, quickest), 0)


def is_brief(group: Group, call_cost: float) -> bool:
    """Too short for the profiler, whose cost and rounding then count for much."""
    return group.ns < 5 * max(call_cost, 2 * _RESOLUTION_NS) * group.calls


def by_operator(profile: Profile) -> list[Group]:
    groups: dict[tuple[str, str], list[ProfiledNode]] = {}
    for node in profile.nodes:
        groups.setdefault((node.operator, node.provider), []).append(node)
    return sorted(map(Group, groups.values()), key=lambda group: -group.ns)


def peak_for(report: Report, result: Result) -> Peak | None:
    return next((peak for peak in report.peaks if result.threads == peak.threads), None)


def _differences(
    one: Profile, other: Profile, key: Callable[[ProfiledNode], Hashable]
) -> list[Difference]:
    groups: dict[Hashable, tuple[list[ProfiledNode], list[ProfiledNode]]] = {}
    for side, profile in enumerate((one, other)):
        for node in profile.nodes:
            groups.setdefault(key(node), ([], []))[side].append(node)
    found = (Difference(Group(left), Group(right)) for left, right in groups.values())
    return sorted(found, key=lambda difference: -abs(difference.ns))


def operator_differences(one: Profile, other: Profile) -> list[Difference]:
    return _differences(one, other, lambda node: node.operator)


def node_differences(one: Profile, other: Profile) -> list[Difference]:
    """Nodes pair up by name. Those without one pair by operator and shapes, since their numbers
    shift as nodes are added; so do those that an export numbered differently."""

    def by_name(node: ProfiledNode) -> Hashable:
        return node.name, node.operator, node.within

    def by_kind(node: ProfiledNode) -> Hashable:
        return node.operator, node.inputs[:1], node.outputs, node.within is None

    def named(profile: Profile) -> set[Hashable]:
        return {by_name(node) for node in profile.nodes if node.is_named}

    shared = named(one) & named(other)
    kinds = [Counter(by_kind(n) for n in p.nodes if by_name(n) not in shared) for p in (one, other)]

    def key(node: ProfiledNode) -> Hashable:
        has_likes = all(by_kind(node) in side for side in kinds)
        if by_name(node) in shared or (node.is_named and not has_likes):
            return by_name(node)
        return by_kind(node)

    return _differences(one, other, key)
