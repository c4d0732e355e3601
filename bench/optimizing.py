"""What `optimize` writes, checked by a plain loop on samples that it was never given."""

import argparse
import itertools
import pickle
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from common import alternating, conclude, ortbench, save_minilm, sentences

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic
from PIL import Image

import real_models
from losses import box_loss, log_softmax, token_feeds, tokenised

Check = tuple[str, bool]
LIMIT = 0.01
NNCF = """
import os, pickle, sys
os.environ["NNCF_CI"] = "1"  # this turns its telemetry off
import nncf, numpy as np, onnx, onnxruntime as ort
source, output, kind, feeds = *sys.argv[1:4], pickle.loads(open(sys.argv[4], "rb").read())
model = onnx.load(source)
if model.opset_import[0].version < 13:
    model = onnx.version_converter.convert_version(model, 13)
session = ort.InferenceSession(source)
items = [(each, session.run(None, each)[0].ravel()) for each in feeds]

def score(candidate, data):
    run = ort.InferenceSession(candidate.SerializeToString()).run
    pairs = [(expected, run(None, each)[0].ravel()) for each, expected in data]
    if kind == "top1":
        return float(np.mean([a.argmax() == b.argmax() for a, b in pairs]))
    return float(np.mean([a @ b / np.linalg.norm(a) / np.linalg.norm(b) for a, b in pairs]))

data = nncf.Dataset(items, lambda item: item[0])
preset = nncf.ModelType.TRANSFORMER if "input_ids" in feeds[0] else None
found = nncf.quantize_with_accuracy_control(model, data, data, score, model_type=preset)
onnx.save(found, output)
"""


def session_of(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def first_outputs(path: Path, feeds: list[dict]) -> list[np.ndarray]:
    session = session_of(path)
    names = {each.name for each in session.get_inputs()}
    return [session.run(None, {n: each[n] for n in names})[0].ravel() for each in feeds]


def loss_of(kind: str, expected: list[np.ndarray], actual: list[np.ndarray]) -> float:
    pairs = zip(expected, actual, strict=True)
    if kind == "top1":
        return float(np.mean([a.argmax() != b.argmax() for a, b in pairs]))
    return 1 - float(np.mean([a @ b / np.linalg.norm(a) / np.linalg.norm(b) for a, b in pairs]))


def speed_up(original: Path, new: Path, feeds: list[dict]) -> float:
    def timer(path: Path) -> Callable[[], float]:
        session = session_of(path)
        own = [{each.name: one[each.name] for each in session.get_inputs()} for one in feeds[:6]]

        def seconds() -> float:
            start = time.perf_counter()
            for each in own:
                session.run(None, each)
            return time.perf_counter() - start

        return seconds

    return median(a / b for a, b in alternating(timer(original), timer(new), 21))


def optimize(model: Path, output: Path, *flags: object) -> tuple[dict, float]:
    start = time.monotonic()
    report = ortbench("optimize", model, "--threads", 1, "-o", output, "--overwrite", *flags)
    return report, time.monotonic() - start


def texts(model: Path, folder: Path) -> tuple[Path, list[dict], list[dict]]:
    lines = random.Random(0).sample(every := sentences(3000), len(every))
    (data := folder / "lines.txt").write_text("\n".join(lines[:1000]), "utf-8")
    return data, *(token_feeds(tokenised(model.parent, x)) for x in (lines[:300], lines[1000:1600]))


def pictures(model: Path, folder: Path) -> tuple[Path, list[dict], list[dict]]:
    def feeds(files: Path) -> list[dict]:
        images = (Image.open(each).resize((224, 224)) for each in sorted(files.iterdir()))
        scaled = (
            (np.asarray(x) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225) for x in images
        )
        return [{"pixel_values": each.transpose(2, 0, 1)[None].astype("f4")} for each in scaled]

    given, fresh = (real_models.save_pictures(folder / f"p{n}", 300, n) for n in (0, 1))
    return given, feeds(given), feeds(fresh)


def rivals(model: Path, kind: str, given: list[dict], folder: Path, python: str | None) -> dict:
    """Returns the best of the one-line recipes, and NNCF's model where it is installed."""
    found = {}
    for number, weights in enumerate((QuantType.QInt8, QuantType.QUInt8)):
        path = found[f"dynamic {weights.name}"] = folder / f"single{number}.onnx"
        options = {"per_channel": True, "reduce_range": not number, "weight_type": weights}
        quantize_dynamic(model, path, op_types_to_quantize=["MatMul"], **options)
    if python:
        names = {each.name for each in session_of(model).get_inputs()}
        (kept := folder / "feeds.pickle").write_bytes(
            pickle.dumps([{n: x[n] for n in names} for x in given[:100]])
        )
        found["NNCF"] = folder / "nncf.onnx"
        subprocess.run(
            [python, "-c", NNCF, model, found["NNCF"], kind, kept], capture_output=True, check=True
        )
    return found


def single_model(
    find: Callable[[Path], Path], kind: str, least: float, folder: Path, python: str | None
) -> Iterator[Check]:
    model, output = find(folder), folder / "fast.onnx"
    data, given, fresh = (texts if least else pictures)(model, folder)
    report, seconds = optimize(model, output, "--data", data)
    expected, found, ours, slack = first_outputs(model, fresh), report["optimization"], 1.0, 1.05
    if found["file"]:
        ours, loss = (
            speed_up(model, output, fresh),
            loss_of(kind, expected, first_outputs(output, fresh)),
        )
        text = (
            f"{ours:.2f}× faster at a loss of {loss:.2%}, with {len(found['kept_float'])} in float"
        )
        yield text, ours >= max(least, 1) and loss <= (1.5 if kind == "top1" else 1) * LIMIT
    else:
        yield f"keep the original: {found['reason']}", not least
    yield f"the search takes {seconds:.0f} s", seconds <= (120 if kind == "cosine" else 330)
    for name, path in rivals(model, kind, given, folder, python).items():
        theirs, loss = (
            speed_up(model, path, fresh),
            loss_of(kind, expected, first_outputs(path, fresh)),
        )
        yield (
            f"{name}: {theirs:.2f}× at a loss of {loss:.2%}",
            loss > LIMIT or theirs <= slack * ours,
        )


def detector(folder: Path) -> Iterator[Check]:
    model, output = real_models.detr(), folder / "fast.onnx"
    data, _, fresh = pictures(model, folder)
    flags = "--data", data, "--image-size", "224x224", "--image-scale", "imagenet"
    report, seconds = optimize(model, output, *flags)
    if (found := report["optimization"])["file"]:
        ratio, loss = speed_up(model, output, fresh), box_loss([model, output], fresh)
        yield (
            f"{ratio:.2f}× faster, with {loss:.2%} of boxes changed",
            ratio > 1 and loss <= 1.5 * LIMIT,
        )
    else:
        yield f"keep the original: {found['reason']}", not output.exists()
    yield f"the search takes {seconds:.0f} s", seconds <= 330


def language_model(folder: Path) -> Iterator[Check]:
    model, lines, output = real_models.smollm(), sentences(400), folder / "model.onnx"
    (data := folder / "text.txt").write_text(" ".join(lines[:300]), "utf-8")
    _, seconds = optimize(model, output, "--data", data)
    (ids,) = tokenised(model.parent, [" ".join(lines[300:])])

    def feeds(path: Path, tokens: list[int]) -> dict:
        caches = (each for each in session_of(path).get_inputs() if "past" in each.name)
        empty = {each.name: np.zeros((1, 3, 0, 64), "f4") for each in caches}
        return token_feeds([tokens])[0] | empty

    chunks, steps = (
        [feeds(model, ids[:256]), feeds(model, ids[256:512])],
        [feeds(model, ids[:1])] * 6,
    )
    sides = [
        np.concatenate(first_outputs(path, chunks)).reshape(512, -1) for path in (model, output)
    ]
    ours, theirs = map(log_softmax, sides)
    divergence, ratio = (
        (np.exp(ours) * (ours - theirs)).sum(-1).mean(),
        speed_up(model, output, steps),
    )
    text = f"it decodes {ratio:.2f}× faster at a KL of {divergence:.4f}, after {seconds:.0f} s"
    yield text, ratio >= 1.5 and divergence <= 0.05


def cold_start(folder: Path) -> Iterator[Check]:
    model, output = save_minilm(folder)[0], folder / "fast.onnx"
    optimize(model, output, "--objective", "cold-start", "--max-loss", 0)
    script = (
        "import sys, time, numpy as np, onnxruntime as ort; ids = np.ones((1, 32), 'i8')\n"
        "options = ort.SessionOptions(); options.intra_op_num_threads = 1\n"
        "start = time.monotonic(); session = ort.InferenceSession(sys.argv[1], options)\n"
        "session.run(None, {each.name: ids for each in session.get_inputs()})\n"
        "print(time.monotonic() - start)"
    )

    def seconds(path: Path) -> float:
        return float(subprocess.check_output([sys.executable, "-c", script, path]))

    ratio = median(
        a / b for a, b in alternating(partial(seconds, model), partial(seconds, output), 11)
    )
    yield f"from loading the model to its first answer, it is {ratio:.2f}× faster", ratio >= 3


def resampled(folder: Path, searches: int = 20) -> Iterator[Check]:
    """A small classifier, for which a limit of 1% is close to what int8 loses."""
    rng, widths = np.random.default_rng(0), [256, 512, 512, 512, 512, 512, 2]
    weights = [rng.normal(size=shape) / shape[0] ** 0.5 for shape in itertools.pairwise(widths)]
    nodes = []
    for n in range(len(weights)):
        nodes.append(helper.make_node("MatMul", [f"v{n}", f"w{n}"], [f"m{n}"], f"layer{n}"))
        nodes.append(helper.make_node("Tanh" if n < 5 else "Softmax", [f"m{n}"], [f"v{n + 1}"]))
    ends = [[helper.make_tensor_value_info(f"v{n}", 1, ["batch", widths[n]])] for n in (0, 6)]
    tensors = [numpy_helper.from_array(w.astype("f4"), f"w{n}") for n, w in enumerate(weights)]
    graph = helper.make_graph(nodes, "classifier", *ends, tensors)
    opsets, model = [helper.make_opsetid("", 17)], folder / "model.onnx"
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=opsets), model)
    fresh = [{"v0": row} for row in rng.normal(size=(10_000, 1, 256)).astype("f4")]
    expected, losses = first_outputs(model, fresh), []
    for _ in range(searches):
        np.savetxt(data := folder / "rows.csv", rng.normal(size=(1000, 256)), "%.4f", ",")
        if optimize(model, output := folder / "fast.onnx", "--data", data, "--budget", 15)[0][
            "optimization"
        ]["file"]:
            losses.append(loss_of("top1", expected, first_outputs(output, fresh)))
    over = sum(loss > 1.5 * LIMIT for loss in losses)
    text = f"{len(losses)} of {searches} searches write a model, and {over} lose over 1.5%"
    yield f"{text}; the highest loss is {max(losses, default=0):.2%}", over <= 2 and bool(losses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="the default is all")
    parser.add_argument("--nncf-python", help="a Python that has nncf, onnx and onnxruntime")
    arguments = parser.parse_args()
    single = partial(single_model, python=arguments.nncf_python)
    parts: dict[str, Callable[[Path], Iterator[Check]]] = {
        "minilm": partial(single, lambda folder: save_minilm(folder)[0], "cosine", 1.7),
        "distilbert": partial(single, lambda _: real_models.distilbert(), "top1", 1.4),
        "resnet": partial(single, lambda _: real_models.resnet(), "top1", 0),
        "detr": detector,
        "smollm": language_model,
        "cold-start": cold_start,
        "resampled": resampled,
    }
    checks = []
    for name in arguments.parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            for text, is_met in parts[name](Path(folder)):
                print(f"{name}: {text}", file=sys.stderr, flush=True)
                checks.append((f"{name}: {text}", is_met))
    conclude(checks)


if __name__ == "__main__":
    main()
