"""Figures of token generation, and of models that must keep up with real time."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from ..records import MetricValue
from .intervals import mean_interval

_CURVE_POINTS = 64


def rate_of(count: float, time: MetricValue, unit: str) -> MetricValue:
    """`count` things in each such time, per second."""
    ends = time.interval and (count * 1e9 / time.interval[1], count * 1e9 / time.interval[0])
    return MetricValue(value=count * 1e9 / time.value, unit=unit, interval=ends)


def real_time_factor(process_means_ns: Sequence[float], real_seconds: float) -> MetricValue:
    factors = [ns / 1e9 / real_seconds for ns in process_means_ns]
    return MetricValue(value=fmean(factors), unit="", interval=mean_interval(factors))


def step_curve(steps_ns: Sequence[float], first_context: int) -> tuple[tuple[int, int], ...]:
    """Pairs of the tokens in the cache and a step's time. Many steps are averaged in stretches."""
    width = math.ceil(len(steps_ns) / _CURVE_POINTS) or 1
    stretches = (
        (start, steps_ns[start : start + width]) for start in range(0, len(steps_ns), width)
    )
    return tuple((first_context + at + len(ns) // 2, round(fmean(ns))) for at, ns in stretches)


class Crossover(NamedTuple):
    tokens: float  # the answer's length at which both take as long, after the measured prompt
    prompt: float  # the prompt's length at which they do, for the measured answer


def crossover(
    first_gap_ns: float, step_gap_ns: float, prompt: int, tokens: int
) -> Crossover | None:
    """Each gap is one side's time less the other's. Only gaps of opposite signs can cancel.

    It takes the first token's time to grow in line with the prompt, and a step's to stay as it is.
    """
    if first_gap_ns * step_gap_ns >= 0:
        return None
    steps = -first_gap_ns / step_gap_ns
    return Crossover(1 + steps, prompt * (tokens - 1) / steps)
