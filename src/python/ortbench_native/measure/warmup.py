"""Warms up a fresh process."""

from .. import engines
from ..core.case import Case
from ..stats.stopping import is_steady, is_still_speeding_up
from ..workers.worker import Worker
from .tally import Tally

MOST_BLOCK_RUNS = 1 << 16
_BLOCK_NS = 2_000_000
_LATER_BLOCK_NS = 500_000  # a later process of the case finds the files and caches warm
_MAX_WARMUP_NS = 1_000_000_000
_COMPILING_WARMUP_NS = 2_000_000_000


def warm_up(worker: Worker, case: Case, sets: int, tally: Tally) -> bool:
    """Runs the warm-up. Returns False if runs were still getting faster when its time ran out."""
    process, plan = tally.current, case.plan
    medians, spent_ns = list[int](), 0

    def run_block(runs: int, ns: int) -> int:
        first_set = process.warmup_runs % sets
        block = worker.run_block(min(runs, MOST_BLOCK_RUNS), ns, first_set=first_set)
        tally.add_warmup(block)
        medians.append(block.median_ns)
        return block.elapsed_ns

    if plan.warmup is not None:
        while process.warmup_runs < plan.warmup:
            run_block(plan.warmup - process.warmup_runs, 10 * _BLOCK_NS)
        return True
    if engines.find(case.settings.engine).compiles_while_running:
        # Its times look steady long before all of its hot code has been optimised.
        while spent_ns < _COMPILING_WARMUP_NS:
            spent_ns += run_block(MOST_BLOCK_RUNS, 50 * _BLOCK_NS)
        return True
    # A few timed runs need no long warm-up, which matters in a sweep of many models.
    runs = max(plan.runs or MOST_BLOCK_RUNS, 20) * case.settings.streams
    known_ns = tally.processes[-1].median_ns if tally.processes else 0
    while not (is_steady(medians, known_ns) and process.warmup_runs >= sets):
        if spent_ns >= _MAX_WARMUP_NS:
            return not is_still_speeding_up(medians)
        spent_ns += run_block(runs, _LATER_BLOCK_NS if tally.processes else _BLOCK_NS)
    return True
