"""Chooses among a machine's cores."""

import re
from collections.abc import Sequence

from ..core.errors import UsageError
from ..core.text import listing
from ..workers.usage import Read

CPU_FOLDER = "/sys/devices/system/cpu"
_SAME_SPEED_RATIO = 1.1  # some chips give a few cores of one kind a slightly higher turbo clock


def core_list(text: str) -> tuple[int, ...]:
    """Parses a list of cores in the kernel's format, such as 0-3,6."""
    ranges = [part.strip().split("-") for part in text.split(",") if part.strip()]
    return tuple(core for ends in ranges for core in range(int(ends[0]), int(ends[-1]) + 1))


def linux_cores(read: Read) -> tuple[int, ...]:
    """Returns the cores that this process may use."""
    match = re.search(r"^Cpus_allowed_list:\s*(\S+)", read("/proc/self/status"), re.M)
    allowed, online = core_list(match[1] if match else ""), core_list(read(f"{CPU_FOLDER}/online"))
    return tuple(core for core in allowed if core in online) or allowed or online or (0,)


def physical_cores(cores: Sequence[int], read: Read) -> int:
    return len({read(f"{CPU_FOLDER}/cpu{n}/topology/thread_siblings_list") or n for n in cores})


def _speed_ranks(cores: Sequence[int], read: Read) -> dict[int, int]:
    """Returns each core's rank by speed, where 0 is the slowest.

    The result is empty if all cores are alike, or if the kernel does not report their speeds.
    """
    for name in ("cpu_capacity", "cpufreq/cpuinfo_max_freq"):
        texts = {core: read(f"{CPU_FOLDER}/cpu{core}/{name}") for core in cores}
        if not all(text.isdigit() for text in texts.values()):
            continue
        ranks, rank, rank_speed = {}, -1, -1.0
        for core in sorted(cores, key=lambda core: int(texts[core])):
            if int(texts[core]) > rank_speed * _SAME_SPEED_RATIO:
                rank, rank_speed = rank + 1, int(texts[core])
            ranks[core] = rank
        if rank:
            return ranks
    return {}


def cores_of_class(name: str, available: Sequence[int], read: Read) -> tuple[int, ...]:
    """Returns the "big" or the "little" cores. The slowest kind is little, and all others big."""
    speeds = _speed_ranks(available, read)
    if not speeds:
        raise UsageError(
            f"--cores {name}: the cores are all alike, or their speeds cannot be read; "
            f"give some of {listing(available, 64)}"
        )
    return tuple(core for core in available if (speeds[core] > 0) == (name == "big"))


def cores_for(
    threads: int, available: Sequence[int], read: Read, physical: Sequence[int] = ()
) -> tuple[int, ...]:
    """Returns the cores to pin the threads to, or none if pinning would not restrict them.

    `physical` gives each logical core's physical core, on systems that have no topology files.
    """
    if not 0 < threads < len(available):
        return ()
    by_physical_core: dict[str, int] = {}
    for core in available:
        siblings = read(f"{CPU_FOLDER}/cpu{core}/topology/thread_siblings_list")
        if core < len(physical):
            siblings = str(physical[core])
        by_physical_core.setdefault(siblings or str(core), core)
    distinct, speeds = set(by_physical_core.values()), _speed_ranks(available, read)
    # Prefer separate physical cores, since two hyper-threads share one core's execution units. Then
    # prefer fast cores, and avoid the first core, which handles most interrupts.
    preferred = sorted(
        available, key=lambda c: (c not in distinct, -speeds.get(c, 0), c == available[0], c)
    )
    return tuple(sorted(preferred[:threads]))
