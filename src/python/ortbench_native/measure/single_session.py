"""The schedule for a stand-in: one session, in one process, for a fixed count or time."""

from __future__ import annotations

from collections.abc import Iterator

from ..workers.worker import Block, Worker
from .trial import BLOCK_RUNS

_BLOCK_NS = 500_000_000


def blocks(worker: Worker, runs: int | None, ns: int, streams: int, sets: int) -> Iterator[Block]:
    """Of `runs` in all, or else for `ns`: inside samples, or with several streams on the wall.

    The run numbered n, from 0, has the set n modulo `sets`.
    """
    done = spent_ns = 0
    block_ns = _BLOCK_NS
    while done < runs if runs else spent_ns < ns:
        most_runs = min(runs - done, BLOCK_RUNS) if runs else BLOCK_RUNS
        most_ns = block_ns if runs else min(block_ns, ns - spent_ns)
        block = worker.run_block(most_runs, most_ns, first_set=done % sets)
        done += len(block.samples)
        spent_ns += block.elapsed_ns if streams > 1 else block.service_ns
        if streams > 1:  # they drain at a block's end, which must be a small part of it
            block_ns = max(_BLOCK_NS, 50 * block.service_ns // len(block.samples))
        yield block
