"""The start of a link: a shell on the device, which ends by becoming the relay.

Neither adb's nor ssh's exit status can be trusted, so each step ends with a marked line.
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

from ..core.cache import OUR_SIGN
from ..core.errors import BenchmarkError, UsageError
from ..core.files import sha256_of
from .abi import Abi

FOLDER_NAME = "ortbench_native"
# Before it had a sign, our cache on a machine could hold these. It is our folder there too.
_CACHE_NAMES = "cluster|conv|examples|paddle|runners|runtimes|sweeps|traces"
_MARK = "ortbench:"
_PATIENCE_S = 120  # enough to type a password
_PROPERTIES = ("product.cpu.abi", "product.model", "soc.model", "build.version.release", "serialno")


class Link(NamedTuple):
    """A way to get a shell on a device."""

    name: str  # as --on would name it
    command: Sequence[str]  # runs `sh` there, with bytes passing unchanged
    usual_folder: str  # as the shell there is to expand it
    advise: Callable[[str], str]  # a next step, from what the client said when it failed


class Greeting(NamedTuple):
    kernel: str
    release: str
    machine: str
    host: str
    linker: str  # something, where Android's is there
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

    def greet(self) -> Greeting:
        questions = [f"uname -{letter}" for letter in "srmn"]
        questions += ["{ [ -e /system/bin/linker ] || [ -e /system/bin/linker64 ]; } && echo yes"]
        questions += [f"getprop ro.{name}" for name in _PROPERTIES]
        questions += ["cat /etc/machine-id", "getconf LONG_BIT"]
        answers = _MARK.join(f"$({each} </dev/null 2>/dev/null)" for each in questions)
        fields = self._step(f'echo "{_MARK}{answers}"').split(_MARK)
        if len(fields) != len(questions):
            raise BenchmarkError(f"{self.link.name} has no POSIX shell; it needs Linux or Android")
        return Greeting(*fields)

    def enter(self, parent: str | None) -> str:
        """Goes to our own folder, inside `parent`, and returns its path."""
        place = self.link.usual_folder if parent is None else _quoted(parent)
        ours = f"{place}/{FOLDER_NAME}"
        has_other_names = (
            f"(for name in $(ls -A {ours} 2>/dev/null); do "
            f'case "$name" in {_CACHE_NAMES}) ;; *) exit 0;; esac; done; exit 1)'
        )
        if self._holds(f"[ ! -e {ours}/{OUR_SIGN} ] && {has_other_names}"):
            raise UsageError(
                f"{self.link.name} has a folder named {FOLDER_NAME} there that we did not make; "
                "give another --device-folder"
            )
        folder = self._step(
            f"mkdir -p {ours}/{OUR_SIGN} {ours}/runners && cd {ours} && "
            f"printf '%s\\n' \"{_MARK}$PWD\" || echo {_MARK}"
        )
        if not folder:
            raise self._cannot_store("make a folder")
        return folder

    def become_relay(self, runner: Path, abi: Abi) -> None:
        name = f"./runners/{sha256_of([runner])[:16]}"
        if not self._holds(f"[ -x {name} ] && [ $(wc -c <{name}) -eq {runner.stat().st_size} ]"):
            self._push(runner, name)
        if not self._holds(f"{name} --version </dev/null >/dev/null"):
            said = self.last_words()
            advice = "check --abi, or build one for its C library with 'ortbench build-runner'"
            if "ermission denied" in said:
                advice = "its folder may forbid programs, so give another with --device-folder"
            raise UsageError(
                f"wrong ABI or folder: the runner for {abi} cannot start on {self.link.name} "
                f"({said}); {advice}"
            )
        self._step(f'echo {_MARK}; ORT_DISABLE_TELEMETRY=1 exec "$PWD"/{name[2:]} --relay')

    def _push(self, runner: Path, name: str) -> None:
        """Through the shell's own input, so that one connection and one password do."""
        content, draft = runner.read_bytes(), f"{name}.$$"
        size = len(content)
        has_head = self._holds("head -c 1 /dev/null 2>/dev/null")
        take = f"head -c {size}" if has_head else f"dd bs=1 count={size} 2>/dev/null"
        # What the disk does not take is drained, or the shell would run it as commands.
        self._step(
            f"echo {_MARK}; {take} | {{ cat >{draft}; cat >/dev/null; }}; "
            f"if [ $(wc -c <{draft}) -eq {size} ] && chmod 700 {draft} && mv -f {draft} {name}; "
            f"then echo {_MARK}yes; else rm -f {draft}; echo {_MARK}; fi"
        )
        if not self._exchange(content):
            raise self._cannot_store("push the runner")

    def _cannot_store(self, action: str) -> BenchmarkError:
        return BenchmarkError(
            f"cannot {action} on {self.link.name} ({self.last_words()}); free space there, "
            "or give a folder that you can write with --device-folder"
        )

    def _holds(self, condition: str) -> bool:
        return bool(self._step(f"if {condition}; then echo {_MARK}yes; else echo {_MARK}; fi"))

    def _step(self, script: str) -> str:
        return self._exchange(os.fsencode(script) + b"\n")

    def _exchange(self, content: bytes) -> str:
        """Returns the next marked line. A login may print others."""
        watchdog = threading.Timer(_PATIENCE_S, self.client.kill)
        watchdog.start()
        try:
            with suppress(OSError):
                self.input.write(content)
                self.input.flush()
            while line := self.output.readline():
                if _MARK in (text := os.fsdecode(line)):
                    return text.partition(_MARK)[2].removesuffix("\n")
            said = "no answer" if watchdog.finished.is_set() else self.last_words(wait=True)
        finally:
            watchdog.cancel()
        raise BenchmarkError(f"cannot reach {self.link.name} ({said}); {self.link.advise(said)}")

    def last_words(self, wait: bool = False) -> str:
        """Of the client or the device. Standard error may lag behind standard output."""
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
    """The terminal signals the client too, which must live to bring the last blocks back."""
    for stop in (signal.SIGINT, signal.SIGHUP):
        signal.signal(stop, signal.SIG_IGN)


def _quoted(folder: str) -> str:
    """A leading `~/` is the device's home; all else is a name."""
    if folder == "~" or folder.startswith("~/"):
        return '"$HOME"' + shlex.quote(folder[1:])
    return shlex.quote(folder if folder.startswith("/") else f"./{folder}")
