"""The reported p50 on a 2 µs model, with the whole command on one core, against a bare C loop."""

import os
import subprocess
import tempfile
from pathlib import Path
from statistics import median, quantiles

from common import CORE, ROOT, alternating, conclude, mul_1, ortbench

from ortbench_native.engines.onnxruntime.runtimes import find_runtime

ROUNDS, RUNS = 101, 50_000


def main() -> None:
    os.sched_setaffinity(0, {CORE})
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "floor"), ROOT / "bench/native/floor.c"
        subprocess.run(["cc", "-O2", source, "-o", program, "-ldl"], check=True)
        command = [program, find_runtime("installed").library, mul_1(), str(RUNS)]

        def reported() -> float:
            (result,) = ortbench("run", mul_1(), "--runs", RUNS, "--processes", 1)["results"]
            return float(result["latency_ns"]["p50"])

        pairs = alternating(reported, lambda: float(subprocess.check_output(command)), ROUNDS)
    low, ratio, high = quantiles([ours / floor for ours, floor in pairs], n=4)
    print(f"the floor is {median(floor for _, floor in pairs):.0f} ns")
    print(f"the middle half of {ROUNDS} rounds: {low:.3f}× to {high:.3f}×")
    conclude([(f"p50 is {ratio:.3f}× the floor (at most 1.02)", ratio <= 1.02)])


if __name__ == "__main__":
    main()
