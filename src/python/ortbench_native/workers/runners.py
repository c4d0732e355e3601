"""Finds the runner for a device, or cross-builds it from the sources that the package ships."""

import logging
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

from ..core.cache import cache_entry
from ..core.errors import BenchmarkError, UsageError
from ..core.files import sha256_of, user_path
from .abi import Abi, check_binary, host_abi
from .commands import RUNNER

_SOURCES = RUNNER.with_name("runner_source")
# The two floating-point flags keep the fill the same on every machine; see CMakeLists.txt.
_FLAGS = ("-std=c++17", "-DNDEBUG", "-fPIE", "-pthread", "-ffp-contract=off", "-fno-trapping-math")
_LINUX_TRIPLES = {"armv7": "arm-linux-gnueabihf", "x86": "i686-linux-gnu"}
_ANDROID_TRIPLES = {"armv7": "armv7a-linux-androideabi", "x86": "i686-linux-android"}
_ANDROID_API = 24  # the oldest that ONNX Runtime's own library supports
_log = logging.getLogger(__name__)


def find_runner(abi: Abi, given: str | None) -> Path:
    if given is not None:
        return _checked(user_path(given), abi)
    if (cached := _cached(abi)).exists():  # perhaps built for an older C library than ours
        return cached
    if abi == host_abi():
        return RUNNER
    try:
        compiler = find_compiler(abi)
    except UsageError as error:
        raise UsageError(f"there is no runner for {abi} yet, and {error}") from error
    return build_runner(abi, compiler)


def _checked(path: Path, abi: Abi) -> Path:
    advice = f"make one with 'ortbench build-runner {abi}'"
    if not path.is_file():
        raise UsageError(f"there is no runner at {path}; check the path, or {advice}")
    found = re.search(rb"ortbench-runner version ([!-~]+)", path.read_bytes())
    if found is None:
        raise UsageError(f"{path} is not ortbench's runner; {advice}")
    if (its_version := found[1].decode()) not in (version("ortbench_native"), "unreleased"):
        raise UsageError(f"{path} is the runner of another release ({its_version}); {advice}")
    check_binary(path, abi, advice)
    return path


def _cached(abi: Abi) -> Path:
    sources_hash = sha256_of(sorted(_SOURCES.rglob("*.[ch]pp")))[:12]
    return cache_entry("runners", f"{abi}-{version('ortbench_native')}-{sources_hash}")


def find_compiler(abi: Abi, given: str | None = None, ndk: str | None = None) -> list[str]:
    if given is not None:
        words = [given] if shutil.which(given) else shlex.split(given)
        if not words or not shutil.which(words[0]):
            raise UsageError(f"the compiler '{given}' was not found; check --compiler")
        return words
    if abi.system == "android":
        return _ndk_compiler(abi, ndk)
    triple = _LINUX_TRIPLES.get(abi.machine, f"{abi.machine}-linux-gnu")
    found = shutil.which(f"{triple}-g++")
    if found is None and abi == host_abi():
        found = shutil.which("c++")
    if found:
        return [found]
    raise UsageError(
        f"{triple}-g++ is not installed; install it (on Debian, g++-{triple.replace('_', '-')}), "
        f"or run 'ortbench build-runner {abi} --compiler COMMAND'"
    )


def _ndk_compiler(abi: Abi, ndk: str | None) -> list[str]:
    folder = ndk or os.environ.get("ANDROID_NDK_HOME") or os.environ.get("ANDROID_NDK_ROOT")
    advice = f"run 'ortbench build-runner {abi} --ndk FOLDER' with the Android NDK's folder"
    if not folder:
        raise UsageError(f"no NDK is known; {advice}")
    name = "clang++.exe" if os.name == "nt" else "clang++"
    found = sorted(user_path(folder).glob(f"toolchains/llvm/prebuilt/*/bin/{name}"))
    if not found:
        raise UsageError(f"{folder} holds no NDK compiler; {advice}")
    triple = _ANDROID_TRIPLES.get(abi.machine, f"{abi.machine}-linux-android")
    return [str(found[0]), f"--target={triple}{_ANDROID_API}"]


def build_runner(abi: Abi, compiler: Sequence[str]) -> Path:
    """Builds the runner into the cache, where later commands find it, and returns its path."""
    _log.info("building the runner for %s with %s", abi, Path(compiler[0]).name)
    flags = [*compiler, *_FLAGS, "-O3", f'-DORTBENCH_VERSION="{version("ortbench_native")}"']
    libraries = ["-ldl"]
    if abi.system == "android":
        # Android provides no C++ standard library, and may use 16 kB pages.
        libraries += ["-static-libstdc++", "-Wl,-z,max-page-size=16384"]
    target = _cached(abi)
    with (
        tempfile.TemporaryDirectory(dir=target.parent) as folder,
        ThreadPoolExecutor(os.cpu_count()) as pool,
    ):
        sources = sorted(_SOURCES.rglob("*.cpp"))
        objects = [f"{folder}/{number}.o" for number in range(len(sources))]
        steps = (
            [*flags, f"-I{_SOURCES}", "-c", str(source), "-o", output]
            for source, output in zip(sources, objects, strict=True)
        )
        list(pool.map(_compile, steps))
        _compile([*flags, *objects, "-pie", "-s", *libraries, "-o", f"{folder}/runner"])
        try:
            check_binary(Path(folder, "runner"), abi, "")
        except UsageError as error:
            raise UsageError(f"{compiler[0]} does not build for {abi}; give another") from error
        Path(folder, "runner").replace(target)
    return target


def _compile(command: Sequence[str]) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        lines = done.stderr.strip().splitlines() or ["no message"]
        cause = next((line for line in lines if "error" in line), lines[-1])
        raise BenchmarkError(f"cannot build the runner ({cause}); it needs a C++17 compiler")
