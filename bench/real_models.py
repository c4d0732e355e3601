"""Real models and pictures for the benchmarks. Each is made once, and kept in the build folder."""

import itertools
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from common import BUILD

import numpy as np
from PIL import Image

PHOTOGRAPHS = (
    "astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg", "camera.png",
    "clock_motion.png", "coins.png",
)  # fmt: skip


def _exported(
    name: str, repository: str, kind: str, inputs: dict, outputs: list[str], **loading: object
) -> Path:
    """`inputs` maps each name to an example and its open axes."""
    if (path := BUILD / name / "model.onnx").exists():
        return path
    import torch
    import transformers
    from huggingface_hub import hf_hub_download

    path.parent.mkdir(parents=True, exist_ok=True)
    model, found = getattr(transformers, kind).from_pretrained(
        repository, attn_implementation="eager", output_loading_info=True, **loading
    )
    assert not found["missing_keys"], found["missing_keys"]
    model.config.save_pretrained(path.parent)
    if "input_ids" in inputs:
        transformers.AutoTokenizer.from_pretrained(repository).save_pretrained(path.parent)
    else:
        shutil.copy(hf_hub_download(repository, "preprocessor_config.json"), path.parent)

    class ByPosition(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *tensors: object) -> tuple:
            found = self.model(**dict(zip(inputs, tensors, strict=True)))
            return tuple(found[each] for each in outputs)

    torch.onnx.export(
        ByPosition().eval(),
        tuple(torch.from_numpy(example) for example, _ in inputs.values()),
        path,
        input_names=list(inputs),
        output_names=outputs,
        dynamic_axes={name: axes for name, (_, axes) in inputs.items()},
        opset_version=17,
        dynamo=False,
    )
    return path


def resnet() -> Path:
    inputs = {"pixel_values": (np.zeros((1, 3, 224, 224), np.float32), {0: "batch"})}
    kind = "AutoModelForImageClassification"
    return _exported("ResNet-18", "microsoft/resnet-18", kind, inputs, ["logits"])


def distilbert() -> Path:
    mask = np.array([[1] * 7 + [0]])
    inputs = {n: (mask, {0: "batch", 1: "tokens"}) for n in ("input_ids", "attention_mask")}
    repository = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    kind = "AutoModelForSequenceClassification"
    return _exported("DistilBERT", repository, kind, inputs, ["logits"])


def detr() -> Path:
    """Its backbone's weights are renamed for transformers' own ResNet, so timm is not needed."""
    from transformers import ResNetConfig

    names = {r"model\.conv1\.": "model.embedder.embedder.convolution."}
    names[r"model\.bn1\."] = "model.embedder.embedder.normalization."
    for stage, (index, kind) in itertools.product(
        range(4), enumerate(("convolution", "normalization"))
    ):
        old, new = rf"layer{stage + 1}\.(\d+)\.", rf"encoder.stages.{stage}.layers.\1."
        names[rf"{old}downsample\.{index}\."] = f"{new}shortcut.{kind}."
        for n in range(3):
            names[rf"{old}{('conv', 'bn')[index]}{n + 1}\."] = f"{new}layer.{n}.{kind}."
    inputs = {"pixel_values": (np.zeros((1, 3, 224, 224), np.float32), {0: "batch"})}
    loading = {"backbone_config": ResNetConfig(out_features=["stage4"]), "key_mapping": names}
    kind, outputs = "AutoModelForObjectDetection", ["logits", "pred_boxes"]
    return _exported("DETR", "facebook/detr-resnet-50", kind, inputs, outputs, **loading)


def smollm() -> Path:
    if not (path := BUILD / "SmolLM2" / "model.onnx").exists():
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-p", "fp32"]
        builder += ["-e", "cpu", "-m", "HuggingFaceTB/SmolLM2-135M-Instruct", "-o", path.parent]
        options = ["-c", BUILD / "downloads", "--extra_options", "hf_token=false"]
        subprocess.run([*builder, *options], check=True, capture_output=True)
    return path


def save_pictures(folder: Path, count: int, seed: int) -> Path:
    """Saves random crops of the photographs that come with scikit-image."""
    spec, rng = find_spec("skimage"), np.random.default_rng(seed)
    assert spec and spec.origin
    photographs = [Image.open(Path(spec.origin).parent / "data" / each) for each in PHOTOGRAPHS]
    folder.mkdir()
    for number in range(count):
        whole = photographs[number % len(photographs)].convert("RGB")
        width, height = (int(side * rng.uniform(0.6, 1)) for side in whole.size)
        left, top = rng.integers(whole.width - width + 1), rng.integers(whole.height - height + 1)
        whole.crop((left, top, left + width, top + height)).save(folder / f"{number}.jpg")
    return folder
