"""Prints the median nanoseconds of a call on one thread, through an engine's own Python API.

The arguments are the engine, the model, the seconds to time, and each input as NAME=TYPE=SHAPE.
Once it is warm it prints "ready", and it times when its standard input closes.
"""

import sys
import time
from functools import partial
from statistics import median

import numpy as np

engine, path, seconds, *inputs = sys.argv[1:]
feeds = {}
for name, dtype, shape in (each.split("=") for each in inputs):
    sizes = list(map(int, shape.split("x")))
    values = np.random.default_rng(0).random(sizes) if "float" in dtype else np.ones(sizes)
    feeds[name] = values.astype(dtype)

if engine == "openvino":
    import openvino

    config = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.Core().compile_model(path, "CPU", config).create_infer_request()
    call = partial(request.infer, feeds, share_inputs=True, share_outputs=True)
elif engine == "litert":
    from ai_edge_litert.compiled_model import CompiledModel

    model = CompiledModel.from_file(path)
    arguments, results = model.create_input_buffers(0), model.create_output_buffers(0)
    for buffer, values in zip(arguments, feeds.values(), strict=True):
        buffer.write(values)
    call = partial(model.run_by_index, 0, arguments, results)
else:
    import torch

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    module = torch.export.load(path).module()
    module = torch.compile(module) if engine == "torch-compile" else module
    call = partial(module, **{name: torch.from_numpy(values) for name, values in feeds.items()})

for _ in range(5):
    call()
print("ready", flush=True)
sys.stdin.read()
samples, end = [], time.monotonic() + float(seconds)
while time.monotonic() < end:
    start = time.perf_counter_ns()
    call()
    samples.append(time.perf_counter_ns() - start)
print(median(samples))
