"""Gives a result its memory: the model's own figures, their growth, and any leak."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from statistics import median_low
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ..core import metrics
from ..core.text import size
from ..results.records import Memory, MemoryPoint, Result
from ..results.warnings import warning
from .footprint import has_data, measure_footprint
from .leak_check import Leak, check_for_leak
from .meters import Meter
from .side import Side
from .tally import Footprint

if TYPE_CHECKING:
    from .group import Group

_MOST_POINTS = 200
# Sides whose first peaks differ by this much get enough further processes for a verdict.
_NOTABLE_RATIO, _PROCESSES_FOR_VERDICT = 1.05, 5


class MemoryMeter(Meter):
    def __init__(self, group: Group, may_run_more: bool) -> None:
        """Without `may_run_more`, it makes no runs of its own unless the group compares memory."""
        self._group, self._may_run_more = group, may_run_more
        self._growth: Sequence[MemoryPoint] = ()
        self._leak: Leak | None = None

    def after_timing(self, side: Side) -> None:
        if not has_data(side.program):
            assert side.session is not None
            loading, memory = side.session, side.final_memory
            side.tally.footprints.append(
                Footprint(
                    loading.base_bytes,
                    loading.loaded_bytes,
                    memory.peak_bytes,
                    memory.resident_bytes,
                    memory.private_bytes,
                )
            )
        if self._may_run_more and self._leak is None:
            self._leak = check_for_leak(side)

    def after_process(self, side: Side) -> None:
        if has_data(side.program) and self._needs_footprint(side):
            began_ns = time.monotonic_ns()
            footprint, self._growth = measure_footprint(side)
            side.tally.footprints.append(footprint)
            self._group.extra_ns += time.monotonic_ns() - began_ns

    def _needs_footprint(self, side: Side) -> bool:
        if any(map(metrics.is_memory, self._group.all_metrics)):
            return True
        count = len(side.tally.footprints)
        if not (count and self._may_run_more and self._group.has_verdicts):
            return self._may_run_more and not count
        firsts = (each.tally.footprints[:1] for each in self._group.sides)
        peaks = [footprint.peak_memory_bytes for first in firsts for footprint in first]
        return count < _PROCESSES_FOR_VERDICT and max(peaks) > _NOTABLE_RATIO * min(peaks)

    def annotate(self, result: Result, side: Side) -> Result:
        if not (footprints := side.tally.footprints):
            return result
        usual = Footprint(*map(median_low, zip(*footprints, strict=True)))
        leak, growth = self._leak, self._growth
        if leak and leak.bytes_per_run:
            assert side.check is not None
            side.check.notices["memory_leak"] = warning(
                "memory_leak", size=size(leak.bytes_per_run)
            )
            growth = growth or (MemoryPoint(0, usual.loaded_bytes), *leak.points)
        memory = Memory(
            base_bytes=usual.base_bytes,
            loaded_bytes=usual.loaded_bytes,
            private_bytes=min(usual.private_bytes, usual.kept_memory_bytes),
            peaks=tuple(each.peak_memory_bytes for each in footprints),
            kept=tuple(each.kept_memory_bytes for each in footprints),
            growth=_thinned(growth),
            leak_bytes_per_run=leak.bytes_per_run if leak else None,
        )
        return replace(
            result,
            peak_memory_bytes=usual.peak_memory_bytes,
            kept_memory_bytes=usual.kept_memory_bytes,
            memory=memory,
        )


def _thinned(points: Sequence[MemoryPoint]) -> tuple[MemoryPoint, ...]:
    """Keeps both ends of the largest steps, and evenly spaced points between them."""
    if len(points) <= _MOST_POINTS:
        return tuple(points)
    by_step = sorted(range(1, len(points)), key=lambda n: points[n - 1].bytes - points[n].bytes)
    kept = {*range(0, len(points), math.ceil(2 * len(points) / _MOST_POINTS)), len(points) - 1}
    kept |= {end for n in by_step[: _MOST_POINTS // 4] for end in (n - 1, n)}
    return tuple(points[n] for n in sorted(kept))
