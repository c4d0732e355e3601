"""Warns when a comparison's verdict does not hold for the mean or the tail."""

import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ..results.records import Comparison, Notice, Result
from ..results.warnings import warning
from .intervals import FEWEST_PROCESSES
from .ratios import log_ratio, statistic_of

# How far each ratio may stray from the verdict's. A tail is much noisier than a mean.
_TOLERANCES = {"mean": 1.1, "p99": 1.5}
_TOLERANCE_WITHOUT_INTERVAL = 2


def with_tail_warnings(
    results: Sequence[Result], comparisons: Sequence[Comparison]
) -> tuple[Result, ...]:
    """Returns the results, with each comparison's warning added to its candidate's row."""
    by_id = {result.id: result for result in results}
    for each in comparisons:
        candidate = by_id[each.candidate]
        found = tuple(_tail_warnings(each, by_id[each.baseline], candidate))
        by_id[each.candidate] = replace(candidate, warnings=candidate.warnings + found)
    return tuple(by_id.values())


def _tail_warnings(comparison: Comparison, baseline: Result, candidate: Result) -> Iterator[Notice]:
    if comparison.metric not in ("median", "mean"):
        return
    ratios = {
        name: (statistic_of(candidate, name) or 1) / (statistic_of(baseline, name) or 1)
        for name in ("median", "mean", "p95", "p99")
    }
    ends: dict[str, tuple[float, float]] = {}
    if comparison.pairs >= FEWEST_PROCESSES:
        for name in _TOLERANCES:
            estimate = log_ratio(baseline, candidate, name, comparison.method != "unpaired")
            if estimate.freedom:
                ends[name] = estimate.ends(0.05)
    contradicting = [
        name for name in ends if _contradicts(ends[name], comparison.ratio, _TOLERANCES[name])
    ]
    # One slow run moves the mean, but not p95 as well.
    is_obvious = min(baseline.runs, candidate.runs) >= 20 and all(
        _contradicts((math.log(ratios[name]),) * 2, comparison.ratio, _TOLERANCE_WITHOUT_INTERVAL)
        for name in ("mean", "p95")
    )
    if contradicting or is_obvious:
        yield warning(
            "tail_disagrees",
            metric=comparison.metric,
            ratio=f"{comparison.ratio:.2f}",
            others=_other_ratios_text(ratios, comparison.metric),
        )


def _other_ratios_text(ratios: dict[str, float], judged: str) -> str:
    names = [name for name in ("mean", "p99") if name != judged]
    return " and ".join(f"the {name} is {ratios[name]:.2f}×" for name in names)


def _contradicts(log_ends: Sequence[float], ratio: float, tolerance: float) -> bool:
    """Returns whether the interval lies outside the range from 1 to `ratio`, plus a tolerance.

    A tail that changes in the same direction as the median, but by less, is not a contradiction.
    """
    low, high = sorted((0, math.log(ratio)))
    return log_ends[0] > high + math.log(tolerance) or log_ends[1] < low - math.log(tolerance)
