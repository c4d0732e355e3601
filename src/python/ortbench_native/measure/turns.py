"""Sizes a round's blocks, and has the native supervisor give the sides their turns."""

import math
import random
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..core import metrics
from ..core.errors import BenchmarkError
from ..core.metrics import Block
from ..workers.process import WorkerLost
from ..workers.protocol import Fields, Message
from ..workers.worker import read_block
from .group import Group, Turn
from .side import LateFailure, Side
from .stopping import Quota
from .warmup import MOST_BLOCK_RUNS

_LONE_BLOCK_NS = 50_000_000
# A shared core changes speed within milliseconds, so paired blocks are kept as short as possible.
# The limit is that the hand-over between sides and the lead-in must add less than 10% to a block.
_HAND_OVER_NS = 200_000
_BLOCK_TO_OVERHEAD_RATIO = 15
_MAX_SHORT_BLOCK_NS = 15_000_000
_RUNS_PER_BLOCK = 3
_MAX_PAIRED_CYCLE_NS = 60_000_000
_MAX_LEAD_IN_NS = 100_000_000  # a slower run needs no lead-in, as it warms its own caches
# Streams start together and drift apart at the end, so their blocks are long.
_LONE_STREAMS_BLOCK_NS, _PAIRED_STREAMS_BLOCK_NS = 500_000_000, 100_000_000
_PACED_BLOCK_NS, _MAX_PACED_RUNS = 2_000_000_000, 1 << 20
# A container's quota is granted for a period at a time, so a block must span several periods.
_QUOTA_PERIOD_NS = 100_000_000
THROTTLED_BLOCK_NS = 5 * _QUOTA_PERIOD_NS
# A long round is sent to the supervisor in parts, to bound memory and to report progress.
_MAX_ORDER_NS, _MAX_ORDER_SAMPLES = 1_000_000_000, 1 << 20


class BlockSize(NamedTuple):
    """A block ends after `runs` or `ns`, whichever comes first."""

    runs: int
    ns: int
    lead_in: int = 0  # untimed runs that warm the side's caches and wake its threads
    is_whole: bool = False  # if True, the block is not cut short when the quota's time is up


def take_turns(
    group: Group, sides: Sequence[Side], quota: Quota, on_progress: Callable[[], None]
) -> list[Turn]:
    """Times the sides until the quota is met. A side that fails drops out."""
    turns: list[Turn] = []
    sizes = {side: _block_size(side, sides, quota, group) for side in sides}
    while running := [side for side in sides if side.is_running]:
        replies: list[bytes] = []
        request, began_ns = _request(group, running, sizes, quota), time.monotonic_ns()
        processes = [side.worker.process for side in running]
        try:
            outcome = processes[0].supervise(request, processes, replies)
        finally:
            for reply in map(Message, replies):
                side, block = running[reply.integer("side")], read_block(reply)
                side.tally.add(block, began_ns + reply.integer("at_ns"))
                for meter in side.meters:
                    meter.add(block, sizes[side].lead_in)
                turns.append(_turn(group, side, block))
        if outcome.text("ended") == "complete":
            break
        if outcome.text("ended") != "order":
            failed = running[outcome.integer("side")]
            failed.fail(_failure(failed, sizes[failed], outcome))
        on_progress()
    return turns


def _block_size(side: Side, sides: Sequence[Side], quota: Quota, group: Group) -> BlockSize:
    settings, sets = side.case.settings, group.max_input_sets
    if settings.rate:
        ns = max(_PACED_BLOCK_NS, round(50e9 / settings.rate))
        if not quota.runs:
            ns = min(ns, quota.ns)
        return BlockSize(min(round(2 * settings.rate * ns / 1e9) + 100, _MAX_PACED_RUNS), ns)
    if len(sides) == 1 and settings.streams > 1:
        return BlockSize(MOST_BLOCK_RUNS, max(_LONE_STREAMS_BLOCK_NS, 50 * side.run_ns))
    cycle_ns = sets * side.mean_run_ns()
    if len(sides) == 1 and sets > 1 and not quota.runs and cycle_ns <= quota.ns:
        # The user gave no number of runs, so whole cycles can give every input set equal weight.
        ns = min(_LONE_BLOCK_NS, quota.ns // 10)
        cycles = max(min(int(ns / cycle_ns), MOST_BLOCK_RUNS // sets), 1)
        return BlockSize(cycles * sets, 20 * max(_LONE_BLOCK_NS, round(cycle_ns)), is_whole=True)
    if len(sides) == 1:
        return BlockSize(MOST_BLOCK_RUNS, _LONE_BLOCK_NS)
    slowest_ns = max(each.run_ns for each in sides)
    fastest_ns = min(each.run_ns for each in sides)
    has_lead_ins = fastest_ns < _MAX_LEAD_IN_NS
    # A lead-in favours the side that has it, so only a side that is far slower may skip it.
    lead_in = int(has_lead_ins and side.run_ns < max(2 * fastest_ns, _MAX_LEAD_IN_NS))
    ns = min(_BLOCK_TO_OVERHEAD_RATIO * (_HAND_OVER_NS + slowest_ns), _MAX_SHORT_BLOCK_NS)
    ns = max(ns, (_RUNS_PER_BLOCK if has_lead_ins else 1) * slowest_ns * 9 // 10)
    if settings.streams > 1:
        lead_in = 1
    if group.exceeds_quota:
        # The lead-in uses up what the previous side left of the quota's period.
        ns, lead_in = max(ns, THROTTLED_BLOCK_NS), max(_QUOTA_PERIOD_NS // side.run_ns, lead_in)
        lead_in = min(lead_in, MOST_BLOCK_RUNS)
    if sets > 1:
        # All sides run the same sets in a block: whole cycles, if those keep the blocks short.
        mean_ns = max(each.mean_run_ns() for each in sides)
        runs = min(math.ceil(ns / mean_ns), MOST_BLOCK_RUNS // 2)
        if sets * mean_ns <= min(quota.ns, _MAX_PAIRED_CYCLE_NS):
            runs = math.ceil(runs / sets) * sets
    elif quota.runs:
        runs = max(ns // slowest_ns, _RUNS_PER_BLOCK if has_lead_ins else 1)
    else:
        has_streams = any(each.case.settings.streams > 1 for each in sides)
        if has_streams:
            ns = max(ns, _PAIRED_STREAMS_BLOCK_NS)
        return BlockSize(MOST_BLOCK_RUNS, ns, lead_in)
    # The number of runs must be the same on every side, so the time limit is only a safeguard.
    return BlockSize(runs, 20 * max(ns, round(runs * side.mean_run_ns())), lead_in)


def _request(
    group: Group, sides: Sequence[Side], sizes: dict[Side, BlockSize], quota: Quota
) -> Fields:
    # An order is a series of passes, in each of which every side has one turn.
    pass_ns = pass_runs = 0
    for side in sides:
        size, rate = sizes[side], side.case.settings.rate
        run_ns = round(1e9 / rate) if rate else side.run_ns // side.case.settings.streams
        runs = min(size.ns // max(run_ns, 1) + 1, size.runs)
        pass_ns, pass_runs = pass_ns + runs * run_ns, pass_runs + runs
    passes = max(min(_MAX_ORDER_NS // max(pass_ns, 1), _MAX_ORDER_SAMPLES // pass_runs), 1)
    order: list[int] = []
    for _ in range(passes):
        places = random.sample(range(len(sides)), len(sides))
        # Two turns of one side in a row would not form a pair. That does not matter with several
        # input sets, since blocks are then only paired within a pass.
        if order and order[-1] == places[0] and group.max_input_sets == 1:
            places.reverse()
        order += places
    return {
        "side": [_side_fields(side, sizes[side], quota) for side in sides],
        "order": tuple(order),
        # With several input sets the sides run in step, so the slowest one ends the round.
        "ends_with_first": group.max_input_sets > 1 and not quota.runs,
        "counts_samples": quota.counts_samples,
        "cores": tuple({core for side in sides for core in side.cores}),
    }


def _side_fields(side: Side, size: BlockSize, quota: Quota) -> Fields:
    process, rate = side.tally.current, side.case.settings.rate or 0
    if quota.runs:
        left = {"runs_left": quota.runs - process.samples.count}
    else:
        spent_ns = process.samples.total if quota.counts_samples else process.timed_ns
        left = {"ns_left": quota.ns - spent_ns}
    return {
        "worker": side.worker.process.number,
        **size._asdict(),
        **left,
        "rate": float(rate),
        "pause_ns": side.case.settings.pause_ns,
        "seed": side.arrival_seed,
        "sets": len(side.program.sets),
        "position": side.tally.samples.count,
        "patience_ns": round(1e9 * side.worker.block_timeout_s(size.ns, rate)),
    }


def _turn(group: Group, side: Side, block: Block) -> Turn:
    values = {}
    for name in group.all_metrics:
        metric = metrics.named(name)
        if metric and (value := metric.of_block(block)):
            if metric is metrics.TIME_PER_ITEM:
                value /= side.program.batches[0] or 1
            values[metric.name] = value
    return Turn(side, values)


def _failure(side: Side, size: BlockSize, outcome: Message) -> BenchmarkError:
    worker, ended = side.worker, outcome.text("ended")
    if ended == "hung":
        timeout_s = worker.block_timeout_s(size.ns, side.case.settings.rate or 0)
        return worker.process.hung("timing", timeout_s)
    if ended != "refused":
        return worker.process.lost("timing")
    refusal = worker.refusal(Message(outcome.view("reply")))
    return WorkerLost(str(refusal)) if refusal.code == "lost" else LateFailure(refusal)
