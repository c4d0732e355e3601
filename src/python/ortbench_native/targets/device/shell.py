"""Opens a link: starts a shell on the device, and finally replaces it with the relay.

Neither adb's nor ssh's exit status is reliable, so each step ends by printing a marked line.
"""

import os
import shlex
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...core.cache import OUR_SIGN
from ...core.errors import BenchmarkError, UsageError
from ...core.files import sha256_of
from ...workers.abi import Abi

FOLDER_NAME = "ortbench_native"
# If ortbench is also installed on the device, our folder there is its cache. A folder without the
# marker OUR_SIGN still counts as ours if it holds only these names.
_CACHE_NAMES = "cluster|conv|examples|paddle|runners|runtimes|sweeps|traces"
_MARK = "ortbench:"
_STEP_TIMEOUT_S = 120  # enough to type a password
_PROPERTIES = ("product.cpu.abi", "product.model", "soc.model", "build.version.release", "serialno")


class Link(NamedTuple):
    """A way to get a shell on a device."""

    name: str  # as --on would name it
    command: Sequence[str]  # runs `sh` there, with bytes passing unchanged
    usual_folder: str  # the default parent folder, which the device's shell expands
    advise: Callable[[str], str]  # turns the client's error message into advice


class DeviceInfo(NamedTuple):
    kernel: str
    release: str
    machine: str
    host: str
    linker: str  # not empty if Android's dynamic linker exists
    android_abi: str
    product: str
    chip: str
    android_release: str
    serial: str
    machine_id: str
    word_bits: str


class Shell:
    def __init__(self, link: Link) -> None:
        self.link = link
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  (closed with the link)
        self.client = subprocess.Popen(
            link.command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            preexec_fn=None if os.name == "nt" else _ignore_interrupts,
        )
        assert self.client.stdin is not None and self.client.stdout is not None
        self.input, self.output = self.client.stdin, self.client.stdout

    def greet(self) -> DeviceInfo:
        questions = [f"uname -{letter}" for letter in "srmn"]
        questions += ["{ [ -e /system/bin/linker ] || [ -e /system/bin/linker64 ]; } && echo yes"]
        questions += [f"getprop ro.{name}" for name in _PROPERTIES]
        questions += ["cat /etc/machine-id", "getconf LONG_BIT"]
        answers = _MARK.join(f"$({each} </dev/null 2>/dev/null)" for each in questions)
        fields = self._step(f'echo "{_MARK}{answers}"').split(_MARK)
        if len(fields) != len(questions):
            raise BenchmarkError(f"{self.link.name} has no POSIX shell; it needs Linux or Android")
        return DeviceInfo(*fields)

    def enter(self, parent: str | None) -> str:
        """Enters our own folder inside `parent`, creating it if needed, and returns its path."""
        place = self.link.usual_folder if parent is None else _quoted(parent)
        our_folder = f"{place}/{FOLDER_NAME}"
        has_other_names = (
            f"(for name in $(ls -A {our_folder} 2>/dev/null); do "
            f'case "$name" in {_CACHE_NAMES}) ;; *) exit 0;; esac; done; exit 1)'
        )
        if self._is_true(f"[ ! -e {our_folder}/{OUR_SIGN} ] && {has_other_names}"):
            raise UsageError(
                f"{self.link.name} has a folder named {FOLDER_NAME} there that we did not make; "
                "give another --device-folder"
            )
        folder = self._step(
            f"mkdir -p {our_folder}/{OUR_SIGN} {our_folder}/runners && cd {our_folder} && "
            f"printf '%s\\n' \"{_MARK}$PWD\" || echo {_MARK}"
        )
        if not folder:
            raise self._cannot_store("make a folder")
        return folder

    def become_relay(self, runner: Path, abi: Abi) -> None:
        name = f"./runners/{sha256_of([runner])[:16]}"
        if not self._is_true(f"[ -x {name} ] && [ $(wc -c <{name}) -eq {runner.stat().st_size} ]"):
            self._push(runner, name)
        if not self._is_true(f"{name} --version </dev/null >/dev/null"):
            message = self.last_error_line()
            advice = "check --abi, or build one for its C library with 'ortbench build-runner'"
            if "ermission denied" in message:
                advice = "its folder may forbid programs, so give another with --device-folder"
            raise UsageError(
                f"wrong ABI or folder: the runner for {abi} cannot start on {self.link.name} "
                f"({message}); {advice}"
            )
        self._step(f'echo {_MARK}; ORT_DISABLE_TELEMETRY=1 exec "$PWD"/{name[2:]} --relay')

    def _push(self, runner: Path, name: str) -> None:
        """Sends the runner through the shell's input, to avoid a second connection and password."""
        content, draft = runner.read_bytes(), f"{name}.$$"
        size = len(content)
        has_head = self._is_true("head -c 1 /dev/null 2>/dev/null")
        read_input = f"head -c {size}" if has_head else f"dd bs=1 count={size} 2>/dev/null"
        # Bytes that do not fit on the disk must be discarded, or the shell would run them.
        self._step(
            f"echo {_MARK}; {read_input} | {{ cat >{draft}; cat >/dev/null; }}; "
            f"if [ $(wc -c <{draft}) -eq {size} ] && chmod 700 {draft} && mv -f {draft} {name}; "
            f"then echo {_MARK}yes; else rm -f {draft}; echo {_MARK}; fi"
        )
        if not self._exchange(content):
            raise self._cannot_store("push the runner")

    def _cannot_store(self, action: str) -> BenchmarkError:
        return BenchmarkError(
            f"cannot {action} on {self.link.name} ({self.last_error_line()}); free space there, "
            "or give a folder that you can write with --device-folder"
        )

    def _is_true(self, condition: str) -> bool:
        return bool(self._step(f"if {condition}; then echo {_MARK}yes; else echo {_MARK}; fi"))

    def _step(self, script: str) -> str:
        return self._exchange(os.fsencode(script) + b"\n")

    def _exchange(self, content: bytes) -> str:
        """Sends `content` and returns the next marked line. Skips others, such as login banners."""
        watchdog = threading.Timer(_STEP_TIMEOUT_S, self.client.kill)
        watchdog.start()
        try:
            with suppress(OSError):
                self.input.write(content)
                self.input.flush()
            while line := self.output.readline():
                if _MARK in (text := os.fsdecode(line)):
                    return text.partition(_MARK)[2].removesuffix("\n")
            message = "no answer" if watchdog.finished.is_set() else self.last_error_line(wait=True)
        finally:
            watchdog.cancel()
        raise BenchmarkError(
            f"cannot reach {self.link.name} ({message}); {self.link.advise(message)}"
        )

    def last_error_line(self, wait: bool = False) -> str:
        """Returns the last line that the client or the device wrote to standard error.

        It first waits briefly, since standard error may lag behind standard output.
        """
        with suppress(subprocess.TimeoutExpired):
            self.client.wait(2 if wait else 0.2)
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return lines[-1].rstrip(".")[:200] if lines else "the connection closed"

    def close(self) -> None:
        self.client.kill()
        self.client.wait()
        for stream in (self.input, self._log):
            with suppress(OSError):
                stream.close()


def _ignore_interrupts() -> None:
    """Keeps the client alive when the terminal signals it, so that the last blocks still arrive."""
    for stop in (signal.SIGINT, signal.SIGHUP):
        signal.signal(stop, signal.SIG_IGN)


def _quoted(folder: str) -> str:
    """Quotes a folder for the shell. Only a leading `~` is expanded, to the device's home."""
    if folder == "~" or folder.startswith("~/"):
        return '"$HOME"' + shlex.quote(folder[1:])
    return shlex.quote(folder if folder.startswith("/") else f"./{folder}")
