"""Our decode step on one core, beside onnxruntime-genai's and a Python loop's, and our memory."""

import argparse
import math
import os
import random
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import fmean, median, stdev

from common import CORE, conclude

import numpy as np

from ortbench_native.measure.group import Group
from ortbench_native.measure.resolve import Resolver
from ortbench_native.measure.side import Side
from ortbench_native.studies.generate.cases import generation_groups
from ortbench_native.studies.generate.methods import Generating
from ortbench_native.studies.options import parse_options
from ortbench_native.targets.local import LocalTarget
from reference_loops import Genai, PythonLoop

TOKENS, PROCESSES, TURNS = 16, 8, 5
T_95 = 2.365  # for the eight processes


@contextmanager
def our_worker(model: object, depth: int, tokens: int) -> Iterator[Side]:
    """The command's own worker, driven one generation at a time so that it can alternate."""
    lists = {"prompt": [1], "tokens": [tokens], "depth": [depth], "cache": []}
    options = parse_options({"threads": 1, "cores": CORE, "warmup": 1})
    (cases,) = generation_groups([str(model)], options, lists, None, target := LocalTarget())
    Generating().prepare(group := Group(cases, Resolver(target)))
    with closing(group.sides[0]) as side:
        if side.error:
            raise side.error
        side.start_process()
        yield side


def step_times(folder: Path, depth: int) -> dict[str, float]:
    """Medians over alternating generations, each loop on a session that was just loaded."""
    ids = np.random.default_rng(0).integers(100, 10_000, depth).tolist()
    loops = {"genai": Genai(folder, depth + TOKENS + 2), "python": PythonLoop(folder)}
    for loop in loops.values():
        loop.fill(ids)
        loop.generate(ids[:1], TOKENS)
    times: dict[str, list[float]] = {name: [] for name in ("ours", *loops, "own share")}
    with our_worker(folder, depth, TOKENS) as side:
        for _ in range(TURNS):
            for name in random.sample(["ours", *loops], 3):
                if name in loops:
                    times[name].append(loops[name].generate(ids[:1], TOKENS).step_ns)
                    continue
                block = side.worker.run_block(1, 10**12)
                times[name].append(fmean(block.parts["step"]))
                times["own share"].append(1 - block.parts["session_0"][0] / block.total_ns)
    return {name: median(values) for name, values in times.items()}


def speed_checks(folder: Path, depth: int) -> Iterator[tuple[str, bool]]:
    rounds = [step_times(folder, depth) for _ in range(PROCESSES)]
    ours = median(each["ours"] for each in rounds) / 1e6
    for name in ("genai", "python"):
        logs = [math.log(each["ours"] / each[name]) for each in rounds]
        margin = T_95 * stdev(logs) / math.sqrt(PROCESSES)
        low, ratio, high = (math.exp(fmean(logs) + sign * margin) for sign in (-1, 0, 1))
        text = f"depth {depth}: {ours:.1f} ms, {ratio:.3f}× {name}'s ({low:.3f} to {high:.3f})"
        yield text, low <= 1 if name == "genai" else ratio < 1
    share = median(each["own share"] for each in rounds)
    yield f"depth {depth}: our own work is {share:.2%} of a step (1%)", share < 0.01


def memory_check(folder: Path) -> tuple[str, bool]:
    with our_worker(folder, 0, 4) as side:
        sizes = []
        for _ in range(20):
            side.worker.run_block(50, 10**12)
            sizes.append(side.worker.process.resident_bytes() / 1e6)
    text = f"{sizes[0]:.1f} MB after 50 generations, and {sizes[-1]:.1f} MB after 1,000"
    return text, sizes[-1] <= 1.01 * sizes[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="from onnxruntime-genai's builder")
    parser.add_argument("--depths", type=int, nargs="*", default=[128, 2048])
    arguments = parser.parse_args()
    os.sched_setaffinity(0, [CORE])
    checks = [each for depth in arguments.depths for each in speed_checks(arguments.folder, depth)]
    conclude([*checks, memory_check(arguments.folder)])


if __name__ == "__main__":
    main()
