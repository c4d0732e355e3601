"""False alarms and sensitivity of `compare`, beside the one-after-the-other method.

All the conditions take about an hour. Name some to run only those.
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
    lengths: tuple[int, int]  # of the two chains
    threads: str = "1"
    busy: bool = False
    share_found: float = 0.9  # where they differ


CONDITIONS = {
    "same-idle": Condition((200, 200)),
    "same-busy": Condition((200, 200), busy=True),
    "same-threads-idle": Condition((100, 100), "default"),
    "same-threads-busy": Condition((100, 100), "default", busy=True),
    "0.5%-idle": Condition((200, 201)),
    "0.7%-idle": Condition((140, 141)),
    "1%-threads-idle": Condition((100, 101), "default", share_found=0.8),
    "2%-busy": Condition((100, 102), busy=True),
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
    lengths, threads, busy, share_found = CONDITIONS[name]
    width = 32 if threads == "1" else 64  # ONNX Runtime would not share a smaller product out
    models = [save_chain(folder / f"{n}.onnx", size, width) for n, size in enumerate(lengths)]
    ours, usual, walls, ratios = Counter[str](), Counter[str](), [], []
    with neighbour(busy):
        for _ in range(arguments.trials):
            start = time.monotonic()
            report = ortbench("compare", *models, "--threads", threads, "--duration", 3)
            walls.append(time.monotonic() - start)
            ours[report["comparisons"][0]["verdict"]] += 1
            ratios.append(report["comparisons"][0]["ratio"])
        for _ in range(arguments.usual_trials):
            usual[one_after_the_other(models, int(threads == "1"), 3)] += 1
    print(f"{name}: ours {dict(ours)}, median ratio {median(ratios):.4f}, {median(walls):.1f} s")
    print(f"{name}: one after the other {dict(usual)}", flush=True)
    trials, alarms, found = arguments.trials, ours["faster"] + ours["slower"], ours["slower"]
    if lengths[0] == lengths[1]:
        text = f"{name}: called different {alarms} times in {trials} (at most 10%)"
        return [(text, alarms <= 0.1 * trials)]
    text = f"{name}: found {found} times in {trials} (at least {share_found:.0%})"
    return [(text, found >= share_found * trials)]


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
