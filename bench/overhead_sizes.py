"""Python's share of a call, on models from 2 µs to 50 ms."""

from __future__ import annotations

import tempfile
from pathlib import Path

from common import mul_1, ortbench, save_chain

from ortbench_native.core.text import duration

CHAINS = ((10, 32), (100, 32), (10, 192), (10, 384), (20, 480))  # length and width


def main() -> None:
    print("| C++ loop | our binding | run_with_iobinding | session.run |\n|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        chains = [save_chain(Path(folder, f"{n}.onnx"), *chain) for n, chain in enumerate(CHAINS)]
        for model in (mul_1(), *chains):
            report = ortbench("overhead", model, "--duration", 2)
            shares = [
                f"{1 - 1 / each['ratio']:.1%}" + "?" * (each["verdict"] not in ("faster", "slower"))
                for each in report["comparisons"]
            ]
            native = duration(report["results"][0]["latency_ns"]["p50"])
            print(f"| {' | '.join([native, *shares])} |", flush=True)


if __name__ == "__main__":
    main()
