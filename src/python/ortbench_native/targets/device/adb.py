"""The link to a phone, through the system's adb."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from functools import partial
from typing import Any

from ...core.errors import BenchmarkError, UsageError
from ...core.text import listing
from .device import Device
from .shell import Link

_STATES = "no permissions|[a-z]+"
_ADVICE = {
    "unauthorized": "unlock it and accept the prompt to allow USB debugging",
    "authorizing": "unlock it and accept the prompt to allow USB debugging",
    "no permissions": "add a udev rule for it, or join the group plugdev",
}


def open_target(address: str, options: Mapping[str, Any]) -> Device:
    return Device(partial(adb_link, address.partition(":")[2]), options)


def adb_link(serial: str) -> Link:
    if os.name == "nt":
        raise UsageError(
            "adb on Windows changes the bytes that it passes on, so --on adb cannot work there; "
            "run ortbench in WSL, or use --on ssh://HOST"
        )
    sdk_tools = os.environ.get("ANDROID_HOME", "") + "/platform-tools"
    program = shutil.which("adb") or shutil.which("adb", path=sdk_tools)
    if program is None:
        raise UsageError("adb was not found; install Android's platform-tools, and put it on PATH")
    serial = choose_device(_list_devices(program), serial or os.environ.get("ANDROID_SERIAL", ""))
    return Link(
        f"adb:{serial}",
        [program, "-s", serial, "shell", "-T", "-e", "none", "sh"],
        "/data/local/tmp",
        lambda message: "check it with 'adb devices'; it needs Android 7 or newer",
    )


def _list_devices(program: str) -> str:
    try:
        done = subprocess.run(
            [program, "devices"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=60,
            check=False,
        )
    except subprocess.TimeoutExpired as error:
        raise BenchmarkError("adb does not answer; run 'adb kill-server'") from error
    if done.returncode:
        message = (done.stderr.strip().splitlines() or ["no message"])[-1]
        raise BenchmarkError(f"adb cannot list devices ({message}); run 'adb kill-server'")
    return done.stdout


def choose_device(listed: str, wanted: str) -> str:
    """Returns the serial of the device to use. `listed` is the output of `adb devices`."""
    states: dict[str, str] = dict(re.findall(rf"^(\S[^\t\n]*)\t({_STATES})", listed, re.M))
    if wanted and wanted not in states:
        others = f"use one of {listing(states)}" if states else "attach it"
        connect = f", or run 'adb connect {wanted}'" if ":" in wanted else ""
        raise BenchmarkError(f"adb has no device '{wanted}'; {others}{connect}")
    if not states:
        raise BenchmarkError(
            "adb finds no device; attach one with USB debugging on, or run 'adb connect HOST:PORT'"
        )
    if not wanted and len(states) > 1:
        raise UsageError(
            f"adb finds several devices ({listing(states)}); name one with --on adb:SERIAL"
        )
    serial = wanted or next(iter(states))
    if (state := states[serial]) != "device":
        advice = _ADVICE.get(state, "reconnect it, and wait until 'adb devices' says 'device'")
        raise BenchmarkError(f"adb says '{state}' of the device {serial}; {advice}")
    return serial
