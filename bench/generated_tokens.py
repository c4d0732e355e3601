"""Holds the tokens of exported folders against a Python loop's and onnxruntime-genai's."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from common import conclude, ortbench
from reference_loops import Genai, PythonLoop

TEXT = "translate English to German: A lighthouse stands on the rocks, and every night its keeper"
TOKENS = 32
WHISPER_START = [50258, 50259, 50359, 50363]


def checks_of(folder: Path, scratch: Path) -> list[tuple[str, bool]]:
    loop, flags = PythonLoop(folder), ["--text", TEXT]
    prompt = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(TEXT).ids
    if loop.encoder and (port := loop.encoder.get_inputs()[0]).name == "input_features":
        sound = np.random.default_rng(0).normal(0, 0.4, (1, *port.shape[1:])).astype(np.float32)
        np.save(scratch / "sound.npy", sound)
        loop.encode({port.name: sound})
        prompt, flags = WHISPER_START, ["--input", f"{port.name}={scratch / 'sound.npy'}"]
    elif loop.encoder:
        loop.encode({"input_ids": np.array([prompt]), "attention_mask": np.ones_like([prompt])})
        prompt = [json.loads((folder / "config.json").read_text())["decoder_start_token_id"]]
    expected = {"the Python loop": loop.generate(prompt, TOKENS).ids}
    if (folder / "genai_config.json").exists():
        genai = Genai(folder, len(prompt) + TOKENS + 1)
        expected["onnxruntime-genai"] = genai.generate(prompt, TOKENS).ids
        flags += ["--cache", "shared,growing"]
    results = ortbench("generate", folder, *flags, "--threads", 1, "--runs", 1)["results"]
    return [
        (f"{folder.name}, {row['generation']['cache']} cache: {name}", row["generated_ids"] == ids)
        for row in results
        for name, ids in expected.items()
    ]


def main() -> None:
    if not (folders := list(map(Path, sys.argv[1:]))):
        raise SystemExit("name folders that optimum or onnxruntime-genai's builder exported")
    with tempfile.TemporaryDirectory() as scratch:
        conclude([check for folder in folders for check in checks_of(folder, Path(scratch))])


if __name__ == "__main__":
    main()
