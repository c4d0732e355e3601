"""What one call costs through nanobind and through pybind11, beside a C++ loop."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from statistics import median
from time import perf_counter_ns
from typing import Any

from common import CORE, build_native, mul_1

from ortbench_native.engines.onnxruntime.runtimes import find_runtime

RUNS = 2000


def round_of(bare: Any) -> tuple[float, float]:
    """The C++ loop's time a call, and the Python loop's, on one session."""
    call, start = bare.run, perf_counter_ns()
    assert bare.run_many(RUNS)
    middle = perf_counter_ns()
    for _ in range(RUNS):
        call()
    return (middle - start) / RUNS, (perf_counter_ns() - middle) / RUNS


def main() -> None:
    sys.path.append(str(build_native()))
    os.sched_setaffinity(0, {CORE})
    files = str(find_runtime("installed").library), str(mul_1())
    sessions = {n: import_module(f"with_{n}").BareRun(*files) for n in ("nanobind", "pybind11")}
    rounds = [{name: round_of(bare) for name, bare in sessions.items()} for _ in range(301)]
    for name in sessions:
        pairs = [each[name] for each in rounds]
        extra, ratio = median(b - a for a, b in pairs), median(b / a for a, b in pairs)
        print(f"{name}: {extra:.0f} ns more a call, {ratio:.3f}× the C++ loop", flush=True)
    os._exit(0)  # the sessions are not made to be torn down


if __name__ == "__main__":
    main()
