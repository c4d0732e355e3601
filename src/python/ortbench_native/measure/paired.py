"""The schedule for cases that are compared: short blocks in turn, in fresh processes."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from statistics import median

from ..core.errors import BenchmarkError
from ..workers.worker import Block
from .busy import BusyMeter
from .solo import next_block
from .trial import BLOCK_RUNS, Trial

# A shared core changes speed within milliseconds; still shorter blocks only add overhead.
_BLOCK_NS = 5_000_000
_STREAMS_BLOCK_NS = 100_000_000  # streams need time to get going together
_RUNS_A_BLOCK = 3
_LONGEST_LEAD_IN_NS = 100_000_000  # a slower run warms its own caches
_MEMORY_HEADROOM = 1.25

Costs = list[tuple[Trial, float]]  # of a round's blocks, in the order that they ran


class Pairing:
    """Each round starts a fresh process for every side, and gives one ratio for each pair."""

    def __init__(self, trials: Sequence[Trial], per_item: bool = False) -> None:
        self.trials = list(trials)
        self.meter = BusyMeter()
        self.together = True  # False once the sides prove too large to be in memory at once
        self._per_item = per_item
        self._rounds: list[Costs] = []
        self._order = random.Random()

    @property
    def running(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.error is None and not trial.stop_reason]

    @property
    def in_step(self) -> bool:
        """With several data sets, all sides run the same ones in a turn."""
        return _most_sets(self.trials) > 1

    def log_ratios(self, baseline: Trial, candidate: Trial) -> list[float]:
        """Neighbouring blocks saw the same machine, so their ratio is free of its drift."""
        found = (_neighbours(costs, baseline, candidate, self.in_step) for costs in self._rounds)
        return [median(ratios) for ratios in found if ratios]

    def run_round(self, share: Callable[[], tuple[int | None, int]]) -> None:
        """`share` gives a side's runs or else its nanoseconds, once the processes are up."""
        costs: Costs = []
        try:
            if self.together and self._start_all():
                self._alternate(self.running, *share(), costs)
            else:
                allowance = None
                for trial in self._shuffled(self.running):
                    self._start(trial)
                    allowance = allowance or share()
                    self._alternate([trial], *allowance, own := Costs())
                    costs += [(trial, median(cost for _, cost in own))] if own else []
            self._rounds.append(costs)
        finally:
            for trial in self.trials:
                trial.close()

    def _shuffled(self, trials: Sequence[Trial]) -> list[Trial]:
        return self._order.sample(trials, len(trials))

    @contextmanager
    def _awake(self, trial: Trial) -> Iterator[None]:
        """An idle worker is suspended: its pool would otherwise spin into another's block."""
        try:
            if trial.worker:
                trial.worker.process.resume()
            yield
            if trial.worker:
                trial.worker.process.suspend()
        except BenchmarkError as error:
            trial.error = error
            trial.close()

    def _start(self, trial: Trial) -> None:
        with self._awake(trial):
            trial.start_process()

    def _start_all(self) -> bool:
        # Workers start side by side, to save time; models load one by one, since that is timed.
        waits = []
        for trial in self.running:
            try:
                waits.append((trial, trial.launch()))
            except BenchmarkError as error:
                trial.error = error
                trial.close()
        for trial, wait in waits:
            with self._awake(trial):
                wait()
        started: list[Trial] = []
        for trial in self._shuffled(self.running):
            if (
                started
                and _MEMORY_HEADROOM * _likely_memory(trial, started)
                > trial.target.available_memory()
            ):
                self.together = False
                for each in self.trials:
                    each.close()
                return False
            self._start(trial)
            started.append(trial)
        return True

    def _alternate(self, trials: list[Trial], runs: int | None, ns: int, costs: Costs) -> None:
        slowest = max((trial.run_ns for trial in trials), default=1)
        # For all sides or none: a lead-in for one alone would favour it.
        lead_in = int(len(trials) > 1 and min(t.run_ns for t in trials) < _LONGEST_LEAD_IN_NS)
        block_ns = max(_BLOCK_NS, (_RUNS_A_BLOCK if lead_in else 1) * slowest * 9 // 10)
        in_step = _runs_in_step(trials, block_ns, ns)
        block_runs = in_step or max(1, block_ns // max(slowest, 1))
        self.meter.start(trials)
        while due := [trial for trial in trials if _runs_due(trial, runs, ns)]:
            alive = [trial for trial in trials if trial.worker]
            if in_step and not runs and len(due) < len(alive):
                break  # the slowest side has had its time
            # By time, all sides go on together, so that blocks stay paired.
            for trial in self._shuffled(due if runs else alive):
                with self._awake(trial):
                    most = min(_runs_due(trial, runs, ns), block_runs) if runs else in_step
                    block = self._block(trial, most, block_ns, ns, lead_in)
                    costs.append((trial, self._cost(trial, block)))
        if all(trial.worker for trial in trials):
            self.meter.stop(trials)
        for trial in trials:
            with self._awake(trial):
                trial.end_process()

    def _block(self, trial: Trial, runs: int | None, ns: int, share_ns: int, lead_in: int) -> Block:
        settings = trial.case.settings
        if settings.rate:
            return next_block(trial, runs, None if runs else share_ns)
        if runs:  # the time is only a guard: the count must be the same on every side
            ns = 20 * max(ns, round(runs * trial.mean_run_ns()))
        elif any(each.case.settings.streams > 1 for each in self.trials):
            ns = max(ns, _STREAMS_BLOCK_NS)
        return trial.run_block(runs or BLOCK_RUNS, ns, lead_in or int(settings.streams > 1))

    def _cost(self, trial: Trial, block: Block) -> float:
        assert trial.prepared is not None
        block_median = trial.tally.add(block)
        if self._per_item:
            return 1e9 / block.runs_per_s / (trial.prepared.batches[0] or 1)
        # Sets of different sizes have no one median, so the block is averaged.
        return max(float(block.samples.mean()), 1) if len(trial.prepared.sets) > 1 else block_median


def _neighbours(costs: Costs, baseline: Trial, candidate: Trial, in_step: bool) -> list[float]:
    """The log ratio wherever one side follows the other. In step, only within a turn."""
    own = [(trial, cost) for trial, cost in costs if trial is baseline or trial is candidate]
    pairs = list(itertools.pairwise(own))[:: 2 if in_step else 1]
    return [
        math.log(later / earlier) * (1 if second is candidate else -1)
        for (first, earlier), (second, later) in pairs
        if first is not second
    ]


def _most_sets(trials: Sequence[Trial]) -> int:
    return max((len(trial.prepared.sets) for trial in trials if trial.prepared), default=1)


def _runs_in_step(trials: Sequence[Trial], block_ns: int, share_ns: int) -> int | None:
    """With several sets, all sides run the same ones in a block: whole cycles, if they fit."""
    sets = _most_sets(trials)
    if sets == 1:
        return None
    run_ns = max(trial.mean_run_ns() for trial in trials)
    runs = min(math.ceil(block_ns / run_ns), BLOCK_RUNS // 2)
    return math.ceil(runs / sets) * sets if sets * run_ns <= share_ns else runs


def _runs_due(trial: Trial, runs: int | None, ns: int) -> int:
    process = trial.tally.current
    if process is None:
        return 0
    return runs - process.samples.count if runs else int(process.timed_ns < ns)


def _likely_memory(trial: Trial, started: Sequence[Trial]) -> int:
    assert trial.prepared is not None
    if trial.tally.processes:
        return trial.tally.processes[-1].peak_memory_bytes
    peaks = [each.tally.current.peak_memory for each in started if each.tally.current]
    return max([2 * trial.prepared.source.byte_size, *peaks])
