"""The size of a report of 1,000 cases, and the time to write it and to open it in Chromium."""

from __future__ import annotations

import itertools
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from common import ORTBENCH, ROOT, conclude

from msgspec.structs import replace

from ortbench_native import Report, Result, run
from ortbench_native.results.result_file import to_json

sys.path.append(str(ROOT / "tests/helpers"))
from browsers import chromium, opened

ROUNDS = 9
MILESTONES = """() => {
  const charts = performance.getEntriesByName("drawn");
  const inView = charts.filter((each) => each.detail < innerHeight);
  const [{ loadEventEnd }] = performance.getEntriesByType("navigation");
  return [loadEventEnd, inView.at(-1).startTime, charts.at(-1).startTime];
}"""


def jittered(row: Result) -> Result:
    """Or the copies would pack far better than real rows do."""

    def moved(points: tuple[tuple[int, int], ...]) -> tuple[tuple[int, int], ...]:
        return tuple(
            (a + random.randrange(9), round(b * random.uniform(1, 1.2))) for a, b in points
        )

    processes = tuple(
        replace(each, timeline=moved(each.timeline), warmup_timeline=moved(each.warmup_timeline))
        for each in row.processes
    )
    return replace(row, processes=processes, histogram=moved(row.histogram))


def thousand_cases() -> Report:
    """Copies of one real row that is as large as rows get, under a sweep's labels."""
    report = run("example:encoder", threads=1, duration=24, processes=20)
    (row,) = report.results
    labels = itertools.product(range(10), (1, 2, 4, 8, 16), (16, 32, 64, 128, 256), (1, 2, 4, 8))
    rows = (
        replace(
            jittered(row),
            id=f"{number:016x}",
            model=f"models/encoder_{model}.onnx",
            threads=threads,
            settings=replace(row.settings, threads=threads),
            workload=replace(
                row.workload,
                model=f"models/encoder_{model}.onnx",
                batch=batch,
                dims={"sequence": n},
            ),
        )
        for number, (model, batch, n, threads) in enumerate(labels)
    )
    return replace(report, results=tuple(rows))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        record, page = Path(folder, "sweep.json"), Path(folder, "sweep.html")
        record.write_bytes(to_json(thousand_cases()))
        start = time.monotonic()
        subprocess.run(
            [*ORTBENCH, "report", record, "--html", page], capture_output=True, check=True
        )
        writing, megabytes, opening = time.monotonic() - start, page.stat().st_size / 1e6, []
        with chromium() as browser:
            for _ in range(ROUNDS):
                with opened(browser, page) as shown:
                    opening.append(shown.evaluate(MILESTONES))
    usable, first_screen, whole = (median(each) / 1000 for each in zip(*opening, strict=True))
    print(f"the answer and tables are there after {usable:.2f} s, every chart after {whole:.2f} s")
    conclude([
        (f"the page has {megabytes:.1f} MB (15)", megabytes < 15),
        (f"it is written in {writing:.1f} s (10)", writing < 10),
        (f"its first screen has its charts after {first_screen:.2f} s (3)", first_screen < 3),
    ])  # fmt: skip


if __name__ == "__main__":
    main()
