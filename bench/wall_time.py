"""How long a short `run` and a `compare` take, beside the work that they time."""

import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from common import ORTBENCH, alternating, conclude, mul_1, save_chain, wall_seconds

PLAIN_SCRIPT = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
inputs = {"X": numpy.ones((3, 2), numpy.float32)}
for _ in range(100):
    session.run(None, inputs)
"""


def main() -> None:
    ours = partial(wall_seconds, *ORTBENCH, "run", mul_1(), "--runs", 100, "--processes", 1)
    plain = partial(wall_seconds, sys.executable, "-c", PLAIN_SCRIPT, mul_1())
    ratio = median(one / other for one, other in alternating(ours, plain, 31))
    checks = [(f"a short run takes {ratio:.2f}× a plain script (1.5)", ratio <= 1.5)]
    with tempfile.TemporaryDirectory() as folder:
        for threads, width in (("1", 32), ("default", 64)):
            models = [save_chain(Path(folder, f"{n}.onnx"), n, width) for n in (100, 101)]
            command = [*ORTBENCH, "compare", *models, "--duration", 3, "--threads", threads]
            ratio = median(wall_seconds(*command) for _ in range(5)) / 6
            text = f"compare with --threads {threads} takes {ratio:.2f}× its timed seconds (1.35)"
            checks.append((text, ratio <= 1.35))
    conclude(checks)


if __name__ == "__main__":
    main()
