"""What the scripts in this folder share."""

from __future__ import annotations

import json
import os
import random
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import psutil

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build" / "bench"
ORTBENCH = [sys.executable, "-m", "ortbench_native"]
MINILM = "hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
CORE = max(os.sched_getaffinity(0))


def mul_1() -> Path:
    """ONNX Runtime's own one-node model."""
    spec = find_spec("onnxruntime")
    assert spec and spec.origin
    return Path(spec.origin).parent / "datasets" / "mul_1.onnx"


def alternating(
    one: Callable[[], float], other: Callable[[], float], rounds: int
) -> list[tuple[float, float]]:
    """Calls both in each round, in random order."""
    found = [{side: side() for side in random.sample([one, other], 2)} for _ in range(rounds)]
    return [(each[one], each[other]) for each in found]


def wall_seconds(*command: object) -> float:
    start = time.monotonic()
    subprocess.run(list(map(str, command)), capture_output=True, check=True)
    return time.monotonic() - start


def ortbench(*arguments: object, program: Sequence[str] = ORTBENCH) -> dict[str, Any]:
    command = [*program, *map(str, arguments), "--json", "-"]
    done = subprocess.run(command, capture_output=True, check=False)
    if not done.stdout:
        raise SystemExit(done.stderr.decode())
    return dict(json.loads(done.stdout))


class Footprint(NamedTuple):
    seconds: float
    parent_bytes: int
    status: int


def footprint(*arguments: object) -> Footprint:
    """The parent's own peak: the kernel's figure for a child includes the workers."""
    start, peak = time.monotonic(), 0
    command = [*ORTBENCH, *map(str, arguments)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                peak = int(line.split()[1]) * 1024
        time.sleep(0.02)
    return Footprint(time.monotonic() - start, peak, process.returncode)


def save_chain(path: Path, length: int, width: int = 32, rows: int | None = None) -> Path:
    """A chain of MatMuls by one orthogonal matrix, so values neither vanish nor overflow."""
    import numpy as np
    from onnx import helper, numpy_helper

    weights = np.linalg.qr(np.random.default_rng(0).normal(size=(width, width)))[0]
    nodes = [helper.make_node("MatMul", [f"v{i}", "w"], [f"v{i + 1}"]) for i in range(length)]
    shape = [rows or width, width]
    ends = [[helper.make_tensor_value_info(f"v{i}", 1, shape)] for i in (0, length)]
    initializer = numpy_helper.from_array(weights.astype(np.float32), "w")
    graph = helper.make_graph(nodes, "chain", *ends, [initializer])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    path.write_bytes(model.SerializeToString())
    return path


def save_small_models(folder: Path) -> None:
    """Saves 200 different models, each of which takes microseconds."""
    folder.mkdir()
    for number in range(200):
        save_chain(folder / f"{number}.onnx", 1 + number // 40, 8 + number % 40)


def save_minilm(folder: Path) -> list[Path]:
    """Returns the original and its quantised form, which have their tokenizer beside them."""
    from huggingface_hub import hf_hub_download

    files = "onnx/model.onnx", "onnx/model_quantized.onnx", "tokenizer.json", "config.json"
    for file in files:
        shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", file), folder / Path(file).name)
    return [folder / Path(file).name for file in files[:2]]


def sentences(count: int) -> list[str]:
    """Real English, from the manual that comes with Python."""
    from pydoc_data.topics import topics

    text = " ".join(" ".join(topics.values()).split())
    return list(dict.fromkeys(re.findall(r"[A-Z][a-z][^.]{30,250}\.", text)))[:count]


def build_native() -> Path:
    """Builds bench/native, and returns the folder of its programs and modules."""
    tools = Path(sys.executable).parent
    environment = os.environ | {"PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
    configure = ["-S", str(ROOT / "bench" / "native"), "-B", str(BUILD), "-G", "Ninja"]
    for step in ([*configure, f"-DPython_EXECUTABLE={sys.executable}"], ["--build", str(BUILD)]):
        subprocess.run(["cmake", *step], check=True, stdout=subprocess.DEVNULL, env=environment)
    return BUILD


def conclude(checks: Sequence[tuple[str, bool]]) -> None:
    for text, met in checks:
        print(f"{'met   ' if met else 'MISSED'} {text}")
    raise SystemExit(0 if all(met for _, met in checks) else 1)
