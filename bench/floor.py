"""The reported p50 on a 2 µs model, against a bare C `Run` loop with no clock in it."""

from __future__ import annotations

import os
import random
import subprocess
from statistics import median

from common import CORE, build_native, conclude, mul_1
from ortbench_native import run
from ortbench_native.workers.runtimes import find_runtime

ROUNDS, RUNS = 61, 50_000


def main() -> None:
    command = [build_native() / "floor", find_runtime("installed").library, mul_1(), str(RUNS)]
    os.sched_setaffinity(0, {CORE})

    def floor() -> float:
        return float(subprocess.run(command, capture_output=True, check=True).stdout)

    def reported() -> float:
        (result,) = run(mul_1(), threads=1, runs=RUNS, processes=1).results
        assert result.latency_ns
        return result.latency_ns.p50

    rounds = [{side: side() for side in random.sample([floor, reported], 2)} for _ in range(ROUNDS)]
    ratio = median(each[reported] / each[floor] for each in rounds)
    print(f"floor {median(each[floor] for each in rounds):.0f} ns, ", end="")
    print(f"reported p50 {median(each[reported] for each in rounds):.0f} ns")
    conclude([(f"p50 is {ratio:.3f}× the floor (at most 1.05)", ratio <= 1.05)])


if __name__ == "__main__":
    main()
