"""Finds the ONNX Runtime library that `--runtime` means, without loading it."""

import logging
import re
import shutil
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ..core.errors import UsageError
from ..core.files import cache_folder, drafted_folder, user_path

OLDEST = (1, 20)
_LIBRARY_PATTERNS = ("libonnxruntime.so*", "libonnxruntime.*dylib", "onnxruntime.dll")
# The library is the same in the wheels for every Python, so any of these will do.
_OTHER_PYTHONS = ("3.12", "3.13", "3.11", "3.14", "3.10")
_GLIBC_MINORS = (17, 27, 28, 34)
_log = logging.getLogger(__name__)


class RuntimeFiles(NamedTuple):
    library: Path
    package_root: Path | None = None  # from where `import onnxruntime` gives the same release

    def provider_libraries(self) -> list[Path]:
        """The runtime looks for these beside itself."""
        return sorted(self.library.parent.glob("libonnxruntime_providers_*.so"))


def is_release(choice: str) -> bool:
    return bool(re.fullmatch(r"\d+\.\d+(\.\d+\w*)?", choice))


def find_runtime_for_linux(choice: str, machine: str) -> RuntimeFiles:
    """For a device with another processor. 'installed' means the same release as here."""
    from importlib import metadata

    if choice == "installed":
        found = re.search(r"\d+\.\d+\.\d+", _installed().library.name)
        choice = found[0] if found else metadata.version("onnxruntime")
    return _release(choice, machine)


def find_runtime(choice: str) -> RuntimeFiles:
    if choice == "installed":
        return _installed()
    if is_release(choice):
        return _release(choice)
    path = user_path(choice).absolute()
    if path.is_file():
        return RuntimeFiles(path)
    for folder in (path, path / "lib", path / "capi"):
        if library := _library_in(folder):
            return RuntimeFiles(library)
    raise UsageError(
        f"there is no ONNX Runtime library at {choice}; "
        "give --runtime a path to libonnxruntime, a version such as 1.20.1, or 'installed'"
    )


def _library_in(folder: Path) -> Path | None:
    found = [path for pattern in _LIBRARY_PATTERNS for path in folder.glob(pattern)]
    # Installing one wheel over another leaves both libraries; the later one is in force.
    return max(found, key=lambda path: path.lstat().st_ctime_ns, default=None)


def _installed() -> RuntimeFiles:
    spec = find_spec("onnxruntime")
    if spec is None or spec.origin is None:
        raise UsageError(
            "ONNX Runtime is not installed; run 'pip install onnxruntime', or give --runtime"
        )
    package = Path(spec.origin).parent
    library = _library_in(package / "capi")
    if library is None:
        raise UsageError(
            f"the ONNX Runtime at {package} has no shared library, as is so of releases that are "
            "too old; upgrade it to 1.20 or newer, or give --runtime"
        )
    return RuntimeFiles(library, package.parent)


def _release(choice: str, linux_machine: str = "") -> RuntimeFiles:
    version = choice if choice.count(".") == 2 else f"{choice}.0"
    if tuple(map(int, version.split(".")[:2])) < OLDEST:
        raise UsageError(f"ONNX Runtime {version} is too old; use 1.20.0 or newer")
    tag = f"{sys.implementation.cache_tag}-{sysconfig.get_platform()}"
    root = cache_folder("runtimes") / f"{version}-{linux_machine or tag}"
    if not root.exists():
        _fetch(version, root, linux_machine)
    capi = root / "onnxruntime" / "capi"
    library = _library_in(capi)
    if library is None:
        raise UsageError(f"{root} holds no ONNX Runtime library; delete it and run again")
    return RuntimeFiles(library, None if (root / "other-python").exists() else root)


def _fetch(version: str, root: Path, linux_machine: str) -> None:
    """Unpacks the wheel into the cache; nothing is installed."""
    with drafted_folder(root) as unpacked:
        scratch = unpacked.parent
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-input", "--no-deps"]
        command += ["--only-binary=:all:", "--dest", str(scratch), f"onnxruntime=={version}"]
        if linux_machine:
            _log.info("fetching ONNX Runtime %s for linux-%s", version, linux_machine)
            command += [f"--platform=manylinux_2_{n}_{linux_machine}" for n in _GLIBC_MINORS]
        for python in (None, *_OTHER_PYTHONS):
            choice = ["--python-version", python] if python else []
            done = subprocess.run(command + choice, capture_output=True, text=True, check=False)
            if done.returncode == 0 or "Retrying" in done.stderr:
                break
        if done.returncode:
            cause = (done.stderr.strip().splitlines() or ["pip failed"])[-1]
            raise UsageError(
                f"cannot fetch ONNX Runtime {version} ({cause.removeprefix('ERROR: ')}); "
                "check the version and the network, or give --runtime a library path"
            )
        shutil.unpack_archive(next(scratch.glob("*.whl")), unpacked, "zip")
        if python or linux_machine:
            (unpacked / "other-python").touch()
