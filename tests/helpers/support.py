import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

from hard_cases import CASES

ROOT = Path(__file__).resolve().parents[2]
SOURCE = ROOT / "src/python/ortbench_native"
ORTBENCH = [sys.executable, "-m", "ortbench_native"]
MINILM = "hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
QUICK = ("--runs", "3", "--threads", "1")


def need(available, reason):
    """An optional part may be missing on a developer's machine, but never in CI."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def report(self):
        return json.loads(self.out)

    def assert_refused(self, status, *words):
        assert self.status == status, self.err
        (line,) = self.err.splitlines()
        assert line.startswith("error: ")
        for word in words:
            assert word in line


def start(*arguments, **options):
    command = [*ORTBENCH, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return psutil.Popen(command, text=True, **(pipes | options))


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return found


def busy_worker(parent, cpu_seconds=0.5, recursive=False):
    """A worker that has run for long enough to be past planning and warm-up."""

    def find():
        for child in parent.children(recursive):
            try:
                if sum(child.cpu_times()[:2]) > cpu_seconds:
                    return child
            except psutil.NoSuchProcess:
                pass
        return None

    return wait_for(find)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


# ONNX Runtime is not instrumented, so TSan would take its own atomics for races.
UNDER_TSAN = ["env", "TSAN_OPTIONS=ignore_noninstrumented_modules=1:halt_on_error=1"]


def hard_case(name, folder):
    next(case for case in CASES if case.name == name).write(folder)
    return folder / "model.onnx"


NOISE_CODES = {
    "machine_busy",
    "not_steady",
    "outliers",
    "processes_disagree",
    "profile_disturbed",
    "slow_spell",
    "throttled",
}


def codes(result):
    return {notice.code for notice in result.warnings}


def codes_without_noise(result):
    """Leaves out the warnings that a disturbed machine can add to any real measurement."""
    return codes(result) - NOISE_CODES


def tune(cli, path, tmp_path, *flags):
    ran = cli("tune", path, "--budget", 60, *flags, "--json", tmp_path / "t.json")
    report = json.loads((tmp_path / "t.json").read_bytes())
    winner = next(each for each in report["results"] if each["id"] == report["tuning"]["winner"])
    return ran, report, winner
