"""The groups of nodes that tell two profiles apart."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from ...records import Profile, ProfiledNode
from .breakdown import RESOLUTION_NS, Group

_CLEAR_FROM = 3  # standard errors


class Difference(NamedTuple):
    baseline: Group
    candidate: Group

    @property
    def ns(self) -> float:
        return self.candidate.ns - self.baseline.ns

    @property
    def nodes(self) -> Sequence[ProfiledNode]:
        """Of the slower side."""
        return max(self, key=lambda side: (bool(side.nodes), side.ns)).nodes

    @property
    def noise_ns(self) -> float:
        """The largest difference that chance may give."""
        # Summed, since a process that is slow in one node is slow in them all.
        error = math.hypot(*(sum(node.error_ns for node in side.nodes) for side in self))
        return _CLEAR_FROM * error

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
    work = node.flops and round(node.flops / (node.calls or 1))
    return node.operator, node.inputs[:1], node.outputs, work, node.within is None


def _name(node: ProfiledNode) -> Hashable:
    return node.name, node.operator, node.within


def by_node(one: Profile, other: Profile) -> list[Difference]:
    """Nodes pair up by name and kind, or else by kind, or else by name.

    A name alone comes last, because exports number their nodes, and adding one shifts the rest.
    """
    sides = one, other
    twins = set.intersection(
        *({(_name(n), _kind(n)) for n in p.nodes if n.is_named} for p in sides)
    )
    kinds = set.intersection(
        *({_kind(n) for n in p.nodes if (_name(n), _kind(n)) not in twins} for p in sides)
    )

    def key(node: ProfiledNode) -> Hashable:
        if (_name(node), _kind(node)) in twins:
            return _name(node), _kind(node)
        return _name(node) if node.is_named and _kind(node) not in kinds else _kind(node)

    return _differences(one, other, key)
