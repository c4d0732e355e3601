"""The loop, the start and a sweep, alternating with another install such as the last release."""

import argparse
import os
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median

from common import (
    CORE,
    ORTBENCH,
    alternating,
    conclude,
    mul_1,
    ortbench,
    save_small_models,
    wall_seconds,
)

MOST_RATIO = 1.05
Figure = Callable[[Sequence[str]], float]


def reported(*arguments: object) -> Figure:
    def p50(program: Sequence[str]) -> float:
        flags = "--threads", 1, "--cores", CORE, "--processes", 1, "--duration", 0.2
        return ortbench(*arguments, *flags, program=program)["results"][0]["latency_ns"]["p50"]

    return p50


def wall(*arguments: object) -> Figure:
    return lambda program: wall_seconds(*program, *arguments)


# Each figure, with its number of rounds.
FIGURES = {
    "p50 of a 2 µs model": (reported("run", mul_1()), 31),
    "p50 of a generation": (reported("generate", "example:decoder"), 15),
    "--help": (wall("run", "--help"), 41),
    "a short run": (wall("run", mul_1(), "--runs", 100, "--processes", 1), 41),
    "a run with planned inputs": (wall("run", "example:encoder", "--runs", 20), 21),
    "a comparison": (wall("compare", "models/0.onnx", "models/40.onnx", "--runs", 600), 15),
    "a sweep of 200 models": (wall("run", "models", "--runs", 3), 9),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", type=Path, help="of the other install")
    other = [str(parser.parse_args().python.absolute()), *ORTBENCH[1:]]
    checks = []
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        save_small_models(Path("models"))
        for name, (figure, rounds) in FIGURES.items():
            pairs = alternating(partial(figure, ORTBENCH), partial(figure, other), rounds)
            ratio = median(ours / theirs for ours, theirs in pairs)
            checks.append((f"{name}: {ratio:.3f}× the other's ({MOST_RATIO})", ratio <= MOST_RATIO))
    conclude(checks)


if __name__ == "__main__":
    main()
