"""Estimates the machine's speed during a measurement from a fixed reference workload."""

import math
from collections.abc import Sequence
from statistics import median

from ..results.records import Process, Result

SHORTEST_JUDGED_NS = 200_000_000  # a shorter case has too few readings
_SLOWDOWN_THRESHOLD = 1.15
# On a quiet machine, saved runs of one model differ by this much even if their reference times are
# equal.
_USUAL_DRIFT = 0.05
# A model slows down more than the reference workload does, because it also loses cache and memory
# bandwidth. This is the ratio of their log slowdowns.
_MODEL_OVER_REFERENCE = 1.5
# One core of other work can slow a spinning thread pool fourfold.
_SLOWDOWN_PER_BUSY_CORE = 3


def reference_of(processes: Sequence[Process]) -> int | None:
    times = [process.reference_ns for process in processes if process.reference_ns]
    return round(median(times)) if times else None


def slowdown(processes: Sequence[Process], earlier_ns: Sequence[int]) -> float | None:
    """Returns how much slower than usual the machine was, or None if that is negligible.

    `earlier_ns` are the reference times of the machine's latest cases. Interference only adds time,
    so the usual time is the lower quartile of those or of this case's processes, whichever is less.
    """
    own = [process.reference_ns for process in processes if process.reference_ns]
    if not own:
        return None
    usual = min(sorted(times)[len(times) // 4] for times in (own, earlier_ns) if times)
    return ratio if (ratio := median(own) / usual) > _SLOWDOWN_THRESHOLD else None


def reference_ratio(baseline: Result, candidate: Result) -> float:
    """Returns the ratio of the reference times, or 1 if either file is too old to have them."""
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
