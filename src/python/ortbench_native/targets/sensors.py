"""Reads a Linux device's temperature and frequencies, if the device allows it."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..results.records import Conditions
from .cores import CPU_FOLDER

ReadAll = Callable[[Sequence[str]], list[str]]

THERMAL_FOLDER = "/sys/class/thermal"
_CPU_ZONE = re.compile("cpu|soc|pkg|core|big|mid|little|cluster|tsens", re.I)
# Phones also list battery levels and fixed thresholds as zones.
_NOT_A_TEMPERATURE = re.compile("trip|vbat|ibat|bcl|lmh|limit|^soc$", re.I)


class Reading(NamedTuple):
    celsius: float | None  # of the hottest sensor
    current_khz: dict[int, int]
    limit_khz: dict[int, int]
    is_cooling: bool  # the kernel's thermal control is slowing the CPU


def _celsius(text: str) -> float | None:
    value = int(text) if text.isdigit() else 0
    # Kernels report thousandths of a degree, tenths, or whole degrees.
    if value >= 1500:
        degrees = value / 1000
    elif value >= 150:
        degrees = value / 10
    else:
        degrees = value
    return degrees if 0 < degrees < 150 else None


class Sensors:
    def __init__(self, cores: Sequence[int], entries: Sequence[str], read_all: ReadAll) -> None:
        """`entries` are the names in the thermal folder."""
        self._cores, self._read_all = cores, read_all
        folders = [f"{THERMAL_FOLDER}/{name}" for name in entries]
        kinds = dict(zip(folders, read_all([f"{each}/type" for each in folders]), strict=True))
        zones = [
            folder
            for folder, kind in kinds.items()
            if "/thermal_zone" in folder and not _NOT_A_TEMPERATURE.search(kind)
        ]
        zones = [zone for zone in zones if _CPU_ZONE.search(kinds[zone])] or zones
        self._temperatures = [f"{zone}/temp" for zone in zones]
        self._coolers = [
            f"{folder}/cur_state"
            for folder, kind in kinds.items()
            if "/cooling_device" in folder and re.search("cpufreq|^processor$", kind, re.I)
        ]

    def frequencies(self, name: str) -> dict[int, int]:
        texts = self._read_all([f"{CPU_FOLDER}/cpu{core}/cpufreq/{name}" for core in self._cores])
        return {core: int(t) for core, t in zip(self._cores, texts, strict=True) if t.isdigit()}

    def read(self) -> Reading:
        current = self.frequencies("scaling_cur_freq")  # read first, before idle cores slow down
        degrees = filter(None, map(_celsius, self._read_all(self._temperatures)))
        is_cooling = any(state not in ("", "0") for state in self._read_all(self._coolers))
        limits = self.frequencies("scaling_max_freq")
        return Reading(max(degrees, default=None), current, limits, is_cooling)


def conditions_of(readings: Sequence[Reading], cores: Sequence[int]) -> Conditions | None:
    """Summarises the readings, or returns None if they hold no information.

    The first reading was taken before any work, and each later one after a process was timed.
    """
    degrees = [each.celsius for each in readings if each.celsius is not None]

    def lowest(series: Sequence[dict[int, int]]) -> dict[int, int]:
        seen = {core: [each[core] for each in series if core in each] for core in cores}
        return {core: min(values) for core, values in seen.items() if values}

    conditions = Conditions(
        start_celsius=readings[0].celsius if readings else None,
        hottest_celsius=max(degrees, default=None),
        frequencies_khz=lowest([each.current_khz for each in readings[1:]]),
        limits_khz=lowest([each.limit_khz for each in readings]),
        cooling=any(each.is_cooling for each in readings),
    )
    return None if conditions == Conditions() else conditions
