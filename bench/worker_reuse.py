"""What each way of reusing a worker saves, on the kind of command that it is meant for.

A way earns its code if the command takes at least 1.15 times as long without it.
"""

import argparse
import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from common import alternating, conclude, save_small_models, wall_seconds

LEAST_SAVING = 1.15
COMMAND = """
import sys
from ortbench_native.__main__ import main
from ortbench_native.measure.side import Side
from ortbench_native.studies.transformers import method
from ortbench_native.targets.local.forks import Forks
{}
sys.exit(main(sys.argv[1:]))
"""
SWEEP = ["run", "models", "--runs", "3"]
MATRIX = "transformers -m sentence-transformers/all-MiniLM-L6-v2 -e onnxruntime torch -s 8 16 32 64"

# Each way's command, and the line that turns it off.
WAYS = {
    "forked-runner": (SWEEP, "Forks._fork_runner = lambda *_: None"),
    "timed-probe": (SWEEP, "Side.own_program = lambda side: side.resolver.program(side.case)"),
    "forked-python": (MATRIX.split(), "Forks._fork_python = lambda *_: None"),
    "next-shape": (MATRIX.split(), "method.PairedForms.shares_processes = False"),
}


def check(name: str, rounds: int) -> tuple[str, bool]:
    words, switch = WAYS[name]
    with_it, without_it = (
        partial(wall_seconds, sys.executable, "-c", COMMAND.format(line), *words)
        for line in ("", switch)
    )
    pairs = alternating(without_it, with_it, rounds)
    ratio, seconds = median(a / b for a, b in pairs), median(b for _, b in pairs)
    text = f"{name}: without it, a command of {seconds:.1f} s takes {ratio:.2f}× as long"
    print(text, flush=True)
    return text, ratio >= LEAST_SAVING


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ways", nargs="*", help=", ".join(WAYS))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    names = arguments.ways or list(WAYS)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        save_small_models(Path("models"))
        if any(WAYS[name][0] != SWEEP for name in names):
            wall_seconds(sys.executable, "-c", COMMAND.format(""), *MATRIX.split(), "-b", 0)
        conclude([check(name, arguments.rounds) for name in names])


if __name__ == "__main__":
    main()
