"""Measures what else the machine was doing."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress

from ..core.errors import TargetLost
from .trial import Trial

_SHORTEST_BUSY_READING_S = 0.4  # the system counts CPU time in ticks of 10 ms


class BusyMeter:
    """How many cores other programs used while we were timing."""

    def __init__(self) -> None:
        self._others_s = self._wall_s = 0.0
        self._start = (0.0, 0.0)

    def start(self, trials: Sequence[Trial]) -> None:
        with suppress(TargetLost):  # the next block reports it
            self._start = self._read(trials)

    def stop(self, trials: Sequence[Trial]) -> None:
        with suppress(TargetLost):
            others_s, wall_s = self._read(trials)
            self._others_s += others_s - self._start[0]
            self._wall_s += wall_s - self._start[1]

    @property
    def other_cores(self) -> float | None:
        return self._others_s / self._wall_s if self._wall_s >= _SHORTEST_BUSY_READING_S else None

    @staticmethod
    def _read(trials: Sequence[Trial]) -> tuple[float, float]:
        if not trials:
            return 0, time.monotonic()
        ours = sum(trial.worker.process.cpu_seconds() for trial in trials if trial.worker)
        return trials[0].target.others_cpu_seconds() - ours, time.monotonic()
