"""A meter watches one side's processes, and adds to its result."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ..core.errors import TargetLost
from ..core.metrics import Block
from ..results.records import Result
from ..targets.sensors import Reading, conditions_of
from ..targets.throttling import Throttling
from ..workers.protocol import Fields

if TYPE_CHECKING:
    from .side import Side

_SHORTEST_BUSY_READING_S = 0.4  # the system counts CPU time in ticks of 10 ms


class Meter:
    """Hooks that collect extra figures. None of them is called while a block is being timed."""

    def variables(self) -> dict[str, str]:
        """Returns further environment variables for a new process."""
        return {}

    def before_open(self, side: Side) -> Fields:
        """Returns further fields for the request that opens a new process's session."""
        return {}

    def add(self, block: Block, lead_in: int) -> None:
        """Receives each timed block, and the number of untimed runs that preceded it."""

    def after_timing(self, side: Side) -> None:
        """Is called when a process has finished its timed runs, while its worker is still alive."""

    def after_process(self, side: Side) -> None:
        """Is called once that worker has ended."""

    def annotate(self, result: Result, side: Side) -> Result:
        return result


class SensorMeter(Meter):
    """Reads a device's temperature and frequencies, before any work and after each process."""

    def __init__(self) -> None:
        self._readings: list[Reading] = []

    def before_open(self, side: Side) -> Fields:
        if not self._readings:
            self.after_timing(side)
        return {}

    def after_timing(self, side: Side) -> None:
        if reading := side.target.sensors():
            self._readings.append(reading)

    def annotate(self, result: Result, side: Side) -> Result:
        cores = result.cores or side.target.environment.available_cores
        return replace(result, conditions=conditions_of(self._readings, cores))


class BusyMeter:
    """Measures other programs' CPU use, and any throttling, while a group is being timed."""

    def __init__(self) -> None:
        self._others_s = self._wall_s = 0.0
        self._start = (0.0, 0.0)
        self.throttling = self._throttling_at_start = Throttling()

    def start(self, sides: Sequence[Side]) -> None:
        with suppress(TargetLost):  # the next block reports the lost link
            self._throttling_at_start = sides[0].target.throttling.read()
            self._start = self._read(sides)

    def stop(self, sides: Sequence[Side]) -> None:
        with suppress(TargetLost):
            others_s, wall_s = self._read(sides)
            self._others_s += others_s - self._start[0]
            self._wall_s += wall_s - self._start[1]
            now = sides[0].target.throttling.read()
            readings = zip(self.throttling, self._throttling_at_start, now, strict=True)
            self.throttling = Throttling(*(total + end - start for total, start, end in readings))

    @property
    def other_cores(self) -> float | None:
        if self._wall_s < _SHORTEST_BUSY_READING_S:
            return None
        return max(self._others_s / self._wall_s, 0)

    @staticmethod
    def _read(sides: Sequence[Side]) -> tuple[float, float]:
        """Returns the CPU seconds used by other programs so far, and the wall-clock time."""
        ours = sum(side.worker.process.cpu_seconds() for side in sides)
        return sides[0].target.others_cpu_seconds() - ours, time.monotonic()
