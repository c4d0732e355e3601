"""The width of `compare`'s interval on MiniLM against itself, with no flags, beside a release's."""

import argparse
from functools import partial
from statistics import median

from common import MINILM, ORTBENCH, alternating, conclude, ortbench


def half_width(program: list[str]) -> float:
    low, high = ortbench("compare", MINILM, MINILM, program=program)["comparisons"][0]["interval"]
    return float(high - low) / 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", required=True, help="the baseline's ortbench")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    sides = partial(half_width, ORTBENCH), partial(half_width, [arguments.release])
    pairs = alternating(*sides, arguments.rounds)
    print(", ".join(f"±{ours:.2%} against ±{theirs:.2%}" for ours, theirs in pairs))
    ratio = median(ours / theirs for ours, theirs in pairs)
    conclude([(f"the interval is {ratio:.2f}× as wide as the release's (0.7)", ratio <= 0.7)])


if __name__ == "__main__":
    main()
