"""Chooses among a machine's cores."""

import re
from collections.abc import Sequence

from ..core.errors import UsageError
from ..core.text import listing
from ..workers.usage import Read

CPU_FOLDER = "/sys/devices/system/cpu"
_ALIKE_WITHIN = 1.1  # some chips give a few cores of one kind a little more turbo


def core_list(text: str) -> tuple[int, ...]:
    """From the kernel's form, such as 0-3,6."""
    ranges = [part.strip().split("-") for part in text.split(",") if part.strip()]
    return tuple(core for ends in ranges for core in range(int(ends[0]), int(ends[-1]) + 1))


def linux_cores(read: Read) -> tuple[int, ...]:
    """The cores that we may use."""
    match = re.search(r"^Cpus_allowed_list:\s*(\S+)", read("/proc/self/status"), re.M)
    allowed, online = core_list(match[1] if match else ""), core_list(read(f"{CPU_FOLDER}/online"))
    return tuple(core for core in allowed if core in online) or allowed or online or (0,)


def physical_cores(cores: Sequence[int], read: Read) -> int:
    return len({read(f"{CPU_FOLDER}/cpu{n}/topology/thread_siblings_list") or n for n in cores})


def _speeds(cores: Sequence[int], read: Read) -> dict[int, int]:
    """Each core's rank in speed, from 0; empty where they are alike or the kernel does not say."""
    for name in ("cpu_capacity", "cpufreq/cpuinfo_max_freq"):
        texts = {core: read(f"{CPU_FOLDER}/cpu{core}/{name}") for core in cores}
        if not all(text.isdigit() for text in texts.values()):
            continue
        ranks, rank, floor = {}, -1, -1.0
        for core in sorted(cores, key=lambda core: int(texts[core])):
            if int(texts[core]) > floor * _ALIKE_WITHIN:
                rank, floor = rank + 1, int(texts[core])
            ranks[core] = rank
        if rank:
            return ranks
    return {}


def cores_of_class(name: str, available: Sequence[int], read: Read) -> tuple[int, ...]:
    """The slowest kind is little, and every other is big."""
    speeds = _speeds(available, read)
    if not speeds:
        raise UsageError(
            f"--cores {name}: the cores are all alike, or their speeds cannot be read; "
            f"give some of {listing(available, 64)}"
        )
    return tuple(core for core in available if (speeds[core] > 0) == (name == "big"))


def cores_for(
    threads: int, available: Sequence[int], read: Read, physical: Sequence[int] = ()
) -> tuple[int, ...]:
    """Cores to pin that many threads to, or none where pinning would confine nothing.

    `physical` has each core's physical one, on a system that has no files to say so.
    """
    if not 0 < threads < len(available):
        return ()
    by_physical_core: dict[str, int] = {}
    for core in available:
        siblings = read(f"{CPU_FOLDER}/cpu{core}/topology/thread_siblings_list")
        siblings = str(physical[core]) if core < len(physical) else siblings
        by_physical_core.setdefault(siblings or str(core), core)
    distinct, speeds = set(by_physical_core.values()), _speeds(available, read)
    # Two hyper-threads share one core's units, and the first core takes most interrupts.
    preferred = sorted(
        available, key=lambda c: (c not in distinct, -speeds.get(c, 0), c == available[0], c)
    )
    return tuple(sorted(preferred[:threads]))
