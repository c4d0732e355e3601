"""Decides which steps between versions count as changes, and which operators caused one."""

import math

from ...results.records import Comparison, OperatorChange, Profile
from ..profile import differences
from ..profile.breakdown import Group, total_ns

DEFAULT_MARGIN = 0.05  # two builds of the same code differ by a few percent
_MOST_OPERATORS = 5
_LEAST_SHARE = 0.1  # of the largest operator's change


def may_be_change(scanned: Comparison, margin: float) -> bool:
    """Returns whether a step from the scan should be measured again.

    The scan is short and therefore noisy, so a step qualifies from 60% of the margin.
    """
    return abs(math.log(scanned.ratio)) >= 0.6 * math.log1p(margin)


def is_change(confirmed: Comparison, margin: float) -> bool:
    """Requires the ratio to reach the margin, and its whole interval to exceed half of it."""
    if confirmed.interval is None:
        return False
    low, high = map(math.log, confirmed.interval)
    least = math.log1p(margin)
    return abs(math.log(confirmed.ratio)) >= least and max(low, -high) > least / 2


def responsible(before: Profile, after: Profile, ratio: float) -> tuple[OperatorChange, ...] | None:
    """Returns the operators that explain a change of the total time by `ratio`.

    Operators that moved in the same direction as the total come first, then any that offset them.
    The result is empty if the change lies outside the kernels, and None if the profiles cannot
    tell.
    """
    clear = [each for each in differences.by_operator(before, after) if each.is_clear]
    same_direction = [each for each in clear if (each.ns > 0) == (ratio > 1)]
    if not same_direction:
        return () if _are_kernels_ruled_out(before, after, ratio) else None
    ranked = [*same_direction, *(each for each in clear if each not in same_direction)]
    large = [each for each in ranked if abs(each.ns) >= _LEAST_SHARE * abs(same_direction[0].ns)]
    return tuple(
        OperatorChange(
            operator=each.nodes[0].operator,
            before_ns=each.baseline.ns,
            after_ns=each.candidate.ns,
            nodes=len(each.nodes),
            dtype=each.nodes[0].dtype,
            inputs=each.nodes[0].inputs,
        )
        for each in large[:_MOST_OPERATORS]
    )


def _are_kernels_ruled_out(before: Profile, after: Profile, ratio: float) -> bool:
    """Returns whether the kernels explain under half of the change, even allowing for noise."""
    change_ns = total_ns(before) / before.slowdown * (ratio - 1)
    kernels = differences.Difference(Group(before.nodes), Group(after.nodes))
    explained_ns = kernels.ns if change_ns > 0 else -kernels.ns
    return explained_ns + kernels.noise_ns < abs(change_ns) / 2
