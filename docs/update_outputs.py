"""Runs the commands in the manual's console blocks, and writes their real output below them.

Name pages to update only those. It needs the test extra, and takes about ten minutes in all.
"""

import os
import re
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

DOCS = Path(__file__).resolve().parent
sys.path.append(str(DOCS.parent / "bench"))
from common import save_minilm, sentences  # noqa: E402

APPLICATION = """
import numpy as np, onnxruntime, tokenizers

session = onnxruntime.InferenceSession("model.onnx")
tokenizer = tokenizers.Tokenizer.from_file("tokenizer.json")
tokenizer.no_padding()
for line in open("sentences.txt").readlines()[:100]:
    ids = np.array([tokenizer.encode(line).ids])
    session.run(None, {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids})
"""
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def prepare(folder: Path) -> None:
    save_minilm(folder)
    lines = sentences(1000)
    (folder / "sentences.txt").write_text("\n".join(lines), "utf-8")
    paragraphs = (" ".join(lines[count : 2 * count]) for count in (1, 2, 4, 8, 16, 2, 1) * 3)
    (folder / "paragraphs.txt").write_text("\n".join(paragraphs), "utf-8")
    (folder / "app.py").write_text(APPLICATION, "utf-8")


@cache
def output_of(command: str, folder: str) -> str:
    variables = os.environ | {"COLUMNS": "100", "PATH": PATH}
    done = subprocess.run(
        command, shell=True, cwd=folder, env=variables, text=True, stdout=subprocess.PIPE
    )
    if done.returncode not in (0, 3):  # a gate that fails is an answer too
        raise SystemExit(f"'{command}' failed; see its error above")
    return done.stdout


def updated(block: re.Match[str], folder: str) -> str:
    commands = re.findall(r"^\$ (.*)", block[0], re.M)
    return "".join(
        ["```console\n", *(f"$ {each}\n{output_of(each, folder)}" for each in commands), "```"]
    )


with tempfile.TemporaryDirectory() as name:
    prepare(Path(name))
    for page in list(map(Path, sys.argv[1:])) or sorted(DOCS.glob("*.md")):
        text = re.sub(
            r"```console\n.*?```", lambda b: updated(b, name), page.read_text("utf-8"), flags=re.S
        )
        page.write_text(text, "utf-8")
