"""Runs rounds. Each round starts a fresh process for every side, and times them in turn."""

import random
import time
from collections.abc import Mapping, Sequence
from statistics import median

from ..core import metrics
from ..results.events import Advanced, Sink, ignore
from .group import Group, Turn
from .side import Side
from .stopping import Quota, StoppingRule
from .turns import take_turns

_MEMORY_HEADROOM = 1.25


def measure(group: Group, rule: StoppingRule, sink: Sink = ignore) -> None:
    """Runs rounds until every side has stopped or failed."""
    measure_series({group: rule}, sink)


def measure_series(rules: Mapping[Group, StoppingRule], sink: Sink = ignore) -> None:
    """Measures groups that differ only in their inputs, reusing each round's processes for all."""
    groups = list(rules)
    try:
        for group, rule in rules.items():
            rule.review(group)
        while any(group.running for group in groups):
            for place, (group, rule) in enumerate(rules.items()):
                if group.running:
                    group.rounds.append(_run_round(group, rule, sink, groups[place + 1 :]))
                    sink(Advanced(rule.progress(group)))
                    rule.review(group)
    except KeyboardInterrupt:
        for group in groups:
            group.stop("interrupted")
        raise
    finally:
        for group in groups:
            for side in group.sides:
                side.close()


def _next_side(side: Side, group: Group, later: Sequence[Group]) -> Side | None:
    """Returns the matching side of a later group that can take over this side's process."""
    if not group.sides_overlap:
        return None
    candidates = (each.sides[group.sides.index(side)] for each in later)
    return next((each for each in candidates if each.is_running), None)


def _run_round(group: Group, rule: StoppingRule, sink: Sink, later: Sequence[Group]) -> list[Turn]:
    def time_sides(sides: Sequence[Side], quota: Quota) -> list[Turn]:
        group.busy.start(sides)
        turns = take_turns(group, sides, quota, lambda: sink(Advanced(rule.progress(group))))
        if all(side.is_running for side in sides):
            group.busy.stop(sides)
        for side in sides:
            if side.is_running:
                with side.guarded():
                    side.worker.process.set_suspended(False)
                    side.end_process(_next_side(side, group, later))
        return turns

    began_ns, group.extra_ns = time.monotonic_ns(), 0
    for side in group.sides:
        side.starts_fresh = metrics.COLD_START.name in group.all_metrics
    if group.sides_overlap and _start_together(group):
        group.start_ns = time.monotonic_ns() - began_ns
        return time_sides(group.running, rule.quota(group)) if group.running else []
    # The sides' processes run one after another, and each process counts as one block.
    turns: list[Turn] = []
    quota = None
    for side in _shuffled(group.running):
        with side.guarded():
            side.start_process()
        if side.is_running:
            group.start_ns = side.setup_ns * len(group.sides)
            quota = quota or rule.quota(group)
            if blocks := time_sides([side], quota):
                turns.append(_as_one_turn(blocks))
    return turns


def _as_one_turn(turns: Sequence[Turn]) -> Turn:
    medians = {
        name: median(turn.values[name] for turn in turns if name in turn.values)
        for name in turns[0].values
    }
    return Turn(turns[0].side, medians)


def _start_together(group: Group) -> bool:
    """Starts a process for every side.

    If the sides do not fit in memory together, closes all the processes and returns False.
    """
    layout = random.getrandbits(63) if len(group.sides) > 1 else None
    # Workers start in parallel to save time, unless their start is compared. Models always load one
    # by one, because loading is timed.
    for side in _shuffled(group.running):
        with side.guarded():
            side.launch(layout, is_undisturbed=side.starts_fresh or len(group.running) == 1)
            if side.starts_fresh:
                side.worker.wait_until_ready()
    for side in group.running:
        with side.guarded():
            side.worker.wait_until_ready()
    started: list[Side] = []
    for side in _shuffled(group.running):
        must_load = started and not side.is_open
        needed = _MEMORY_HEADROOM * _estimated_memory(side, started) if must_load else 0
        if needed and needed > side.target.available_memory():
            group.fits_in_memory = False
            for each in group.sides:
                each.close()
            return False
        with side.guarded():
            side.start_process()
            started.append(side)
            # Otherwise its idle thread pool would spin while the other sides load and run.
            side.worker.process.set_suspended(len(group.running) > 1)
    return True


def _shuffled(sides: Sequence[Side]) -> list[Side]:
    return random.sample(sides, len(sides))


def _estimated_memory(side: Side, started: Sequence[Side]) -> int:
    if side.tally.processes:
        return side.tally.processes[-1].peak_memory_bytes
    files = sum(source.byte_size for source in side.program.sources)
    return max(2 * files, *(each.tally.current.peak_memory for each in started))
