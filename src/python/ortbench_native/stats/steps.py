"""Finds the step changes in a series of saved results of one case."""

import itertools
import math
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from .intervals import Estimate

_ALPHA = 0.01
_MIN_SCATTER = 0.01
# Converts the median gap between neighbours to a standard deviation.
_GAP_TO_DEVIATION = 1.4826 / math.sqrt(2)
_MEDIAN_OVER_MEAN_ERROR = 1.25
# The smallest log ratios that count as a step. Saved runs drift by 10% even if nothing changed, and
# a single point may have hit a slowdown that the reference workload missed.
_MIN_STEP_CHANGED, _MIN_STEP_UNCHANGED, _MIN_STEP_SINGLE_POINT = 0.05, 0.14, 0.22


class Point(NamedTuple):
    value: float  # the logarithm of the figure
    machine: float  # how much of that the machine's speed may explain, on the same scale
    has_changed: bool  # the model, the runtime or a setting differs from the previous point's
    is_disturbed: bool = False


class Step(NamedTuple):
    at: int  # the index of the first point after the step
    log_ratio: float
    ends: tuple[float, float]
    is_clear: bool
    strength: float


def find_steps(points: Sequence[Point]) -> list[Step]:
    """Starts with a step after every point, and removes the weakest until all are significant."""
    gaps = [abs(later.value - earlier.value) for earlier, later in itertools.pairwise(points)]
    scatter = max(_GAP_TO_DEVIATION * sorted(gaps)[(len(gaps) - 1) // 2], _MIN_SCATTER)
    edges = list(range(len(points) + 1))

    def step_at(index: int) -> Step:
        start, at, end = edges[index : index + 3]
        return _step(points[start:at], points[at:end], at, scatter)

    steps = [step_at(index) for index in range(len(edges) - 2)]
    while unclear := [index for index, step in enumerate(steps) if not step.is_clear]:
        weakest = min(unclear, key=lambda index: steps[index].strength)
        del steps[weakest], edges[weakest + 1]
        for neighbour in (weakest - 1, weakest):
            if 0 <= neighbour < len(steps):
                steps[neighbour] = step_at(neighbour)
    return steps


def _step(before: Sequence[Point], after: Sequence[Point], at: int, scatter: float) -> Step:
    has_changed = after[0].has_changed
    quiet = [[each for each in side if not each.is_disturbed] for side in (before, after)]
    before, after = quiet[0] or before, quiet[1] or after
    centre = median(each.value for each in after) - median(each.value for each in before)
    shift = median(each.machine for each in after) - median(each.machine for each in before)
    error = _MEDIAN_OVER_MEAN_ERROR * scatter * math.sqrt(1 / len(before) + 1 / len(after))
    low, high = Estimate(centre, error, max(len(before) + len(after) - 2, 4)).ends(_ALPHA)
    low, high = low - max(shift, 0), high - min(shift, 0)
    min_step = _MIN_STEP_CHANGED if has_changed else _MIN_STEP_UNCHANGED
    if min(len(before), len(after)) == 1:
        min_step = _MIN_STEP_SINGLE_POINT if has_changed else math.inf
    beyond_machine = max(abs(centre) - max(math.copysign(1, centre) * shift, 0), 0)
    is_clear = all(quiet) and beyond_machine >= min_step and not low <= 0 <= high
    strength = abs(centre) / error * (2 if has_changed else 1)
    return Step(at, centre, (low, high), is_clear, strength)
