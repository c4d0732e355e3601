"""Built-in models, with random weights, that need no download."""

import math
from pathlib import Path

from ..core.cache import cache_entry
from ..core.errors import UsageError
from ..core.files import write_atomically
from ..core.keys import short_hash
from ..core.tensors import Tensor, to_array
from ..core.text import listing

PREFIX = "example:"

# Each is a graph in ONNX's text syntax, and the shapes of its weights.
_EXAMPLES: dict[str, tuple[str, dict[str, tuple[int, ...]]]] = {
    "tiny": ("tiny (float[1, 8] x) => (float[1, 8] y) { y = Mul(x, gain) }", {"gain": (1, 8)}),
    "cnn": (
        """cnn (float[batch, 3, height, width] image) => (float[batch, 10] scores) {
            c1 = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (image, w1)
            r1 = Relu(c1)
            c2 = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (r1, w2)
            r2 = Relu(c2)
            c3 = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (r2, w3)
            r3 = Relu(c3)
            pooled = GlobalAveragePool(r3)
            features = Flatten(pooled)
            logits = MatMul(features, classes)
            scores = Softmax(logits)
        }""",
        {"w1": (16, 3, 3, 3), "w2": (32, 16, 3, 3), "w3": (64, 32, 3, 3), "classes": (64, 10)},
    ),
    "encoder": (
        """encoder (int64[batch, sequence] ids, int64[batch, sequence] mask)
                => (float[batch, sequence, 128] hidden)
                <float one = {1}, float blocked = {-10000}, int64[1] middle = {1}> {
            words = Gather(vocabulary, ids)
            queries = MatMul(words, to_query)
            keys = Transpose <perm = [0, 2, 1]> (words)
            scores = MatMul(queries, keys)
            row = Unsqueeze(mask, middle)
            visible = Cast <to = 1> (row)
            padding = Sub(one, visible)
            penalty = Mul(padding, blocked)
            masked = Add(scores, penalty)
            attention = Softmax(masked)
            context = MatMul(attention, words)
            wide = MatMul(context, up)
            active = Relu(wide)
            hidden = MatMul(active, down)
        }""",
        {"vocabulary": (1000, 128), "to_query": (128, 128), "up": (128, 512), "down": (512, 128)},
    ),
    "decoder": (
        """decoder (int64[batch, sequence] input_ids, int64[batch, sequence] position_ids,
                    float[batch, past, 128] past_key, float[batch, past, 128] past_value)
                => (float[batch, sequence, 1000] logits,
                    float[batch, total, 128] present_key, float[batch, total, 128] present_value) {
            words = Gather(vocabulary, input_ids)
            places = Gather(positions, position_ids)
            hidden = Add(words, places)
            key = MatMul(hidden, to_key)
            value = MatMul(hidden, to_value)
            present_key = Concat <axis = 1> (past_key, key)
            present_value = Concat <axis = 1> (past_value, value)
            keys = Transpose <perm = [0, 2, 1]> (present_key)
            scores = MatMul(hidden, keys)
            attention = Softmax(scores)
            context = MatMul(attention, present_value)
            mixed = Add(hidden, context)
            wide = MatMul(mixed, up)
            active = Relu(wide)
            logits = MatMul(active, head)
        }""",
        {"vocabulary": (1000, 128), "positions": (4096, 128), "to_key": (128, 128)}
        | {"to_value": (128, 128), "up": (128, 512), "head": (512, 1000)},
    ),
}


def check_name(name: str) -> None:
    if name.removeprefix(PREFIX) not in _EXAMPLES:
        known = listing(PREFIX + example for example in _EXAMPLES)
        raise UsageError(f"there is no built-in '{name}'; use one of {known}")


def build(name: str) -> Path:
    example = name.removeprefix(PREFIX)
    return build_graph(example, *_EXAMPLES[example])


def build_graph(example: str, text: str, weights: dict[str, tuple[int, ...]]) -> Path:
    digest = short_hash((text, weights))[:8]
    path = cache_entry("examples", f"{example}-{digest}.onnx")
    if not path.exists():
        from onnx import helper, numpy_helper, parser

        graph = parser.parse_graph(text)
        for seed, (weight, shape) in enumerate(weights.items()):
            limit = 1 / math.sqrt(max(shape))
            values = to_array(Tensor("float32", shape, (-limit, limit), seed))
            graph.initializer.append(numpy_helper.from_array(values, weight))
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        write_atomically(path, model.SerializeToString())
    return path
