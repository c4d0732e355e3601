"""Notices where a comparison's verdict does not hold for the mean or the tail."""

import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ..records import Comparison, Notice, Result
from .intervals import FEWEST_PROCESSES
from .ratios import log_ratio, statistic_of

# How far each ratio may stray from the verdict's. A tail is much noisier than a mean.
_TOLERANCES = {"mean": 1.1, "p99": 1.5}
_TOLERANCE_WITHOUT_INTERVAL = 2


def with_tail_warnings(
    results: Sequence[Result], comparisons: Sequence[Comparison]
) -> tuple[Result, ...]:
    """Each warning goes to the candidate's row."""
    by_id = {result.id: result for result in results}
    for each in comparisons:
        candidate = by_id[each.candidate]
        found = tuple(_about_tail(each, by_id[each.baseline], candidate))
        by_id[each.candidate] = replace(candidate, warnings=candidate.warnings + found)
    return tuple(by_id.values())


def _about_tail(comparison: Comparison, baseline: Result, candidate: Result) -> Iterator[Notice]:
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
    astray = [name for name in ends if _is_astray(ends[name], comparison.ratio, _TOLERANCES[name])]
    # One slow run moves the mean, but not p95 as well.
    is_plain = min(baseline.runs, candidate.runs) >= 20 and all(
        _is_astray((math.log(ratios[name]),) * 2, comparison.ratio, _TOLERANCE_WITHOUT_INTERVAL)
        for name in ("mean", "p95")
    )
    if astray or is_plain:
        yield Notice(
            "tail_disagrees",
            f"the verdict is of the {comparison.metric}, which is {comparison.ratio:.2f}× the "
            f"baseline's, but {_others(ratios, comparison.metric)}; "
            "judge the tail with --metric p99",
        )


def _others(ratios: dict[str, float], judged: str) -> str:
    names = [name for name in ("mean", "p99") if name != judged]
    return " and ".join(f"the {name} is {ratios[name]:.2f}×" for name in names)


def _is_astray(log_ends: Sequence[float], ratio: float, tolerance: float) -> bool:
    """A tail that changes less than the median, in the same direction, contradicts nothing."""
    low, high = sorted((0, math.log(ratio)))
    return log_ends[0] > high + math.log(tolerance) or log_ends[1] < low - math.log(tolerance)
