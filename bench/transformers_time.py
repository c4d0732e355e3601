"""The wall time of the command in docs/transformers.md, with exports cached, beside a release's."""

import argparse
import os
import re
import shlex
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from common import ORTBENCH, ROOT, alternating, conclude, wall_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path, required=True, help="the baseline's ortbench")
    parser.add_argument("--rounds", type=int, default=1, help="each takes about ten minutes")
    arguments = parser.parse_args()
    page = (ROOT / "docs/transformers.md").read_text("utf-8")
    (words,) = map(shlex.split, re.findall(r"```console\nortbench (.*)", page))
    programs = ORTBENCH, [arguments.release.absolute()]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for program in programs:
            wall_seconds(*program, *words, "-b", 0)  # this only exports and validates
        ours, theirs = (partial(wall_seconds, *program, *words) for program in programs)
        pairs = alternating(ours, theirs, arguments.rounds)
    print(", ".join(f"{one:.0f} s against {other:.0f} s" for one, other in pairs))
    ratio = median(one / other for one, other in pairs)
    conclude([(f"it takes {ratio:.2f}× the release's time (0.5)", ratio <= 0.5)])


if __name__ == "__main__":
    main()
