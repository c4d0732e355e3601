"""p50 on a 2 µs model over ssh to this machine, against a local run on the same core.

Give it an address that leads here, such as ssh://localhost. With none, it starts the tests' own
sshd, which needs root.
"""

from __future__ import annotations

import os
import random
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import quantiles

from common import CORE, ORTBENCH, ROOT, conclude, mul_1

from ortbench_native.core.case import Case, Plan, Settings, Workload
from ortbench_native.measure.scheduler import Scheduler
from ortbench_native.studies.frontend import connected
from ortbench_native.targets.target import Target

ROUNDS, RUNS = 61, 50_000


def p50(target: Target) -> int:
    settings, plan = Settings(threads=1, cores=(CORE,)), Plan(runs=RUNS, processes=1)
    result = Scheduler(target).run_alone(Case(Workload(model=str(mul_1())), settings, plan))
    assert result.latency_ns, result.error
    return result.latency_ns.p50


def own_sshd(stack: ExitStack) -> str:
    sys.path.append(str(ROOT / "tests/helpers"))
    from labs import running_sshd

    work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    stack.enter_context(running_sshd(work))
    os.environ["PATH"] = f"{work / 'bin'}{os.pathsep}{os.environ['PATH']}"
    return "ssh://board"


def main() -> None:
    with ExitStack() as stack:
        address = sys.argv[1] if sys.argv[1:] else own_sshd(stack)
        here, there = (stack.enter_context(connected(on))[0] for on in ({}, {"on": address}))
        rounds = [{s: p50(s) for s in random.sample([here, there], 2)} for _ in range(ROUNDS)]
        sweep = [*ORTBENCH, "run", mul_1(), "example:cnn", "--runs", "9", "--on", address]
        said = [subprocess.run(sweep, capture_output=True, check=True).stderr for _ in range(2)]
    # Only ratios within a round are shown: the machine's speed may change between rounds.
    low, ratio, high = quantiles([each[there] / each[here] for each in rounds], n=4)
    pushes = said[1].count(b"pushed ")
    print(f"the middle half of {ROUNDS} rounds: {low:.3f}× to {high:.3f}×")
    conclude([
        (f"p50 over ssh is {ratio:.3f}× the local one (within 5%)", abs(ratio - 1) <= 0.05),
        (f"a second sweep pushed {pushes} files (0)", pushes == 0),
    ])  # fmt: skip


if __name__ == "__main__":
    main()
