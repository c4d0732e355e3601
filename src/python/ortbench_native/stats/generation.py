"""Figures of token generation, and of models that must keep up with real time."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from ..results.records import MetricValue
from .intervals import mean_interval

_CURVE_POINTS = 64


def rate_of(count: float, time: MetricValue, unit: str) -> MetricValue:
    """Converts the time that `count` items take into items per second."""
    ends = time.interval and (count * 1e9 / time.interval[1], count * 1e9 / time.interval[0])
    return MetricValue(value=count * 1e9 / time.value, unit=unit, interval=ends)


def real_time_factor(process_means_ns: Sequence[float], real_seconds: float) -> MetricValue:
    factors = [ns / 1e9 / real_seconds for ns in process_means_ns]
    return MetricValue(value=fmean(factors), unit="", interval=mean_interval(factors))


def step_curve(steps_ns: Sequence[float], first_context: int) -> tuple[tuple[int, int], ...]:
    """Returns (tokens in the cache, step time) pairs. Long series are averaged in windows."""
    width = math.ceil(len(steps_ns) / _CURVE_POINTS) or 1
    windows = ((start, steps_ns[start : start + width]) for start in range(0, len(steps_ns), width))
    return tuple((first_context + at + len(ns) // 2, round(fmean(ns))) for at, ns in windows)


class Crossover(NamedTuple):
    tokens: float  # the output length at which the sides tie, for the measured prompt
    prompt: float  # the prompt length at which they tie, for the measured output length


def crossover(
    first_gap_ns: float, step_gap_ns: float, prompt: int, tokens: int
) -> Crossover | None:
    """Returns the lengths at which two sides take the same total time, if there are any.

    Each gap is one side's time minus the other's, so only gaps with opposite signs can cancel. This
    assumes that the time to the first token is proportional to the prompt's length, and that the
    time of a decode step is constant.
    """
    if first_gap_ns * step_gap_ns >= 0:
        return None
    steps = -first_gap_ns / step_gap_ns
    return Crossover(1 + steps, prompt * (tokens - 1) / steps)
