"""Finds the rate of arrivals at which a bound goes from kept to missed, from noisy trials."""

import math
from collections.abc import Callable
from statistics import fmean, stdev
from typing import NamedTuple

from .intervals import t_critical

_HALVINGS, _STAIRS = 4, 12
TRIALS = 1 + _HALVINGS + _STAIRS
_STAIR = 1.07
# At the limit itself a second run is a coin toss, so the answer stays this far below it.
MARGIN = 1.12
_LOWEST_RATE = 0.01


class Limit(NamedTuple):
    safe: float
    missed_at: float  # the upper end of the limit's 95% interval
    was_kept: bool  # in any trial


def _rounded(rate: float) -> float:
    return max(float(f"{rate:.3g}"), _LOWEST_RATE)


def lowered(rate: float) -> float:
    return _rounded(rate / MARGIN)


def find_limit(capacity: float, keeps_bound: Callable[[float], bool]) -> Limit:
    """Halves the range, and then steps up after each success and down after each miss.

    The steps settle around the limit, so one unlucky trial cannot mislead the search for good.
    """
    low, high = 0.0, capacity
    for _ in range(_HALVINGS):
        rate = _rounded((low + high) / 2)
        low, high = (rate, high) if keeps_bound(rate) else (low, rate)
    rate, stair, outcomes, logs = _rounded((low + high) / 2), _STAIR, list[bool](), list[float]()
    for _ in range(_STAIRS):
        outcomes.append(keeps_bound(rate))
        if not low and outcomes == [False] * 3:
            return Limit(rate, rate, was_kept=False)
        # Three alike in a row mean that the halving went astray, so the stairs get steeper.
        is_astray = len(outcomes) >= 3 and len(set(outcomes[-3:])) == 1
        if is_astray and len(set(outcomes)) == 1:
            logs.clear()
        stair = _STAIR**2 if is_astray else _STAIR
        following = min(rate * stair, capacity) if outcomes[-1] else rate / stair
        logs.append(math.log(rate * following) / 2)
        rate = _rounded(following)
    centre = fmean(logs)
    # Neighbouring stairs are not independent, so only every second one counts.
    freedom = max(len(logs) // 2, 1)
    spread = stdev(logs) if len(logs) > 1 else math.log(_STAIR)
    error = max(t_critical(0.05, freedom) * spread / math.sqrt(freedom), math.log(_STAIR) / 2)
    safe = lowered(math.exp(centre))
    return Limit(safe, max(min(math.exp(centre + error), capacity), safe), was_kept=True)
