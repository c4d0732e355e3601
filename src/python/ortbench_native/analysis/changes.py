"""Which steps of a bisection count as changes, and which operators are behind one."""

import math

from ..records import Comparison, OperatorChange, Profile
from .profiles import differences
from .profiles.breakdown import Group, total_ns

DEFAULT_MARGIN = 0.05  # two builds of the same code differ by a few percent
_MOST_OPERATORS = 5
_LEAST_SHARE = 0.1  # of the largest operator's change


def may_be_change(scanned: Comparison, margin: float) -> bool:
    """A scan is brief, so a step that it puts well short of the margin is still measured again."""
    return abs(math.log(scanned.ratio)) >= 0.6 * math.log1p(margin)


def is_change(confirmed: Comparison, margin: float) -> bool:
    """The ratio must reach the margin, and the whole interval half of it."""
    if confirmed.interval is None:
        return False
    low, high = map(math.log, confirmed.interval)
    least = math.log1p(margin)
    return abs(math.log(confirmed.ratio)) >= least and max(low, -high) > least / 2


def responsible(before: Profile, after: Profile, ratio: float) -> tuple[OperatorChange, ...] | None:
    """Those that moved with the whole come first, then any that offset them.

    It is empty if the change lies outside the kernels, and None if the profiles cannot tell.
    """
    clear = [each for each in differences.by_operator(before, after) if each.is_clear]
    along = [each for each in clear if (each.ns > 0) == (ratio > 1)]
    if not along:
        return () if _are_kernels_ruled_out(before, after, ratio) else None
    ranked = [*along, *(each for each in clear if each not in along)]
    large = [each for each in ranked if abs(each.ns) >= _LEAST_SHARE * abs(along[0].ns)]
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
    """True if, even allowing for noise, they hold under half of the change."""
    change_ns = total_ns(before) / before.slowdown * (ratio - 1)
    kernels = differences.Difference(Group(before.nodes), Group(after.nodes))
    along_ns = kernels.ns if change_ns > 0 else -kernels.ns
    return along_ns + kernels.noise_ns < abs(change_ns) / 2
