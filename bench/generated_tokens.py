"""Holds the tokens of exported folders against a Python loop's and onnxruntime-genai's."""

import json
import sys
from pathlib import Path

from common import conclude, ortbench

import numpy as np
from tokenizers import Tokenizer

from ortbench_native import fill
from ortbench_native.core.case import Workload
from ortbench_native.inputs.planning.shortcut import seed_for
from reference_loops import Genai, PythonLoop

TEXT = "translate English to German: A lighthouse stands on the rocks, and every night its keeper"
TOKENS = 32
WHISPER_START = [50258, 50259, 50359, 50363]


def checks_of(folder: Path) -> list[tuple[str, bool]]:
    loop, flags = PythonLoop(folder), ["--text", TEXT]
    prompt = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(TEXT).ids
    if loop.encoder and (port := loop.encoder.get_inputs()[0]).name == "input_features":
        # A result has no tokens of a user's sound, so these are the features that it generates.
        sound = np.empty((1, *port.shape[1:]), np.float32)
        fill(sound, seed_for(Workload(model=""), 2), low=-1, high=1)
        loop.encode({port.name: sound})
        prompt, flags = WHISPER_START, []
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
    conclude([check for folder in folders for check in checks_of(folder)])


if __name__ == "__main__":
    main()
