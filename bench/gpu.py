"""Checks the GPU figures against PyTorch's CUDA events and ONNX Runtime's Python API.

It needs an NVIDIA GPU, and `onnxruntime-gpu` and `torch` installed. It needs no network.
"""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from common import alternating, conclude, ortbench, save_chain

import numpy as np
import onnx

Check = tuple[str, bool]
CUDA, ROUNDS, RUNS = ("--provider", "cuda"), 5, 300
PARTS = "h2d_ns", "compute_ns", "d2h_ns"


class EventLoop:
    """The same split, with none of our code."""

    def __init__(self, model: Path, shape: tuple[int, int], has_graph: bool) -> None:
        import onnxruntime
        import torch

        self._torch, self._stream = torch, torch.cuda.Stream()
        options = {"user_compute_stream": str(self._stream.cuda_stream)}
        options["enable_cuda_graph"] = str(int(has_graph))
        providers = [("CUDAExecutionProvider", options)]
        self._session = session = onnxruntime.InferenceSession(model, providers=providers)
        self._options, self._binding = onnxruntime.RunOptions(), session.io_binding()
        self._options.add_run_config_entry("disable_synchronize_execution_providers", "1")
        self._host = [torch.rand(shape).pin_memory() for _ in range(2)]
        self._device = [each.cuda() for each in self._host]
        names = session.get_inputs()[0].name, session.get_outputs()[0].name
        binds = self._binding.bind_input, self._binding.bind_output
        for bind, name, tensor in zip(binds, names, self._device, strict=True):
            bind(name, "cuda", 0, np.float32, shape, tensor.data_ptr())

    def split(self) -> list[float]:
        """The mean nanoseconds of each part."""
        events, found = [self._torch.cuda.Event(enable_timing=True) for _ in range(4)], []
        with self._torch.cuda.stream(self._stream):
            for _ in range(RUNS + 20):
                events[0].record()
                self._device[0].copy_(self._host[0], non_blocking=True)
                events[1].record()
                self._session.run_with_iobinding(self._binding, self._options)
                events[2].record()
                self._host[1].copy_(self._device[1], non_blocking=True)
                events[3].record()
                self._stream.synchronize()
                found.append([events[n].elapsed_time(events[n + 1]) * 1e6 for n in range(3)])
        return list(np.mean(found[20:], axis=0))

    def resident_ns(self) -> float:
        samples = []
        for _ in range(RUNS):
            start = time.perf_counter_ns()
            self._session.run_with_iobinding(self._binding, self._options)
            self._stream.synchronize()
            samples.append(time.perf_counter_ns() - start)
        return median(samples)


def our_row(model: Path, *flags: str) -> dict[str, Any]:
    report = ortbench("run", model, *CUDA, *flags, "--runs", RUNS, "--processes", 1)
    return dict(report["results"][0])


def check_split(model: Path, shape: tuple[int, int]) -> Iterator[Check]:
    loop = EventLoop(model, shape, has_graph=False)
    rounds = [(our_row(model, "--tensors", "pinned"), loop.split()) for _ in range(ROUNDS)]
    for place, name in enumerate(PARTS):
        ours = median(row["metrics"][name]["value"] for row, _ in rounds)
        theirs = median(split[place] for _, split in rounds)
        text = f"{name} is {ours / 1e3:.1f} µs, against {theirs / 1e3:.1f} (5% or 10 µs)"
        yield text, abs(ours - theirs) <= max(0.05 * theirs, 10_000)


def check_replay(model: Path, shape: tuple[int, int]) -> Check:
    def ours() -> float:
        return float(our_row(model, "--tensors", "resident", "--graph", "on")["latency_ns"]["p50"])

    pairs = alternating(ours, EventLoop(model, shape, has_graph=True).resident_ns, ROUNDS)
    ratio = median(one / other for one, other in pairs)
    return f"a replay takes {ratio:.3f}× Python's time (3%)", abs(ratio - 1) <= 0.03


def check_profile(folder: Path) -> Check:
    tiny = " ".join(f"v{n + 1} = {'Sin' if n % 2 else 'Cos'}(v{n})" for n in range(20))
    text = f"""<ir_version: 8, opset_import: ["": 17]>
        g (float[4096, 4096] a, float[4096, 4096] b) => (float[1, 1] v20) {{
        [heavy] product = MatMul(a, b)  v0 = ReduceMax(product)  {tiny} }}"""
    onnx.save(onnx.parser.parse_model(text), path := folder / "heavy.onnx")
    (profile,) = ortbench("profile", path, *CUDA, "--tensors", "resident", "--runs", 20)["profiles"]
    first = profile["nodes"][0]["name"]
    return f"the profile's first node is '{first}', by {profile['timing']}", first == "heavy"


def check_generation() -> Check:
    rows = [
        ortbench("generate", "example:decoder", "--runs", 5, *flags)["results"][0]
        for flags in ((), (*CUDA, "--provider-option", "use_tf32=0"))
    ]
    is_same = rows[0]["generated_ids"] == rows[1]["generated_ids"] != []
    tensors = rows[1]["settings"]["tensors"]
    return (
        f"generation has {tensors} caches, and the CPU's tokens",
        is_same and tensors == "resident",
    )


def check_identical(model: Path) -> Iterator[Check]:
    start = time.monotonic()
    report = ortbench("compare", model, model, *CUDA, "--tensors", "resident", "--duration", 3)
    seconds, (low, high) = time.monotonic() - start, report["comparisons"][0]["interval"]
    yield f"identical models give {low:.4f} to {high:.4f} (±1%)", low >= 0.99 and high <= 1.01
    yield f"that took {seconds:.1f} s for 6 timed seconds (12)", seconds <= 12


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, shape = Path(scratch), (4096, 1024)
        model = save_chain(folder / "chain.onnx", 40, shape[1], rows=shape[0])
        # These come first, because this process has the GPU open once it has run a loop.
        checks = [*check_identical(model), check_profile(folder), check_generation()]
        conclude([*checks, *check_split(model, shape), check_replay(model, shape)])


if __name__ == "__main__":
    main()
