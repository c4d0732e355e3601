"""Memory and cold start: against a plain script, as verdicts, and what `tune` saves."""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from common import conclude, ortbench, save_minilm, sentences

import numpy as np
import onnx
from onnx import helper, numpy_helper

from real_models import resnet

Check = tuple[str, bool]
TIMES = "load_ns", "first_run_ns", "cold_start_ns"
SIZES = "peak_memory_bytes", "kept_memory_bytes"
MOST_SECONDS = 30
PLAIN_SCRIPT = """
import json, re, sys
from time import perf_counter_ns as now
import numpy as np

def read(key):
    return int(re.search(key + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024

feeds = dict(np.load(sys.argv[2]))
start = now()
import onnxruntime as ort
imported, base = now(), read("VmRSS")
options = ort.SessionOptions()
options.intra_op_num_threads = 1
loading = now()
session = ort.InferenceSession(sys.argv[1], options)
loaded = now()
session.run(None, feeds)
answered = now()
for _ in range(5):
    session.run(None, feeds)
print(json.dumps({
    "load_ns": loaded - loading, "first_run_ns": answered - loaded, "base": base,
    "cold_start_ns": imported - start + answered - loading,
    "peak_memory_bytes": read("VmHWM"), "kept_memory_bytes": read("VmRSS"),
}))
"""


def save_sets(folder: Path, model: Path, count: int) -> Path:
    (sets := folder / f"{model.parent.name}-{count}").mkdir()
    rng, names = np.random.default_rng(0), [each.name for each in onnx.load(model).graph.input]
    for number in range(count):
        if "input_ids" in names:
            ids = rng.integers(1000, 20000, (1, 128))
            feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        else:
            feeds = {names[0]: rng.normal(size=(1, 3, 224, 224)).astype(np.float32)}
        np.savez(sets / f"{number}.npz", **feeds)
    return sets


def against_a_script(folder: Path, model: Path, rounds: int = 11) -> Iterator[Check]:
    """Memory is taken beyond each side's base, since only the script holds an interpreter."""
    one, many = (save_sets(folder, model, count) for count in (1, 1000))
    flags = "--threads", 1, "--runs", 3, "--processes", 3
    for engine in ("native", "python"):
        pairs = []
        for _ in range(rounds):
            (row,) = ortbench("run", model, "--data", one, "--engine", engine, *flags)["results"]
            command = sys.executable, "-c", PLAIN_SCRIPT, str(model), str(one / "0.npz")
            plain = json.loads(subprocess.check_output(command))
            row |= {name: row[name] - row["memory"]["base_bytes"] for name in SIZES}
            pairs.append((row, plain | {name: plain[name] - plain["base"] for name in SIZES}))
        # The C library's start cannot be held against the import of a Python package.
        for name in (*TIMES[: 2 if engine == "native" else 3], *SIZES):
            ratio = median(ours[name] / plain[name] for ours, plain in pairs)
            is_close = abs(ratio - 1) <= 0.1 or (
                name in SIZES and abs(ratio - 1) * plain[name] < 5e6
            )
            yield f"{model.parent.name}, {engine}: {name} is {ratio:.3f}× the script's", is_close
    flags = "--threads", 1, "--runs", 1
    pairs = [
        [ortbench("run", model, "--data", sets, *flags)["results"][0] for sets in (one, many)]
        for _ in range(rounds)
    ]
    for name in SIZES:
        change = median(after[name] - before[name] for before, after in pairs) / 1e6
        yield f"{model.parent.name}: 1,000 sets change {name} by {change:.1f} MB", abs(change) < 5


def with_branch(model: Path, path: Path, megabytes: float = 0, nodes: int = 0) -> Path:
    """Adds an output with a table, which takes memory, and a chain, which takes time to load."""
    proto = onnx.load(model)
    graph, table = proto.graph, np.ones(max(int(megabytes * 250_000), 2), np.float32)
    graph.initializer.append(numpy_helper.from_array(table, "table"))
    graph.node.append(helper.make_node("Gather", ["table", "attention_mask"], ["extra0"]))
    graph.node.extend(
        helper.make_node("Sin", [f"extra{n}"], [f"extra{n + 1}"]) for n in range(nodes)
    )
    graph.output.append(helper.make_tensor_value_info(f"extra{nodes}", 1, [None, None]))
    onnx.save(proto, path)
    return path


def planted(model: Path, metric: str, share: float, argument: str, amount: float) -> Path:
    """Scales the branch until it makes the metric worse by this share."""
    path = model.with_name(f"{metric}.onnx")
    for _ in range(2):
        with_branch(model, path, **{argument: int(amount)})
        flags = "--metric", metric, "--threads", 1, "--processes", 30 if metric in TIMES else 5
        amount *= share / (ortbench("compare", model, path, *flags)["comparisons"][0]["ratio"] - 1)
    return with_branch(model, path, **{argument: int(amount)})


def trials_of(model: Path, other: Path, metric: str, trials: int) -> tuple[list[dict], float]:
    found, longest = [], 0.0
    for _ in range(trials):
        start = time.monotonic()
        found += ortbench("compare", model, other, "--metric", metric)["comparisons"]
        longest = max(longest, time.monotonic() - start)
    return found, longest


def copies(model: Path, trials: int) -> Iterator[Check]:
    copy = Path(shutil.copy(model, model.with_name("a copy of the model.onnx")))
    for metric in (*SIZES, *TIMES):
        found, longest = trials_of(model, copy, metric, trials)
        alarms = sum(each["verdict"] in ("faster", "slower") for each in found)
        text = f"a copy differs in {metric} {alarms} of {trials} times, in at most {longest:.0f} s"
        yield text, alarms <= trials / 10 and longest <= MOST_SECONDS


def changes(model: Path, trials: int) -> Iterator[Check]:
    for metric, *change in ((SIZES[0], 0.1, "megabytes", 12), (TIMES[0], 0.2, "nodes", 1000)):
        found, longest = trials_of(model, planted(model, metric, *change), metric, trials)
        count = sum(each["verdict"] == "slower" for each in found)
        ratio = median(each["ratio"] for each in found)
        text = f"{ratio:.2f}× in {metric} is found {count} of {trials} times, in {longest:.0f} s"
        yield text, count >= 0.9 * trials and longest <= MOST_SECONDS


def cure(model: Path) -> Iterator[Check]:
    from tokenizers import Tokenizer

    tokenizer, rng = Tokenizer.from_file(str(model.with_name("tokenizer.json"))), random.Random(0)
    tokenizer.no_truncation()
    tokenizer.no_padding()
    ids = tokenizer.encode(" ".join(sentences(60)), add_special_tokens=False).ids
    lengths = rng.sample([8, 16, 32, 64, 128, 256, 384, 512] * 4, 32)
    (sets := model.with_name("texts")).mkdir()
    for number, length in enumerate(lengths):
        row = np.array([[101, *ids[number : number + length - 2], 102]])
        np.savez(
            sets / f"{number}.npz",
            input_ids=row,
            attention_mask=row * 0 + 1,
            token_type_ids=row * 0,
        )
    report = ortbench("tune", model, "--data", sets, "--objective", "memory")
    rows = {row["id"]: row for row in report["results"]}
    default, winner = (rows[report["tuning"][name]] for name in ("default", "winner"))
    before, after = (
        (row["kept_memory_bytes"] - row["memory"]["loaded_bytes"]) / 1e6
        for row in (default, winner)
    )
    totals = " to ".join(f"{row['kept_memory_bytes'] / 1e6:.0f}" for row in (default, winner))
    text = (
        f"tune cuts what runs keep from {before:.0f} to {after:.0f} MB, and the total from {totals}"
    )
    yield f"{text} MB; a run takes {winner['relative_time']:.2f}× as long", after <= before / 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    known = ["script", "copies", "changes", "cure"]
    parser.add_argument("parts", nargs="*", default=known, help=", ".join(known))
    parser.add_argument("--trials", type=int, default=20)
    arguments, checks = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name, "MiniLM")).mkdir()
        minilm = save_minilm(folder)[0]
        parts = {
            "script": lambda: (
                each for m in (minilm, resnet()) for each in against_a_script(folder, m)
            ),
            "copies": lambda: copies(minilm, arguments.trials),
            "changes": lambda: changes(minilm, arguments.trials),
            "cure": lambda: cure(minilm),
        }
        for part in arguments.parts:
            for check in parts[part]():
                print(check[0], file=sys.stderr, flush=True)
                checks.append(check)
    conclude(checks)


if __name__ == "__main__":
    main()
