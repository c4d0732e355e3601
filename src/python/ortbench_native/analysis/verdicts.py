"""From ratios of times to a verdict."""

import math

from msgspec.structs import replace

from ..core import metrics
from ..records import Comparison
from .intervals import FEWEST_PROCESSES, Estimate

DEFAULT_MARGIN = 0.01
# The 5% chance of a false alarm is shared between two early looks and the last. They add up to
# less, because a trimmed interval on a dozen pairs errs about a quarter more often than it claims.
EARLY_ALPHA, LAST_ALPHA = 0.005, 0.025
ONLY_ALPHA = 0.04  # for a plan that has no early look
# A gate that is still undecided goes on, and looks again at these multiples of the usual rounds.
# With the two early ones that is seven looks at EARLY_ALPHA, which add up to the same 3.5%.
GATE_STAGES = (1, 2, 4, 8, 12)
FEWEST_PAIRS_TO_STOP = 8
_FEWEST_ROUNDS, _MOST_ROUNDS = 6, 60
# On several threads, processes differ twice as much, so there are more rounds and shorter ones.
_USUAL_ROUND_NS, _THREADED_ROUND_NS = 230_000_000, 175_000_000
_STARTING_SHARE = 0.12  # of a side's timed seconds, which cheap processes may take to start


def rounds_for_time(budget_ns: int, start_ns: int, is_threaded: bool) -> int:
    """Processes differ more than blocks do, so the time goes on as many as is affordable.

    `start_ns` is what each side's process adds to a round, until it is ready to be timed.
    """
    usual_ns = _THREADED_ROUND_NS if is_threaded else _USUAL_ROUND_NS
    round_ns = max(start_ns, min(start_ns / _STARTING_SHARE, usual_ns), 1)
    return min(max(int(budget_ns / round_ns), _FEWEST_ROUNDS), _MOST_ROUNDS)


def rounds_for_runs(runs: int) -> int:
    return min(max(runs // 50, min(runs, _FEWEST_ROUNDS)), _MOST_ROUNDS // 3)


def early_looks(rounds: int) -> set[int]:
    """Fixed before any result is seen: looking after every round would inflate false alarms."""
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
            factor = max((width / needed) ** 2, 1.5)  # an interval shrinks with the root of time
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
    """Turns a ratio of rates upside down, so that above 1 is always worse."""
    if not metrics.is_higher_better(comparison.metric):
        return comparison
    ends = comparison.interval
    return replace(
        comparison, ratio=1 / comparison.ratio, interval=ends and (1 / ends[1], 1 / ends[0])
    )


def is_regression(comparison: Comparison, threshold: float) -> bool:
    """Only where the whole interval lies beyond the threshold."""
    interval = as_cost(comparison).interval
    return interval is not None and interval[0] > 1 + threshold


def is_mean_regression(comparison: Comparison, threshold: float) -> bool:
    """Rare slow runs move the mean, and leave the median as it was."""
    return comparison.mean_interval is not None and comparison.mean_interval[0] > 1 + threshold


def rules_out_regression(comparison: Comparison, threshold: float) -> bool:
    interval = as_cost(comparison).interval
    return interval is not None and interval[1] <= 1 + threshold


def with_mean(comparison: Comparison, of_mean: Comparison) -> Comparison:
    return replace(comparison, mean_ratio=of_mean.ratio, mean_interval=of_mean.interval)
