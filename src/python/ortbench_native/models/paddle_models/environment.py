"""The Python that has Paddle. paddle2onnx pins an old onnx, so it cannot be ours."""

import logging
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from ...core.cache import cache_entry
from ...core.errors import BenchmarkError
from ...core.files import user_path

# They import the last two without declaring them.
PACKAGES = ("paddlepaddle==3.3.1", "paddle2onnx==2.1.0", "packaging", "setuptools")
VARIABLE = "ORTBENCH_PADDLE_PYTHON"
_OWN_ADVICE = f"set {VARIABLE} to a Python that has {' '.join(PACKAGES)}"
_log = logging.getLogger(__name__)


def paddle_python() -> str:
    if given := os.environ.get(VARIABLE):
        if found := shutil.which(user_path(given)):
            return str(found)
        raise BenchmarkError(f"there is no Python at {given}; {_OWN_ADVICE}")
    folder = cache_entry("paddle", f"environment-{sys.implementation.cache_tag}")
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    with FileLock(f"{folder}.lock"):
        ready = folder / "installed"
        if not (python.exists() and ready.exists() and ready.read_text() == repr(PACKAGES)):
            _log.info("installing Paddle and its converter, once, into %s (about 1 GB)", folder)
            _set_up([sys.executable, "-m", "venv", "--clear", "--without-pip", str(folder)])
            pip = [sys.executable, "-m", "pip", "--python", str(python)]
            _set_up(
                [
                    *pip,
                    "install",
                    "--quiet",
                    "--no-user",
                    "--no-input",
                    "--only-binary=:all:",
                    *PACKAGES,
                ]
            )
            ready.write_text(repr(PACKAGES))
    return str(python)


def _set_up(command: Sequence[str]) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        lines = done.stderr.strip().splitlines() or ["no message"]
        cause = next((line for line in reversed(lines) if line.startswith("ERROR")), lines[-1])
        raise BenchmarkError(
            f"cannot install Paddle ({cause.removeprefix('ERROR: ')}); check the network, "
            f"or {_OWN_ADVICE}"
        )


def call_helper(job: str, folder: Path, *arguments: object) -> str:
    """Returns why it may have failed. Paddle's tools exit 0 either way, so look for their file."""
    script = Path(__file__).with_name("helper.py")
    done = subprocess.run(
        [paddle_python(), "-I", str(script), job, *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    if "ModuleNotFoundError" in done.stdout:
        raise BenchmarkError(f"{done.stdout.strip().splitlines()[-1]}; {_OWN_ADVICE}")
    lines = [line.strip() for line in done.stdout.splitlines() if line.strip()]
    telling = [line for line in lines if "error" in line.lower() or "not supported" in line]
    return (telling or lines or [f"status {done.returncode}"])[-1][:300].rstrip(".")
