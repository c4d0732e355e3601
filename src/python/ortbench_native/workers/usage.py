"""Reads the memory and CPU time that processes use.

On Linux this reads /proc directly, as it does on a device, because psutil is slow to import.
"""

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

Read = Callable[[str], str]  # returns a system file's text, or "" if it cannot be read
HAS_PROC = sys.platform == "linux"
_TICKS_PER_SECOND = 100


def read_local(path: str) -> str:
    with suppress(OSError):
        return Path(path).read_bytes().decode(errors="replace").strip()
    return ""


def bytes_in(text: str, key: str) -> int:
    """Reads a line such as `VmRSS: 120 kB`, or returns 0."""
    match = re.search(rf"^{key}:\s*(\d+) kB", text, re.M)
    return int(match[1]) * 1024 if match else 0


def resident_bytes(pid: int, read: Read = read_local) -> int:
    if HAS_PROC or read is not read_local:
        return bytes_in(read(f"/proc/{pid}/status"), "VmRSS")
    memory = control(pid, "memory_info")
    return int(memory[0]) if memory else 0


def cpu_seconds(pid: int | str, read: Read = read_local) -> float:
    if HAS_PROC or read is not read_local:
        fields = read(f"/proc/{pid}/stat").rpartition(")")[2].split()
        return sum(map(int, fields[11:13])) / _TICKS_PER_SECOND
    return sum((control(int(pid), "cpu_times") or ())[:2])


def busy_seconds(read: Read = read_local) -> float:
    """Returns the machine's total user, nice, system and steal time. User time includes guests."""
    if HAS_PROC or read is not read_local:
        ticks = read("/proc/stat").partition("\n")[0].split()[1:]
        return sum(map(int, ticks[:3] + ticks[7:8])) / _TICKS_PER_SECOND
    import psutil

    with suppress(OSError, RuntimeError):
        times = psutil.cpu_times()
        return float(sum(getattr(times, name, 0) for name in ("user", "nice", "system")))
    return 0


def control(pid: int, method: str) -> tuple[float, ...] | None:
    """Calls a method of psutil's Process. Returns None if the process or the method is missing."""
    import psutil

    with suppress(psutil.Error, AttributeError, OSError):
        return tuple(getattr(psutil.Process(pid), method)() or ())
    return None
