"""Finds the ONNX Runtime library that `--runtime` means, without loading it."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ...core.errors import UsageError
from ...core.files import check_input, user_path
from ...targets.target import Target
from ...workers.abi import host_abi

_LIBRARY_PATTERNS = ("libonnxruntime.so*", "libonnxruntime.*dylib", "onnxruntime.dll")

OTHER_PYTHON = "other-python"  # a marker file in a release that this Python cannot import


class RuntimeFiles(NamedTuple):
    library: Path
    package_root: Path | None = None  # the sys.path entry for this release's Python package
    library_folders: tuple[Path, ...] = ()  # NVIDIA's packages, if we fetched those too
    needs_python: bool = False  # a library of custom operators is also a Python extension

    def provider_libraries(self) -> list[Path]:
        """Returns the provider libraries, which the runtime looks for in its own folder."""
        return sorted(self.library.parent.glob("libonnxruntime_providers_*.so"))

    def python_binaries(self) -> list[Path]:
        """Returns the Python package's extension, which holds its own build of the runtime."""
        return sorted(self.library.parent.glob("onnxruntime_pybind11_state*"))


def is_release(choice: str) -> bool:
    return bool(re.fullmatch(r"\d{1,4}\.\d{1,4}(\.\d{1,4}((a|b|rc)\d{1,4})?)?", choice))


def find_runtime_for(target: Target, choice: str) -> RuntimeFiles:
    if not target.is_remote:
        return find_runtime(choice)
    if choice.partition(":")[0] == "gpu":
        raise UsageError("--runtime gpu is for this machine; install ortbench on the GPU's own")
    abi = target.abi
    if abi == host_abi() or not (choice == "installed" or is_release(choice)):
        return find_runtime(choice)
    if abi.system == "android" or abi.machine not in ("aarch64", "x86_64"):
        source = "onnxruntime-android's .aar" if abi.system == "android" else "your own build"
        raise UsageError(
            f"ONNX Runtime has no wheel for {abi}; give --runtime the libonnxruntime.so "
            f"from {source}"
        )
    return _linux_wheel(choice, abi.machine)


def _linux_wheel(choice: str, machine: str) -> RuntimeFiles:
    """Fetches the wheel for a device of another architecture.

    The choice 'installed' means the release that is installed on this machine.
    """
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
    if choice.partition(":")[0] == "gpu":
        return _gpu_build(choice)
    path = user_path(choice).absolute()
    if path.is_file():
        check_input(path, UsageError)
        return RuntimeFiles(path)
    for folder in (path, path / "lib", path / "capi"):
        if library := _library_in(folder):
            return RuntimeFiles(library)
    raise UsageError(
        f"there is no ONNX Runtime library at {choice}; "
        "give --runtime a path to libonnxruntime, a version such as 1.20.1, gpu or installed"
    )


def _library_in(folder: Path) -> Path | None:
    found = [path for pattern in _LIBRARY_PATTERNS for path in folder.glob(pattern)]
    # Installing one wheel over another leaves both libraries. The one installed last is in use.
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


def _gpu_build(choice: str) -> RuntimeFiles:
    from .gpu_release import gpu_release  # it is slow to import

    version = choice.partition(":")[2]
    if version and not is_release(version):
        raise UsageError(f"--runtime {choice} names no release; write gpu, or gpu:1.24")
    root, libraries = gpu_release(version)
    return _in_wheel(root)._replace(library_folders=(libraries,))


def _release(choice: str, machine: str = "") -> RuntimeFiles:
    from .releases import Wheels, unpacked_release  # it is slow to import

    return _in_wheel(unpacked_release(choice, Wheels(machine=machine)))


def _in_wheel(root: Path) -> RuntimeFiles:
    library = _library_in(root / "onnxruntime" / "capi")
    if library is None:
        raise UsageError(f"{root} holds no ONNX Runtime library; delete it and run again")
    return RuntimeFiles(library, None if (root / OTHER_PYTHON).exists() else root)
