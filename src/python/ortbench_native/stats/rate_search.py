"""Finds the highest arrival rate that meets a latency bound, from noisy trials."""

import math
from collections.abc import Callable
from statistics import fmean, stdev
from typing import NamedTuple

from .intervals import t_critical

_BISECTIONS, _STAIRCASE_TRIALS = 4, 12
TRIALS = 1 + _BISECTIONS + _STAIRCASE_TRIALS
_STEP_FACTOR = 1.07
# At the limit itself, a repeated run fails half of the time, so the result is divided by this.
_MARGIN = 1.12
# A rate is confirmed by testing this multiple of it, since the machine may be slower later.
HEADROOM = 1.08
_LOWEST_RATE = 0.01


class Limit(NamedTuple):
    safe: float
    missed_at: float  # the upper end of the limit's 95% interval
    was_kept: bool  # whether any trial met the bound


def _rounded(rate: float) -> float:
    return max(float(f"{rate:.3g}"), _LOWEST_RATE)


def lowered(rate: float) -> float:
    return _rounded(rate / HEADROOM)


def find_limit(capacity: float, keeps_bound: Callable[[float], bool]) -> Limit:
    """Bisects the range, then runs a staircase: up after each success, down after each miss.

    The staircase settles around the limit, so it recovers from one unlucky trial.
    """
    low, high = 0.0, capacity
    for _ in range(_BISECTIONS):
        rate = _rounded((low + high) / 2)
        low, high = (rate, high) if keeps_bound(rate) else (low, rate)
    rate, factor, outcomes, logs = (
        _rounded((low + high) / 2),
        _STEP_FACTOR,
        list[bool](),
        list[float](),
    )
    for _ in range(_STAIRCASE_TRIALS):
        outcomes.append(keeps_bound(rate))
        if not low and outcomes == [False] * 3:
            return Limit(rate, rate, was_kept=False)
        # Three equal outcomes in a row mean that the bisection missed the limit, so the steps get
        # larger.
        is_far_off = len(outcomes) >= 3 and len(set(outcomes[-3:])) == 1
        if is_far_off and len(set(outcomes)) == 1:
            logs.clear()
        factor = _STEP_FACTOR**2 if is_far_off else _STEP_FACTOR
        next_rate = min(rate * factor, capacity) if outcomes[-1] else rate / factor
        logs.append(math.log(rate * next_rate) / 2)
        rate = _rounded(next_rate)
    centre = fmean(logs)
    # Consecutive steps are not independent, so only every second one counts.
    freedom = max(len(logs) // 2, 1)
    spread = stdev(logs) if len(logs) > 1 else math.log(_STEP_FACTOR)
    error = max(t_critical(0.05, freedom) * spread / math.sqrt(freedom), math.log(_STEP_FACTOR) / 2)
    safe = _rounded(math.exp(centre) / _MARGIN)
    return Limit(safe, max(min(math.exp(centre + error), capacity), safe), was_kept=True)
