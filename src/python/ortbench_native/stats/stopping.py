"""Decides when warm-up and sampling end."""

from collections.abc import Sequence
from statistics import median

from ..core.case import Case
from .intervals import median_precision

BUDGET_NS = 10_000_000_000
PRECISION = 0.01
ENOUGH_PROCESSES = 5
_MAX_PROCESSES = 20
_RUNS_PER_PROCESS = 20
_WINDOW = 3
_STEADY_WITHIN = 0.02


def is_steady(block_medians: Sequence[int], known_ns: int = 0) -> bool:
    """Returns whether warm-up can end.

    It can once the latest blocks are no faster than those before them, or are as fast as
    `known_ns`, the median of an earlier process.
    """
    if len(block_medians) >= 2 and block_medians[-1] <= known_ns * (1 + _STEADY_WITHIN):
        return True
    if len(block_medians) < 2 * _WINDOW:
        return False
    before, latest = block_medians[-2 * _WINDOW : -_WINDOW], block_medians[-_WINDOW:]
    return median(latest) >= median(before) * (1 - _STEADY_WITHIN)


def is_still_speeding_up(block_medians: Sequence[int]) -> bool:
    """Checks a warm-up that ran out of time, which may have had only a few slow runs."""
    return len(block_medians) >= 2 and block_medians[-1] < 0.9 * min(block_medians[:-1])


def is_precise(process_medians: Sequence[int]) -> bool:
    precision = median_precision(process_medians)
    enough = len(process_medians) >= ENOUGH_PROCESSES
    return enough and precision is not None and precision <= PRECISION


def processes_for_time(budget_ns: int, setup_ns: int) -> int:
    """Returns how many processes to use, so that starting them takes no longer than timing them."""
    affordable = budget_ns // max(setup_ns, 250_000_000)
    fewest = 3 if budget_ns >= 300_000_000 else 1
    return min(max(affordable, fewest), _MAX_PROCESSES)


def processes_for_runs(case: Case) -> int:
    runs = (case.plan.runs or 0) // case.settings.streams
    return case.plan.processes or min(max(runs // _RUNS_PER_PROCESS, 1), ENOUGH_PROCESSES)
