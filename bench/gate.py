"""How often `--fail-if-slower 2%` passes a copy of MiniLM, and one that is 5% slower.

All the conditions take about an hour and a half. Name some to run only those.
"""

from __future__ import annotations

import argparse
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median
from typing import NamedTuple

from common import conclude, ortbench, save_minilm

import onnx
from onnx import helper

from verdicts import neighbour

WORDS = ["the", "keeper", "of", "a", "lighthouse", "walks", "to", "rocks", "every", "night", "and"]


class Condition(NamedTuple):
    is_slower: bool
    busy: bool = False
    has_data: bool = False
    least_share: float = 0  # of the trials, that a copy must pass


CONDITIONS = {
    "copy-idle": Condition(False, least_share=0.95),
    "copy-busy": Condition(False, busy=True, least_share=0.85),
    "slower": Condition(True),
    "slower-data": Condition(True, has_data=True),
}


def save_slower(original: Path, path: Path, products: int) -> None:
    """Repeats some of its own products, so that the extra work grows with the text as it does."""
    model = onnx.load(original)
    graph = model.graph
    repeated = [node for node in graph.node if node.name.endswith("attention/self/query/MatMul")]
    for number in range(products):
        source = repeated[number % len(repeated)]
        value = f"extra_{number - 1}" if number else source.input[0]
        graph.node.append(helper.make_node("MatMul", [value, source.input[1]], [f"extra_{number}"]))
    graph.output.append(helper.make_tensor_value_info(f"extra_{products - 1}", 1, None))
    onnx.save(model, path)


def five_percent_slower(original: Path, path: Path, flags: list[object]) -> None:
    """Takes one product's cost from a model with many, since noise would hide that of a few."""
    many = 40
    save_slower(original, path, many)
    (found,) = ortbench("compare", original, path, *flags, "--duration", 10)["comparisons"]
    save_slower(original, path, round(0.05 * many / (found["ratio"] - 1)))


def measure(name: str, folder: Path, trials: int) -> tuple[str, bool]:
    condition, original, other = CONDITIONS[name], folder / "model.onnx", folder / "other.onnx"
    flags: list[object] = ["--data", folder / "lines.txt"] if condition.has_data else []
    if condition.is_slower:
        five_percent_slower(original, other, flags)
    else:
        shutil.copyfile(original, other)
    outcomes, walls, ratios = Counter[str](), [], []
    with neighbour(condition.busy):
        for _ in range(trials):
            start = time.monotonic()
            report = ortbench("compare", original, other, *flags, "--fail-if-slower", "2%")
            walls.append(time.monotonic() - start)
            outcomes[report["gate"]["status"]] += 1
            ratios.append(report["comparisons"][0]["ratio"])
            print(name, dict(outcomes), f"{ratios[-1]:.3f}", f"{walls[-1]:.0f} s", file=sys.stderr)
    print(
        f"{name}: {dict(outcomes)}, median ratio {median(ratios):.3f}, median wall time "
        f"{median(walls):.0f} s, longest {max(walls):.0f} s",
        flush=True,
    )
    passes, least = outcomes["passed"], condition.least_share * trials
    if condition.is_slower:
        return f"{name}: passed {passes} times in {trials} (never)", passes == 0
    return f"{name}: passed {passes} times in {trials} (at least {least:g})", passes >= least


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conditions", nargs="*", help=", ".join(CONDITIONS))
    parser.add_argument("--trials", type=int, default=20)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, words = Path(name), random.Random(0)
        save_minilm(folder)
        # They are sorted by length, so that timing only the first ones would mislead.
        lines = (" ".join(words.choices(WORDS, k=4 + number // 4)) for number in range(200))
        (folder / "lines.txt").write_text("\n".join(lines), "utf-8")
        names = arguments.conditions or CONDITIONS
        conclude([measure(each, folder, arguments.trials) for each in names])


if __name__ == "__main__":
    main()
