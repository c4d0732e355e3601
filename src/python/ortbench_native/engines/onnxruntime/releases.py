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

from packaging.version import Version

from ...core.cache import cache_entry, cache_folder
from ...core.errors import UsageError
from ...core.files import drafted_folder
from ...core.text import listing
from ..wheels import run_pip as run_any_pip
from .runtimes import OTHER_PYTHON

OLDEST = (1, 20)
# The library is the same in the wheels for every Python, so any of these will do.
_OTHER_PYTHONS = ("3.12", "3.13", "3.11", "3.14", "3.10")
_GLIBC_MINORS = (17, 27, 28, 34)
_NEAR_VERSIONS = 6
_log = logging.getLogger(__name__)


class Wheels(NamedTuple):
    package: str = "onnxruntime"
    machine: str = ""  # a Linux device's architecture, or empty for this machine


CPU_WHEELS, GPU_WHEELS = Wheels(), Wheels("onnxruntime-gpu")


def exact_version(choice: str, wheels: Wheels) -> str:
    """Resolves a version. 1.24 means the newest 1.24.x, and an empty choice the newest of all."""
    choice = choice or _newest("", wheels)
    if _minor(choice) < OLDEST:
        raise UsageError(f"ONNX Runtime {choice} is too old; use 1.20.0 or newer")
    return choice if choice.count(".") == 2 else _newest(choice, wheels)


def unpacked_release(choice: str, wheels: Wheels = CPU_WHEELS) -> Path:
    """Fetches and unpacks the wheel unless it is cached, and returns its folder."""
    version = exact_version(choice, wheels)
    root = cache_entry("runtimes", f"{version}-{_tag(wheels)}")
    if not root.exists():
        _fetch(version, root, wheels)
    return root


def releases_between(first: str, last: str, wheels: Wheels = CPU_WHEELS) -> list[str]:
    """Returns the releases from `first` to `last`, inclusive.

    An empty end leaves the range open, and 1.24 stands for every 1.24.x.
    """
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
        known = set(_cached_versions(wheels))
    for end in filter(None, (first, last)):
        if not any(f"{each}.".startswith(f"{end}.") for each in known):
            raise _unavailable_error(end, wheels, "the package index lists none")
    low = Version(first).release if first else OLDEST
    high = Version(last).release if last else ()
    final = (each for each in sorted(map(Version, known)) if not each.is_prerelease)
    return [
        str(each) for each in final if low <= each.release and each.release[: len(high)] <= high
    ]


def _minor(version: str) -> tuple[int, ...]:
    return Version(version).release[:2] if version else ()


def _cached_versions(wheels: Wheels) -> list[str]:
    folders = cache_folder("runtimes").glob(f"[0-9]*-{_tag(wheels)}")
    return [folder.name.partition("-")[0] for folder in folders]


def _tag(wheels: Wheels) -> str:
    platform = wheels.machine or f"{sys.implementation.cache_tag}-{sysconfig.get_platform()}"
    return platform + wheels.package.removeprefix("onnxruntime")


def run_pip(
    words: list[str], python: str | None, wheels: Wheels
) -> subprocess.CompletedProcess[str]:
    further = [f"--python-version={python}"] if python else []
    if wheels.machine:
        further += [f"--platform=manylinux_2_{minor}_{wheels.machine}" for minor in _GLIBC_MINORS]
    return run_any_pip([*words, *further])


@cache
def _published(python: str | None, wheels: Wheels) -> list[str] | None:
    """Returns the versions that are published for a Python, or None if the index is unreachable."""
    done = run_pip(["index", "versions", wheels.package], python, wheels)
    if found := re.search(r"^Available versions: (.*)", done.stdout, re.M):
        return found[1].strip().split(", ")
    return None if "Retrying" in done.stderr else []


def _published_by_python(choice: str, wheels: Wheels) -> Iterator[tuple[str | None, list[str]]]:
    """Yields each Python version with its published releases, starting with None for this Python.

    Each list takes a second to fetch, so the next is requested only when it is needed.
    """
    own = f"{sys.version_info.major}.{sys.version_info.minor}"
    for python in (None, *(each for each in _OTHER_PYTHONS if each != own)):
        if (versions := _published(python, wheels)) is None:
            return
        yield python, versions
        minors = list(map(_minor, versions))
        if minors and min(minors) < _minor(choice) < max(minors):
            # A Python has wheels for every release between its first and its last, so no other
            # Python can have one that is missing here.
            return


def _newest(minor: str, wheels: Wheels) -> str:
    """Returns the newest release of a minor version, or the newest of all if `minor` is empty."""
    start = f"{minor}." if minor else ""
    for _, versions in _published_by_python(minor, wheels):
        if found := [each for each in versions if each.startswith(start)]:
            return max(found, key=Version)
    if found := [each for each in _cached_versions(wheels) if each.startswith(start)]:
        return max(found, key=Version)
    raise _unavailable_error(minor, wheels, "the package index lists none")


def _unavailable_error(choice: str, wheels: Wheels, cause: str) -> UsageError:
    published = {each for _, versions in _published_by_python(choice, wheels) for each in versions}
    usable = {each for each in published if _minor(each) >= OLDEST}
    if not usable or choice in usable:
        return UsageError(
            f"cannot fetch ONNX Runtime {choice} ({cause}); "
            "check the version and the network, or give --runtime a library path"
        )
    ordered = sorted({*usable, choice}, key=Version)
    start = max(min(ordered.index(choice) - _NEAR_VERSIONS // 2, len(usable) - _NEAR_VERSIONS), 0)
    near = [each for each in ordered if each != choice][start : start + _NEAR_VERSIONS]
    return UsageError(f"there is no ONNX Runtime {choice} to fetch; use one of {listing(near)}")


def _fetch(version: str, root: Path, wheels: Wheels) -> None:
    if wheels.machine:
        _log.info("fetching ONNX Runtime %s for linux-%s", version, wheels.machine)
    if wheels.package == GPU_WHEELS.package:
        _log.info("fetching onnxruntime-gpu %s, about 300 MB, into %s", version, root.parent)
    with drafted_folder(root) as unpacked:
        arguments = ["download", "--quiet", "--no-deps", f"--dest={unpacked.parent}"]
        arguments.append(f"{wheels.package}=={version}")
        done, python = run_pip(arguments, None, wheels), None
        if done.returncode:
            pythons = (
                each
                for each, versions in _published_by_python(version, wheels)
                if version in versions
            )
            if python := next(pythons, None):
                done = run_pip(arguments, python, wheels)
        if done.returncode:
            cause = (done.stderr.strip().splitlines() or ["pip failed"])[-1]
            raise _unavailable_error(version, wheels, cause.removeprefix("ERROR: "))
        shutil.unpack_archive(next(unpacked.parent.glob("*.whl")), unpacked, "zip")
        if python or wheels.machine:
            (unpacked / OTHER_PYTHON).touch()
