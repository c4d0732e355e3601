"""Describes this machine: its hardware, the limits on our use of it, and its load."""

import os
import platform
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path, PurePosixPath

from .. import _core
from ..core.errors import UsageError
from ..core.text import listing, printable
from ..results.records import Environment
from ..workers.usage import HAS_PROC, Read, bytes_in, control, read_local
from .cores import CPU_FOLDER, core_list, physical_cores


def cgroup_folders(controller: str, read: Read) -> Iterator[PurePosixPath]:
    """Yields the folders of our cgroup and its ancestors, any of which may hold a limit.

    Both cgroup v1 and v2 are supported.
    """
    for line in read("/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = PurePosixPath("/sys/fs/cgroup", controller if controllers else "")
            own = PurePosixPath(group.lstrip("/"))
            yield from (mount / folder for folder in (own, *own.parents))


def cpu_quota(read: Read = read_local) -> float | None:
    quotas = []
    for folder in cgroup_folders("cpu", read):
        v1_values = (read(f"{folder}/cpu.cfs_{name}_us") for name in ("quota", "period"))
        quota, _, period = (read(f"{folder}/cpu.max") or " ".join(v1_values)).partition(" ")
        if quota.isdigit() and period.isdigit():
            quotas.append(int(quota) / int(period))
    return min(quotas, default=None)


def memory_within_cgroups(free: int, read: Read) -> int:
    room = [free]
    for folder in cgroup_folders("memory", read):
        limit = read(f"{folder}/memory.max") or read(f"{folder}/memory.limit_in_bytes")
        if limit.isdigit() and int(limit) < 1 << 60:
            # Only anonymous memory counts, because the page cache can be reclaimed.
            stat = dict(line.split()[:2] for line in read(f"{folder}/memory.stat").splitlines())
            room.append(int(limit) - int(stat.get("anon") or stat.get("total_rss") or 0))
    return max(0, min(room))


def available_memory(read: Read = read_local) -> int:
    if not HAS_PROC and read is read_local:
        import psutil

        return int(psutil.virtual_memory().available)
    text = read("/proc/meminfo")
    return memory_within_cgroups(bytes_in(text, "MemAvailable") or bytes_in(text, "MemTotal"), read)


def available_cores() -> tuple[int, ...]:
    if sys.platform == "linux":
        return tuple(sorted(os.sched_getaffinity(0)))
    return tuple(map(int, control(os.getpid(), "cpu_affinity") or range(os.cpu_count() or 1)))


def check_affinity(flag: str, groups: str, cores: Sequence[int] = ()) -> None:
    """Refuses processors that are unavailable. ONNX Runtime would only log its failure to pin."""
    processors = [core + 1 for core in cores or available_cores()]
    for number in re.findall("[0-9]{1,9}", groups):
        if int(number) not in processors:
            raise UsageError(
                f"{flag} names processor {number}; use some of {listing(processors, 64)}"
            )


def _cpu_name() -> str:
    for line in read_local("/proc/cpuinfo").splitlines():
        key, _, value = line.partition(":")
        if key.strip() in ("model name", "Hardware", "Model"):
            return value.strip()
    return platform.processor() or platform.machine()


def tool_versions() -> dict[str, str]:
    return {"ortbench_native": _core.version, "python": platform.python_version()}


def command_line() -> str:
    """Returns the command line to record.

    If another program calls us, only its name is returned, since its arguments may hold secrets.
    """
    program = Path(sys.argv[0])
    if program.stem == "ortbench" or program.parts[-2:] == ("ortbench_native", "__main__.py"):
        return printable(shlex.join(["ortbench", *sys.argv[1:]]))
    return printable(program.name)


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def _load_average() -> float | None:
    """Returns the one-minute load average, or None on Windows, which has none.

    psutil would emulate one from performance counters, but those may be turned off.
    """
    with suppress(AttributeError, OSError):
        return round(os.getloadavg()[0], 2)
    return None


def describe_environment() -> Environment:
    logical = os.cpu_count() or 1
    if HAS_PROC:
        physical = physical_cores(core_list(read_local(f"{CPU_FOLDER}/online")), read_local)
        memory = bytes_in(read_local("/proc/meminfo"), "MemTotal")
    else:
        import psutil

        physical = psutil.cpu_count(logical=False) or 0
        memory = psutil.virtual_memory().total
    return Environment(
        host=platform.node(),
        cpu=_cpu_name(),
        architecture=platform.machine(),
        physical_cores=physical or logical,
        logical_cores=logical,
        available_cores=available_cores(),
        cgroup_quota_cores=cpu_quota(),
        memory_bytes=memory,
        governor=read_local("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor") or None,
        os=f"{platform.system()} {platform.release()}",
        load_average=_load_average(),
        versions=tool_versions(),
        command=command_line(),
        date=now(),
    )
