"""A device's ABI: the system and processor that a program must be built for."""

import platform
import sys
from pathlib import Path
from typing import NamedTuple

from ..core.errors import UsageError
from ..core.text import listing

SYSTEMS = ("linux", "android")
_ELF_MACHINES = {183: "aarch64", 62: "x86_64", 40: "armv7", 3: "x86", 243: "riscv64"}
_MACHINE_ALIASES = {
    **dict.fromkeys(("arm64", "arm64-v8a"), "aarch64"),
    **dict.fromkeys(("amd64", "x86-64", "x64"), "x86_64"),
    **dict.fromkeys(("armeabi-v7a", "armv7l", "armv8l", "armv7a", "armhf"), "armv7"),
    **dict.fromkeys(("i386", "i686"), "x86"),
}


class Abi(NamedTuple):
    system: str
    machine: str

    def __str__(self) -> str:
        return f"{self.system}-{self.machine}"


def machine_named(name: str) -> str:
    return _MACHINE_ALIASES.get(name.lower(), name.lower())


def host_abi() -> Abi:
    return Abi(sys.platform, machine_named(platform.machine()))


def parse_abi(text: str, usual_system: str) -> Abi:
    """Parses `[SYSTEM-]MACHINE`. The system defaults to `usual_system`."""
    system, _, rest = text.lower().partition("-")
    abi = Abi(system, machine_named(rest))
    if system not in SYSTEMS:
        abi = Abi(usual_system, machine_named(text))
    if abi.machine not in _ELF_MACHINES.values():
        raise UsageError(
            f"--abi {text} is unknown; give linux- or android- and one of "
            f"{listing(_ELF_MACHINES.values())}"
        )
    return abi


def check_binary(path: Path, abi: Abi, advice: str) -> None:
    """Checks that a program or a library was built for the device's processor.

    The device's own error message for a wrong binary is hard to understand.
    """
    with path.open("rb") as file:
        head = file.read(20)
    if len(head) < 20 or not head.startswith(b"\x7fELF"):
        raise UsageError(f"{path} is not a Linux or Android binary; {advice}")
    machine = _ELF_MACHINES.get(int.from_bytes(head[18:], "little"), "another processor")
    if machine != abi.machine:
        raise UsageError(
            f"wrong ABI: {path} is for {machine} and the device is {abi}; {advice}, "
            "or correct the device's ABI with --abi"
        )
