"""The one schedule. Each round starts a fresh process for every side, and times them in turn."""

import random
import time
from collections.abc import Mapping, Sequence
from statistics import median

from .events import Advanced, Sink, ignore
from .group import Group, Turn
from .side import Side
from .stopping import Quota, StoppingRule
from .turns import take_turns

_MEMORY_HEADROOM = 1.25


def measure(group: Group, rule: StoppingRule, sink: Sink = ignore) -> None:
    """Runs rounds until every side has stopped or failed."""
    measure_series({group: rule}, sink)


def measure_series(rules: Mapping[Group, StoppingRule], sink: Sink = ignore) -> None:
    """The groups differ only in their inputs, so each round's processes serve them all in turn."""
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


def _heir(side: Side, group: Group, later: Sequence[Group]) -> Side | None:
    heirs = (each.sides[group.sides.index(side)] for each in later if group.fits_in_memory)
    return next((each for each in heirs if each.is_running), None)


def _run_round(group: Group, rule: StoppingRule, sink: Sink, later: Sequence[Group]) -> list[Turn]:
    def timed(sides: Sequence[Side], quota: Quota) -> list[Turn]:
        group.busy.start(sides)
        turns = take_turns(group, sides, quota, lambda: sink(Advanced(rule.progress(group))))
        if all(side.is_running for side in sides):
            group.busy.stop(sides)
        for side in sides:
            if side.is_running:
                with side.guarded():
                    side.worker.process.set_suspended(False)
                    side.end_process(_heir(side, group, later))
        return turns

    began_ns = time.monotonic_ns()
    if group.fits_in_memory and _start_together(group):
        group.start_ns = time.monotonic_ns() - began_ns
        return timed(group.running, rule.quota(group)) if group.running else []
    # Whole processes take turns instead, and each counts as one block.
    turns: list[Turn] = []
    quota = None
    for side in _shuffled(group.running):
        with side.guarded():
            side.start_process()
        if side.is_running:
            group.start_ns = side.setup_ns * len(group.sides)
            quota = quota or rule.quota(group)
            if blocks := timed([side], quota):
                turns.append(_as_one_turn(blocks))
    return turns


def _as_one_turn(turns: Sequence[Turn]) -> Turn:
    medians = {
        name: median(turn.values[name] for turn in turns if name in turn.values)
        for name in turns[0].values
    }
    return Turn(turns[0].side, medians)


def _start_together(group: Group) -> bool:
    """Returns False, with no process left, where the sides do not fit in memory together."""
    # Workers start side by side, to save time. Models load one by one, since that is timed.
    layout = random.getrandbits(63) if len(group.sides) > 1 else None
    for side in group.running:
        with side.guarded():
            side.launch(layout)
    for side in group.running:
        with side.guarded():
            side.worker.wait_until_ready()
    started: list[Side] = []
    for side in _shuffled(group.running):
        must_load = started and not side.is_open
        needed = _MEMORY_HEADROOM * _likely_memory(side, started) if must_load else 0
        if needed and needed > side.target.available_memory():
            group.fits_in_memory = False
            for each in group.sides:
                each.close()
            return False
        with side.guarded():
            side.start_process()
            started.append(side)
            # Its idle pool would otherwise spin into the others' loads and blocks.
            side.worker.process.set_suspended(len(group.running) > 1)
    return True


def _shuffled(sides: Sequence[Side]) -> list[Side]:
    return random.sample(sides, len(sides))


def _likely_memory(side: Side, started: Sequence[Side]) -> int:
    if side.tally.processes:
        return side.tally.processes[-1].peak_memory_bytes
    files = sum(source.byte_size for source in side.program.sources)
    return max(2 * files, *(each.tally.current.peak_memory for each in started))
