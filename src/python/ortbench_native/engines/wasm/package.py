"""Finds npm's onnxruntime-web, or fetches it into the cache."""

import json
import logging
import os
import re
import shutil
import subprocess
from pathlib import Path

from ...core.cache import cache_entry
from ...core.errors import UsageError
from ...core.files import drafted_folder, user_path
from ..wheels import Package, is_version

NAME, DEFAULT_VERSION = "onnxruntime-web", "1.31.1"
_OLDEST = (1, 22)  # earlier sessions do not describe their inputs
_log = logging.getLogger(__name__)


def _package_in(folder: Path) -> Package | None:
    try:
        described = json.loads((folder / "package.json").read_bytes())
        return Package(folder, described["version"]) if described["name"] == NAME else None
    except (OSError, ValueError, KeyError):
        return None


def installed() -> Package | None:
    """Returns the package that a program in the working folder would import, if it is supported."""
    folders = [each / "node_modules" for each in (Path.cwd(), *Path.cwd().parents)]
    folders += map(Path, filter(None, os.environ.get("NODE_PATH", "").split(os.pathsep)))
    found = next(filter(None, (_package_in(each.absolute() / NAME) for each in folders)), None)
    return found if found and found.release >= _OLDEST else None


def find_package(choice: str) -> Package:
    if choice == "installed":
        return installed() or find_package(DEFAULT_VERSION)
    folder = _fetched(choice) if is_version(choice) else user_path(choice).absolute()
    found = _package_in(folder) or _package_in(folder / "node_modules" / NAME)
    if found is None:
        raise UsageError(f"{NAME} is not in {folder}; give --runtime a version, or its folder")
    _check_supported(found)
    return found


def _check_supported(package: Package) -> None:
    if package.release < _OLDEST:
        oldest = "{}.{}".format(*_OLDEST)
        raise UsageError(f"{NAME} {package.version} is too old; give --runtime {oldest} or newer")


def _fetched(version: str) -> Path:
    _check_supported(Package(Path(), version))
    root = cache_entry("runtimes", f"{NAME}-{version}")
    if root.exists():
        return root
    if (npm := shutil.which("npm")) is None:
        raise UsageError(f"fetching {NAME} needs npm; install it, or give --runtime the package")
    _log.info("fetching %s %s into %s", NAME, version, root.parent)
    with drafted_folder(root) as draft:
        # An audit would send the list of packages to the registry.
        quiet = "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"
        command = [npm, "install", *quiet, "--prefix", str(draft), f"{NAME}@{version}"]
        done = subprocess.run(command, cwd=draft, capture_output=True, text=True, check=False)
        if done.returncode:
            cause = re.sub(r"^npm \S+ ", "", (done.stderr.strip().splitlines() or ["failed"])[0])
            raise UsageError(
                f"cannot fetch {NAME} {version} (npm: {cause}); check the version and the network"
            )
    return root
