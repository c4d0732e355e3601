"""False alarms and sensitivity of `compare` between saved files. It takes about 15 minutes."""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from common import ORTBENCH, conclude, save_chain

from ortbench_native import compare


def save(model: Path, path: Path, flags: list[str], is_busy: bool = False) -> Path:
    neighbour = subprocess.Popen([sys.executable, "-c", "while True: pass"]) if is_busy else None
    try:
        command = [*ORTBENCH, "run", str(model), *flags, "--json", str(path)]
        subprocess.run(command, capture_output=True, check=True)
    finally:
        if neighbour:
            neighbour.kill()
            neighbour.wait()
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to each run.")
    parser.add_argument("--pairs", type=int, default=20)
    parser.add_argument("--folder", type=Path, help="keep the result files here")
    arguments, flags = parser.parse_known_args()
    same, doubled = Counter[str](), Counter[str]()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        short, long = (save_chain(folder / f"{n}.onnx", n, 64) for n in (100, 200))
        for pair in range(arguments.pairs):
            # Every other pair has a busy process, beside its first and its second run in turn.
            busy = pair % 4 == 1, pair % 4 == 3
            files = [save(short, folder / f"{pair}-{n}.json", flags, busy[n]) for n in (0, 1)]
            slower = save(long, folder / f"{pair}-doubled.json", flags)
            same[compare(*files).comparisons[0].verdict] += 1
            doubled[compare(files[busy[0]], slower).comparisons[0].verdict] += 1
    alarms, found, pairs = same["faster"] + same["slower"], doubled["slower"], arguments.pairs
    conclude([
        (f"one model is called different {alarms} times in {pairs} (10%)", alarms <= 0.1 * pairs),
        (f"a 2× slowdown is found {found} times in {pairs} (90%)", found >= 0.9 * pairs),
    ])  # fmt: skip


if __name__ == "__main__":
    main()
