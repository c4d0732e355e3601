"""The time to draw 1,000 result files as a trend, against that for 100."""

import random
import tempfile
from pathlib import Path
from statistics import median

from common import ORTBENCH, alternating, conclude, wall_seconds

from msgspec.structs import replace

from ortbench_native import run
from ortbench_native.results.result_file import to_json


def main() -> None:
    report = run("example:cnn", threads=1, duration=2, processes=10)
    (row,) = report.results
    with tempfile.TemporaryDirectory() as name:
        files = [Path(name, f"{number:04}.json") for number in range(1000)]
        for number, file in enumerate(files):
            factor = random.gauss(1, 0.02) * (1.5 if number >= 600 else 1)
            latency = replace(row.latency_ns, p50=round(factor * row.latency_ns.p50))
            machine = replace(
                report.environment, label=f"v{number}", date=f"2020-01-01T00:00:00.{number:03}"
            )
            saved = replace(
                report, environment=machine, results=(replace(row, latency_ns=latency),)
            )
            file.write_bytes(to_json(saved))

        def seconds(count: int) -> float:
            return wall_seconds(*ORTBENCH, "report", *files[:count], "--html", Path(name, "t.html"))

        pairs = alternating(lambda: seconds(1000), lambda: seconds(100), 3)
    many, ratio = median(a for a, _ in pairs), median(a / b for a, b in pairs)
    conclude([(f"1,000 files take {many:.1f} s (10), {ratio:.1f}× the time of 100", many < 10)])


if __name__ == "__main__":
    main()
