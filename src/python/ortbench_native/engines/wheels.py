"""Finds a library's Python package without importing it, or fetches its wheel into the cache."""

import logging
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..core.cache import cache_entry
from ..core.errors import UsageError
from ..core.files import drafted_folder, user_path

_log = logging.getLogger(__name__)


class Package(NamedTuple):
    root: Path  # the folder into which it was installed or unpacked
    version: str

    @property
    def release(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.version)[:2]))

    def library(self, patterns: Sequence[str]) -> Path:
        if found := [path for pattern in patterns for path in sorted(self.root.glob(pattern))]:
            return found[0]
        raise UsageError(f"{self.root} has no {patterns[0]}; give --runtime another version")


def is_version(choice: str) -> bool:
    return bool(re.fullmatch(r"\d{1,4}\.\d{1,4}(\.\d{1,4})?", choice))


def run_pip(words: Sequence[str]) -> subprocess.CompletedProcess[str]:
    """Runs pip for wheels alone, since building a package would run its install script."""
    command = [sys.executable, "-m", "pip", *words, "--no-input", "--only-binary=:all:"]
    command += ["--disable-pip-version-check", "--retries=2"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def installed(name: str, folders: Sequence[str] = sys.path) -> Package | None:
    from importlib import metadata  # it is slow to import

    # An empty entry is the working folder, from which no library should be loaded unasked.
    found = next(iter(metadata.distributions(name=name, path=list(filter(None, folders)))), None)
    return Package(Path(str(found.locate_file(""))), found.version) if found else None


def named_package(name: str, choice: str) -> Package:
    """Returns the package that --runtime names, by its version or by the folder that holds it."""
    folder = _fetched(name, choice) if is_version(choice) else user_path(choice).absolute()
    if found := installed(name, [str(folder)]):
        return found
    raise UsageError(
        f"{name} is not installed in {folder}; give --runtime a version, or a site-packages folder"
    )


def _fetched(name: str, version: str) -> Path:
    """Unpacks the wheel alone. Its dependencies are not needed, and may send telemetry."""
    root = cache_entry("runtimes", f"{name}-{version}-{sysconfig.get_platform()}")
    if root.exists():
        return root
    _log.info("fetching %s %s into %s", name, version, root.parent)
    wanted = f"{name}=={version}" + (".*" if version.count(".") == 1 else "")
    with drafted_folder(root) as unpacked:
        done = run_pip(["download", "--quiet", "--no-deps", f"--dest={unpacked.parent}", wanted])
        if done.returncode:
            cause = (done.stderr.strip().splitlines() or ["pip failed"])[-1].removeprefix("ERROR: ")
            raise UsageError(
                f"cannot fetch {name} {version} ({cause}); check the version and the network, or "
                f"run 'pip install --no-deps {name}'"
            )
        shutil.unpack_archive(next(unpacked.parent.glob("*.whl")), unpacked, "zip")
    return root
