"""Turns a ratio of times into a verdict."""

import math

from msgspec.structs import replace

from ..core import metrics
from ..results.records import Comparison
from .intervals import FEWEST_PROCESSES, Estimate

DEFAULT_MARGIN = 0.01
# The 5% false alarm rate is split between two early looks at the data and the final one. The parts
# add up to only 3.5%, because a trimmed interval on a dozen pairs misses about a quarter more often
# than its nominal rate.
EARLY_ALPHA, LAST_ALPHA = 0.005, 0.025
ONLY_ALPHA = 0.04  # for a plan that has no early look
# An undecided gate keeps measuring, and is checked at these multiples of the usual rounds. With the
# two early looks, that makes seven at EARLY_ALPHA, which add up to the same 3.5%.
GATE_STAGES = (1, 2, 4, 8, 12)
FEWEST_PAIRS_TO_STOP = 8
_MIN_ROUNDS, _MAX_ROUNDS = 6, 60
# On several threads, processes differ twice as much, so there are more rounds and shorter ones.
_USUAL_ROUND_NS, _THREADED_ROUND_NS = 230_000_000, 175_000_000
# The fraction of a side's timed seconds that may go on starting processes, if they start quickly.
_STARTING_SHARE = 0.12
_ROUNDS_SHARE = 0.8  # the rest of the budget goes on timing and ending the processes
# Two copies of a model differ in resident memory by a few pages, and do so in every process.
_MEMORY_ALLOWANCE = 0.003


def rounds_for_time(budget_ns: int, start_ns: int, is_threaded: bool) -> int:
    """Returns as many rounds as the budget allows, since processes vary more than blocks do.

    `start_ns` is the time that each side's process takes in a round before it can be timed.
    """
    usual_ns = _THREADED_ROUND_NS if is_threaded else _USUAL_ROUND_NS
    round_ns = max(start_ns, min(start_ns / _STARTING_SHARE, usual_ns), 1)
    return min(max(int(budget_ns / round_ns), _MIN_ROUNDS), _MAX_ROUNDS)


def rounds_for_starts(budget_ns: int, round_ns: int) -> int:
    """Returns the rounds for a metric that each process gives once, such as the load time."""
    return min(max(int(_ROUNDS_SHARE * budget_ns / max(round_ns, 1)), _MIN_ROUNDS), _MAX_ROUNDS)


def rounds_for_runs(runs: int) -> int:
    return min(max(runs // 50, min(runs, _MIN_ROUNDS)), _MAX_ROUNDS // 3)


def early_looks(rounds: int) -> set[int]:
    """Returns the rounds after which a comparison may stop early.

    They are fixed in advance, because checking after every round would inflate false alarms.
    """
    first = max(FEWEST_PAIRS_TO_STOP, rounds // 4)
    return {look for look in (first, 2 * first) if look < rounds}


def judge(
    baseline: str,
    candidate: str,
    log_ratio: Estimate,
    *,
    pairs: int,
    alpha: float,
    margin: float,
    method: str,
    metric: str = "median",
    allowance: tuple[float, float] = (0, 0),
) -> Comparison:
    """`allowance` widens the interval of the log ratio, below and above."""
    if metrics.is_memory(metric):
        allowance = _MEMORY_ALLOWANCE, _MEMORY_ALLOWANCE
    centre, (below, above) = log_ratio.centre, log_ratio.ends(alpha)
    width, higher_is_better = (above - below) / 2, metrics.is_higher_better(metric)
    interval, verdict, factor = None, "inconclusive", None
    if pairs >= FEWEST_PROCESSES and width < 100:
        interval = low, high = math.exp(below - allowance[0]), math.exp(above + allowance[1])
        if low > 1 or high < 1:
            verdict = "faster" if (low > 1) == higher_is_better else "slower"
        elif low >= 1 - margin and high <= 1 + margin:
            verdict = "same"
        elif needed := max(abs(centre), math.log1p(margin) - abs(centre)):
            # An interval shrinks with the square root of the measuring time.
            factor = max((width / needed) ** 2, 1.5)
    return Comparison(
        baseline=baseline,
        candidate=candidate,
        ratio=math.exp(centre),
        interval=interval,
        verdict=verdict,
        method=method,
        metric=metric,
        pairs=pairs,
        margin=margin,
        more_time_factor=factor,
    )


def is_decided(comparison: Comparison) -> bool:
    if comparison.verdict == "inconclusive" or comparison.interval is None:
        return False
    low, high = comparison.interval
    # An interval that only just fits is worth narrowing, while there is time.
    return comparison.verdict != "same" or high - low <= comparison.margin


def as_cost(comparison: Comparison) -> Comparison:
    """Inverts a ratio of rates, so that a ratio above 1 is always worse."""
    if not metrics.is_higher_better(comparison.metric):
        return comparison
    ends = comparison.interval
    return replace(
        comparison, ratio=1 / comparison.ratio, interval=ends and (1 / ends[1], 1 / ends[0])
    )


def is_regression(comparison: Comparison, threshold: float) -> bool:
    """Returns whether the whole interval lies beyond the threshold."""
    interval = as_cost(comparison).interval
    return interval is not None and interval[0] > 1 + threshold


def is_mean_regression(comparison: Comparison, threshold: float) -> bool:
    """Checks the mean, since rare slow runs raise it without changing the median."""
    return comparison.mean_interval is not None and comparison.mean_interval[0] > 1 + threshold


def rules_out_regression(comparison: Comparison, threshold: float) -> bool:
    interval = as_cost(comparison).interval
    return interval is not None and interval[1] <= 1 + threshold


def settles(comparison: Comparison, threshold: float) -> bool:
    return is_regression(comparison, threshold) or rules_out_regression(comparison, threshold)


def with_mean(comparison: Comparison, of_mean: Comparison) -> Comparison:
    return replace(comparison, mean_ratio=of_mean.ratio, mean_interval=of_mean.interval)
