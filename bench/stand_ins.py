"""The default conv suite's wall time, and perf-test's memory over its default 600 s."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time

from common import ORTBENCH, conclude, mul_1, ortbench

import psutil


def conv_checks() -> list[tuple[str, bool]]:
    with tempfile.TemporaryDirectory() as cache:  # empty, so the models are made as well
        os.environ["ORTBENCH_CACHE"] = cache
        start = time.monotonic()
        verified = sum(bool(result["verified"]) for result in ortbench("conv")["results"])
        seconds = time.monotonic() - start
        del os.environ["ORTBENCH_CACHE"]
    return [
        (f"conv verifies {verified} of 45 in {seconds:.0f} s (60)", verified == 45 and seconds < 60)
    ]


def perf_test_checks() -> list[tuple[str, bool]]:
    command, readings = [*ORTBENCH, "perf-test", "-I", "-x", "1", str(mul_1())], []
    process = psutil.Popen(command, stdout=subprocess.PIPE, text=True)
    while process.poll() is None:
        try:
            readings.append(sum(p.memory_info().rss for p in (process, *process.children())) / 1e6)
        except psutil.NoSuchProcess:
            break
        time.sleep(1)
    runs = int(process.communicate()[0].partition("Runs:")[2].split()[0])
    early, late = max(readings[:60]), max(readings)
    text = f"{runs:,} runs: {early:.0f} MB in the first minute, {late:.0f} MB at most (1.1×)"
    return [(text, late <= 1.1 * early)]


def main() -> None:
    """Name `conv` or `perf-test` to run only that."""
    parts = {"conv": conv_checks, "perf-test": perf_test_checks}
    conclude([check for name in sys.argv[1:] or parts for check in parts[name]()])


if __name__ == "__main__":
    main()
