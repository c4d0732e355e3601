"""`tune` on MiniLM in 60 s, against an exhaustive paired search of the same settings."""

from __future__ import annotations

import itertools
import math
import os
import time

import msgspec
from msgspec.structs import replace

from common import MINILM, conclude, ortbench
from ortbench_native.core.case import Case, Plan, Settings, Workload
from ortbench_native.studies.compare import Paired
from ortbench_native.studies.study import Study
from ortbench_native.targets.target import Target

GROUP, FINALISTS = 12, 6


def every_setting() -> list[Settings]:
    lists = {
        "threads": range(len(os.sched_getaffinity(0)) + 1),
        "execution_mode": ("sequential", "parallel"),
        "spinning": (None, False),
        "optimization": ("all", "extended", "basic"),
        "arena": (True, False),
        "memory_pattern": (True, False),
    }
    crossed = (
        Settings(**dict(zip(lists, row, strict=True))) for row in itertools.product(*lists.values())
    )
    return [replace(s, inter_threads=2) if s.execution_mode == "parallel" else s for s in crossed]


def ratios(baseline: Settings, others: list[Settings], plan: Plan) -> list[tuple[float, Settings]]:
    study, cases = (
        Study(Target()),
        [Case(Workload(model=MINILM), s, plan) for s in (baseline, *others)],
    )
    comparisons = study.run(study.group(cases, Paired()), Paired()).comparisons
    return list(zip((each.ratio for each in comparisons), others, strict=True))


def main() -> None:
    start = time.monotonic()
    report = ortbench("tune", MINILM, "--budget", 60)
    seconds = time.monotonic() - start
    (winner,) = (r for r in report["results"] if r["id"] == report["tuning"]["winner"])
    tuned, everything = msgspec.convert(winner["settings"], Settings), every_setting()
    screened = []
    for index in range(math.ceil(len(everything) / GROUP)):
        group = everything[index * GROUP : (index + 1) * GROUP]
        screened += ratios(tuned, group, Plan(duration=0.5, processes=1, warmup=2))
    # The best of so many is partly luck, so the leaders are measured again, for longer.
    leaders = [settings for _, settings in sorted(screened, key=lambda pair: pair[0])[:FINALISTS]]
    ratio, best = min(ratios(tuned, leaders, Plan(duration=8, processes=10)), key=lambda p: p[0])
    print(f"tune chose {tuned}\nthe best of {len(everything)} is {best}")
    conclude([
        (f"tune took {seconds:.0f} s (60)", seconds <= 60),
        (f"its choice takes {1 / ratio:.3f}× the best's time (1.03)", 1 / ratio <= 1.03),
    ])  # fmt: skip


if __name__ == "__main__":
    main()
