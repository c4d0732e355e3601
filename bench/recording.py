"""Records RapidOCR on a page of text. It needs `pip install rapidocr-onnxruntime`."""

import argparse
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path
from statistics import median

from PIL import Image, ImageDraw, ImageFont

from common import ORTBENCH, alternating, conclude, ortbench, wall_seconds

# It times its own calls, so that this figure owes nothing to the recorder.
APPLICATION = """
import sys, time, onnxruntime
from rapidocr_onnxruntime import RapidOCR

inside, run = 0, onnxruntime.InferenceSession.run
def timed(*arguments):
    global inside
    start = time.perf_counter_ns()
    outputs = run(*arguments)
    inside += time.perf_counter_ns() - start
    return outputs
onnxruntime.InferenceSession.run = timed
engine = RapidOCR()
for _ in range(int(sys.argv[2])):
    lines, _ = engine(sys.argv[1])
assert len(lines) >= 10
print(inside)
"""


def save_page(path: Path) -> Path:
    page, font = Image.new("RGB", (1000, 750), "white"), ImageFont.load_default(28)
    for line in range(12):
        text = f"Line {line} of the page says that the quick brown fox jumps"[: 34 + 2 * line]
        ImageDraw.Draw(page).text((40, 30 + 58 * line), text, "black", font)
    page.save(path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="the one that has RapidOCR")
    parser.add_argument("--pages", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        page, numbers = save_page(Path(scratch, "page.png")), count()
        command = [arguments.python, "-c", APPLICATION, str(page), str(arguments.pages)]

        def recorded() -> float:
            return wall_seconds(*ORTBENCH, "record", f"{scratch}/{next(numbers)}", "--", *command)

        def replayed() -> float:
            report = ortbench("run", f"{scratch}/0", "--runs", 1, "--warmup", 0)
            return float(report["results"][0]["latency_ns"]["p50"])

        walls = alternating(recorded, lambda: wall_seconds(*command), arguments.rounds)
        insides = alternating(
            replayed, lambda: float(subprocess.check_output(command)), arguments.rounds
        )
    cost, ratio = (median(one / other for one, other in pairs) for pairs in (walls, insides))
    seconds = median(own for _, own in insides) / 1e9
    conclude([
        (f"a replay takes {ratio:.3f}× the program's {seconds:.2f} s (±10%)", 0.9 < ratio < 1.1),
        (f"recording takes {cost:.3f}× the program's wall time (1.10)", cost < 1.1),
    ])  # fmt: skip


if __name__ == "__main__":
    main()
