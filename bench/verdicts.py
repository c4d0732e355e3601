"""False alarms and sensitivity of `compare`, beside the one-after-the-other method.

All six conditions take about an hour. Name some to run only those.
"""

from __future__ import annotations

import argparse
import math
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

from common import conclude, ortbench, save_chain
from ortbench_native import run

BURSTS = """
import random, time
while True:
    end = time.monotonic() + random.uniform(0.02, 0.5)
    while time.monotonic() < end:
        pass
    time.sleep(random.uniform(0.02, 0.5))
"""


class Condition(NamedTuple):
    candidate_length: int  # against a chain of 100
    threads: int = 1
    busy: bool = False


CONDITIONS = {
    "same-idle": Condition(100),
    "same-busy": Condition(100, busy=True),
    "same-2-threads": Condition(100, threads=2),
    "1%-idle": Condition(101),
    "2%-busy": Condition(102, busy=True),
    "5%-2-threads": Condition(105, threads=2),
}


@contextmanager
def neighbour(busy: bool) -> Iterator[None]:
    process = subprocess.Popen([sys.executable, "-c", BURSTS]) if busy else None
    try:
        yield
    finally:
        if process:
            process.kill()
            process.wait()


def one_after_the_other(models: list[Path], threads: int, seconds: float) -> str:
    """One process each, and a z-test on the samples, as people usually do it."""
    one, other = run(models, threads=threads, duration=seconds, processes=1).results
    assert one.latency_ns and other.latency_ns
    error = math.hypot(
        *((r.latency_ns.stddev or 0) / r.runs**0.5 for r in (one, other) if r.latency_ns)
    )
    z = (other.latency_ns.mean - one.latency_ns.mean) / error
    return "slower" if z > 1.96 else "faster" if z < -1.96 else "same"


def measure(name: str, folder: Path, arguments: argparse.Namespace) -> list[tuple[str, bool]]:
    length, threads, busy = CONDITIONS[name]
    width = 64 if threads > 1 else 32  # ONNX Runtime would not share a smaller product out
    models = [save_chain(folder / f"{n}.onnx", size, width) for n, size in enumerate((100, length))]
    ours, usual, walls, ratios = Counter[str](), Counter[str](), [], []
    with neighbour(busy):
        for _ in range(arguments.trials):
            start = time.monotonic()
            report = ortbench("compare", *models, "--threads", threads, "--duration", 3)
            walls.append(time.monotonic() - start)
            ours[report["comparisons"][0]["verdict"]] += 1
            ratios.append(report["comparisons"][0]["ratio"])
        for _ in range(arguments.usual_trials):
            usual[one_after_the_other(models, threads, 3)] += 1
    print(f"{name}: ours {dict(ours)}, median ratio {median(ratios):.4f}")
    print(f"{name}: one after the other {dict(usual)}", flush=True)
    trials, alarms = arguments.trials, ours["faster"] + ours["slower"]
    return [
        (
            f"{name}: called different {alarms} times in {trials} (at most 10%)",
            alarms <= 0.1 * trials,
        )
        if length == 100
        else (
            f"{name}: found {ours['slower']} times in {trials} (at least 90%)",
            ours["slower"] >= 0.9 * trials,
        ),
        (f"{name}: longest trial {max(walls):.1f} s (under 12)", max(walls) < 12),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conditions", nargs="*", help=", ".join(CONDITIONS).replace("%", "%%"))
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--usual-trials", type=int, default=40, help="of the other method")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        names = arguments.conditions or CONDITIONS
        conclude([check for name in names for check in measure(name, Path(folder), arguments)])


if __name__ == "__main__":
    main()
