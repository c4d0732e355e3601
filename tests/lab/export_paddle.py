"""Run by Paddle's Python: saves a small network as FOLDER/model.*, with Paddle's own outputs."""

import sys

import numpy as np
import paddle
from paddle import nn

folder = sys.argv[1]
paddle.seed(1)
network = nn.Sequential(
    nn.Conv2D(3, 8, 3, padding=1),
    nn.BatchNorm2D(8),
    nn.ReLU(),
    nn.AdaptiveAvgPool2D(1),
    nn.Flatten(),
    nn.Linear(8, 5),
)
network.eval()
image = np.random.default_rng(0).random((2, 3, 16, 16), np.float32)
np.save(f"{folder}/input_0.npy", image)
np.save(f"{folder}/output_0.npy", network(paddle.to_tensor(image)).numpy())
spec = paddle.static.InputSpec([None, 3, 16, 16], "float32", "image")
paddle.jit.save(network, f"{folder}/model", input_spec=[spec])

if not paddle.framework.use_pir_api():
    # Paddle 1.x: the same program as __model__, with one file a weight.
    paddle.enable_static()
    executor = paddle.static.Executor(paddle.CPUPlace())
    program, *_ = paddle.static.load_inference_model(f"{folder}/model", executor)
    paddle.static.save_vars(
        executor,
        f"{folder}/../apart",
        program,
        predicate=lambda each: each.persistable and each.name not in ("feed", "fetch"),
    )
