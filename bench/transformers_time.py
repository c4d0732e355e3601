"""The wall time of docs/transformers.md's command, with exports cached, over its timed seconds.

A plain loop that made the same runs would need those seconds, and its imports and loads besides.
"""

import os
import re
import shlex
import tempfile
import time

from common import ROOT, conclude, ortbench


def main() -> None:
    page = (ROOT / "docs/transformers.md").read_text("utf-8")
    (words,) = map(shlex.split, re.findall(r"```console\nortbench (.*)", page))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        ortbench(*words, "-b", 0)  # this only exports and validates
        start = time.monotonic()
        results = ortbench(*words)["results"]
        seconds = time.monotonic() - start
    ratio = seconds / sum(result["timed_ns"] / 1e9 for result in results)
    conclude(
        [(f"it takes {seconds:.0f} s, which is {ratio:.2f}× its timed seconds (3)", ratio <= 3)]
    )


if __name__ == "__main__":
    main()
