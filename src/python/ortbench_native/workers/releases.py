"""Fetches a release of ONNX Runtime with pip, into the cache. Nothing is installed."""

import logging
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..core.cache import cache_entry, cache_folder
from ..core.errors import UsageError
from ..core.files import drafted_folder
from ..core.text import listing, natural_key

OLDEST = (1, 20)
OTHER_PYTHON = "other-python"  # a file that marks a release which this Python cannot import
# The library is the same in the wheels for every Python, so any of these will do.
_OTHER_PYTHONS = ("3.12", "3.13", "3.11", "3.14", "3.10")
_GLIBC_MINORS = (17, 27, 28, 34)
_NEAR_VERSIONS = 6
_log = logging.getLogger(__name__)


class Wheels(NamedTuple):
    package: str = "onnxruntime"
    machine: str = ""  # of a Linux device, where they are not for this machine


CPU_WHEELS, GPU_WHEELS = Wheels(), Wheels("onnxruntime-gpu")


def exact_version(choice: str, wheels: Wheels) -> str:
    """A choice such as 1.24 means the newest 1.24.x, and an empty one the newest of all."""
    choice = choice or _newest("", wheels)
    if _minor(choice) < OLDEST:
        raise UsageError(f"ONNX Runtime {choice} is too old; use 1.20.0 or newer")
    return choice if choice.count(".") == 2 else _newest(choice, wheels)


def unpacked_release(choice: str, wheels: Wheels = CPU_WHEELS) -> Path:
    """Returns the wheel's folder."""
    version = exact_version(choice, wheels)
    root = cache_entry("runtimes", f"{version}-{_tag(wheels)}")
    if not root.exists():
        _fetch(version, root, wheels)
    return root


def releases_between(first: str, last: str, wheels: Wheels = CPU_WHEELS) -> list[str]:
    """Both ends count, and an empty one is open. 1.24 stands for every 1.24.x."""
    for end in filter(None, (first, last)):
        if not re.fullmatch(r"\d{1,4}\.\d{1,4}(\.\d{1,4})?", end):
            raise UsageError(f"'{end}' is no version; give --runtime a range such as 1.20.1..1.24")
        if _minor(end) < OLDEST:
            raise UsageError(f"ONNX Runtime {end} is too old; start the range at 1.20.0 or newer")
    with ThreadPoolExecutor() as pool:
        lists = pool.map(lambda python: _published(python, wheels), (None, *_OTHER_PYTHONS))
        known = {version for versions in lists for version in versions or ()}
    if not known:
        _log.info("the package index is out of reach, so only cached releases are measured")
        known = set(_cached(wheels))
    for end in filter(None, (first, last)):
        if not any(f"{each}.".startswith(f"{end}.") for each in known):
            raise _unknown(end, wheels, "the package index lists none")
    low, high = _numbers(first) or OLDEST, _numbers(last)
    final = (each for each in known if re.fullmatch(r"[\d.]+", each))
    within = (
        each for each in final if low <= _numbers(each) and _numbers(each)[: len(high)] <= high
    )
    return sorted(within, key=_numbers)


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, filter(None, version.split("."))))


def _cached(wheels: Wheels) -> list[str]:
    folders = cache_folder("runtimes").glob(f"[0-9]*-{_tag(wheels)}")
    return [folder.name.partition("-")[0] for folder in folders]


def _minor(version: str) -> tuple[int, ...]:
    return tuple(map(int, filter(None, version.split(".")[:2])))


def _tag(wheels: Wheels) -> str:
    platform = wheels.machine or f"{sys.implementation.cache_tag}-{sysconfig.get_platform()}"
    return platform + wheels.package.removeprefix("onnxruntime")


def run_pip(
    words: list[str], python: str | None, wheels: Wheels
) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "pip", *words, "--no-input", "--only-binary=:all:"]
    command += ["--disable-pip-version-check", "--retries=2"]
    if python:
        command.append(f"--python-version={python}")
    if wheels.machine:
        command += [f"--platform=manylinux_2_{minor}_{wheels.machine}" for minor in _GLIBC_MINORS]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@cache
def _published(python: str | None, wheels: Wheels) -> list[str] | None:
    """Returns None where the index is out of reach."""
    done = run_pip(["index", "versions", wheels.package], python, wheels)
    if found := re.search(r"^Available versions: (.*)", done.stdout, re.M):
        return found[1].strip().split(", ")
    return None if "Retrying" in done.stderr else []


def _by_python(choice: str, wheels: Wheels) -> Iterator[tuple[str | None, list[str]]]:
    """Each list takes a second to get, so the next is asked for only when it is needed."""
    own = f"{sys.version_info.major}.{sys.version_info.minor}"
    for python in (None, *(each for each in _OTHER_PYTHONS if each != own)):
        if (versions := _published(python, wheels)) is None:
            return
        yield python, versions
        minors = list(map(_minor, versions))
        if minors and min(minors) < _minor(choice) < max(minors):
            return  # a Python gets every release between its first and its last


def _newest(minor: str, wheels: Wheels) -> str:
    """Without a minor version, it is the newest of all."""
    start = f"{minor}." if minor else ""
    for _, versions in _by_python(minor, wheels):
        if found := [each for each in versions if each.startswith(start)]:
            return max(found, key=natural_key)
    if found := [each for each in _cached(wheels) if each.startswith(start)]:
        return max(found, key=natural_key)
    raise _unknown(minor, wheels, "the package index lists none")


def _unknown(choice: str, wheels: Wheels, cause: str) -> UsageError:
    published = {each for _, versions in _by_python(choice, wheels) for each in versions}
    usable = {each for each in published if _minor(each) >= OLDEST}
    if not usable or choice in usable:
        return UsageError(
            f"cannot fetch ONNX Runtime {choice} ({cause}); "
            "check the version and the network, or give --runtime a library path"
        )
    ordered = sorted({*usable, choice}, key=natural_key)
    start = max(min(ordered.index(choice) - _NEAR_VERSIONS // 2, len(usable) - _NEAR_VERSIONS), 0)
    near = [each for each in ordered if each != choice][start : start + _NEAR_VERSIONS]
    return UsageError(f"there is no ONNX Runtime {choice} to fetch; use one of {listing(near)}")


def _fetch(version: str, root: Path, wheels: Wheels) -> None:
    if wheels.machine:
        _log.info("fetching ONNX Runtime %s for linux-%s", version, wheels.machine)
    if wheels.package == GPU_WHEELS.package:
        _log.info("fetching onnxruntime-gpu %s, about 300 MB, into %s", version, root.parent)
    with drafted_folder(root) as unpacked:
        words = ["download", "--quiet", "--no-deps", f"--dest={unpacked.parent}"]
        words.append(f"{wheels.package}=={version}")
        done, python = run_pip(words, None, wheels), None
        if done.returncode:
            having = (each for each, versions in _by_python(version, wheels) if version in versions)
            if python := next(having, None):
                done = run_pip(words, python, wheels)
        if done.returncode:
            cause = (done.stderr.strip().splitlines() or ["pip failed"])[-1]
            raise _unknown(version, wheels, cause.removeprefix("ERROR: "))
        shutil.unpack_archive(next(unpacked.parent.glob("*.whl")), unpacked, "zip")
        if python or wheels.machine:
            (unpacked / OTHER_PYTHON).touch()
