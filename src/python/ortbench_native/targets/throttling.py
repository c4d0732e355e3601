"""Reads the kernel's counters of CPU throttling."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..workers.usage import Read
from .cores import CPU_FOLDER
from .machine import cgroup_folders, cpu_quota

_MAX_WATCHED_CORES = 8  # each has two files to read, twice in every round
_NS_PER_UNIT = {"throttled_usec": 1000, "throttled_time": 1}  # in cgroups of version 2 and 1


class Throttling(NamedTuple):
    quota_ns: int = 0  # time for which a cgroup's CPU quota kept threads from running
    thermal_events: int = 0  # times that a core or its package became too hot


class ThrottleCounters:
    """The counters only grow, so the difference of two readings is what happened between them."""

    def __init__(self, cores: Sequence[int], read: Read) -> None:
        self._read = read
        self._quota_files: list[str] = []
        if cpu_quota(read) is not None:
            self._quota_files = [f"{folder}/cpu.stat" for folder in cgroup_folders("cpu", read)]
        watched = cores[:: math.ceil(len(cores) / _MAX_WATCHED_CORES)]
        thermal_files = (
            f"{CPU_FOLDER}/cpu{core}/thermal_throttle/{part}_throttle_count"
            for core in watched
            for part in ("core", "package")
        )
        self._thermal_files = [path for path in thermal_files if read(path).isdigit()]

    def read(self) -> Throttling:
        counts = map(self._read, self._thermal_files)
        return Throttling(
            sum(_throttled_ns(self._read(path)) for path in self._quota_files),
            sum(int(count) for count in counts if count.isdigit()),
        )


def _throttled_ns(cpu_stat: str) -> int:
    entries = (line.partition(" ") for line in cpu_stat.splitlines())
    return sum(int(value) * _NS_PER_UNIT[key] for key, _, value in entries if key in _NS_PER_UNIT)
