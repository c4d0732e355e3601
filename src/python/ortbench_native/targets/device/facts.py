"""Builds the description of a Linux or Android device."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Mapping

from ...core.text import printable
from ...results.records import Environment
from ...workers.abi import Abi, machine_named
from ...workers.usage import Read, bytes_in
from .. import machine
from ..cores import CPU_FOLDER, core_list, linux_cores, physical_cores
from .shell import DeviceInfo

_ARM_PARTS = {
    0xD03: "Cortex-A53", 0xD04: "Cortex-A35", 0xD05: "Cortex-A55", 0xD07: "Cortex-A57",
    0xD08: "Cortex-A72", 0xD09: "Cortex-A73", 0xD0A: "Cortex-A75", 0xD0B: "Cortex-A76",
    0xD0C: "Neoverse-N1", 0xD0D: "Cortex-A77", 0xD40: "Neoverse-V1", 0xD41: "Cortex-A78",
    0xD42: "Cortex-A78AE", 0xD44: "Cortex-X1", 0xD46: "Cortex-A510", 0xD47: "Cortex-A710",
    0xD48: "Cortex-X2", 0xD49: "Neoverse-N2", 0xD4D: "Cortex-A715", 0xD4E: "Cortex-X3",
    0xD4F: "Neoverse-V2", 0xD80: "Cortex-A520", 0xD81: "Cortex-A720", 0xD82: "Cortex-X4",
}  # fmt: skip


def detect_abi(greeting: DeviceInfo) -> Abi:
    name = machine_named(greeting.android_abi or greeting.machine)
    if greeting.word_bits == "32" and not greeting.android_abi:  # common on a Raspberry Pi
        name = {"aarch64": "armv7", "x86_64": "x86"}.get(name, name)
    return Abi("android" if greeting.linker else "linux", name)


def _cpu_name(cpuinfo: str, chip: str) -> str:
    parts = re.findall(r"CPU implementer\s*: (\w+).*?CPU part\s*: (\w+)", cpuinfo, re.S)
    names = Counter(
        (maker == "0x41" and _ARM_PARTS.get(int(part, 16))) or f"part {part} of maker {maker}"
        for maker, part in parts
    )
    cores = " + ".join(f"{count}× {name}" for name, count in names.items())
    named = re.search(r"^Hardware\s*: (.+)" if parts else r"^model name\s*: (.+)", cpuinfo, re.M)
    return ", ".join(filter(None, (chip or (named and named[1].strip()), cores)))


def describe_device(
    target: str, greeting: DeviceInfo, abi: Abi, read: Read, top_khz: Mapping[int, int]
) -> Environment:
    cores = linux_cores(read)
    present = core_list(read(f"{CPU_FOLDER}/present")) or cores
    system = f"{greeting.kernel} {greeting.release}"
    if greeting.android_release:
        system = f"Android {greeting.android_release} ({system})"
    unique_id = greeting.serial or greeting.machine_id
    return Environment(
        host=printable(greeting.product or greeting.host),
        cpu=printable(_cpu_name(read("/proc/cpuinfo"), greeting.chip) or abi.machine),
        architecture=abi.machine,
        physical_cores=physical_cores(present, read),
        logical_cores=len(present),
        available_cores=cores,
        cgroup_quota_cores=machine.cpu_quota(read),
        memory_bytes=bytes_in(read("/proc/meminfo"), "MemTotal"),
        governor=read(f"{CPU_FOLDER}/cpu0/cpufreq/scaling_governor") or None,
        os=printable(system),
        load_average=float(load.split()[0]) if (load := read("/proc/loadavg")) else None,
        versions=machine.tool_versions(),
        command=machine.command_line(),
        date=machine.now(),
        target=printable(target),
        device_id=hashlib.sha256(os.fsencode(unique_id)).hexdigest()[:12] if unique_id else None,
        top_frequencies_khz=dict(top_khz),
        # Arm and x86 each run their own 32-bit programs natively, but not each other's. The first
        # letter of the architecture's name tells the two families apart.
        emulated=machine_named(greeting.machine)[:1] not in ("", abi.machine[0]),
    )
