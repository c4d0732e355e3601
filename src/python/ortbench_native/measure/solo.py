"""The schedule for a case that is measured on its own."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from ..analysis import stopping
from ..core.case import Case
from ..workers.worker import Block
from .busy import BusyMeter
from .trial import BLOCK_RUNS, Trial

OnProgress = Callable[[float], None]  # takes the share that is done

_BLOCK_NS = 50_000_000
_STREAMS_BLOCK_NS = 250_000_000
_PACED_BLOCK_NS = 2_000_000_000
_MOST_PACED_RUNS = 1 << 20
_MOST_PACED_PROCESSES = 5  # a queue needs time to build


class Cooldown:
    """Waits before each case that is measured, except the first."""

    def __init__(self) -> None:
        self._is_warm = False

    def before(self, case: Case) -> None:
        if self._is_warm and case.plan.cooldown:
            time.sleep(case.plan.cooldown)
        self._is_warm = True


def budget_ns(trial: Trial) -> int:
    duration = trial.case.plan.duration
    return math.ceil(duration * 1e9) if duration else stopping.BUDGET_NS


def measure_alone(trial: Trial, meter: BusyMeter, on_progress: OnProgress) -> None:
    plan, tally, budget = trial.case.plan, trial.tally, budget_ns(trial)
    count = plan.processes

    def done() -> float:
        return tally.samples.count / plan.runs if plan.runs else tally.timed_ns / budget

    while trial.stop_reason is None:
        trial.start_process()
        count = count or _process_count(trial)
        left = count - len(tally.processes)
        runs = -((tally.samples.count - plan.runs) // left) if plan.runs else None
        meter.start([trial])
        run_slice(trial, runs, -((tally.timed_ns - budget) // left), lambda: on_progress(done()))
        meter.stop([trial])
        trial.end_process()
        if left == 1 or (done() >= 1 and not plan.processes):
            trial.stop_reason = "runs" if plan.runs else "duration" if plan.duration else "budget"
        is_open = not (plan.runs or plan.duration or plan.processes)
        if is_open and stopping.is_precise(tally.medians()):
            trial.stop_reason = "precise"


def _process_count(trial: Trial) -> int:
    if trial.case.plan.runs:
        return stopping.processes_for_runs(trial.case.plan.runs // trial.case.settings.streams)
    count = stopping.processes_for_time(budget_ns(trial), trial.setup_ns)
    return min(count, _MOST_PACED_PROCESSES) if trial.case.settings.rate else count


def run_slice(
    trial: Trial, runs: int | None, ns: int, after_block: Callable[[], None] = lambda: None
) -> None:
    """Times the current process for `runs` if that is given, and otherwise for `ns`."""
    process = trial.tally.current
    assert process is not None
    while True:
        runs_left = runs - process.samples.count if runs else None
        ns_left = None if runs else max(ns - process.timed_ns, 1)
        trial.tally.add(next_block(trial, runs_left, ns_left))
        after_block()
        if process.samples.count >= runs if runs else process.timed_ns >= ns:
            return


def next_block(trial: Trial, runs_left: int | None, ns_left: int | None) -> Block:
    settings = trial.case.settings
    if settings.rate:
        return _paced_block(trial, settings.rate, runs_left, ns_left)
    # Streams start together and drift apart at the end, so their blocks are long.
    ns = max(_STREAMS_BLOCK_NS, 20 * trial.run_ns) if settings.streams > 1 else _BLOCK_NS
    return trial.run_block(min(runs_left or BLOCK_RUNS, BLOCK_RUNS), min(ns, ns_left or ns))


def _paced_block(trial: Trial, rate: float, runs_left: int | None, ns_left: int | None) -> Block:
    ns = max(_PACED_BLOCK_NS, round(50e9 / rate))
    ns = min(ns, ns_left or ns)
    runs = min(runs_left or _MOST_PACED_RUNS, _MOST_PACED_RUNS, round(2 * rate * ns / 1e9) + 100)
    block = trial.run_block(runs, ns, paced=True)
    served = len(block.samples)
    if served + block.unserved == runs or block.elapsed_ns >= ns:
        return block
    # The quiet time after the last arrival belongs to the block too.
    return block._replace(elapsed_ns=ns, runs_per_s=served * 1e9 / ns)
