"""The rate from `--rate max` must keep its bound when run again, and 1.25 times it must not."""

import argparse
import tempfile
from pathlib import Path

from common import conclude, ortbench, save_chain


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--bound", default="p99=10ms")
    arguments = parser.parse_args()
    kept = missed = 0
    with tempfile.TemporaryDirectory() as folder:
        model = save_chain(Path(folder, "chain.onnx"), 160, 64)  # it takes about 1 ms
        command = "run", model, "--threads", 1, "--bound", arguments.bound, "--rate"
        for _ in range(arguments.trials):
            (found,) = ortbench(*command, "max")["results"]
            rate = found["settings"]["rate"]
            same, more = (
                ortbench(*command, rate * k, "--seed", 1)["results"][0] for k in (1, 1.25)
            )
            kept += same["keeps_bound"] is True
            missed += more["keeps_bound"] is False
            tails = (f"{each['latency_ns']['p99'] / 1e6:.2f} ms" for each in (found, same, more))
            services = (f"{e['load']['service_mean_ns'] / 1e6:.2f} ms" for e in (found, same, more))
            print(f"{rate:g}/s; p99 {', '.join(tails)}; a run {', '.join(services)}", flush=True)
    trials = arguments.trials
    conclude([
        (f"the rate kept the bound {kept} times in {trials} (90%)", kept >= 0.9 * trials),
        (f"1.25 times it missed {missed} times in {trials} (80%)", missed >= 0.8 * trials),
    ])  # fmt: skip


if __name__ == "__main__":
    main()
