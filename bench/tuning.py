"""`tune` for throughput on MiniLM in 60 s, against a paired search of the same settings."""

from __future__ import annotations

import itertools
import os
import time

from common import MINILM, conclude, ortbench

import msgspec

from ortbench_native.core.case import Case, Plan, Settings, Workload
from ortbench_native.measure.paired import Paired
from ortbench_native.measure.scheduler import Scheduler
from ortbench_native.targets.local import LocalTarget

TOKENS, BATCHES = 8, (1, 4, 16)  # short sentences leave the cores idle at the defaults
GROUP, FINALISTS = 9, 4
Choice = tuple[int, Settings]  # with a batch size


def every_choice() -> list[Choice]:
    cores = len(os.sched_getaffinity(0))
    ways = (0, 1), (1, 1), (1, cores)
    return [
        (batch, Settings(threads=threads, streams=streams, optimization=level, arena=arena))
        for batch, (threads, streams), level, arena in itertools.product(
            BATCHES, ways, ("all", "basic"), (True, False)
        )
    ]


def ratios(baseline: Choice, others: list[Choice], plan: Plan) -> list[tuple[float, Choice]]:
    """Of the time per item."""
    scheduler = Scheduler(LocalTarget())
    cases = [
        Case(Workload(model=MINILM, batch=batch, dims={"sequence_length": TOKENS}), settings, plan)
        for batch, settings in (baseline, *others)
    ]
    method = Paired(metric="time_per_item", program_of=scheduler.resolver.program)
    method.keeps_outputs = False
    comparisons = scheduler.run(scheduler.group(cases, method), method).comparisons
    return list(zip((each.ratio for each in comparisons), others, strict=True))


def main() -> None:
    start, batches = time.monotonic(), ",".join(map(str, BATCHES))
    sizes = "--batch", batches, "--dim", f"sequence_length={TOKENS}"
    report = ortbench("tune", MINILM, "--objective", "throughput", *sizes, "--budget", 60)
    seconds, everything = time.monotonic() - start, every_choice()
    (winner,) = (r for r in report["results"] if r["id"] == report["tuning"]["winner"])
    tuned = winner["batch"], msgspec.convert(winner["settings"], Settings)
    screened = []
    for first in range(0, len(everything), GROUP):
        group = everything[first : first + GROUP]
        screened += ratios(tuned, group, Plan(duration=0.6, processes=1, warmup=2))
    # The best of so many is partly luck, so the leaders are measured again, for longer.
    leaders = [choice for _, choice in sorted(screened, key=lambda pair: pair[0])[:FINALISTS]]
    final = ratios(tuned, [(1, Settings()), *leaders], Plan(duration=6, processes=10))
    default, (ratio, best) = final[0][0], min(final[1:], key=lambda pair: pair[0])
    print(f"tune chose {tuned}\nthe best of {len(everything)} is {best}")
    conclude([
        (f"tune took {seconds:.0f} s (60)", seconds <= 60),
        (f"the defaults take {default / ratio:.2f}× the best's time (1.2)", default / ratio >= 1.2),
        (f"tune's choice takes {1 / ratio:.3f}× the best's time (1.05)", 1 / ratio <= 1.05),
    ])  # fmt: skip


if __name__ == "__main__":
    main()
