"""Memory, file size and precision over a long run, and how quickly the program starts and stops."""

from __future__ import annotations

import json
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median
from unittest.mock import patch

from common import ORTBENCH, conclude, footprint, mul_1

import numpy as np

from ortbench_native import run
from ortbench_native.measure.tally import Tally
from ortbench_native.results.records import PERCENTILES


def percentile_error() -> float:
    """Against NumPy on every raw sample of the same run."""
    raw, add = [], Tally.add
    with patch.object(Tally, "add", lambda self, b, at: (raw.append(b.samples), add(self, b, at))):
        (result,) = run(mul_1(), duration=60, threads=1).results
    exact = np.quantile(np.concatenate(raw), list(PERCENTILES.values()))
    found = np.array([getattr(result.latency_ns, name) for name in PERCENTILES])
    return float(np.abs(found / exact - 1).max())


def help_seconds() -> float:
    start = time.monotonic()
    subprocess.run([*ORTBENCH, "run", "--help"], stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - start


def interrupt_seconds() -> float:
    command = [*ORTBENCH, "run", str(mul_1()), "--duration", "60"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    time.sleep(5)
    start = time.monotonic()
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    return time.monotonic() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder, "r.json")
        parent = footprint("run", mul_1(), "--duration", 60, "--json", record).parent_bytes / 1e6
        (result,), size = json.loads(record.read_bytes())["results"], record.stat().st_size / 1e6
    worker, error = result["peak_memory_bytes"] / 1e6, percentile_error()
    start, stop = median(help_seconds() for _ in range(11)), interrupt_seconds()
    conclude([
        (f"{result['runs']:,} runs: the parent peaks at {parent:.0f} MB (300)", parent < 300),
        (f"a worker peaks at {worker:.0f} MB (300)", worker < 300),
        (f"the result file has {size:.3f} MB (5)", size < 5),
        (f"percentiles are within {error:.3%} (1%)", error < 0.01),
        (f"--help takes {start:.2f} s (0.3)", start < 0.3),
        (f"Ctrl-C takes {stop:.2f} s (1)", stop < 1),
    ])  # fmt: skip


if __name__ == "__main__":
    main()
