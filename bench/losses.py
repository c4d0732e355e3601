"""Holds each loss of a real, quantised model against the same figure from a plain NumPy loop.

The folders come from `optimum-cli export onnx`. MiniLM comes from the hub.
"""

import argparse
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from common import conclude, ortbench, save_minilm, sentences

import numpy as np
import onnxruntime
from onnxruntime.quantization import QuantType, quantize_dynamic
from PIL import Image
from tokenizers import Tokenizer

CHUNK_TOKENS = 512


def quantised(folder: Path, scratch: Path, operators: list[str]) -> list[Path]:
    (copy := scratch / folder.name).mkdir()
    for file in folder.glob("*.json"):
        shutil.copy(file, copy)
    paths = [folder / "model.onnx", copy / "model.onnx"]
    quantize_dynamic(*paths, op_types_to_quantize=operators, weight_type=QuantType.QUInt8)
    return paths


def answers(path: Path, feeds: list[dict], names: list[str]) -> Iterator[list[np.ndarray]]:
    session = onnxruntime.InferenceSession(path)
    wanted = [each.name for each in session.get_inputs()]
    return (session.run(names, {name: feed[name] for name in wanted}) for feed in feeds)


def in_pairs(paths: list[Path], feeds: list[dict], *names: str) -> Iterator[tuple]:
    return zip(*(answers(path, feeds, list(names)) for path in paths), strict=True)


def token_feeds(rows: list[list[int]]) -> list[dict]:
    return [
        {
            "input_ids": np.array([ids]),
            "attention_mask": np.ones((1, len(ids)), np.int64),
            "token_type_ids": np.zeros((1, len(ids)), np.int64),
            "position_ids": np.arange(len(ids))[None],
        }
        for ids in rows
    ]


def tokenised(folder: Path, texts: list[str]) -> list[list[int]]:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return [tokenizer.encode(text).ids for text in texts]


def check(name: str, command: str, paths: list[Path], right: float, *flags: object) -> tuple:
    report = ortbench(command, *paths, *flags, "--runs", 1, "--processes", 1)
    loss = report["comparisons"][0]["outputs"]["loss"]
    text = f"{name}: {loss['name']} {loss['value']:.6g}, and NumPy gives {right:.6g}"
    return text, loss["name"] == name and right > 0 and abs(loss["value"] / right - 1) < 1e-4


def top1(folder: Path, scratch: Path, lines: Path) -> tuple:
    paths = quantised(folder, scratch, ["MatMul"])
    feeds = token_feeds(tokenised(folder, lines.read_text("utf-8").splitlines()))
    changed = [a.argmax() != b.argmax() for (a,), (b,) in in_pairs(paths, feeds, "logits")]
    return check("top1", "compare", paths, np.mean(changed), "--data", lines)


def cosine(scratch: Path, lines: Path) -> tuple:
    paths = save_minilm(scratch)
    feeds = token_feeds(tokenised(scratch, lines.read_text("utf-8").splitlines()))
    cosines = [
        np.vdot(a.astype(float), b)
        / np.linalg.norm(a.astype(float))
        / np.linalg.norm(b.astype(float))
        for (a,), (b,) in in_pairs(paths, feeds, "last_hidden_state")
    ]
    return check("cosine", "compare", paths, 1 - np.mean(cosines), "--data", lines)


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits.astype(float) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def divergence(folder: Path, scratch: Path, lines: Path) -> Iterator[tuple]:
    paths = quantised(folder, scratch, ["MatMul", "Gemm"])
    (text := scratch / "text.txt").write_text(lines.read_text("utf-8")[:9000], "utf-8")
    (ids,) = tokenised(folder, [text.read_text("utf-8")])
    feeds = token_feeds([ids[at : at + CHUNK_TOKENS] for at in range(0, len(ids), CHUNK_TOKENS)])
    empty_caches = {
        each.name: np.zeros((1, each.shape[1], 0, each.shape[3]), np.float32)
        for each in onnxruntime.InferenceSession(paths[0]).get_inputs()
        if each.name.startswith("past")
    }
    total = 0.0
    for (a,), (b,) in in_pairs(paths, [feed | empty_caches for feed in feeds], "logits"):
        ours, theirs = log_softmax(a), log_softmax(b)
        total += (np.exp(ours) * (ours - theirs)).sum()
    for command in ("compare", "generate"):
        yield check("kl", command, paths, total / len(ids), "--data", text)


def detr_objects(logits: np.ndarray, boxes: np.ndarray) -> list[tuple]:
    """The best come first. The last class means that there is no object."""
    found = []
    for scores, (x, y, width, height) in zip(np.exp(log_softmax(logits[0])), boxes[0], strict=True):
        if scores[:-1].max() >= 0.25:
            corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
            found.append((scores[:-1].max(), scores[:-1].argmax(), corners))
    return sorted(found, reverse=True)


def overlap(a: tuple, b: tuple) -> float:
    width, height = (max(min(a[n + 2], b[n + 2]) - max(a[n], b[n]), 0) for n in (0, 1))
    areas = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b))
    return width * height / (areas - width * height)


def boxes(folder: Path, scratch: Path, pictures: Path) -> tuple:
    paths, feeds = quantised(folder, scratch, ["MatMul"]), []
    (data := scratch / "pictures").mkdir()
    for number, file in enumerate(sorted(pictures.iterdir())):
        pixels = np.asarray(Image.open(file).convert("RGB").resize((480, 384)), np.float32)
        feeds.append({"pixel_values": ((pixels / 255 - 0.45) / 0.226).transpose(2, 0, 1)[None]})
        np.savez(data / f"{number}.npz", **feeds[-1])
    return check("boxes", "compare", paths, box_loss(paths, feeds), "--data", data)


def box_loss(paths: list[Path], feeds: list[dict]) -> float:
    matched = found = 0
    for one, other in in_pairs(paths, feeds, "logits", "pred_boxes"):
        ours, free = detr_objects(*one), detr_objects(*other)
        found += len(ours) + len(free)
        for _, label, box in ours:
            overlaps = [overlap(box, each[2]) * (each[1] == label) for each in free]
            if max(overlaps, default=0) >= 0.5:
                del free[np.argmax(overlaps)]
                matched += 2
    return 1 - matched / found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("classifier", type=Path, help="of texts, such as DistilBERT for SST-2")
    parser.add_argument("decoder", type=Path, help="GPT-2, with its cache")
    parser.add_argument("detector", type=Path, help="DETR")
    parser.add_argument("pictures", type=Path, help="a folder of photographs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (lines := scratch / "lines.txt").write_text("\n".join(sentences(500)), "utf-8")
        conclude([
            top1(arguments.classifier, scratch, lines),
            cosine(scratch, lines),
            *divergence(arguments.decoder, scratch, lines),
            boxes(arguments.detector, scratch, arguments.pictures),
        ])  # fmt: skip


if __name__ == "__main__":
    main()
