"""The width of `compare`'s interval on MiniLM against itself, beside that of a plain Python loop.

The loop gets the same wall time. It spends it on pairs of fresh processes, one after the other.
"""

import argparse
import math
import subprocess
import sys
import time
from statistics import median, stdev

from common import conclude, ortbench

from huggingface_hub import hf_hub_download
from scipy.stats import t

PAIRS = 10
PLAIN_LOOP = """
import statistics, sys, time, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
inputs = {port.name: numpy.ones((1, 128), numpy.int64) for port in session.get_inputs()}
session.run(None, inputs)
times, end = [], time.monotonic() + float(sys.argv[2])
while time.monotonic() < end:
    start = time.perf_counter()
    session.run(None, inputs)
    times.append(time.perf_counter() - start)
print(statistics.median(times))
"""


def our_half_width(model: str) -> float:
    report = ortbench("compare", model, model, "--dim", "sequence_length=128")
    low, high = report["comparisons"][0]["interval"]
    return float(high - low) / 2


def plain_half_width(model: str, seconds: float) -> float:
    """Starting the processes is not counted against the loop's seconds, which favours it."""
    command = [sys.executable, "-c", PLAIN_LOOP, model, str(seconds / 2 / PAIRS)]
    medians = [float(subprocess.check_output(command)) for _ in range(2 * PAIRS)]
    logs = [math.log(one / other) for one, other in zip(medians[::2], medians[1::2], strict=True)]
    return float(t.ppf(0.975, PAIRS - 1)) * stdev(logs) / math.sqrt(PAIRS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    model, pairs = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), []
    for _ in range(parser.parse_args().rounds):
        start = time.monotonic()
        ours = our_half_width(model)
        pairs.append((ours, plain_half_width(model, time.monotonic() - start)))
    print(", ".join(f"±{ours:.2%} against ±{theirs:.2%}" for ours, theirs in pairs))
    ratio = median(ours / theirs for ours, theirs in pairs)
    conclude([(f"the interval is {ratio:.2f}× as wide as the plain loop's (0.7)", ratio <= 0.7)])


if __name__ == "__main__":
    main()
