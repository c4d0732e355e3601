"""`bisect` over every release since 1.20.1, on a model that one changed and one that none did."""

import argparse
import tempfile
import time
from pathlib import Path

from common import conclude, ortbench, save_chain

import onnx

INT64_PRODUCT = """<ir_version: 8, opset_import: ["": 13]>
g (int64[3, 128, 256] a, int64[256, 64] b) => (int64[3, 128, 64] y) { y = MatMul(a, b) }"""
RANGE = "--runtime", "1.20.1.."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10)
    trials = parser.parse_args().trials
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(onnx.parser.parse_model(INT64_PRODUCT), product := Path(folder, "int64.onnx"))
        steady = save_chain(Path(folder, "steady.onnx"), 8, 256)
        # These come first, so that the wheels are cached by the time that one is timed.
        found = [
            ortbench("bisect", steady, *RANGE, "--threads", 1)["changes"] for _ in range(trials)
        ]
        start = time.monotonic()
        changes = ortbench("bisect", product, *RANGE)["changes"]
        seconds = time.monotonic() - start
    for each in [*changes, *(change for own in found for change in own)]:
        print(f"{each['before']} to {each['after']}: {each['ratio']:.3f}")
    named = [(each["after"], (each["operators"] or [{}])[0].get("operator")) for each in changes]
    quiet = sum(not each for each in found)
    conclude([
        (f"the int64 product's changes are {named}", ("1.21.0", "MatMul") in named),
        (f"that took {seconds:.0f} s (300)", seconds < 300),
        (f"the float32 chain has no change in {quiet} of {trials} (90%)", quiet >= 0.9 * trials),
    ])  # fmt: skip


if __name__ == "__main__":
    main()
