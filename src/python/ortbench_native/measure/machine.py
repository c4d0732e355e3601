"""What this machine is, what we may use of it, and what else it is doing."""

from __future__ import annotations

import os
import platform
import re
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path

import psutil

from ..errors import UsageError
from ..records import Environment
from ..text import listing, printable

ROOT = Path("/")


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace").strip()
    return ""


def _cgroup_folders(controller: str, root: Path) -> Iterator[Path]:
    """Ours and its ancestors, since any of them may hold the limit; versions 1 and 2."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            own = Path(group.lstrip("/"))
            yield from (mount / folder for folder in (own, *own.parents))


def cpu_quota(root: Path = ROOT) -> float | None:
    quotas = []
    for folder in _cgroup_folders("cpu", root):
        old = f"{_read(folder / 'cpu.cfs_quota_us')} {_read(folder / 'cpu.cfs_period_us')}"
        quota, _, period = (_read(folder / "cpu.max") or old).partition(" ")
        if quota.isdigit() and period.isdigit():
            quotas.append(int(quota) / int(period))
    return min(quotas, default=None)


def available_memory(root: Path = ROOT) -> int:
    room = [int(psutil.virtual_memory().available)]
    for folder in _cgroup_folders("memory", root):
        limit = _read(folder / "memory.max") or _read(folder / "memory.limit_in_bytes")
        if limit.isdigit() and int(limit) < 1 << 60:
            # Only anonymous memory counts: the page cache gives way.
            stat = dict(line.split()[:2] for line in _read(folder / "memory.stat").splitlines())
            room.append(int(limit) - int(stat.get("anon") or stat.get("total_rss") or 0))
    return max(0, min(room))


def available_cores() -> tuple[int, ...]:
    process = psutil.Process()
    if hasattr(process, "cpu_affinity"):
        return tuple(process.cpu_affinity())
    return tuple(range(os.cpu_count() or 1))


def check_affinity(flag: str, groups: str) -> None:
    """ONNX Runtime only logs that it could not pin a thread."""
    ours = [core + 1 for core in available_cores()]
    for number in re.findall("[0-9]{1,9}", groups):
        if int(number) not in ours:
            raise UsageError(f"{flag} names processor {number}; use some of {listing(ours, 64)}")


def cores_for(threads: int, root: Path = ROOT) -> tuple[int, ...]:
    """Cores to pin that many threads to, or none where pinning would confine nothing."""
    available = available_cores()
    if sys.platform == "darwin" or not 0 < threads < len(available):
        return ()
    by_physical_core: dict[str, int] = {}
    for core in available:
        siblings = _read(root / f"sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")
        by_physical_core.setdefault(siblings or str(core), core)
    distinct = list(by_physical_core.values())
    # The first core takes most interrupts, and two hyper-threads share one core's units.
    preferred = [*distinct[1:], distinct[0], *(core for core in available if core not in distinct)]
    return tuple(sorted(preferred[:threads]))


def _cpu_name() -> str:
    for line in _read(ROOT / "proc/cpuinfo").splitlines():
        key, _, value = line.partition(":")
        if key.strip() in ("model name", "Hardware", "Model"):
            return value.strip()
    return platform.processor() or platform.machine()


def describe_environment() -> Environment:
    logical = os.cpu_count() or 1
    program = "ortbench" if Path(sys.argv[0]).stem in ("ortbench", "__main__") else sys.argv[0]
    return Environment(
        host=platform.node(),
        cpu=_cpu_name(),
        architecture=platform.machine(),
        physical_cores=psutil.cpu_count(logical=False) or logical,
        logical_cores=logical,
        available_cores=available_cores(),
        cgroup_quota_cores=cpu_quota(),
        memory_bytes=psutil.virtual_memory().total,
        governor=_read(ROOT / "sys/devices/system/cpu/cpu0/cpufreq/scaling_governor") or None,
        os=f"{platform.system()} {platform.release()}",
        load_average=round(psutil.getloadavg()[0], 2),
        versions={
            "ortbench_native": version("ortbench_native"),
            "python": platform.python_version(),
        },
        command=printable(shlex.join([program, *sys.argv[1:]])),
        date=datetime.now(timezone.utc).isoformat(timespec="seconds"),
    )


def others_cpu_seconds() -> float:
    """A counter of the machine's CPU time, stolen time included, less this process's own."""
    times = psutil.cpu_times()._asdict()
    # Guest time is already in user time.
    busy = sum(times.get(name, 0.0) for name in ("user", "nice", "system", "steal"))
    return float(busy) - time.process_time()
