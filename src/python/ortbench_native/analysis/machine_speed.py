"""What the reference workload says of the machine's speed while a result was measured."""

import math
from collections.abc import Sequence
from statistics import median

from ..records import Process, Result

SHORTEST_JUDGED_NS = 200_000_000  # a shorter case has too few readings
_SLOW_FROM = 1.15
# Saved runs of one model differ by this much on a quiet machine, at one reference time.
_USUAL_DRIFT = 0.05
# A model also loses cache and memory bandwidth in a slow spell, and the reference does not.
_MODEL_OVER_REFERENCE = 1.5
# One core of other work can slow a spinning thread pool fourfold.
_SLOWDOWN_PER_BUSY_CORE = 3


def reference_of(processes: Sequence[Process]) -> int | None:
    times = [process.reference_ns for process in processes if process.reference_ns]
    return round(median(times)) if times else None


def slowdown(processes: Sequence[Process], earlier_ns: Sequence[int]) -> float | None:
    """How much slower than usual the machine was, or None if that is too little to matter.

    `earlier_ns` are the reference times of its latest cases. A slow spell only adds time, so the
    usual speed is that of the faster cases, or else of this one's faster processes.
    """
    own = [process.reference_ns for process in processes if process.reference_ns]
    if not own:
        return None
    usual = min(sorted(times)[len(times) // 4] for times in (own, earlier_ns) if times)
    return ratio if (ratio := median(own) / usual) > _SLOW_FROM else None


def reference_ratio(baseline: Result, candidate: Result) -> float:
    """It is 1 where either file is too old to say."""
    one, other = reference_of(baseline.processes), reference_of(candidate.processes)
    return other / one if one and other else 1


def busy_cores(result: Result) -> float:
    if not any(notice.code == "machine_busy" for notice in result.warnings):
        return 0
    return result.other_cores or 1  # an older file has only the warning


def speed_shift(baseline: Result, candidate: Result) -> float:
    """The log ratio of the two times that the machine's speed alone may explain."""
    return _MODEL_OVER_REFERENCE * math.log(reference_ratio(baseline, candidate))


def drift_allowance(baseline: Result, candidate: Result) -> tuple[float, float]:
    """How far below and above the measured log ratio the machine alone may have moved it."""
    shift = speed_shift(baseline, candidate)
    below, above = (
        _USUAL_DRIFT + math.log1p(_SLOWDOWN_PER_BUSY_CORE * busy_cores(result))
        for result in (candidate, baseline)
    )
    return below + max(shift, 0), above + max(-shift, 0)
