"""Matches the nodes of two profiles, and ranks the differences in their times."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from ...results.records import Profile, ProfiledNode
from .breakdown import RESOLUTION_NS, Group

_NOISE_STANDARD_ERRORS = 3


class Difference(NamedTuple):
    baseline: Group
    candidate: Group

    @property
    def ns(self) -> float:
        return self.candidate.ns - self.baseline.ns

    @property
    def nodes(self) -> Sequence[ProfiledNode]:
        """The nodes of the slower side."""
        return max(self, key=lambda side: (bool(side.nodes), side.ns)).nodes

    @property
    def noise_ns(self) -> float:
        """The largest difference that chance may give."""
        # A side's errors are correlated, so they add linearly: a process that is slow in one node
        # is slow in all of them.
        error = math.hypot(*(sum(node.error_ns for node in side.nodes) for side in self))
        return _NOISE_STANDARD_ERRORS * error

    @property
    def is_clear(self) -> bool:
        return abs(self.ns) > max(self.noise_ns, RESOLUTION_NS)


def _differences(
    one: Profile, other: Profile, key: Callable[[ProfiledNode], Hashable]
) -> list[Difference]:
    groups: dict[Hashable, tuple[list[ProfiledNode], list[ProfiledNode]]] = {}
    for side, profile in enumerate((one, other)):
        for node in profile.nodes:
            groups.setdefault(key(node), ([], []))[side].append(node)
    found = (Difference(Group(left), Group(right)) for left, right in groups.values())
    return sorted(found, key=lambda difference: -abs(difference.ns))


def by_operator(one: Profile, other: Profile) -> list[Difference]:
    return _differences(one, other, lambda node: node.operator)


def _kind(node: ProfiledNode) -> Hashable:
    """Identifies a node without its name, mainly by its operator, shapes and FLOPs per call."""
    work = node.flops and round(node.flops / (node.calls or 1))
    return node.operator, node.inputs[:1], node.outputs, work, node.within is None


def _name(node: ProfiledNode) -> Hashable:
    return node.name, node.operator, node.within


def by_node(one: Profile, other: Profile) -> list[Difference]:
    """Pairs nodes by name and kind, or else by kind, or else by name.

    Pairing by name alone comes last, because exporters number their nodes, and adding one node
    renumbers the rest.
    """
    sides = one, other
    exact_matches = set.intersection(
        *({(_name(n), _kind(n)) for n in p.nodes if n.is_named} for p in sides)
    )
    shared_kinds = set.intersection(
        *({_kind(n) for n in p.nodes if (_name(n), _kind(n)) not in exact_matches} for p in sides)
    )

    def key(node: ProfiledNode) -> Hashable:
        if (_name(node), _kind(node)) in exact_matches:
            return _name(node), _kind(node)
        return _name(node) if node.is_named and _kind(node) not in shared_kinds else _kind(node)

    return _differences(one, other, key)
