"""Finds or creates a Python environment with Paddle.

It must be separate from ours, because paddle2onnx pins an old version of onnx.
"""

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

# The Paddle packages import packaging and setuptools without declaring them as dependencies.
PACKAGES = ("paddlepaddle==3.3.1", "paddle2onnx==2.1.0", "packaging", "setuptools")
VARIABLE = "ORTBENCH_PADDLE_PYTHON"
_ADVICE = f"set {VARIABLE} to a Python that has {' '.join(PACKAGES)}"
_log = logging.getLogger(__name__)


def paddle_python() -> str:
    if given := os.environ.get(VARIABLE):
        if found := shutil.which(user_path(given)):
            return str(found)
        raise BenchmarkError(f"there is no Python at {given}; {_ADVICE}")
    folder = cache_entry("paddle", f"environment-{sys.implementation.cache_tag}")
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    with FileLock(f"{folder}.lock"):
        ready = folder / "installed"
        if not (python.exists() and ready.exists() and ready.read_text() == repr(PACKAGES)):
            _log.info("installing Paddle and its converter, once, into %s (about 1 GB)", folder)
            _run_install_step(
                [sys.executable, "-m", "venv", "--clear", "--without-pip", str(folder)]
            )
            pip = [sys.executable, "-m", "pip", "--python", str(python)]
            _run_install_step(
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


def _run_install_step(command: Sequence[str]) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        lines = done.stderr.strip().splitlines() or ["no message"]
        cause = next((line for line in reversed(lines) if line.startswith("ERROR")), lines[-1])
        raise BenchmarkError(
            f"cannot install Paddle ({cause.removeprefix('ERROR: ')}); check the network, "
            f"or {_ADVICE}"
        )


def call_helper(job: str, folder: Path, *arguments: object) -> str:
    """Runs a job of helper.py, and returns the line of output that best explains a failure.

    Paddle's tools exit with 0 even when they fail, so the caller must check for the output file.
    """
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
        raise BenchmarkError(f"{done.stdout.strip().splitlines()[-1]}; {_ADVICE}")
    lines = [line.strip() for line in done.stdout.splitlines() if line.strip()]
    error_lines = [line for line in lines if "error" in line.lower() or "not supported" in line]
    return (error_lines or lines or [f"status {done.returncode}"])[-1][:300].rstrip(".")
